ptxgen_test(golden_text SOURCES test_golden.c LIBRARIES conv_support ptxgen_objects)
target_compile_definitions(golden_text PRIVATE
  GOLDEN_DIR="${CMAKE_CURRENT_SOURCE_DIR}" LOCALE_DIR="${CMAKE_CURRENT_BINARY_DIR}")

# A German locale, for its decimal comma. Where it cannot be built, that test is skipped.
if(NOT EXISTS ${CMAKE_CURRENT_BINARY_DIR}/de_DE/LC_NUMERIC)
  execute_process(COMMAND localedef -i de_DE -f ISO-8859-1 ${CMAKE_CURRENT_BINARY_DIR}/de_DE
                  OUTPUT_QUIET ERROR_QUIET)
endif()
