add_library(builder_harness STATIC harness.c)
target_link_libraries(builder_harness PUBLIC test_support ptxgen_check)

set(libraries builder_harness ptxgen_objects)
foreach(topic control conversions faults floats matrices threads)
  ptxgen_test(builder_${topic} DEVICE SOURCES test_${topic}.c LIBRARIES ${libraries})
endforeach()
ptxgen_test(builder_integers DEVICE SHARDS 2 SOURCES test_integers.c LIBRARIES ${libraries})

foreach(topic errors targets text)
  ptxgen_test(builder_${topic} SOURCES test_${topic}.c LIBRARIES ${libraries})
endforeach()
