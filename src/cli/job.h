/* What the cases of one invocation share, and the verbs that work on it. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "cli/cases.h"
#include "cli/operators.h"

struct job {
    const struct options *options;
    const struct cases *cases;
    ptx_target target;
    ptx_handle *handle;      /* NULL for a verb that only plans, when it has no use for a device */
    const char *tuning_file; /* $PTXGEN_TUNING; "" if there is none */
    ptx_handle_info device;
    struct check_options check;
    int passed, failed;
};

/* Each reports its own failure. The job must be closed either way. */
enum outcome job_open_device(struct job *job);

/* Takes the target from --sm, else from the device, else that of an H100. */
enum outcome job_open_target(struct job *job);

void job_close(struct job *job);

/* Runs every case, reports the failures, and gives the worst outcome. Only a failure of the device
 * ends the run early, as nothing works after it. */
typedef ptx_status (*case_fn)(struct job *job, const struct cli_case *item);
enum outcome job_each_case(struct job *job, case_fn run);

/* A plan to inspect. It compiles only if tuning results apply, as only a handle knows those. */
ptx_status job_draft(const struct job *job, const struct cli_case *item, ptx_plan **plan);

/* The chosen one first. The caller frees the list. */
ptx_status job_candidates(const struct job *job, const struct cli_case *item,
                          ptx_candidate **candidates, int *count);

/* A tuned plan may take another than the first candidate. */
bool is_plan_of(const ptx_plan_info *info, const ptx_candidate *candidate);

enum outcome verb_emit(struct job *job);
enum outcome verb_explain(struct job *job);
enum outcome verb_check(struct job *job);
enum outcome verb_bench(struct job *job);
enum outcome verb_tune(struct job *job);
enum outcome verb_info(struct job *job);

/* Prints a kernel's name, launch sizes and arguments, with `prefix` before each line. */
void print_kernel(const struct job *job, const ptx_plan_kernel_info *kernel, const char *prefix,
                  FILE *out);

#endif
