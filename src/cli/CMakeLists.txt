add_executable(ptxgen_command bench.c cases.c check.c emit.c explain.c fields.c help.c info.c job.c
                              main.c operators.c options.c print_case.c read_case.c report.c table.c
                              trials.c tune.c)
target_link_libraries(ptxgen_command PRIVATE ptxgen_check ptxgen)
file(RELATIVE_PATH library_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(ptxgen_command PROPERTIES OUTPUT_NAME ptxgen
                                                INSTALL_RPATH "$ORIGIN/${library_from_command}")
install(TARGETS ptxgen_command)
