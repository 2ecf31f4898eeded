/* ptxgen bench: times each result that passes its check. Standard output is a tab-separated table
 * and nothing else. */
#include "cli/trials.h"

#include "check/memory.h"

#include <math.h>

/* What an H100 sustains: a copy's share of the nominal bandwidth, a large matrix product's FLOP/s
 * on all its SMs, and the shortest kernel. */
static const double sustained_bandwidth = 0.9;
static const double peak_flops[] = {
    [PTX_F16] = 798e12, [PTX_BF16] = 798e12, [PTX_TF32] = 399e12,
    [PTX_F32] = 60e12,  [PTX_F64] = 60e12,
};
static const double shortest_kernel_us = 2;
enum { PEAK_SM = 90, PEAK_SM_COUNT = 132 };

static double floor_us(const struct job *job, const ptx_plan_info *info, ptx_type type)
{
    double bandwidth = sustained_bandwidth * job->device.memory_bandwidth;
    double memory_us = 1e6 * info->least_bytes / bandwidth;
    if (job->device.device_sm != PEAK_SM)
        return memory_us;
    double peak = peak_flops[type] * job->target.sm_count / PEAK_SM_COUNT;
    return fmax(fmax(memory_us, 1e6 * info->flops / peak), shortest_kernel_us);
}

static ptx_status time_trial(const struct job *job, const struct trial *trial)
{
    ptx_plan_info info;
    double us;
    CHECK_TRY(ptx_plan_get_info(trial->plan, &info, sizeof info));
    CHECK_TRY(check_time(trial->fixture, trial->plan, &us));
    const struct cli_case *item = trial->item;
    const ptx_candidate *candidate = trial->candidate;
    double least_us = floor_us(job, &info, case_dtype(item));
    case_print_cells(item, stdout);
    printf("%s\t%d\t%s\t%.1f\t", candidate->engine, candidate->config, candidate->description,
           candidate->estimate_us);
    printf("%.2f\t%.0f\t%.1f\t%.1f\t%.2f\n", us, info.least_bytes / us / 1e3, info.flops / us / 1e6,
           least_us, least_us / us);
    return PTX_OK;
}

static ptx_status bench_case(struct job *job, const struct cli_case *item)
{
    return trials_run(job, item, time_trial, stderr);
}

enum outcome verb_bench(struct job *job)
{
    enum outcome outcome = job_open_device(job);
    if (outcome != OUTCOME_DONE)
        return outcome;
    if (job->device.is_simulator) {
        complain(command_line, "bench needs a GPU: times on the simulator mean nothing");
        return OUTCOME_BAD_INPUT;
    }
    fprintf(stderr, "device: %s, running code for sm_%d\n", job->device.device_name,
            job->target.sm);
    puts("family\tname\tdtype\tlayout\tengine\tconfig\tdescription\testimate_us\t"
         "time_us\tgb_per_s\ttflop_per_s\tfloor_us\tfloor_share");
    return job_each_case(job, bench_case);
}
