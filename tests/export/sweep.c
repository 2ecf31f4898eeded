/* A seeded random sweep of exported plans, against the float64 reference.
 *
 * Each engine draws problems until it takes one. The launch is made from the plan's description
 * alone, as a user's would be. Types and activations take turns, so that few cases cover them all.
 *
 *     PTXGEN_SWEEP_SEED=N    other problems and data
 *     PTXGEN_SWEEP_COUNT=N   N times as many cases
 */
#include "export/sweep.h"

#include "check/fixture.h"
#include "export/runner.h"
#include "resize/problems.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DRAWS = 100000, MOST_PRODUCTS = 600000, MOST_BYTES = 300000 };

static const char *const conv_engine_names[] = {"general", "depthwise_window", "depthwise_tiled",
                                                "pointwise_fma", "implicit_fma"};
static const char *const resize_engine_names[] = {"gather", "strip"};

struct trial {
    ptx_plan *plan;
    struct check_fixture *fixture;
    struct check_options options;
};

static size_t bytes_from(const struct check_fixture *fixture, const char *buffer)
{
    for (const struct check_tensor *t = fixture->tensors; t < fixture->tensors + CHECK_ROLES; t++)
        if (buffer && check_tensor_pointer(t) == buffer)
            return (size_t)(t->buffer.data + t->buffer.bytes - buffer);
    return 0;
}

static ptx_status launch_trial(const void *user, const ptx_buffers *buffers)
{
    const struct trial *trial = user;
    assert_int_equal(info_of(trial->plan).kernel_count, 1);
    ptx_plan_kernel_info kernel = kernel_of(trial->plan, 0);
    struct exported_launch job = {kernel.name, kernel.source, *kernel.launch,
                                  check_read_arguments(kernel.arguments, buffers)};
    for (int i = 0; i < job.arguments.count; i++)
        job.bytes[i] = bytes_from(trial->fixture, job.arguments.at[i].buffer);
    runner_launch(&job);
    return PTX_OK;
}

static void finish_trial(struct trial *trial)
{
    struct check_result result;
    struct check_subject subject = {launch_trial, trial};
    assert_ok(check_run(trial->fixture, &subject, &result));
    if (runner_runs() && !result.passed)
        fail_msg("%s: %s", kernel_of(trial->plan, 0).name, result.message);
    check_fixture_destroy(trial->fixture);
    ptx_plan_destroy(trial->plan);
}

/* Only an engine or a language may turn a problem down: the printer must take what they offer. */
static bool is_fit(ptx_status planned, struct trial *trial)
{
    if (planned == PTX_ERROR_UNSUPPORTED)
        return false;
    assert_ok(planned);
    ptx_plan_info info = info_of(trial->plan);
    if (info.kernel_count && info.flops <= 2.0 * MOST_PRODUCTS && info.least_bytes <= MOST_BYTES)
        return true;
    ptx_plan_destroy(trial->plan);
    return false;
}

static ptx_type type_for(ptx_language language, int64_t turn)
{
    static const ptx_type types[] = {PTX_F32, PTX_F16, PTX_F32, PTX_BF16, PTX_F32, PTX_F64};
    ptx_type type = types[turn % COUNT_OF(types)];
    bool has_f64 = language != PTX_LANGUAGE_WGSL && language != PTX_LANGUAGE_METAL;
    return type == PTX_F64 && !has_f64 ? PTX_F16 : type;
}

static ptx_conv_desc draw_fused(struct dice *dice, ptx_type type, int64_t turn)
{
    ptx_conv_desc desc = draw_problem(dice, 1);
    while (desc.dtype != type)
        desc = draw_problem(dice, 1);
    if (roll(dice, 0, 1))
        draw_epilogue(dice, &desc);
    desc.activation = (uint32_t)(turn % (PTX_ACT_GELU_TANH + 1));
    desc.flags |= (uint32_t)PICK(dice, 0, PTX_CONV_SPECIALIZE);
    desc.config = (int32_t)PICK(dice, 0, 0, 1, 2, 5);
    return desc;
}

static void try_conv(const ptx_target *target, struct dice *dice, int64_t turn, struct trial *trial)
{
    ptx_conv_desc desc;
    do {
        assert_true(dice->rolls < 1000 * MAX_DRAWS);
        desc = draw_fused(dice, type_for(target->language, turn), turn);
        desc.engine = conv_engine_names[turn % COUNT_OF(conv_engine_names)];
    } while (!is_fit(ptx_conv_plan_for(target, &desc, &trial->plan), trial));
    print_command("emit", &desc, target->sm);
    fprintf(stderr, " --lang %s\n", ptx_language_name((int)target->language));
    assert_ok(conv_fixture_create(runner_handle(), &desc, &trial->options, &trial->fixture));
}

static void try_resize(const ptx_target *target, struct dice *dice, int64_t turn,
                       struct trial *trial)
{
    ptx_resize_desc desc;
    do {
        assert_true(dice->rolls < 1000 * MAX_DRAWS);
        desc = draw_resize(dice);
        desc.engine = resize_engine_names[turn % COUNT_OF(resize_engine_names)];
        desc.config = (int32_t)PICK(dice, 0, 0, 1, 2, 5);
    } while (desc.dtype != type_for(target->language, turn / COUNT_OF(resize_engine_names)) ||
             !is_fit(ptx_resize_plan_for(target, &desc, &trial->plan), trial));
    assert_ok(resize_fixture_create(runner_handle(), &desc, &trial->options, &trial->fixture));
}

typedef void try_fn(const ptx_target *target, struct dice *dice, int64_t turn, struct trial *trial);

static void sweep(ptx_language language, try_fn *try, int64_t cases)
{
    ptx_target target = target_of(90);
    target.language = language;
    uint64_t seed = (uint64_t)setting("PTXGEN_SWEEP_SEED", 0);
    for (int64_t turn = 0; turn < cases * setting("PTXGEN_SWEEP_COUNT", 1); turn++) {
        struct dice dice = dice_for(seed, ptx_language_name(language), turn);
        struct trial trial = {.options = {.seed = seed}};
        try(&target, &dice, turn, &trial);
        finish_trial(&trial);
    }
}

/* HIP's compiler is the slowest, and shares nearly all of its text with CUDA's. */
void convolutions_match_the_reference(void **state)
{
    ptx_language language = *(ptx_language *)*state;
    sweep(language, try_conv, language == PTX_LANGUAGE_HIP ? 6 : 30);
}

void resizes_match_the_reference(void **state)
{
    ptx_language language = *(ptx_language *)*state;
    sweep(language, try_resize, language == PTX_LANGUAGE_HIP ? 2 : 12);
}
