add_library(driver_fixture STATIC fixture.c)
target_include_directories(driver_fixture PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(driver_fixture PUBLIC test_support)

foreach(topic cache context device diagnostics eviction handle launch routes tensor_map)
  ptxgen_test(driver_${topic} DEVICE SOURCES test_${topic}.c
              LIBRARIES driver_fixture ptxgen_objects)
endforeach()

ptxgen_test(driver_injected_failures SOURCES test_injected_failures.c
            LIBRARIES driver_fixture ptxgen_objects ptxgen_sim)
ptxgen_test(driver_odd_drivers SOURCES test_odd_drivers.c LIBRARIES driver_fixture ptxgen_objects)
ptxgen_test(driver_signature SOURCES test_signature.c LIBRARIES test_support ptxgen_objects)

ptxgen_test(driver_cuda_h SOURCES test_cuda_h.c LIBRARIES test_support ptxgen_objects)
find_path(CUDA_INCLUDE_DIR cuda.h PATHS /usr/local/cuda/include)
if(CUDA_INCLUDE_DIR)
  target_include_directories(driver_cuda_h SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
endif()
