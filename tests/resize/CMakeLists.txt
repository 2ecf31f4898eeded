add_library(resize_support STATIC problems.c)
target_link_libraries(resize_support PUBLIC conv_support)

set(libraries resize_support ptxgen_objects)
ptxgen_test(resize_sweep DEVICE SHARDS 8 SOURCES test_sweep.c LIBRARIES ${libraries})
ptxgen_test(resize_traps DEVICE SHARDS 4 SOURCES test_traps.c LIBRARIES ${libraries})
ptxgen_test(resize_plans SOURCES test_plans.c LIBRARIES ${libraries})
ptxgen_test(resize_ptxas SOURCES test_ptxas.c LIBRARIES ${libraries})
