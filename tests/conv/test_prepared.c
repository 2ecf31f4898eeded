/* Filters that are prepared once, on every engine that transforms or repacks them. */
#include "conv/draw.h"
#include "conv/values.h"
#include "ops/conv/engine.h"
#include "ops/plan/plan.h"

/* Prepares with one plan and runs another, with no w and the least workspace. */
struct two_plans {
    ptx_handle *handle;
    ptx_plan *preparing, *running;
};

static ptx_status run_prepared(const void *user, const ptx_buffers *buffers)
{
    const struct two_plans *plans = user;
    uint64_t bytes = info_of(plans->preparing).prepared_bytes;
    ptx_buffers own = *buffers;
    void *prepared;
    assert_ok(ptx_device_alloc(plans->handle, bytes, &prepared));
    assert_ok(ptx_plan_prepare_filter(plans->preparing, own.w, prepared, bytes,
                                      &own.prepared_format, NULL));
    own.w = NULL;
    own.prepared = prepared;
    ptx_status status = ptx_plan_run(plans->running, &own, NULL);
    assert_ok(ptx_stream_synchronize(plans->handle, NULL));
    ptx_device_free(plans->handle, prepared);
    return status;
}

static void assert_same_bits(const struct two_plans *plans, const ptx_conv_desc *desc)
{
    ptx_plan_info info = info_of(plans->running);
    int64_t workspace = max64((int64_t)info.workspace_bytes - (int64_t)info.prepared_bytes, 0);
    struct check_subject subject = {run_prepared, plans, (uint64_t)workspace};
    struct check_fixture *fixture;
    struct check_result plain, prepared;
    assert_ok(conv_fixture_create(plans->handle, desc, NULL, &fixture));
    assert_ok(check_plan(fixture, plans->running, &plain));
    assert_ok(check_run(fixture, &subject, &prepared));
    if (!prepared.passed)
        fail_msg("%s: %s", info.engine, prepared.message);
    assert_int_equal(prepared.hash, plain.hash);
    check_fixture_destroy(fixture);
}

/* Whether the engine takes the problem, it is small, and a step prepares its filter. The borders
 * that are computed again under a padding mode may read w itself. */
static bool suits(const ptx_target *target, const ptx_conv_desc *desc)
{
    enum { MOST_FLOPS = 2000000, MOST_BYTES = 200000 };
    ptx_plan *plan;
    if (ptx_conv_plan_for(target, desc, &plan) != PTX_OK)
        return false;
    bool prepares = false;
    for (const struct step *step = plan->steps; step; step = step->next)
        prepares |= step->prepares_filter;
    ptx_plan_info info = info_of(plan);
    ptx_plan_destroy(plan);
    prepares &= desc->pad_mode == PTX_PAD_ZEROS || info.prepared_bytes;
    return prepares && info.flops <= MOST_FLOPS && info.least_bytes <= MOST_BYTES;
}

static int check_engine(ptx_handle *handle, const char *engine)
{
    enum { CASES = 2, MOST_DRAWS = 400 };
    struct dice dice = dice_for(0, engine, 0);
    int cases = 0;
    for (int draws = 0; draws < MOST_DRAWS && cases < CASES; draws++) {
        ptx_conv_desc desc = draw_problem(&dice, 1);
        desc.engine = engine;
        if (!suits(ptx_handle_target(handle), &desc))
            continue;
        ptx_plan *plan;
        assert_ok(ptx_conv_plan(handle, &desc, &plan));
        assert_same_bits(&(struct two_plans){handle, plan, plan}, &desc);
        ptx_plan_destroy(plan);
        cases++;
    }
    return cases;
}

static void a_prepared_filter_gives_the_same_bits_on_every_engine(void **state)
{
    int engines = 0;
    for (const struct conv_engine *const *engine = conv_engines; *engine; engine++)
        engines += check_engine(*state, (*engine)->name) > 0;
    assert_true(engines >= 2);
}

static ptx_conv_desc layer(int64_t batch, int64_t outputs, const char *engine)
{
    ptx_conv_desc desc = same_problem(batch, 3, ptx_dims2(8, 8), outputs, 3);
    desc.engine = engine;
    return desc;
}

static ptx_plan *plan_of(ptx_handle *handle, ptx_conv_desc desc)
{
    ptx_plan *plan;
    assert_ok(ptx_conv_plan(handle, &desc, &plan));
    return plan;
}

static void it_serves_another_batch_size(void **state)
{
    ptx_conv_desc larger = layer(3, 8, "winograd");
    struct two_plans plans = {*state, plan_of(*state, layer(2, 8, "winograd")),
                              plan_of(*state, larger)};
    assert_same_bits(&plans, &larger);
    ptx_plan_destroy(plans.preparing);
    ptx_plan_destroy(plans.running);
}

static void assert_run_refused(ptx_handle *handle, ptx_conv_desc desc, uint64_t format,
                               const char *why)
{
    ptx_plan *plan = plan_of(handle, desc);
    struct operands o = operands_create(handle, &desc, info_of(plan).workspace_bytes + 1);
    o.buffers.prepared = o.buffers.workspace;
    o.buffers.prepared_format = format;
    assert_fails(ptx_plan_run(plan, &o.buffers, NULL), PTX_ERROR_INVALID, why);
    operands_destroy(&o);
    ptx_plan_destroy(plan);
}

static void a_plan_refuses_a_format_that_is_not_its_own(void **state)
{
    ptx_plan *plan = plan_of(*state, layer(1, 8, "winograd"));
    uint64_t format = info_of(plan).prepared_format;
    ptx_plan_destroy(plan);
    assert_run_refused(*state, layer(1, 8, "winograd"), 0, "prepared_format");
    assert_run_refused(*state, layer(1, 16, "winograd"), format, "prepared_format");
    assert_run_refused(*state, layer(1, 8, "im2col"), format, "prepared_format");
    assert_run_refused(*state, layer(1, 8, "general"), format, "reads w as it is");
}

static void preparing_checks_its_arguments(void **state)
{
    ptx_conv_desc desc = layer(1, 8, "winograd");
    ptx_plan *plan = plan_of(*state, desc), *plain = plan_of(*state, layer(1, 8, "general"));
    uint64_t bytes = info_of(plan).prepared_bytes, format;
    struct operands o = operands_create(*state, &desc, bytes);
    const void *w = o.buffers.w;
    char *to = o.buffers.workspace;
    assert_int_equal(info_of(plain).prepared_bytes, 0);
    assert_fails(ptx_plan_prepare_filter(plain, w, to, bytes, &format, NULL), PTX_ERROR_INVALID,
                 "reads w as it is");
    assert_fails(ptx_plan_prepare_filter(plan, NULL, to, bytes, &format, NULL), PTX_ERROR_INVALID,
                 "w is a null pointer");
    assert_fails(ptx_plan_prepare_filter(plan, w, to + 16, bytes, &format, NULL), PTX_ERROR_INVALID,
                 "aligned to 256");
    assert_fails(ptx_plan_prepare_filter(plan, w, to, bytes - 1, &format, NULL), PTX_ERROR_INVALID,
                 "bytes is");
    operands_destroy(&o);
    ptx_plan_destroy(plan);
    ptx_plan_destroy(plain);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(a_prepared_filter_gives_the_same_bits_on_every_engine),
        device_test(it_serves_another_batch_size),
        device_test(a_plan_refuses_a_format_that_is_not_its_own),
        device_test(preparing_checks_its_arguments),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
