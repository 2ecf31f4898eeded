/* A seeded random sweep of every engine in the tables.
 *
 * Cases take the GPU generations in turn. Each draws problems until its engine takes one, so that a
 * choosy engine is tested as much as the general one. Its best config and a random other one then
 * run on small integers and on normal data, the former with any residual in y itself. Even cases
 * have run-time sizes and odd ones are specialised. The simulator and the GPU draw the same
 * problems.
 *
 *     PTXGEN_SWEEP_SEED=N       other problems and data
 *     PTXGEN_SWEEP_COUNT=N      N times as many cases
 *     PTXGEN_SWEEP_WORK=N       problems up to N times as large
 *     PTXGEN_SWEEP_SHARD=I/N    a share of the cases; also the program's argument
 *     PTXGEN_SWEEP_ENGINE=GLOB  only these engines
 *     PTXGEN_SWEEP_CASE=N       only this case
 *     PTXGEN_SWEEP_HASHES=FILE  append a hash of each output, to compare two devices
 */
#include "conv/draw.h"
#include "ops/conv/engine.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { CASES = 16, DRAWS_FOR_A_GENERATION = 2000, MAX_DRAWS = 100000 };
enum { HOPPER = 90, NEWEST_SM = 120 };

/* An odd number of them, so that a longer sweep has each in both size modes. */
static const int sms[] = {90, 90, 80, 90, 90, 75, 120, 90, 70, 90, 90, 86, 100, 89, 90};

/* What the simulator does in some tens of milliseconds. */
enum { PRODUCTS = 600000, TENSOR_CORE_PRODUCTS = 12000000, BYTES = 600000 };

static struct {
    int64_t seed, count, work, only_case;
    struct shard shard;
    const char *hashes;
    ptx_handle *handles[NEWEST_SM + 1];
} sweep;

struct trial {
    int64_t number;
    ptx_handle *handle;
    ptx_target target;
    ptx_conv_desc desc;
    int configs[2], config_count;
};

static ptx_handle *handle_for(int sm)
{
    if (!sweep.handles[sm])
        sweep.handles[sm] = test_handle_for(sm);
    return sweep.handles[sm];
}

/* With few SMs, persistent kernels loop over several tiles even on a small problem. */
static ptx_target draw_target(struct dice *dice, int sm)
{
    ptx_target target = target_of(sm);
    target.sm_count = (int32_t)PICK(dice, 1, 2, 3, target.sm_count, target.sm_count);
    return target;
}

static bool is_within(const struct trial *trial, int64_t products)
{
    struct conv_problem problem;
    assert_ok(conv_lower(&trial->desc, &problem));
    return conv_flops(&problem) <= 2.0 * (double)(products * sweep.work) &&
           conv_bytes(&problem) <= (double)(BYTES * sweep.work);
}

static bool is_dense_on_tensor_cores(const struct trial *trial)
{
    ptx_plan *plan;
    assert_ok(ptx_conv_plan_for(&trial->target, &trial->desc, &plan));
    ptx_plan_info info = info_of(plan);
    bool uses_them = false;
    for (int i = 0; i < info.kernel_count; i++)
        uses_them |= kernel_of(plan, i).uses_tensor_cores;
    ptx_plan_destroy(plan);
    return uses_them && info.gemm_n > 1;
}

/* None for a problem that is too large. Most are, so the cheap test comes first. */
static int count_configs(const struct trial *trial)
{
    if (!is_within(trial, TENSOR_CORE_PRODUCTS))
        return 0;
    int configs = count_candidates(&trial->target, &trial->desc);
    return configs && (is_within(trial, PRODUCTS) || is_dense_on_tensor_cores(trial)) ? configs : 0;
}

static struct trial draw_trial(const struct table_row *row, int64_t number)
{
    const char *engine = row->engine;
    struct dice dice = dice_for((uint64_t)sweep.seed, engine, number);
    struct dice epilogue_dice = dice_for(dice.seed, "epilogue", number);
    struct trial trial = {number};
    for (int draws = 0; draws < MAX_DRAWS; draws++) {
        int sm = draws < DRAWS_FOR_A_GENERATION ? sms[number % COUNT_OF(sms)] : HOPPER;
        trial.target = draw_target(&dice, sm);
        trial.desc = draw_for_pass(&dice, 1, row->pass);
        if (number / 2 % 4)
            draw_epilogue(&epilogue_dice, &trial.desc);
        trial.desc.engine = engine;
        trial.desc.flags |= number % 2 ? PTX_CONV_SPECIALIZE : 0;
        int configs = count_configs(&trial);
        if (!configs)
            continue;
        trial.config_count = (int)min64(configs, 2);
        trial.configs[1] = (int)roll(&dice, 1, max64(configs - 1, 1));
        return trial;
    }
    fail_msg("%s takes no problem that is drawn; add a family to draw.c", engine);
    return trial;
}

static void report(const struct trial *trial, const struct check_options *options,
                   const char *message)
{
    fprintf(stderr, "FAILED: %s\n    ", message);
    print_command("check", &trial->desc, trial->target.sm);
    fprintf(stderr, " --seed %" PRIu64 "%s%s\n", options->seed,
            options->no_guards ? " --no-guards" : "",
            options->data == CHECK_SMALL_INTEGERS ? " --integers --in-place" : "");
    fprintf(stderr,
            "    or, with its %d SMs: PTXGEN_SWEEP_SEED=%" PRId64 " PTXGEN_SWEEP_WORK=%" PRId64
            " PTXGEN_SWEEP_ENGINE=%s PTXGEN_SWEEP_CASE=%" PRId64 " conv_sweep\n",
            trial->target.sm_count, sweep.seed, sweep.work, trial->desc.engine, trial->number);
}

/* A line goes out in one write, so shards can share the file. */
static void record_hash(const struct trial *trial, const struct check_options *options,
                        uint64_t hash)
{
    const ptx_conv_desc *desc = &trial->desc;
    FILE *file = fopen(sweep.hashes, "a");
    assert_non_null(file);
    fprintf(file, "%s pass=%u case=%" PRId64 " config=%d act=%u %s\t%016" PRIx64 "\n", desc->engine,
            desc->pass, trial->number, desc->config, desc->activation,
            options->data == CHECK_SMALL_INTEGERS ? "integers" : "normal", hash);
    assert_int_equal(fclose(file), 0);
}

static bool check_config(const struct trial *trial, struct check_fixture *fixture,
                         const struct check_options *options)
{
    ptx_plan *plan;
    struct check_result result = {0};
    ptx_status status =
        conv_plan_among(conv_engines, trial->handle, &trial->target, &trial->desc, &plan);
    if (status == PTX_OK)
        status = check_plan(fixture, plan, &result);
    if (!result.passed)
        report(trial, options, status == PTX_OK ? result.message : ptx_last_error());
    if (sweep.hashes)
        record_hash(trial, options, result.hash);
    ptx_plan_destroy(plan);
    if (status == PTX_ERROR_DRIVER && test_on_gpu())
        exit(EXIT_FAILURE); /* after a fault, a GPU's context refuses all further work */
    return result.passed;
}

/* Guards hide a read past a tensor whose value goes unused. Without them the simulator sees it. */
static bool check_trial(struct trial *trial, enum check_data data)
{
    struct check_options options = {.seed = (uint64_t)sweep.seed,
                                    .data = data,
                                    .no_guards = data == CHECK_NORMAL && !test_on_gpu(),
                                    .in_place = data == CHECK_SMALL_INTEGERS};
    struct check_fixture *fixture;
    assert_ok(conv_fixture_create(trial->handle, &trial->desc, &options, &fixture));
    bool passed = true;
    for (int i = 0; i < trial->config_count; i++) {
        trial->desc.config = trial->configs[i];
        passed &= check_config(trial, fixture, &options);
    }
    check_fixture_destroy(fixture);
    return passed;
}

static bool device_runs(struct trial *trial)
{
    trial->handle = handle_for(trial->target.sm);
    return trial->handle &&
           ptx_handle_target(trial->handle)->shared_per_block >= trial->target.shared_per_block;
}

static bool is_selected(int64_t number)
{
    return sweep.only_case >= 0 ? number == sweep.only_case
                                : number / 2 % sweep.shard.count == sweep.shard.index;
}

/* In a data gradient, a forward engine runs the kernels that its own cases have tested. */
static int64_t count_cases(const struct table_row *row)
{
    return sweep.count * (row->is_borrowed ? CASES / 2 : CASES);
}

/* The simulator runs every target, so there no engine and no size mode can be left out. */
static void sweep_engine(void **state)
{
    int failures = 0, checked[2] = {0};
    for (int64_t number = 0; number < max64(count_cases(*state), sweep.only_case + 1); number++) {
        if (!is_selected(number))
            continue;
        struct trial trial = draw_trial(*state, number);
        if (!device_runs(&trial))
            continue;
        failures +=
            !check_trial(&trial, CHECK_SMALL_INTEGERS) || !check_trial(&trial, CHECK_NORMAL);
        checked[number % 2]++;
    }
    print_message("%d cases with run-time sizes, %d specialised\n", checked[0], checked[1]);
    assert_int_equal(failures, 0);
    if (!test_on_gpu() && sweep.only_case < 0)
        assert_true(checked[0] > 0 && checked[1] > 0);
    else if (checked[0] + checked[1] == 0)
        skip();
}

int main(int argc, char **argv)
{
    sweep.seed = setting("PTXGEN_SWEEP_SEED", 0);
    sweep.count = setting("PTXGEN_SWEEP_COUNT", 1);
    sweep.work = setting("PTXGEN_SWEEP_WORK", 1);
    sweep.only_case = setting("PTXGEN_SWEEP_CASE", -1);
    sweep.shard = shard_parse(argc > 1 ? argv[1] : getenv("PTXGEN_SWEEP_SHARD"));
    sweep.hashes = getenv("PTXGEN_SWEEP_HASHES");
    cmocka_set_test_filter(getenv("PTXGEN_SWEEP_ENGINE"));

    ptx_handle *keeps_the_context = test_handle();
    int status = run_for_each_engine(sweep_engine, NULL);
    for (int sm = 0; sm <= NEWEST_SM; sm++)
        ptx_handle_destroy(sweep.handles[sm]);
    ptx_handle_destroy(keeps_the_context);
    return status;
}
