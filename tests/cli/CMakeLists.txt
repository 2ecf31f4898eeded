add_library(command_runner STATIC command.c)
target_link_libraries(command_runner PUBLIC test_support)
target_compile_definitions(command_runner PRIVATE COMMAND_PATH="$<TARGET_FILE:ptxgen_command>"
                                          INTERFACE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(command_runner ptxgen_command)

set(libraries command_runner ptxgen)
ptxgen_test(test_cli_planning SOURCES test_planning.c LIBRARIES ${libraries})
ptxgen_test(test_cli_tables SOURCES test_tables.c LIBRARIES ${libraries})
ptxgen_test(test_cli_export SOURCES test_export.c LIBRARIES ${libraries})
ptxgen_test(test_cli_running DEVICE SOURCES test_running.c LIBRARIES ${libraries})
ptxgen_test(test_cli_resize DEVICE SOURCES test_resize.c LIBRARIES ${libraries})
ptxgen_test(test_cli_tune DEVICE SOURCES test_tune.c LIBRARIES ${libraries})
