#include "conv/problems.h"

#include "ops/conv/engine.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The forward engines also serve the data gradient. */
static const struct {
    const struct conv_engine *const *engines;
    ptx_conv_pass pass;
} tables[] = {
    {conv_engines, PTX_CONV_FORWARD},        {conv_engines, PTX_CONV_DATA_GRADIENT},
    {dgrad_engines, PTX_CONV_DATA_GRADIENT}, {wgrad_engines, PTX_CONV_WEIGHT_GRADIENT},
    {bgrad_engines, PTX_CONV_BIAS_GRADIENT},
};

ptx_conv_desc problem(int64_t batch, int64_t in_channels, ptx_dims in, int64_t out_channels,
                      int64_t taps)
{
    ptx_conv_desc desc = ptx_conv_defaults();
    desc.batch = batch;
    desc.in_channels = in_channels;
    desc.in = in;
    desc.out_channels = out_channels;
    desc.filter = ptx_dims_all(taps);
    return desc;
}

ptx_conv_desc same_problem(int64_t batch, int64_t in_channels, ptx_dims in, int64_t out_channels,
                           int64_t taps)
{
    ptx_conv_desc desc = problem(batch, in_channels, in, out_channels, taps);
    desc.pad_lo = desc.pad_hi = ptx_dims_all(taps / 2);
    return desc;
}

ptx_conv_desc dilated_problem(ptx_dims in, int64_t dilation)
{
    int64_t channels = test_on_gpu() ? 64 : 8;
    ptx_conv_desc desc = problem(1, channels, in, channels, 3);
    desc.dilation = desc.pad_lo = desc.pad_hi = ptx_dims_all(dilation);
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    return desc;
}

ptx_target target_of(int sm)
{
    ptx_target target;
    assert_ok(ptx_target_init(&target, sizeof target, sm));
    return target;
}

ptx_plan_info info_of(const ptx_plan *plan)
{
    ptx_plan_info info;
    assert_ok(ptx_plan_get_info(plan, &info, sizeof info));
    return info;
}

ptx_plan_kernel_info kernel_of(const ptx_plan *plan, int index)
{
    ptx_plan_kernel_info info;
    assert_ok(ptx_plan_get_kernel(plan, index, &info, sizeof info));
    return info;
}

int count_candidates(const ptx_target *target, const ptx_conv_desc *desc)
{
    int count;
    ptx_status status = ptx_conv_candidates(target, desc, NULL, 0, 0, &count);
    if (status != PTX_ERROR_UNSUPPORTED)
        assert_ok(status);
    return count;
}

int config_described(const ptx_target *target, ptx_conv_desc desc, const char *words)
{
    ptx_candidate listed[MAX_CHOICES];
    int count;
    desc.config = -1;
    assert_ok(ptx_conv_candidates(target, &desc, listed, sizeof *listed, MAX_CHOICES, &count));
    for (int i = 0; i < min64(count, MAX_CHOICES); i++)
        if (!strncmp(listed[i].description, words, strlen(words)))
            return listed[i].config;
    return -1;
}

void assert_algorithm_refuses(ptx_conv_algorithm algorithm, ptx_conv_desc desc, const char *why)
{
    ptx_target target = target_of(90);
    ptx_plan *plan;
    desc.engine = NULL;
    desc.algorithm = algorithm;
    assert_fails(ptx_conv_plan_for(&target, &desc, &plan), PTX_ERROR_UNSUPPORTED, why);
}

static void print_list(const char *option, const int64_t *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        fprintf(stderr, "%s%c%" PRId64, i ? "" : option, i ? 'x' : ' ', values[i]);
}

static void print_dims(const char *option, ptx_dims dims)
{
    print_list(option, dims.at, max64(dims.rank, 1));
}

static void print_sizes(const ptx_conv_desc *desc)
{
    fprintf(stderr, " --n %" PRId64 " --c %" PRId64 " --k %" PRId64 " --groups %" PRId64,
            desc->batch, desc->in_channels, desc->out_channels, desc->groups);
    print_dims(" --in", desc->in);
    print_dims(" --filter", desc->filter);
    print_dims(" --stride", desc->stride);
    print_dims(" --dilation", desc->dilation);
    print_dims(" --pad-lo", desc->pad_lo);
    print_dims(" --pad-hi", desc->pad_hi);
    print_list(" --x-strides", desc->x_strides.at, desc->x_strides.count);
    print_list(" --w-strides", desc->w_strides.at, desc->w_strides.count);
    print_list(" --y-strides", desc->y_strides.at, desc->y_strides.count);
}

static void print_epilogue(const ptx_conv_desc *desc)
{
    fprintf(stderr, "%s%s%s", desc->flags & PTX_CONV_SCALE ? " --channel-scale" : "",
            desc->flags & PTX_CONV_RESIDUAL ? " --residual" : "",
            desc->flags & PTX_CONV_RESIDUAL_LAST ? " --residual-last" : "");
    print_list(" --residual-strides", desc->residual_strides.at, desc->residual_strides.count);
    if (desc->bias_dtype)
        fprintf(stderr, " --bias-dtype %s", ptx_type_name(desc->bias_dtype));
    if (desc->activation)
        fprintf(stderr, " --act %s --negative-slope %g", ptx_activation_name((int)desc->activation),
                desc->negative_slope);
    if (desc->epilogue)
        fprintf(stderr, " --name with_a_custom_epilogue");
}

void print_command(const char *verb, const ptx_conv_desc *desc, int sm)
{
    fprintf(stderr, "ptxgen %s conv", verb);
    print_sizes(desc);
    fprintf(stderr, " --dtype %s --layout %s --alignment %u --sm %d%s%s%s",
            ptx_type_name(desc->dtype), desc->layout == PTX_NHWC ? "nhwc" : "nchw", desc->alignment,
            sm, desc->flags & PTX_CONV_BIAS ? " --bias" : "",
            desc->flags & PTX_CONV_STRICT ? " --strict" : "",
            desc->flags & PTX_CONV_SPECIALIZE ? " --specialize" : "");
    print_epilogue(desc);
    if (desc->pass)
        fprintf(stderr, " --pass %s", ptx_conv_pass_name((int)desc->pass));
    if (desc->pad_mode)
        fprintf(stderr, " --pad-mode %s", ptx_pad_mode_name((int)desc->pad_mode));
    if (desc->flags & PTX_CONV_TRANSPOSED)
        print_dims(" --transposed --output-padding", desc->output_padding);
    if (desc->workspace_limit != UINT64_MAX)
        fprintf(stderr, " --workspace-limit %" PRIu64, desc->workspace_limit);
    if (desc->out_dtype)
        fprintf(stderr, " --out-dtype %s", ptx_type_name(desc->out_dtype));
    if (desc->flags & PTX_CONV_BATCH_INVARIANT)
        fputs(" --batch-invariant", stderr);
    if (desc->algorithm)
        fprintf(stderr, " --algo %s", ptx_conv_algorithm_name((int)desc->algorithm));
    if (desc->engine)
        fprintf(stderr, " --engine %s", desc->engine);
    if (desc->config >= 0)
        fprintf(stderr, " --config %d", desc->config);
}

/* Changes as little as it can to suit the forced engine. */
static bool adapt(const ptx_target *target, ptx_conv_desc *desc)
{
    const ptx_type types[] = {desc->dtype, PTX_F16, PTX_F32};
    for (int i = 0; i < 2 * COUNT_OF(types); i++) {
        desc->dtype = types[i / 2];
        desc->alignment = (uint32_t)max64(desc->alignment, ptx_type_size(desc->dtype));
        if (count_candidates(target, desc))
            return true;
        desc->layout = desc->layout == PTX_NCHW ? PTX_NHWC : PTX_NCHW;
    }
    return false;
}

static int list_rows(struct table_row rows[MAX_ENGINES])
{
    int count = 0;
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const struct conv_engine *const *engine = tables[i].engines; *engine; engine++) {
            assert_true(count < MAX_ENGINES);
            rows[count++] = (struct table_row){(*engine)->name, tables[i].pass,
                                               tables[i].engines == conv_engines &&
                                                   tables[i].pass != PTX_CONV_FORWARD};
        }
    return count;
}

/* A transposed convolution and its data gradient are a plain one's the other way round. */
static ptx_conv_pass plain_pass(const ptx_conv_desc *desc)
{
    bool swaps = desc->flags & PTX_CONV_TRANSPOSED && desc->pass <= PTX_CONV_DATA_GRADIENT;
    return (ptx_conv_pass)(swaps ? PTX_CONV_DATA_GRADIENT - desc->pass : desc->pass);
}

struct ways ways_of(const ptx_handle *handle, const ptx_conv_desc *desc)
{
    struct ways ways = {0};
    struct table_row rows[MAX_ENGINES];
    for (int i = 0, count = list_rows(rows); i < 2 * count; i++) {
        ptx_conv_desc *way = &ways.at[ways.count];
        *way = *desc;
        way->engine = rows[i / 2].engine;
        way->flags |= i % 2 ? PTX_CONV_SPECIALIZE : 0;
        ways.count += rows[i / 2].pass == plain_pass(desc) && adapt(ptx_handle_target(handle), way);
    }
    assert_true(ways.count >= 2);
    return ways;
}

int run_for_each_engine(CMUnitTestFunction test, const char *shard)
{
    struct CMUnitTest tests[MAX_ENGINES];
    struct table_row rows[MAX_ENGINES];
    int count = list_rows(rows);
    for (int i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){rows[i].engine, test, .initial_state = &rows[i]};
    return run_shard(tests, count, shard);
}

void assert_right(ptx_handle *handle, const ptx_conv_desc *desc, enum check_data data)
{
    struct check_result result;
    ptx_status status =
        conv_check(handle, desc, &(struct check_options){.data = data, .in_place = true}, &result);
    if (status == PTX_OK && result.passed)
        return;
    print_command("check", desc, ptx_handle_target(handle)->sm);
    fprintf(stderr, "%s\n", data == CHECK_SMALL_INTEGERS ? " --integers" : "");
    fail_msg("%s", result.message);
}

void assert_right_every_way(ptx_handle *handle, const ptx_conv_desc *desc, enum check_data data)
{
    struct ways ways = ways_of(handle, desc);
    for (int i = 0; i < ways.count; i++)
        assert_right(handle, &ways.at[i], data);
}

static void assert_config_right(ptx_handle *handle, const ptx_target *target,
                                const ptx_conv_desc *desc, struct check_fixture *fixture)
{
    ptx_plan *plan;
    struct check_result result;
    assert_ok(conv_plan_among(conv_engines, handle, target, desc, &plan));
    assert_ok(check_plan(fixture, plan, &result));
    ptx_plan_destroy(plan);
    if (!result.passed) {
        print_command("check", desc, target->sm);
        fail_msg("on %d SMs: %s", target->sm_count, result.message);
    }
}

void assert_right_on_hopper(ptx_conv_desc desc, int sm_count, enum check_data data)
{
    ptx_handle *handle = test_handle_for(90);
    if (!handle)
        skip();
    ptx_target target = target_of(90);
    target.sm_count = sm_count;
    struct check_fixture *fixture;
    assert_ok(conv_fixture_create(
        handle, &desc, &(struct check_options){.data = data, .in_place = true}, &fixture));
    int configs = count_candidates(&target, &desc);
    assert_true(configs > 0);
    for (desc.config = 0; desc.config < configs; desc.config++)
        assert_config_right(handle, &target, &desc, fixture);
    check_fixture_destroy(fixture);
    ptx_handle_destroy(handle);
}

void assert_extremes_right(ptx_handle *handle, ptx_conv_desc desc, int sm_count)
{
    ptx_target target = *ptx_handle_target(handle);
    struct check_options options = {.data = CHECK_SMALL_INTEGERS};
    struct check_fixture *fixture;
    target.sm_count = sm_count;
    desc.config = 0;
    assert_ok(conv_fixture_create(handle, &desc, &options, &fixture));
    assert_config_right(handle, &target, &desc, fixture);
    desc.config = count_candidates(&target, &desc) - 1;
    assert_config_right(handle, &target, &desc, fixture);
    check_fixture_destroy(fixture);
}
