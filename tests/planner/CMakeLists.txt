ptxgen_test(planner_many DEVICE SOURCES test_many.c LIBRARIES ptxgen_check ptxgen)
