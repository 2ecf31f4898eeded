# scripts/fuzz links these targets with libFuzzer. Otherwise they replay their seeds, as tests.
add_library(fuzz_support STATIC descriptor.c fuzz.c)
target_include_directories(fuzz_support PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(fuzz_support PUBLIC conv_support ${CMOCKA_LIBRARY})

foreach(target conv ptx resize table tuning)
  add_executable(fuzz_${target} ${target}.c)
  target_link_libraries(fuzz_${target} PRIVATE fuzz_support ptxgen_objects)
  set_target_properties(fuzz_${target} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(fuzz_${target} ptxgen_sim)
  if(CMAKE_BUILD_TYPE STREQUAL Fuzz)
    target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${target} PRIVATE replay.c)
    file(GLOB seeds CONFIGURE_DEPENDS seeds/${target}/*)
    add_test(NAME fuzz_${target} COMMAND fuzz_${target} ${seeds})
    set_tests_properties(fuzz_${target} PROPERTIES TIMEOUT 60)
  endif()
endforeach()

foreach(part cases fields operators print_case read_case report table)
  target_sources(fuzz_table PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/${part}.c)
endforeach()
# Waiting for the disk would take most of the time.
target_link_options(fuzz_tuning PRIVATE LINKER:--wrap=fsync)
