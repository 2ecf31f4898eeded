add_library(planner_rigged STATIC rigged.c)
target_include_directories(planner_rigged PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(planner_rigged PUBLIC conv_support)

set(libraries planner_rigged ptxgen_objects)
ptxgen_test(planner_many DEVICE SOURCES test_many.c LIBRARIES ${libraries})
ptxgen_test(planner_tuning DEVICE SOURCES test_tuning.c LIBRARIES ${libraries})
ptxgen_test(planner_judging SOURCES test_judging.c LIBRARIES ${libraries})
ptxgen_test(planner_file SOURCES test_file.c LIBRARIES ${libraries})
target_compile_definitions(planner_file PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")
ptxgen_test(planner_load SOURCES test_load.c errands.c LIBRARIES ${libraries})
ptxgen_test(planner_faults SHARDS 2 SOURCES test_faults.c errands.c
            LIBRARIES ${libraries} ptxgen_sim)
foreach(function malloc calloc realloc strdup asprintf tsearch open_memstream fopen fdopen
                 pthread_create fsync)
  target_link_options(planner_faults PRIVATE LINKER:--wrap=${function})
endforeach()
