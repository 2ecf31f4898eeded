/* Every layer of the well-known classifiers gets a tuned engine and a modest workspace, and still
 * has a plan with no workspace. Nothing runs. */
#include "conv/networks.h"
#include "conv/problems.h"

#include <stdio.h>
#include <string.h>

enum { WORKSPACE_ALWAYS_ALLOWED = 64 << 20 };

static int sms[] = {80, 90};
static const int batches[] = {1, 64};
static const ptx_type types[] = {PTX_F16, PTX_BF16, PTX_TF32, PTX_F32};

static bool runs_without_workspace(const ptx_target *target, ptx_conv_desc desc)
{
    desc.workspace_limit = 0;
    ptx_plan *plan;
    if (ptx_conv_plan_for(target, &desc, &plan) != PTX_OK)
        return false;
    bool fits = info_of(plan).workspace_bytes == 0;
    ptx_plan_destroy(plan);
    return fits;
}

/* The bytes of the input, the filter and the output. A strided layer may not read all its input. */
static int64_t tensor_bytes(const ptx_conv_desc *desc, const ptx_plan_info *info)
{
    int64_t x = desc->batch * desc->in_channels * desc->in.at[0] * desc->in.at[1];
    return (x + desc->out_channels * (info->gemm_k + info->gemm_m)) * ptx_type_size(desc->dtype);
}

static const char *flaw_of(const ptx_target *target, const ptx_conv_desc *desc,
                           const ptx_plan_info *info)
{
    int64_t allowed = max64(tensor_bytes(desc, info), WORKSPACE_ALWAYS_ALLOWED);
    if (strcmp(info->engine, "general") == 0)
        return "no tuned engine is taken";
    if ((int64_t)info->workspace_bytes > allowed && strcmp(info->algorithm, "im2col_gemm") != 0)
        return "the workspace is larger than the tensors";
    if (info->workspace_bytes > 0 && !runs_without_workspace(target, *desc))
        return "there is no plan without a workspace";
    return NULL;
}

static bool is_well_planned(const ptx_target *target, const ptx_conv_desc *desc)
{
    ptx_plan *plan;
    assert_ok(ptx_conv_plan_for(target, desc, &plan));
    ptx_plan_info info = info_of(plan);
    const char *flaw = flaw_of(target, desc, &info);
    if (flaw) {
        print_command("explain", desc, target->sm);
        fprintf(stderr, "  # %s: %s\n", info.engine, flaw);
    }
    ptx_plan_destroy(plan);
    return !flaw;
}

static int count_flawed_plans(const ptx_target *target, const struct layer *layer)
{
    int flawed = 0;
    for (int i = 0; i < COUNT_OF(batches); i++) {
        ptx_conv_desc desc = problem_of(layer, batches[i]);
        for (int j = 0; j < 2 * COUNT_OF(types); j++) {
            desc.dtype = types[j / 2];
            desc.layout = j % 2 ? PTX_NHWC : PTX_NCHW;
            flawed += !is_well_planned(target, &desc);
        }
    }
    return flawed;
}

static void every_layer_is_well_planned(void **state)
{
    ptx_target target = target_of(*(const int *)*state);
    static struct layers layers;
    layers.count = 0;
    add_resnets(&layers);
    add_resnexts(&layers);
    add_regnets(&layers);
    add_densenets(&layers);
    add_inceptions(&layers);
    int flawed = 0;
    for (int i = 0; i < layers.count; i++)
        flawed += count_flawed_plans(&target, &layers.at[i]);
    assert_int_equal(flawed, 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(every_layer_is_well_planned, &sms[0]),
        cmocka_unit_test_prestate(every_layer_is_well_planned, &sms[1]),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
