find_program(PYTHON python3)
if(PYTHON)
  ptxgen_device_test(resize_against_torch COMMAND ${PYTHON} -B
                     ${CMAKE_CURRENT_SOURCE_DIR}/against_torch.py --library $<TARGET_FILE:ptxgen>)
endif()
