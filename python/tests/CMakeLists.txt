ptxgen_device_test(python COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider
                   WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(python python_gpu PROPERTIES COST 100 # the longest, so it starts first
  ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python)
