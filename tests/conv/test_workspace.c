/* What the one-call form makes of the workspace that it is given. */
#include "conv/problems.h"

struct call {
    ptx_handle *handle;
    ptx_conv_desc desc;
};

/* Its phases are merged through the workspace, and sum in another order than without one. */
static struct call strided_gradient(ptx_handle *handle)
{
    struct call call = {handle, same_problem(2, 4, ptx_dims2(12, 12), 16, 5)};
    call.desc.pass = PTX_CONV_DATA_GRADIENT;
    call.desc.stride = ptx_dims2(2, 2);
    call.desc.algorithm = PTX_CONV_IM2COL_GEMM;
    return call;
}

static ptx_status run_call(const void *user, const ptx_buffers *buffers)
{
    const struct call *call = user;
    return ptx_conv_run(call->handle, &call->desc, buffers, NULL);
}

static uint64_t workspace_of(const struct call *call)
{
    ptx_plan *plan;
    assert_ok(ptx_conv_plan_for(ptx_handle_target(call->handle), &call->desc, &plan));
    uint64_t bytes = info_of(plan).workspace_bytes;
    ptx_plan_destroy(plan);
    return bytes;
}

static ptx_status check_call(const struct call *call, uint64_t bytes, struct check_result *result)
{
    struct check_fixture *fixture;
    assert_ok(conv_fixture_create(call->handle, &call->desc, NULL, &fixture));
    ptx_status status = check_run(fixture, &(struct check_subject){run_call, call, bytes}, result);
    check_fixture_destroy(fixture);
    return status;
}

static void the_workspace_that_a_plan_asks_for_gives_its_bits(void **state)
{
    for (int invariant = 0; invariant < 2; invariant++) {
        struct call call = strided_gradient(*state);
        call.desc.flags = invariant ? PTX_CONV_BATCH_INVARIANT : 0;
        struct check_result planned, called;
        assert_ok(conv_check(call.handle, &call.desc, NULL, &planned));
        assert_ok(check_call(&call, workspace_of(&call), &called));
        assert_true(called.passed);
        assert_int_equal(called.hash, planned.hash);
    }
}

static void a_limit_of_exactly_its_workspace_admits_an_engine(void **state)
{
    struct call call = strided_gradient(*state);
    call.desc.engine = "dgrad_merged";
    call.desc.workspace_limit = workspace_of(&call);
    assert_right(call.handle, &call.desc, CHECK_SMALL_INTEGERS);
}

static void too_little_workspace_gets_a_plan_that_fits(void **state)
{
    struct call call = {*state, same_problem(2, 4, ptx_dims2(12, 12), 4, 3)};
    call.desc.algorithm = PTX_CONV_IM2COL_GEMM;
    struct check_result result;
    assert_ok(check_call(&call, workspace_of(&call) / 2, &result));
    assert_true(result.passed);
}

static void batch_invariance_refuses_too_little_workspace(void **state)
{
    struct call call = strided_gradient(*state);
    call.desc.flags = PTX_CONV_BATCH_INVARIANT;
    struct check_result result;
    assert_fails(check_call(&call, workspace_of(&call) / 2, &result), PTX_ERROR_INVALID,
                 "the plan needs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(the_workspace_that_a_plan_asks_for_gives_its_bits),
        device_test(a_limit_of_exactly_its_workspace_admits_an_engine),
        device_test(too_little_workspace_gets_a_plan_that_fits),
        device_test(batch_invariance_refuses_too_little_workspace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
