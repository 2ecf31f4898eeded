/* Tuning with the real engines. */
#include "conv/problems.h"
#include "ops/conv/profile.h"
#include "ops/plan/saved.h"
#include "support/device.h"

#include <string.h>

struct winners {
    int count, trials;
    ptx_candidate at[8];
};

static void note(void *user, const ptx_trial *trial)
{
    struct winners *winners = user;
    if (trial->rejection)
        print_error("problem %d, %s: %s\n", (int)trial->problem, trial->candidate->engine,
                    trial->rejection);
    winners->trials += trial->rejection ? -1000 : 1;
    if (trial->flags & PTX_TRIAL_WINNER) {
        winners->at[trial->problem] = *trial->candidate;
        winners->count++;
    }
}

static void assert_winner_is_right(ptx_plan *plan, const ptx_candidate *winner,
                                   struct check_fixture *fixture)
{
    struct check_result result;
    assert_string_equal(info_of(plan).engine, winner->engine);
    assert_string_equal(info_of(plan).config, winner->description);
    assert_non_null(strstr(info_of(plan).reason, "tuned"));
    assert_ok(check_plan(fixture, plan, &result));
    assert_true(result.passed);
    check_fixture_destroy(fixture);
    ptx_plan_destroy(plan);
}

enum { KINDS = 5 };

/* One of each pass, and one with a gap after each row, a flipped axis and a whole epilogue. */
static void describe_kinds(ptx_conv_desc layers[KINDS], const ptx_conv_desc *descs[KINDS])
{
    for (int i = 0; i < KINDS; i++) {
        layers[i] = same_problem(2, 8, ptx_dims2(5, 6), 8, 3);
        layers[i].pass = i % (PTX_CONV_BIAS_GRADIENT + 1);
        layers[i].dtype = i % 2 ? PTX_BF16 : PTX_F32;
        layers[i].layout = i % 2 ? PTX_NHWC : PTX_NCHW;
        descs[i] = &layers[i];
    }
    layers[KINDS - 1].y_strides = (ptx_strides){4, {320, 40, -8, 1}};
    layers[KINDS - 1].flags = PTX_CONV_BIAS | PTX_CONV_SCALE | PTX_CONV_RESIDUAL;
    layers[KINDS - 1].activation = PTX_ACT_SILU;
}

static void every_pass_is_tuned_and_no_sound_candidate_is_rejected(void **state)
{
    ptx_conv_desc layers[KINDS];
    const ptx_conv_desc *descs[KINDS];
    describe_kinds(layers, descs);
    struct winners winners = {0};
    ptx_plan_options options = {sizeof options, PTX_TUNE_ALL, .report = note, .user = &winners};
    ptx_plan *plans[KINDS];
    assert_ok(ptx_conv_plan_many(*state, descs, KINDS, &options, plans));
    assert_int_equal(winners.count, KINDS);
    assert_true(winners.trials > 2 * KINDS);
    for (int i = 0; i < KINDS; i++) {
        struct check_fixture *fixture;
        assert_ok(conv_fixture_create(*state, descs[i], NULL, &fixture));
        assert_winner_is_right(plans[i], &winners.at[i], fixture);
    }
}

static void a_resize_is_tuned_once_however_often_it_is_listed(void **state)
{
    ptx_resize_desc forward = ptx_resize_defaults();
    forward.channels = 8;
    forward.in = ptx_dims2(5, 6);
    forward.out = ptx_dims2(9, 8);
    forward.mode = PTX_RESIZE_CUBIC;
    ptx_resize_desc gradient = forward, empty = forward;
    gradient.pass = PTX_RESIZE_GRADIENT;
    empty.batch = 0;
    const ptx_resize_desc *descs[] = {&forward, &gradient, &forward, &empty};
    struct winners winners = {0};
    ptx_plan_options options = {sizeof options, PTX_TUNE_ALL, .report = note, .user = &winners};
    assert_ok(ptx_resize_plan_many(*state, descs, COUNT_OF(descs), &options, NULL));
    assert_int_equal(winners.count, 2);
    assert_true(winners.trials > 2 * winners.count);
    for (int i = 0; i < winners.count; i++) {
        ptx_plan *plan;
        struct check_fixture *fixture;
        assert_ok(ptx_resize_plan(*state, descs[i], &plan));
        assert_ok(resize_fixture_create(*state, descs[i], NULL, &fixture));
        assert_winner_is_right(plan, &winners.at[i], fixture);
    }
}

/* A config with padding bytes, or one that an engine offers only beside others, would not be. */
static void assert_each_is_found_again(ptx_handle *handle, const ptx_conv_desc *desc)
{
    static struct candidate all[1024];
    struct any_request request;
    struct profile profile = {0};
    struct ranking ranking = {.best = all, .capacity = COUNT_OF(all)};
    assert_ok(conv_operator.read(ptx_handle_target(handle), desc, &request));
    assert_ok(conv_operator.rank(&request, &ranking));
    conv_operator.profile(&request, &profile);
    for (const struct candidate *c = all; c < all + ranking.count; c++) {
        struct saved_choice found;
        assert_ok(saved_record(handle, &profile, c, true, 1));
        if (!saved_find(&conv_operator, &request, handle, &found) ||
            found.candidate.by.engine != c->by.engine || found.candidate.config != c->config)
            fail_msg("%s %d is not found again for %s", c->by.name, c->config, profile.key);
    }
}

static void every_candidate_can_be_saved_and_found_again(void **state)
{
    for (int kind = 0; kind < 24; kind++) {
        ptx_conv_desc desc = same_problem(8, 64, ptx_dims2(28, 28), 64, kind / 12 ? 1 : 3);
        desc.flags = PTX_CONV_SPECIALIZE;
        desc.pass = kind % 3;
        desc.dtype = kind / 3 % 2 ? PTX_F32 : PTX_F16;
        desc.layout = kind / 3 % 2 ? PTX_NCHW : PTX_NHWC;
        desc.groups = kind / 6 % 2 ? 64 : 1;
        assert_each_is_found_again(*state, &desc);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(every_pass_is_tuned_and_no_sound_candidate_is_rejected),
        device_test(a_resize_is_tuned_once_however_often_it_is_listed),
        device_test(every_candidate_can_be_saved_and_found_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
