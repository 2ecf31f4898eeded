function(ptxgen_command_test name)
  ptxgen_test(test_cli_${name} ${ARGN} SOURCES test_${name}.c command.c LIBRARIES ptxgen)
  target_compile_definitions(test_cli_${name} PRIVATE
    COMMAND_PATH="$<TARGET_FILE:ptxgen_command>" SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  add_dependencies(test_cli_${name} ptxgen_command)
endfunction()

ptxgen_command_test(planning)
ptxgen_command_test(tables)
ptxgen_command_test(running DEVICE)
ptxgen_command_test(resize DEVICE)
