# The tests labelled `export` need each language's tools, and Python to drive them.
add_executable(export_languages test_languages.c sweep.c runner.c)
target_link_libraries(export_languages PRIVATE builder_harness resize_support ptxgen_objects
                      ${CMOCKA_LIBRARY} m)
target_compile_definitions(export_languages PRIVATE
  PYTHON_PATH="$<IF:$<BOOL:${Python_EXECUTABLE}>,${Python_EXECUTABLE},python3>"
  RUNNER_PATH="${CMAKE_CURRENT_SOURCE_DIR}/runner.py")
set_target_properties(export_languages PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

ptxgen_device_test(export_cuda COMMAND export_languages cuda)
foreach(language hip opencl wgsl metal)
  register_test(export_${language} FALSE export_languages ${language})
endforeach()
set_tests_properties(export_cuda export_hip export_opencl export_wgsl export_metal
                     PROPERTIES LABELS export)

if(TARGET conv_opencl)
  add_test(NAME example_conv_opencl COMMAND conv_opencl)
  set_tests_properties(example_conv_opencl PROPERTIES LABELS export
                       SKIP_REGULAR_EXPRESSION "could not find a platform")
endif()

ptxgen_test(export_plans SOURCES test_plans.c LIBRARIES resize_support ptxgen_objects)
ptxgen_test(export_printer SOURCES test_printer.c LIBRARIES builder_harness ptxgen_objects)
