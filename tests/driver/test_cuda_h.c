/* Holds our declarations of the Driver API against NVIDIA's, where the toolkit is installed. */
#include "driver/api.h"
#include "support/device.h"

#if __has_include(<cuda.h>)
/* This keeps the names as the driver exports them, with the older versions declared too. */
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#endif

#if defined(CUDA_VERSION) && CUDA_VERSION >= 12000

static void constants_match(void **state)
{
    (void)state;
#define COMPARE_CONSTANT(ours, theirs, value)                                                      \
    if ((long)(ours) != (long)(theirs))                                                            \
        fail_msg("%s is %d", #theirs, (int)(theirs));
    DRIVER_CONSTANTS(COMPARE_CONSTANT)
}

static void prototypes_match(void **state)
{
    (void)state;
#define COMPARE_FUNCTION(name, since, ...)                                                         \
    if (!__builtin_types_compatible_p(__typeof__(name), cu_result(__VA_ARGS__)))                   \
        fail_msg("%s has another prototype", #name);
    DRIVER_FUNCTIONS(COMPARE_FUNCTION)
}

#define assert_same_offset(our_type, ours, their_type, theirs)                                     \
    assert_int_equal(offsetof(struct our_type, ours), offsetof(their_type, theirs))

static void layouts_match(void **state)
{
    (void)state;
    assert_int_equal(sizeof(ptx_tensor_map), sizeof(CUtensorMap));
    assert_int_equal(sizeof(struct launch_attribute), sizeof(CUlaunchAttribute));
    assert_same_offset(launch_attribute, value, CUlaunchAttribute, value.clusterDim.x);
    assert_same_offset(launch_attribute, value[2], CUlaunchAttribute, value.clusterDim.z);
    assert_int_equal(sizeof(struct launch_config), sizeof(CUlaunchConfig));
    assert_same_offset(launch_config, block, CUlaunchConfig, blockDimX);
    assert_same_offset(launch_config, shared_bytes, CUlaunchConfig, sharedMemBytes);
    assert_same_offset(launch_config, stream, CUlaunchConfig, hStream);
    assert_same_offset(launch_config, attributes, CUlaunchConfig, attrs);
    assert_same_offset(launch_config, attribute_count, CUlaunchConfig, numAttrs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_match),
        cmocka_unit_test(prototypes_match),
        cmocka_unit_test(layouts_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    print_message("skipped: there is no cuda.h of CUDA 12 or later\n");
    return TEST_SKIPPED;
}

#endif
