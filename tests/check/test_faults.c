/* The checker must be able to fail. These tests run a correct plan, damage what it left, and expect
 * to be told where. */
#include "check/check.h"
#include "check/pattern.h"
#include "support/device.h"

#include <math.h>
#include <string.h>

/* The output is 2 x 4 x 9 x 10 floats. */
enum { ROW = 10, PLANE = 9 * ROW, IMAGE = 4 * PLANE, OUTPUTS = 2 * IMAGE, WORKSPACE_BYTES = 512 };

enum buffer { Y, X, W, WORKSPACE };

/* Replaces `count` floats with `scale` times their value plus `add`, or with `add` alone. */
struct damage {
    enum buffer buffer;
    int64_t at, count;
    float scale, add;
    bool unwrite; /* restores the poison instead */
};

struct trial {
    ptx_handle *handle;
    ptx_conv_desc desc;
    struct check_options options;
    ptx_plan *plan;
    struct damage damage;
};

static struct trial small_trial(void **state)
{
    struct trial trial = {*state, ptx_conv_defaults()};
    trial.desc.batch = 2;
    trial.desc.in_channels = 3;
    trial.desc.out_channels = 4;
    trial.desc.in = ptx_dims2(11, 12);
    trial.desc.filter = ptx_dims2(3, 3);
    return trial;
}

static ptx_status run_then_damage(const void *user, const ptx_buffers *buffers)
{
    const struct trial *trial = user;
    const struct damage *damage = &trial->damage;
    assert_ok(ptx_plan_run(trial->plan, buffers, NULL));
    const void *bases[] = {buffers->y, buffers->x, buffers->w, buffers->workspace};
    float *target = (float *)bases[damage->buffer] + damage->at;
    float values[OUTPUTS];
    size_t bytes = damage->count * sizeof(float);
    assert_ok(ptx_device_download(trial->handle, values, target, bytes, NULL));
    for (int64_t i = 0; i < damage->count; i++)
        values[i] = damage->scale != 0 ? damage->scale * values[i] + damage->add : damage->add;
    if (damage->unwrite)
        memset(values, 0xff, bytes);
    return ptx_device_upload(trial->handle, target, values, bytes, NULL);
}

static struct check_result judge(struct trial trial, struct damage damage)
{
    struct check_fixture *fixture;
    struct check_result result;
    trial.damage = damage;
    trial.desc.workspace_limit = WORKSPACE_BYTES;
    assert_ok(ptx_conv_plan(trial.handle, &trial.desc, &trial.plan));
    assert_ok(conv_fixture_create(trial.handle, &trial.desc, &trial.options, &fixture));
    struct check_subject subject = {run_then_damage, &trial, WORKSPACE_BYTES};
    assert_ok(check_run(fixture, &subject, &result));
    check_fixture_destroy(fixture);
    ptx_plan_destroy(trial.plan);
    return result;
}

static void expect_fault(struct trial trial, struct damage damage, const char *part)
{
    struct check_result result = judge(trial, damage);
    assert_false(result.passed);
    if (!strstr(result.message, part))
        fail_msg("\"%s\" lacks \"%s\"", result.message, part);
}

static struct check_result expect_pass(struct trial trial)
{
    struct check_result result;
    assert_ok(conv_check(trial.handle, &trial.desc, &trial.options, &result));
    assert_string_equal(result.message, "");
    assert_true(result.passed);
    return result;
}

static void a_correct_result_passes_with_every_output_compared(void **state)
{
    struct check_result result = expect_pass(small_trial(state));
    assert_int_equal(result.compared, OUTPUTS);
    assert_true(result.error > 0 && result.error < 1e-6);
    assert_true(strlen(result.engine) > 0);
}

static void one_wrong_output_is_named(void **state)
{
    struct damage damage = {Y, IMAGE + 2 * PLANE + 3 * ROW + 4, 1, .scale = 1, .add = 0.01f};
    expect_fault(small_trial(state), damage, "y[1, 2, 3, 4] is ");
}

static void a_slight_error_in_every_output_breaks_the_norm(void **state)
{
    struct damage damage = {Y, 0, OUTPUTS, .scale = 1.00003f};
    expect_fault(small_trial(state), damage, "the relative error is 3.0");
}

static void small_integers_allow_no_error_at_all(void **state)
{
    struct trial trial = small_trial(state);
    struct damage damage = {Y, 5, 1, .scale = 1, .add = 1e-5f};
    assert_true(judge(trial, damage).passed);
    trial.options.data = CHECK_SMALL_INTEGERS;
    assert_true(expect_pass(trial).error == 0);
    expect_fault(trial, damage, "y[0, 0, 0, 5] is ");
}

static void a_single_output_is_still_judged(void **state)
{
    struct trial trial = small_trial(state);
    trial.desc.batch = trial.desc.out_channels = 1;
    trial.desc.in = trial.desc.filter;
    for (trial.options.seed = 0; trial.options.seed < 50; trial.options.seed++)
        expect_pass(trial);
    expect_fault(trial, (struct damage){Y, 0, 1, .scale = 1, .add = 0.01f}, "y[0, 0, 0, 0]");
}

static void an_unwritten_or_infinite_output_is_named(void **state)
{
    expect_fault(small_trial(state), (struct damage){Y, OUTPUTS - 1, 1, .unwrite = true},
                 "y[1, 3, 8, 9] was not written");
    expect_fault(small_trial(state), (struct damage){Y, ROW, 1, .add = INFINITY},
                 "y[0, 0, 1, 0] is inf");
}

static void a_write_to_any_guard_is_caught(void **state)
{
    struct trial trial = small_trial(state);
    expect_fault(trial, (struct damage){Y, OUTPUTS, 1}, "0 bytes past the end of y");
    expect_fault(trial, (struct damage){Y, -1, 1}, "4 bytes before y");
    expect_fault(trial, (struct damage){X, -100, 1}, "400 bytes before x");
    expect_fault(trial, (struct damage){WORKSPACE, WORKSPACE_BYTES / 4 + 2, 1},
                 "8 bytes past the end of the workspace");
}

static void a_write_to_an_input_is_caught(void **state)
{
    struct trial trial = small_trial(state);
    expect_fault(trial, (struct damage){X, 0, 1, .scale = -1}, "x is an input");
    expect_fault(trial, (struct damage){W, 4 * 3 * 3 * 3 - 1, 1}, "w is an input");
    trial.desc.x_strides = (ptx_strides){4, {5000000, 400, 30, 1}};
    expect_fault(trial, (struct damage){X, 4000000, 1}, "x is an input");
}

static void a_write_to_a_gap_is_caught(void **state)
{
    struct trial trial = small_trial(state);
    trial.desc.y_strides = (ptx_strides){4, {2 * IMAGE, 2 * PLANE, 2 * ROW, 1}};
    expect_pass(trial);
    expect_fault(trial, (struct damage){Y, ROW, 1}, "gap in y was written, at element offset 10");
}

static void coordinates_follow_negative_strides(void **state)
{
    struct trial trial = small_trial(state);
    trial.desc.y_strides = (ptx_strides){4, {IMAGE, -PLANE, ROW, -1}};
    expect_pass(trial);
    expect_fault(trial, (struct damage){Y, IMAGE - PLANE + 2 * ROW - 3, 1, .unwrite = true},
                 "y[1, 1, 2, 3] was not written");
}

static void sampling_keeps_the_last_corner_and_the_whole_scan(void **state)
{
    struct trial trial = small_trial(state);
    trial.desc.batch = 20;
    trial.options.budget = 1;
    assert_in_range(expect_pass(trial).compared, 256, 20 * IMAGE / 4);
    expect_fault(trial, (struct damage){Y, 20 * IMAGE - 1, 1, .scale = 1, .add = 1},
                 "y[19, 3, 8, 9] is ");
    expect_fault(trial, (struct damage){Y, 9 * IMAGE + 44, 1, .unwrite = true}, "y[9, 0, 4, 4]");
}

static void tensors_longer_than_the_pattern_and_the_window_are_right(void **state)
{
    struct trial trial = small_trial(state);
    trial.desc.in = ptx_dims2(3, CHECK_PERIOD / 3 + 100);
    trial.desc.stride = ptx_dims2(1, 10007);
    expect_pass(trial);

    trial = small_trial(state);
    trial.desc.x_strides = (ptx_strides){4, {3 * CHECK_PERIOD - 5, 400, 30, 1}};
    trial.desc.y_strides = (ptx_strides){4, {-5000000, PLANE, ROW, 1}};
    expect_pass(trial);
    expect_fault(trial, (struct damage){Y, -2500000, 1}, "at element offset -2500000");
}

static ptx_status inspect_inputs(const void *user, const ptx_buffers *buffers)
{
    const struct trial *trial = user;
    assert_int_equal((uintptr_t)buffers->x % 16, 8);
    assert_int_equal((uintptr_t)buffers->w % 16, 8);
    assert_int_equal((uintptr_t)buffers->y % 16, 8);
    float x[4], workspace;
    assert_ok(ptx_device_download(trial->handle, x, (float *)buffers->x - 1, sizeof x, NULL));
    assert_ok(ptx_device_download(trial->handle, &workspace, buffers->workspace, 4, NULL));
    assert_true(isnan(x[0]) && isfinite(x[1]) && isnan(x[2]) && isfinite(x[3]) && isnan(workspace));
    return PTX_OK;
}

static void a_subject_gets_no_more_alignment_than_declared_and_nan_all_round(void **state)
{
    struct trial trial = small_trial(state);
    trial.desc.alignment = 8;
    trial.desc.x_strides = (ptx_strides){4, {-1001, 300, 24, 2}};
    struct check_fixture *fixture;
    struct check_result result;
    assert_ok(conv_fixture_create(trial.handle, &trial.desc, NULL, &fixture));
    struct check_subject subject = {inspect_inputs, &trial, WORKSPACE_BYTES};
    assert_ok(check_run(fixture, &subject, &result));
    assert_false(result.passed);
    check_fixture_destroy(fixture);
}

static void the_hash_follows_the_bits_whatever_the_cache_held(void **state)
{
    struct trial trial = small_trial(state);
    uint64_t hash = expect_pass(trial).hash;
    assert_int_not_equal(judge(trial, (struct damage){Y, 7, 1, .scale = -1}).hash, hash);
    trial.options = (struct check_options){.seed = 1, .patterns = check_patterns_create()};
    assert_int_not_equal(expect_pass(trial).hash, hash);
    trial.options.seed = 0;
    trial.options.no_guards = true;
    assert_int_equal(expect_pass(trial).hash, hash);
    check_patterns_destroy(trial.options.patterns);
}

static void an_empty_batch_passes_and_a_bad_descriptor_is_refused(void **state)
{
    struct trial trial = small_trial(state);
    trial.desc.batch = 0;
    assert_int_equal(expect_pass(trial).compared, 0);
    trial.desc.stride = ptx_dims_all(0);
    struct check_result result;
    assert_fails(conv_check(trial.handle, &trial.desc, NULL, &result), PTX_ERROR_INVALID, "stride");
    assert_false(result.passed);
    assert_non_null(strstr(result.message, "stride"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_correct_result_passes_with_every_output_compared),
        cmocka_unit_test(one_wrong_output_is_named),
        cmocka_unit_test(a_slight_error_in_every_output_breaks_the_norm),
        cmocka_unit_test(small_integers_allow_no_error_at_all),
        cmocka_unit_test(a_single_output_is_still_judged),
        cmocka_unit_test(an_unwritten_or_infinite_output_is_named),
        cmocka_unit_test(a_write_to_any_guard_is_caught),
        cmocka_unit_test(a_write_to_an_input_is_caught),
        cmocka_unit_test(a_write_to_a_gap_is_caught),
        cmocka_unit_test(coordinates_follow_negative_strides),
        cmocka_unit_test(sampling_keeps_the_last_corner_and_the_whole_scan),
        cmocka_unit_test(tensors_longer_than_the_pattern_and_the_window_are_right),
        cmocka_unit_test(a_subject_gets_no_more_alignment_than_declared_and_nan_all_round),
        cmocka_unit_test(the_hash_follows_the_bits_whatever_the_cache_held),
        cmocka_unit_test(an_empty_batch_passes_and_a_bad_descriptor_is_refused),
    };
    return cmocka_run_group_tests(tests, open_handle, close_handle);
}
