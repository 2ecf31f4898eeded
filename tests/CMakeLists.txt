find_library(CMOCKA_LIBRARY cmocka REQUIRED)
find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)

add_library(test_support STATIC support/device.c support/ptxas.c support/scratch.c
                                support/shard.c)
target_include_directories(test_support PUBLIC
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/tests ${CMOCKA_INCLUDE_DIR})
find_program(PTXAS ptxas PATHS /usr/local/cuda/bin)
target_compile_definitions(test_support PRIVATE PTXAS="${PTXAS}")

# ptxgen_device_test(NAME COMMAND ...) registers a command twice: NAME runs on the simulator, and
# NAME_gpu, labelled gpu, on the GPU. Exit status 77 shows as a skip.
function(ptxgen_device_test name)
  add_test(NAME ${name} ${ARGN})
  add_test(NAME ${name}_gpu ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT PTXGEN_DRIVER=sim)
  set_tests_properties(${name}_gpu PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT PTXGEN_DRIVER=cuda
                       LABELS gpu)
endfunction()

function(register_test name on_device)
  if(on_device)
    ptxgen_device_test(${name} COMMAND ${ARGN})
  else()
    add_test(NAME ${name} COMMAND ${ARGN})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT PTXGEN_DRIVER=sim)
  endif()
endfunction()

# ptxgen_test(NAME [DEVICE] [SHARDS N] SOURCES ... [LIBRARIES ...]) builds one cmocka program and
# registers it. With DEVICE it links test_support, and runs on both the simulator and the GPU.
# With SHARDS it is registered N times, as NAME_I with the argument I/N.
function(ptxgen_test name)
  cmake_parse_arguments(ARG "DEVICE" "SHARDS" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests ${CMOCKA_INCLUDE_DIR})
  target_link_libraries(${name} PRIVATE $<$<BOOL:${ARG_DEVICE}>:test_support> ${ARG_LIBRARIES}
                        ${CMOCKA_LIBRARY} Threads::Threads m)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(NOT ARG_SHARDS)
    register_test(${name} ${ARG_DEVICE} ${name})
    return()
  endif()
  math(EXPR last "${ARG_SHARDS} - 1")
  foreach(shard RANGE ${last})
    register_test(${name}_${shard} ${ARG_DEVICE} ${name} ${shard}/${ARG_SHARDS})
  endforeach()
endfunction()

add_subdirectory(builder)
add_subdirectory(conv)
add_subdirectory(resize)
add_subdirectory(driver)
add_subdirectory(planner)
add_subdirectory(examples)
add_subdirectory(install)
add_subdirectory(check)
add_subdirectory(cli)
add_subdirectory(golden)
add_subdirectory(sim)
add_subdirectory(export)
add_subdirectory(fuzz)
