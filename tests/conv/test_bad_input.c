/* Bad input gets a status, and a message that names the cause. */
#include "conv/values.h"
#include "ops/conv/engine.h"

#include <stdlib.h>
#include <string.h>

#define AXIS_LIMIT (INT64_C(1) << 31)

static ptx_conv_desc valid(void)
{
    return problem(2, 8, ptx_dims2(9, 9), 8, 3);
}

static ptx_status plan_status(const void *desc)
{
    ptx_target target = target_of(90);
    ptx_plan *plan;
    ptx_status status = ptx_conv_plan_for(&target, desc, &plan);
    assert_true((status == PTX_OK) == (plan != NULL));
    ptx_plan_destroy(plan);
    return status;
}

/* The assignments to `d`, a valid descriptor, make it invalid. */
#define assert_invalid(part, ...)                                                                  \
    do {                                                                                           \
        ptx_conv_desc d = valid();                                                                 \
        __VA_ARGS__;                                                                               \
        assert_fails(plan_status(&d), PTX_ERROR_INVALID, part);                                    \
    } while (0)

static void sizes_below_their_least_are_named(void **state)
{
    (void)state;
    assert_invalid("stride is 0", d.stride = ptx_dims2(1, 0));
    assert_invalid("stride is -1", d.stride = ptx_dims_all(-1));
    assert_invalid("dilation is 0", d.dilation = ptx_dims_all(0));
    assert_invalid("filter is 0", d.filter = ptx_dims2(0, 3));
    assert_invalid("in is 0", d.in = ptx_dims2(9, 0));
    assert_invalid("batch is -1", d.batch = -1);
    assert_invalid("in_channels is 0", d.in_channels = 0);
    assert_invalid("out_channels is 0", d.out_channels = 0);
    assert_invalid("groups is 0", d.groups = 0);
}

static void groups_must_divide_the_channels(void **state)
{
    (void)state;
    assert_invalid("in_channels is 8, which groups (3) must divide", d.groups = 3);
    assert_invalid("out_channels is 6, which groups (4)", d.groups = 4, d.out_channels = 6);
}

static void ranks_must_agree(void **state)
{
    (void)state;
    assert_invalid("in has rank 0", d.in = ptx_dims_all(9));
    assert_invalid("in has rank 4", d.in.rank = 4);
    assert_invalid("filter has rank 3, and the input has rank 2", d.filter = ptx_dims3(3, 3, 3));
    assert_invalid("pad_hi has rank -1", d.pad_hi.rank = -1);
    assert_invalid("w_strides has count 3; it must be 0 or 4", d.w_strides.count = 3);
}

static void a_filter_must_fit_the_padded_input(void **state)
{
    (void)state;
    assert_invalid("the filter spans 10 along w", d.filter = ptx_dims2(3, 10));
    assert_invalid("the filter spans 11 along h", d.dilation = ptx_dims2(5, 1));
    assert_invalid("larger than the padded input's -1", d = problem(1, 1, ptx_dims2(2, 3), 1, 2),
                   d.pad_lo = ptx_dims2(5, -5), d.pad_hi = ptx_dims2(16, 1));
}

static void sizes_past_the_limits_are_refused(void **state)
{
    (void)state;
    assert_invalid("batch is 2147483648", d.batch = AXIS_LIMIT);
    assert_invalid("in is 2147483648", d.in = ptx_dims1(AXIS_LIMIT));
    assert_invalid("the output's size is 2147483654", d.pad_hi = ptx_dims2(0, AXIS_LIMIT - 1));
    assert_invalid("taps; the limit is 2^23", d.in = d.filter = ptx_dims2(2048, 4097));
    assert_invalid("x has 1.1e+12 elements", d.in = ptx_dims2(1 << 18, (1 << 18) + 1));
    assert_invalid("w has", d.in_channels = d.out_channels = 1 << 20);
    assert_invalid("y has", d.out_channels = 1 << 30, d.in = ptx_dims2(64, 64));
}

static void sizes_that_would_overflow_are_refused(void **state)
{
    (void)state;
    const int64_t most = AXIS_LIMIT - 1;
    assert_invalid("the limit is 2^40", d.in = ptx_dims3(most, most, most), d.batch = most);
    assert_invalid("the limit is 2^23", d.in = d.filter = ptx_dims3(most, most, most));
    assert_invalid("the filter spans", d.filter = d.dilation = ptx_dims_all(most));
    assert_invalid("pad_lo is -9223372036854775808", d.pad_lo = ptx_dims_all(INT64_MIN));
    assert_invalid("pad_hi is 9223372036854775807", d.pad_hi = ptx_dims_all(INT64_MAX));
    assert_invalid("x has strides that span", d.x_strides = (ptx_strides){4, {INT64_MIN, 1, 1, 1}});
}

static void assert_short_text(const ptx_conv_desc *desc)
{
    enum { SHORT = 1 << 20 };
    ptx_target target = target_of(90);
    ptx_plan *plan;
    assert_ok(ptx_conv_plan_for(&target, desc, &plan));
    for (int i = 0; i < info_of(plan).kernel_count; i++) {
        char *text;
        assert_ok(ptx_plan_get_ptx(plan, i, &text));
        assert_in_range(strlen(text), 1, SHORT);
        free(text);
    }
    ptx_plan_destroy(plan);
}

static void sizes_at_the_limits_give_short_kernels(void **state)
{
    (void)state;
    const int64_t most = AXIS_LIMIT - 1;
    ptx_conv_desc limits[] = {
        problem(1, 1, ptx_dims2(1 << 20, 1 << 20), 1, 3),
        problem(1, 64, ptx_dims2(1 << 17, 1 << 17), 64, 3),
        problem(1, 8, ptx_dims2(1024, 1024), 8, 1024),
        problem(1, 1, ptx_dims1(1 << 24), 1, 1 << 23),
        problem(1, 8, ptx_dims1(most), 8, 3),
        problem(most, 8, ptx_dims1(3), 8, 3),
        problem(1, most, ptx_dims1(3), 1, 3),
        problem(1, 1, ptx_dims1(3), most, 3),
        problem(1, 8, ptx_dims1(most), 8, 2),
    };
    limits[COUNT_OF(limits) - 1].stride = limits[COUNT_OF(limits) - 1].dilation =
        limits[COUNT_OF(limits) - 1].pad_lo = ptx_dims_all(most);
    for (int i = 0; i < 8 * COUNT_OF(limits); i++) {
        ptx_conv_desc desc = limits[i / 8];
        desc.dtype = i & 1 ? PTX_F16 : PTX_F32;
        desc.layout = i & 2 ? PTX_NHWC : PTX_NCHW;
        desc.flags = i & 4 ? PTX_CONV_SPECIALIZE : 0;
        assert_short_text(&desc);
    }
}

static void unknown_choices_are_named(void **state)
{
    (void)state;
    assert_invalid("dtype is s32", d.dtype = PTX_S32);
    assert_invalid("dtype is not a type", d.dtype = ptx_vec(PTX_F16, 2));
    assert_invalid("out_dtype is f16, which dtype f32 cannot write", d.out_dtype = PTX_F16);
    assert_invalid("layout is 2", d.layout = 2);
    assert_invalid("flags is 0x80000000", d.flags = 1U << 31);
    assert_invalid("alignment is 24", d.alignment = 24);
    assert_invalid("alignment is 2", d.alignment = 2);
    assert_invalid("algorithm is 99", d.algorithm = 99);
    assert_invalid("config is 0", d.config = 0);
    assert_invalid("engine is \"fastest\"; the engines are:", d.engine = "fastest");
    for (int i = 0; conv_engines[i]; i++)
        assert_non_null(strstr(ptx_last_error(), conv_engines[i]->name));
}

static void outputs_may_not_overlap(void **state)
{
    (void)state;
    assert_invalid("makes outputs overlap", d.y_strides = (ptx_strides){4, {392, 0, 7, 1}});
    assert_invalid("has -6 along h", d.y_strides = (ptx_strides){4, {392, 49, -6, 1}});
}

static void a_forced_choice_that_does_not_fit_says_what_it_needs(void **state)
{
    (void)state;
    ptx_conv_desc desc = valid();
    desc.engine = "depthwise_window";
    assert_fails(plan_status(&desc), PTX_ERROR_UNSUPPORTED, "depthwise_window needs one input");
    desc.engine = "general";
    desc.config = 1000;
    assert_fails(plan_status(&desc), PTX_ERROR_UNSUPPORTED, "general has only");
    desc.config = -1;
    desc.algorithm = PTX_CONV_FFT;
    assert_fails(plan_status(&desc), PTX_ERROR_UNSUPPORTED, "does not fit this problem");
}

static void null_arguments_are_named(void **state)
{
    ptx_conv_desc desc = valid();
    ptx_buffers buffers = ptx_buffers_defaults();
    ptx_plan *plan;
    int count;
    const ptx_status invalid = PTX_ERROR_INVALID;
    assert_fails(ptx_conv_plan(NULL, &desc, &plan), invalid, "handle is a null pointer");
    assert_fails(ptx_conv_plan(*state, NULL, &plan), invalid, "ptx_conv_desc is a null pointer");
    assert_fails(ptx_conv_plan(*state, &desc, NULL), invalid, "plan is a null pointer");
    assert_fails(ptx_conv_plan_for(NULL, &desc, &plan), invalid, "ptx_target is a null pointer");
    assert_fails(ptx_conv_output_size(&desc, NULL), invalid, "out is a null pointer");
    assert_fails(ptx_conv_run(*state, &desc, NULL, NULL), invalid, "ptx_buffers is a null pointer");
    assert_fails(ptx_plan_run(NULL, &buffers, NULL), invalid, "plan is a null pointer");
    assert_fails(ptx_conv_candidates(ptx_handle_target(*state), &desc, NULL, 0, 1, &count), invalid,
                 "candidates is a null pointer");
}

/* The assignment to `b`, a copy of the valid buffers, makes them invalid. */
#define assert_refused(part, assignment)                                                           \
    do {                                                                                           \
        ptx_buffers b = o.buffers;                                                                 \
        assignment;                                                                                \
        assert_fails(ptx_conv_run(*state, &desc, &b, NULL), PTX_ERROR_INVALID, part);              \
    } while (0)

static void null_and_misaligned_buffers_are_refused(void **state)
{
    ptx_conv_desc desc = same_problem(2, 8, ptx_dims2(9, 9), 8, 3);
    desc.dtype = PTX_F16;
    struct operands o = operands_create(*state, &desc, 0);
    assert_refused("x is a null pointer", b.x = NULL);
    assert_refused("w is a null pointer", b.w = NULL);
    assert_refused("y is a null pointer", b.y = NULL);
    assert_refused("not aligned to 16 bytes; state its alignment", b.x = (const char *)b.x + 2);
    assert_refused("the buffer w is at", b.w = (const char *)b.w + 2);
    assert_refused("the buffer y is at", b.y = (char *)b.y + 2);
    assert_refused("a bias is given", b.bias = b.w);
    desc.flags = PTX_CONV_BIAS;
    assert_refused("bias is a null pointer", b.bias = NULL);
    assert_refused("not aligned to 2 bytes", b.bias = (const char *)b.w + 1);
    operands_destroy(&o);
}

static void a_plan_for_a_target_can_be_inspected_but_not_run(void **state)
{
    (void)state;
    ptx_conv_desc desc = valid();
    ptx_target target = target_of(80);
    ptx_buffers buffers = ptx_buffers_defaults();
    ptx_plan *plan;
    char *text;
    assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
    assert_fails(ptx_plan_run(plan, &buffers, NULL), PTX_ERROR_INVALID, "plan with a handle");
    assert_fails(ptx_plan_get_ptx(plan, -1, &text), PTX_ERROR_INVALID, "the kernel index is -1");
    ptx_plan_destroy(plan);
    target.sm_count = 0;
    assert_fails(ptx_conv_plan_for(&target, &desc, &plan), PTX_ERROR_INVALID, "0 SMs");
}

static void an_uninitialised_descriptor_is_refused(void **state)
{
    (void)state;
    assert_invalid("struct_size is 0; start from ptx_conv_desc_init", d.struct_size = 0);
    assert_invalid("struct_size is 4294967295", d.struct_size = UINT32_MAX);
}

static void a_shorter_descriptor_is_not_read_past_its_end(void **state)
{
    (void)state;
    ptx_conv_desc desc = valid();
    desc.engine = "past the end";
    desc.struct_size = offsetof(ptx_conv_desc, engine);
    assert_ok(plan_status(&desc));
}

static void a_longer_descriptor_works_while_its_tail_is_zero(void **state)
{
    (void)state;
    struct {
        ptx_conv_desc desc;
        uint64_t newer;
    } longer = {valid()};
    longer.desc.struct_size = sizeof longer;
    assert_ok(plan_status(&longer));
    longer.newer = 1;
    assert_fails(plan_status(&longer), PTX_ERROR_UNSUPPORTED, "sets a field that ptxgen");
}

static void an_initialiser_writes_only_the_size_given(void **state)
{
    (void)state;
    ptx_conv_desc desc = {.groups = 7};
    ptx_conv_desc_init(&desc, offsetof(ptx_conv_desc, groups));
    assert_int_equal(desc.struct_size, offsetof(ptx_conv_desc, groups));
    assert_int_equal(desc.batch, 1);
    assert_int_equal(desc.groups, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_below_their_least_are_named),
        cmocka_unit_test(groups_must_divide_the_channels),
        cmocka_unit_test(ranks_must_agree),
        cmocka_unit_test(a_filter_must_fit_the_padded_input),
        cmocka_unit_test(sizes_past_the_limits_are_refused),
        cmocka_unit_test(sizes_that_would_overflow_are_refused),
        cmocka_unit_test(sizes_at_the_limits_give_short_kernels),
        cmocka_unit_test(unknown_choices_are_named),
        cmocka_unit_test(outputs_may_not_overlap),
        cmocka_unit_test(a_forced_choice_that_does_not_fit_says_what_it_needs),
        device_test(null_arguments_are_named),
        device_test(null_and_misaligned_buffers_are_refused),
        cmocka_unit_test(a_plan_for_a_target_can_be_inspected_but_not_run),
        cmocka_unit_test(an_uninitialised_descriptor_is_refused),
        cmocka_unit_test(a_shorter_descriptor_is_not_read_past_its_end),
        cmocka_unit_test(a_longer_descriptor_works_while_its_tail_is_zero),
        cmocka_unit_test(an_initialiser_writes_only_the_size_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
