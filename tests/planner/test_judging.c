/* Which candidate the tuner takes, and which plans its result then serves. */
#include "planner/rigged.h"

#include <stdlib.h>
#include <string.h>

struct verdicts {
    int trials, winners, untuned;
    char rejections[RIGGED_CONFIGS][128];
};

static void note(void *user, const ptx_trial *trial)
{
    struct verdicts *verdicts = user;
    verdicts->trials++;
    verdicts->winners += !!(trial->flags & PTX_TRIAL_WINNER);
    verdicts->untuned += !!(trial->flags & PTX_TRIAL_UNTUNED);
    if (trial->rejection)
        strncat(verdicts->rejections[strtol(trial->candidate->description, NULL, 10)],
                trial->rejection, sizeof *verdicts->rejections - 1);
}

static struct verdicts tune(ptx_handle *handle, const ptx_conv_desc *desc, ptx_tune which)
{
    struct verdicts verdicts = {0};
    ptx_plan_options options = {sizeof options, which, .report = note, .user = &verdicts};
    assert_ok(rigged_tune(handle, desc, &options));
    return verdicts;
}

static ptx_handle *tuned_handle(enum rigged_config fastest)
{
    ptx_handle *handle = rigged_handle("", fastest);
    ptx_conv_desc desc = rigged_problem();
    assert_int_equal(rigged_choice(handle, &desc), RIGGED_FAVOURITE);
    assert_ok(rigged_tune(handle, &desc, NULL));
    assert_int_equal(rigged_choice(handle, &desc), fastest);
    return handle;
}

static void the_fastest_wins_for_its_own_problem_alone(void **state)
{
    (void)state;
    ptx_handle *handle = tuned_handle(RIGGED_THIRD);
    ptx_conv_desc other = rigged_problem();
    other.batch = 2;
    assert_int_equal(rigged_choice(handle, &other), RIGGED_FAVOURITE);
    ptx_handle_destroy(handle);
}

static void one_lucky_timing_does_not_win(void **state)
{
    (void)state;
    ptx_handle *handle = rigged_handle("", RIGGED_THIRD);
    ptx_conv_desc desc = rigged_problem();
    rig_lucky_timing(RIGGED_SECOND);
    assert_ok(rigged_tune(handle, &desc, NULL));
    assert_int_equal(rigged_choice(handle, &desc), RIGGED_THIRD);
    ptx_handle_destroy(handle);
}

static void just_the_faulty_are_rejected_in_every_type(void **state)
{
    (void)state;
    const ptx_type types[] = {PTX_F16, PTX_BF16, PTX_TF32, PTX_F32, PTX_F64};
    ptx_handle *handle = rigged_handle("", RIGGED_SKEWED);
    for (int i = 0; i < COUNT_OF(types); i++) {
        ptx_conv_desc desc = rigged_problem();
        desc.dtype = types[i];
        struct verdicts verdicts = tune(handle, &desc, PTX_TUNE_ALL);
        assert_int_equal(verdicts.winners, 1);
        assert_int_equal(verdicts.untuned, 2);
        for (int config = 0; config < RIGGED_SKEWED; config++)
            assert_string_equal(verdicts.rejections[config], "");
        assert_non_null(strstr(verdicts.rejections[RIGGED_SKEWED], "differs from that of general"));
        assert_non_null(strstr(verdicts.rejections[RIGGED_POISONED], "differs"));
        assert_non_null(strstr(verdicts.rejections[RIGGED_BROKEN], "it is broken"));
        assert_in_range(rigged_choice(handle, &desc), RIGGED_FAVOURITE, RIGGED_LOOSE);
    }
    ptx_handle_destroy(handle);
}

static void a_result_never_breaks_strict(void **state)
{
    (void)state;
    ptx_handle *handle = tuned_handle(RIGGED_LOOSE);
    ptx_conv_desc desc = rigged_problem();
    desc.flags = PTX_CONV_STRICT;
    assert_int_equal(rigged_choice(handle, &desc), RIGGED_FAVOURITE);
    ptx_handle_destroy(handle);
}

static void a_result_serves_within_the_workspace_limit_only(void **state)
{
    (void)state;
    ptx_handle *handle = tuned_handle(RIGGED_HUNGRY);
    ptx_conv_desc desc = rigged_problem();
    desc.workspace_limit = 1024;
    assert_int_equal(rigged_choice(handle, &desc), RIGGED_HUNGRY);
    desc.workspace_limit = 0;
    assert_int_equal(rigged_choice(handle, &desc), RIGGED_FAVOURITE);
    ptx_handle_destroy(handle);
}

static void tuning_within_limits_leaves_the_unlimited_result(void **state)
{
    (void)state;
    ptx_handle *handle = tuned_handle(RIGGED_HUNGRY);
    ptx_conv_desc desc = rigged_problem(), limited = desc;
    limited.workspace_limit = 0;
    assert_true(tune(handle, &limited, PTX_TUNE_MISSING).trials > 0);
    assert_int_equal(tune(handle, &limited, PTX_TUNE_MISSING).trials, 0);
    assert_int_not_equal(rigged_choice(handle, &limited), RIGGED_HUNGRY);
    assert_int_equal(rigged_choice(handle, &desc), RIGGED_HUNGRY);
    ptx_handle_destroy(handle);
}

static void what_is_forced_outranks_a_result(void **state)
{
    (void)state;
    ptx_handle *handle = tuned_handle(RIGGED_THIRD);
    ptx_conv_desc algorithm = rigged_problem(), engine = algorithm, config = algorithm;
    algorithm.algorithm = PTX_CONV_DIRECT;
    engine.engine = "general";
    config.engine = "rigged";
    config.config = 1;
    assert_int_equal(rigged_choice(handle, &algorithm), 0);
    assert_int_equal(rigged_choice(handle, &engine), 0);
    assert_int_equal(rigged_choice(handle, &config), RIGGED_SECOND);
    assert_int_equal(tune(handle, &config, PTX_TUNE_ALL).trials, 0);
    ptx_handle_destroy(handle);
}

static void a_batch_invariant_problem_is_never_tuned(void **state)
{
    (void)state;
    ptx_handle *handle = tuned_handle(RIGGED_THIRD);
    ptx_conv_desc desc = rigged_problem();
    desc.flags = PTX_CONV_BATCH_INVARIANT;
    assert_int_equal(tune(handle, &desc, PTX_TUNE_ALL).trials, 0);
    assert_int_not_equal(rigged_choice(handle, &desc), RIGGED_THIRD);
    ptx_handle_destroy(handle);
}

static void strides_find_the_result_of_the_layout_that_they_spell(void **state)
{
    (void)state;
    ptx_handle *handle = tuned_handle(RIGGED_THIRD);
    ptx_conv_desc desc = rigged_problem();
    desc.layout = PTX_NHWC;
    assert_int_equal(rigged_choice(handle, &desc), RIGGED_FAVOURITE);
    desc.x_strides = (ptx_strides){4, {12345, 20, 5, 1}};
    desc.w_strides = (ptx_strides){4, {18, 9, 3, 1}};
    desc.y_strides = (ptx_strides){4, {12, 6, 3, 1}};
    assert_int_equal(rigged_choice(handle, &desc), RIGGED_THIRD);
    ptx_handle_destroy(handle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fastest_wins_for_its_own_problem_alone),
        cmocka_unit_test(one_lucky_timing_does_not_win),
        cmocka_unit_test(just_the_faulty_are_rejected_in_every_type),
        cmocka_unit_test(a_result_never_breaks_strict),
        cmocka_unit_test(a_result_serves_within_the_workspace_limit_only),
        cmocka_unit_test(tuning_within_limits_leaves_the_unlimited_result),
        cmocka_unit_test(what_is_forced_outranks_a_result),
        cmocka_unit_test(a_batch_invariant_problem_is_never_tuned),
        cmocka_unit_test(strides_find_the_result_of_the_layout_that_they_spell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
