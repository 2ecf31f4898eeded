/* Planning many problems in one call. */
#include "check/check.h"
#include "support/device.h"

enum { LAYERS = 6, DISTINCT = 3 };

struct network {
    ptx_conv_desc layers[LAYERS];
    const ptx_conv_desc *descs[LAYERS];
    ptx_plan *plans[LAYERS];
};

static void describe(struct network *net)
{
    for (int i = 0; i < LAYERS; i++) {
        ptx_conv_desc *desc = &net->layers[i];
        *desc = ptx_conv_defaults();
        desc->in_channels = desc->out_channels = 4 + i % DISTINCT;
        desc->in = ptx_dims2(6, 7);
        desc->filter = ptx_dims2(3, 3);
        net->descs[i] = desc;
    }
}

static void every_plan_is_right(void **state)
{
    (void)state;
    ptx_handle *handle = test_handle();
    struct network net;
    describe(&net);
    assert_ok(ptx_conv_plan_many(handle, net.descs, LAYERS, NULL, net.plans));
    for (int i = 0; i < LAYERS; i++) {
        struct check_fixture *fixture;
        struct check_result result;
        assert_ok(conv_fixture_create(handle, net.descs[i], NULL, &fixture));
        assert_ok(check_plan(fixture, net.plans[i], &result));
        assert_true(result.passed);
        check_fixture_destroy(fixture);
        ptx_plan_destroy(net.plans[i]);
    }
    ptx_handle_destroy(handle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_plan_is_right)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
