add_library(sim_harness STATIC harness.c)
target_include_directories(sim_harness PUBLIC ${PROJECT_SOURCE_DIR}/src ${CMOCKA_INCLUDE_DIR})
target_link_libraries(sim_harness PUBLIC ptxgen_sim)

foreach(name arithmetic copies driver faults matrices reader threads)
  ptxgen_test(sim_${name} SOURCES test_${name}.c LIBRARIES sim_harness)
endforeach()
