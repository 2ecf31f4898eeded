ptxgen_test(test_check_element SOURCES test_element.c LIBRARIES ptxgen_check ptxgen)
ptxgen_test(test_check_faults DEVICE SOURCES test_faults.c LIBRARIES ptxgen_check ptxgen)
