add_executable(launch_cost launch_cost.c)
target_link_libraries(launch_cost PRIVATE ptxgen ${CMAKE_DL_LIBS})

add_executable(sim_speed sim_speed.c)
target_include_directories(sim_speed PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sim_speed PRIVATE ptxgen_sim)

add_executable(compile_cost compile_cost.c)
target_link_libraries(compile_cost PRIVATE ptxgen_check ptxgen Threads::Threads)

add_executable(export_speed export_speed.c)
target_link_libraries(export_speed PRIVATE ptxgen_check ptxgen)
