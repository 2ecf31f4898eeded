/* The caller's own epilogue: when it is called, how it names a kernel, and what it may not do. */
#include "conv/values.h"

#include <stdlib.h>
#include <string.h>

struct shift {
    float by;
    int calls;
};

static ptx_val add_shift(ptx_builder *b, const ptx_epilogue_args *args, void *user)
{
    struct shift *shift = user;
    shift->calls++;
    return ptx_add(b, args->value, ptx_f32(shift->by));
}

static ptx_val add_two(ptx_builder *b, const ptx_epilogue_args *args, void *user)
{
    (void)user;
    ptx_load(b, args->extra[3]);
    return ptx_add(b, args->value, ptx_f32(2));
}

static ptx_status plan_with(ptx_epilogue_fn epilogue, void *user, ptx_plan **plan)
{
    ptx_target target = target_of(90);
    ptx_conv_desc desc = problem(2, 8, ptx_dims2(9, 9), 8, 1);
    desc.epilogue = epilogue;
    desc.epilogue_user = user;
    return ptx_conv_plan_for(&target, &desc, plan);
}

static void it_is_not_called_after_planning(void **state)
{
    (void)state;
    struct shift shift = {2};
    ptx_plan *plan;
    char *text;
    assert_ok(plan_with(add_shift, &shift, &plan));
    assert_int_equal(shift.calls, 1);
    shift.by = 3;
    assert_ok(ptx_plan_get_ptx(plan, 0, &text));
    assert_int_equal(shift.calls, 1);
    assert_non_null(strstr(text, "0f40000000"));
    free(text);
    ptx_plan_destroy(plan);
}

static void a_kernel_is_named_by_the_code_that_counts(void **state)
{
    (void)state;
    struct shift shift = {2};
    ptx_plan *two, *also_two, *three;
    assert_ok(plan_with(add_shift, &shift, &two));
    assert_ok(plan_with(add_two, NULL, &also_two));
    shift.by = 3;
    assert_ok(plan_with(add_shift, &shift, &three));
    assert_string_equal(kernel_of(two, 0).name, kernel_of(also_two, 0).name);
    assert_string_not_equal(kernel_of(two, 0).name, kernel_of(three, 0).name);
    ptx_plan_destroy(two);
    ptx_plan_destroy(also_two);
    ptx_plan_destroy(three);
}

/* It ignores the sum, and the fifth coordinate and size of a 2D problem are 0 and 1. */
static ptx_val number_pixels(ptx_builder *b, const ptx_epilogue_args *args, void *user)
{
    (void)user;
    ptx_val pixel = ptx_mad(b, args->at[2], args->size[3], args->at[3]);
    return ptx_convert(b, ptx_mad(b, pixel, args->size[4], args->at[4]), PTX_F32);
}

static double pixel_number(struct at at)
{
    return (double)(at.h * 6 + at.w);
}

static void every_engine_gives_it_the_callers_coordinates(void **state)
{
    ptx_conv_desc desc = problem(2, 8, ptx_dims2(5, 6), 8, 1);
    desc.epilogue = number_pixels;
    assert_values_every_way(*state, &desc, (struct values){one, one, pixel_number});
}

enum fault { WRONG_TYPE, NO_VALUE, MIXED_TYPES, BRANCH, STORE, THREAD, PARAMETER, FAULTS };

static ptx_val misbehave(ptx_builder *b, const ptx_epilogue_args *args, void *user)
{
    switch (*(const enum fault *)user) {
    case WRONG_TYPE:
        return ptx_convert(b, args->value, PTX_F16);
    case MIXED_TYPES:
        return ptx_add(b, args->value, args->at[0]);
    case BRANCH:
        ptx_return_if(b, ptx_eq(b, args->at[0], ptx_int(1)));
        return args->value;
    case STORE:
        ptx_store(b, ptx_as(args->extra[0], PTX_F32), args->value);
        return args->value;
    case THREAD:
        return ptx_convert(b, ptx_thread_id(b, 0), PTX_F32);
    case PARAMETER:
        return ptx_param(b, 100, "mine", PTX_F32);
    default:
        return (ptx_val){0};
    }
}

static void its_faults_fail_the_plan_and_are_named(void **state)
{
    (void)state;
    static const char *const messages[FAULTS] = {
        [WRONG_TYPE] = "the custom epilogue is at fault: it must return one f32",
        [NO_VALUE] = "it must return one f32",
        [MIXED_TYPES] = "ptx_add: operands are f32 and u32",
        [BRANCH] = "it may only load and compute",
        [STORE] = "cannot be written",
        [THREAD] = "a thread's place",
        [PARAMETER] = "a parameter of its own",
    };
    for (enum fault fault = 0; fault < FAULTS; fault++) {
        ptx_plan *plan;
        assert_fails(plan_with(misbehave, &fault, &plan), PTX_ERROR_INVALID, messages[fault]);
        assert_null(plan);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_not_called_after_planning),
        cmocka_unit_test(a_kernel_is_named_by_the_code_that_counts),
        device_test(every_engine_gives_it_the_callers_coordinates),
        cmocka_unit_test(its_faults_fail_the_plan_and_are_named),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
