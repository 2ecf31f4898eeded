# It calls the public API but links no library, so that its user picks the objects or the real one.
add_library(ptxgen_check STATIC arguments.c conv.c conv_sums.c element.c epilogue.c fixture.c
                                memory.c output.c pattern.c reference.c resize.c tensor.c timing.c)
target_include_directories(ptxgen_check PUBLIC ${PROJECT_SOURCE_DIR}/include ..)
target_link_libraries(ptxgen_check PUBLIC m)
