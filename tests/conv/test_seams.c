/* Engines of several steps, which prove what the seams promise: workspace, subproblems, repeats. */
#include "conv/values.h"
#include "ops/conv/engine.h"

#include <stdio.h>
#include <string.h>

enum { THREADS = 64 };

static void generate_copy(ptx_builder *b, const void *spec, const struct signature *args)
{
    (void)spec;
    ptx_val i = ptx_global_id(b, 0);
    ptx_return_if(b, ptx_ge(b, i, arg_value(b, args, "count")));
    ptx_val value = ptx_load(b, ptx_at(b, arg_buffer(b, args, "from"), i));
    ptx_store(b, ptx_at(b, arg_buffer(b, args, "to"), i), value);
}

/* Copies a dense view to new workspace in `parts` launches, and gives the view of the copy. */
static struct view append_copy(struct recipe *recipe, struct view view, int64_t parts)
{
    struct place from = view.place, to = recipe_reserve(recipe, view_bytes(&view));
    view.place = to;
    view.alignment = WORKSPACE_ALIGNMENT;
    from.advance = to.advance = view_bytes(&view) / parts;
    int64_t count = view_elements(&view) / parts;
    struct step *step = recipe_add(recipe, generate_copy, &view.type, sizeof view.type, "copy");
    step->repeat = parts;
    step->prepares_filter = from.role == ROLE_W;
    step_input(step, "from", view.type, from);
    step_output(step, "to", view.type, to);
    step_size(step, "count", PTX_U32, count);
    step_launch(step, ceil_div(count, THREADS), THREADS, 0);
    return view;
}

static const char *list_if_room(int64_t bytes, struct choices *choices)
{
    if ((uint64_t)bytes > choices->workspace_limit)
        return "room for a copy";
    offer(choices, &bytes, sizeof bytes, 0.001);
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    snprintf(text, size, "%lld bytes", (long long)*(const int64_t *)config);
}

static const char *list_prepared(const struct conv_problem *p, struct choices *choices)
{
    return list_if_room(view_bytes(&p->w), choices);
}

static void append_prepared(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    (void)config;
    struct conv_problem rest = *p;
    rest.w = append_copy(recipe, p->w, 1);
    conv_append_best(&rest, 0, recipe);
}

static const char *list_staged(const struct conv_problem *p, struct choices *choices)
{
    return list_if_room(round_up(view_bytes(&p->w), WORKSPACE_ALIGNMENT) + view_bytes(&p->x),
                        choices);
}

static void append_staged(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    (void)config;
    struct conv_problem rest = *p;
    rest.w = append_copy(recipe, p->w, 1);
    rest.x = append_copy(recipe, p->x, p->x.extent[AXIS_N]);
    conv_append_best(&rest, 0, recipe);
}

extern const struct conv_engine general_engine;

/* The first copies the filter; the second also the input, an image at a time. */
static const struct conv_engine prepared = {"prepared", PTX_CONV_IM2COL_GEMM, list_prepared,
                                            describe, append_prepared};
static const struct conv_engine staged = {"staged", PTX_CONV_IM2COL_GEMM, list_staged, describe,
                                          append_staged};
static const struct conv_engine *const engines[] = {&prepared, &staged, &general_engine, NULL};

enum { IMAGES = 3, FILTER_BYTES = 24 * 8 * 9 * 2, INPUT_BYTES = IMAGES * 8 * 7 * 9 * 2 };

static ptx_conv_desc layer(void)
{
    ptx_conv_desc desc = same_problem(IMAGES, 8, ptx_dims2(7, 9), 24, 3);
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    return desc;
}

static ptx_status plan_among(ptx_handle *handle, const ptx_conv_desc *desc, ptx_plan **plan)
{
    return conv_plan_among(engines, handle, ptx_handle_target(handle), desc, plan);
}

static ptx_plan *checked_plan(ptx_handle *handle, const ptx_conv_desc *desc)
{
    ptx_plan *plan;
    struct check_fixture *fixture;
    struct check_result result;
    struct check_options options = {.data = CHECK_SMALL_INTEGERS};
    assert_ok(plan_among(handle, desc, &plan));
    assert_ok(conv_fixture_create(handle, desc, &options, &fixture));
    assert_ok(check_plan(fixture, plan, &result));
    check_fixture_destroy(fixture);
    assert_string_equal(result.message, "");
    return plan;
}

static void a_subproblem_reads_the_filter_that_a_step_prepared(void **state)
{
    ptx_conv_desc desc = layer();
    desc.flags = PTX_CONV_BIAS;
    for (int mode = 0; mode < 2; mode++, desc.flags |= PTX_CONV_SPECIALIZE) {
        ptx_plan *plan = checked_plan(*state, &desc);
        assert_string_equal(info_of(plan).algorithm, "im2col_gemm");
        assert_int_equal(info_of(plan).kernel_count, 2);
        assert_int_equal(info_of(plan).workspace_bytes, FILTER_BYTES);
        assert_non_null(strstr(kernel_of(plan, 1).arguments, " workspace+0\n"));
        assert_null(strstr(kernel_of(plan, 1).arguments, " w+0\n"));
        ptx_plan_destroy(plan);
    }
}

static void a_repeated_step_advances_through_its_buffers(void **state)
{
    ptx_conv_desc desc = layer();
    desc.engine = "staged";
    ptx_plan *plan = checked_plan(*state, &desc);
    assert_int_equal(kernel_of(plan, 1).repeat, IMAGES);
    assert_int_equal(info_of(plan).workspace_bytes,
                     round_up(FILTER_BYTES, WORKSPACE_ALIGNMENT) + INPUT_BYTES);
    assert_string_equal(kernel_of(plan, 0).name, kernel_of(plan, 1).name);
    ptx_plan_destroy(plan);
}

static void a_workspace_that_is_short_misaligned_or_missing_is_refused(void **state)
{
    ptx_conv_desc desc = layer();
    ptx_plan *plan;
    assert_ok(plan_among(*state, &desc, &plan));
    struct operands o = operands_create(*state, &desc, FILTER_BYTES - 1);
    assert_fails(ptx_plan_run(plan, &o.buffers, NULL), PTX_ERROR_INVALID,
                 "workspace_bytes is 3455, and the plan needs 3456");
    o.buffers.workspace_bytes = FILTER_BYTES;
    o.buffers.workspace = o.workspace.data + 16;
    assert_fails(ptx_plan_run(plan, &o.buffers, NULL), PTX_ERROR_INVALID, "aligned to 256 bytes");
    o.buffers.workspace = NULL;
    assert_fails(ptx_plan_run(plan, &o.buffers, NULL), PTX_ERROR_INVALID, "workspace is a null");
    operands_destroy(&o);
    ptx_plan_destroy(plan);
}

static void the_workspace_limit_rules_out_engines_past_it(void **state)
{
    ptx_conv_desc desc = layer();
    for (int lack = 0; lack <= 1; lack++) {
        desc.workspace_limit = FILTER_BYTES - lack;
        ptx_plan *plan = checked_plan(*state, &desc);
        assert_string_equal(info_of(plan).engine, lack ? "general" : "prepared");
        assert_int_equal(info_of(plan).workspace_bytes, lack ? 0 : FILTER_BYTES);
        ptx_plan_destroy(plan);
    }
    ptx_plan *plan;
    desc.engine = "prepared";
    assert_fails(plan_among(*state, &desc, &plan), PTX_ERROR_UNSUPPORTED, "needs room for a copy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(a_subproblem_reads_the_filter_that_a_step_prepared),
        device_test(a_repeated_step_advances_through_its_buffers),
        device_test(a_workspace_that_is_short_misaligned_or_missing_is_refused),
        device_test(the_workspace_limit_rules_out_engines_past_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
