# An example has no exit status for a skip, so a missing GPU is recognised by its message.
foreach(example axpy group_norm_silu conv conv_cpp epilogue)
  if(TARGET ${example})
    ptxgen_device_test(example_${example} COMMAND ${example})
    set_tests_properties(example_${example}_gpu PROPERTIES
                         SKIP_REGULAR_EXPRESSION "set PTXGEN_DRIVER=sim")
  endif()
endforeach()

if(TARGET blur)
  ptxgen_test(example_blur DEVICE SOURCES test_blur.c LIBRARIES ptxgen stb)
  target_compile_definitions(example_blur PRIVATE BLUR="$<TARGET_FILE:blur>")
  ptxgen_test(example_upscale DEVICE SOURCES test_upscale.c LIBRARIES ptxgen stb)
  target_compile_definitions(example_upscale PRIVATE UPSCALE="$<TARGET_FILE:upscale>")
endif()
