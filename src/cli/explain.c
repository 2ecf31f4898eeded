/* ptxgen explain: what a plan takes, why, and what else it could have taken. */
#include "cli/job.h"

#include "check/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void print_export(const ptx_target *target, const ptx_plan_kernel_info *kernel,
                         const char *prefix, FILE *out)
{
    ptx_language language = target->language;
    bool is_dynamic = language == PTX_LANGUAGE_CUDA || language == PTX_LANGUAGE_HIP;
    fprintf(out, "%s  local memory: %u bytes, %s\n", prefix, kernel->launch->shared_bytes,
            is_dynamic ? "to be given at launch" : "declared in the source");
    fprintf(out, "%s  bound by: %s\n", prefix, kernel->is_compute_bound ? "compute" : "memory");
    if (language == PTX_LANGUAGE_CUDA)
        fprintf(out, "%s  compile for: sm_%d or later\n", prefix, target->sm);
    if (language == PTX_LANGUAGE_WGSL || language == PTX_LANGUAGE_METAL)
        fprintf(out, "%s  bindings: the buffers in order from 0, then one with the scalars\n",
                prefix);
}

void print_kernel(const struct job *job, const ptx_plan_kernel_info *kernel, const char *prefix,
                  FILE *out)
{
    const ptx_launch *launch = kernel->launch;
    fprintf(out, "%skernel: %s\n", prefix, kernel->name);
    fprintf(out, "%s  grid: %ux%ux%u\n", prefix, launch->grid[0], launch->grid[1], launch->grid[2]);
    fprintf(out, "%s  block: %ux%ux%u\n", prefix, launch->block[0], launch->block[1],
            launch->block[2]);
    if (kernel->source) {
        print_export(&job->target, kernel, prefix, out);
    } else {
        fprintf(out, "%s  dynamic shared memory: %u bytes\n", prefix, launch->shared_bytes);
        fprintf(out, "%s  tensor cores: %s\n", prefix, kernel->uses_tensor_cores ? "yes" : "no");
    }
    if (launch->cluster > 1)
        fprintf(out, "%s  cluster: %u blocks\n", prefix, launch->cluster);
    if (launch->flags & PTX_LAUNCH_OVERLAP)
        fprintf(out, "%s  may overlap the kernel before it\n", prefix);
    if (kernel->repeat > 1)
        fprintf(out, "%s  launches: %" PRId64 "\n", prefix, kernel->repeat);
    for (const char *line = kernel->arguments; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        fprintf(out, "%s  argument: %.*s\n", prefix, length, line);
        line += length;
    }
}

static ptx_status print_problem(const struct job *job, const struct cli_case *item,
                                const ptx_plan_info *info)
{
    ptx_dims out;
    CHECK_TRY(case_output_size(item, &out));
    if (item->origin.path) {
        fputs("case: ", stdout);
        case_print_label(item, stdout);
        putchar('\n');
    }
    fputs("problem: ", stdout);
    case_print_problem(item, stdout);
    fputs("\noutput size:", stdout);
    for (int axis = 0; axis < out.rank; axis++)
        printf("%c%" PRId64, axis ? 'x' : ' ', out.at[axis]);
    putchar('\n');
    if (item->kind == OPERATOR_CONV)
        printf("as a matrix product: m %" PRId64 ", n %" PRId64 ", k %" PRId64 "\n", info->gemm_m,
               info->gemm_n, info->gemm_k);
    printf("work: %.4g GFLOP, at least %.4g MB moved\n", info->flops / 1e9,
           info->least_bytes / 1e6);
    if (job->target.language)
        printf("language: %s\n", ptx_language_name((int)job->target.language));
    else
        printf("target: sm_%d with %d SMs\n", job->target.sm, job->target.sm_count);
    return PTX_OK;
}

static ptx_status print_algorithms(const struct job *job, const ptx_conv_desc *desc)
{
    uint32_t algorithms[PTX_CONV_FFT];
    int count;
    CHECK_TRY(ptx_conv_algorithms(&job->target, desc, algorithms, PTX_CONV_FFT, &count));
    fputs("algorithms that apply:", stdout);
    for (int i = 0; i < count; i++)
        printf(" %s", ptx_conv_algorithm_name((int)algorithms[i]));
    putchar('\n');
    return PTX_OK;
}

static ptx_status print_candidates(const struct job *job, const struct cli_case *item,
                                   const ptx_plan_info *info)
{
    ptx_candidate *candidates;
    int count = 0;
    ptx_status status = job_candidates(job, item, &candidates, &count);
    printf("candidates:\n  %-20s %6s %11s  %s\n", "engine", "config", "estimate_us", "description");
    for (int i = 0; i < count && status == PTX_OK; i++)
        printf("%c %-20s %6d %11.1f  %s\n", i == 0 && is_plan_of(info, candidates) ? '*' : ' ',
               candidates[i].engine, candidates[i].config, candidates[i].estimate_us,
               candidates[i].description);
    free(candidates);
    return status;
}

static ptx_status print_plan(const struct job *job, const struct cli_case *item,
                             const ptx_plan *plan)
{
    ptx_plan_info info;
    CHECK_TRY(ptx_plan_get_info(plan, &info, sizeof info));
    printf("algorithm: %s\nengine: %s (%s)\nwhy: %s\n", info.algorithm, info.engine, info.config,
           info.reason);
    CHECK_TRY(print_problem(job, item, &info));
    if (item->kind == OPERATOR_CONV)
        CHECK_TRY(print_algorithms(job, &item->conv));
    CHECK_TRY(print_candidates(job, item, &info));
    for (int i = 0; i < info.kernel_count; i++) {
        ptx_plan_kernel_info kernel;
        CHECK_TRY(ptx_plan_get_kernel(plan, i, &kernel, sizeof kernel));
        print_kernel(job, &kernel, "", stdout);
    }
    printf("workspace: %" PRIu64 " bytes\n", info.workspace_bytes);
    return PTX_OK;
}

static ptx_status explain_case(struct job *job, const struct cli_case *item)
{
    ptx_plan *plan;
    CHECK_TRY(job_draft(job, item, &plan));
    if (job->passed++ > 0)
        putchar('\n');
    ptx_status status = print_plan(job, item, plan);
    ptx_plan_destroy(plan);
    return status;
}

enum outcome verb_explain(struct job *job)
{
    enum outcome outcome = job_open_target(job);
    return outcome == OUTCOME_DONE ? job_each_case(job, explain_case) : outcome;
}
