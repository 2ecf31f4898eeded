/* ptxgen emit: a plan's PTX, on standard output or as one file for each kernel. */
#include "cli/job.h"

#include "base/folders.h"
#include "check/memory.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The file opens with all that a launch needs, as comments. */
static bool write_file(const char *path, const struct cli_case *item,
                       const ptx_plan_kernel_info *kernel, const char *ptx)
{
    FILE *file = fopen(path, "w");
    if (!file)
        return false;
    fputs("// problem: ", file);
    case_print_problem(item, file);
    fputc('\n', file);
    print_kernel(kernel, "// ", file);
    bool written = fputs(ptx, file) != EOF;
    return fclose(file) == 0 && written;
}

static void save_kernel(struct job *job, const struct cli_case *item,
                        const ptx_plan_kernel_info *kernel, const char *ptx)
{
    char path[PATH_MAX + PTX_NAME_SIZE + sizeof "/.ptx"];
    snprintf(path, sizeof path, "%s/%s.ptx", job->options->dir, kernel->name);
    if (write_file(path, item, kernel, ptx)) {
        puts(path);
    } else {
        complain((struct origin){path}, "%s", strerror(errno));
        job->failed++;
    }
}

static ptx_status emit_plan(struct job *job, const struct cli_case *item, const ptx_plan *plan)
{
    ptx_plan_info info;
    CHECK_TRY(ptx_plan_get_info(plan, &info, sizeof info));
    for (int i = 0; i < info.kernel_count; i++) {
        ptx_plan_kernel_info kernel;
        char *ptx;
        CHECK_TRY(ptx_plan_get_kernel(plan, i, &kernel, sizeof kernel));
        CHECK_TRY(ptx_plan_get_ptx(plan, i, &ptx));
        if (job->options->dir)
            save_kernel(job, item, &kernel, ptx);
        else
            fputs(ptx, stdout);
        free(ptx);
    }
    return PTX_OK;
}

static ptx_status emit_case(struct job *job, const struct cli_case *item)
{
    ptx_plan *plan;
    CHECK_TRY(job_draft(job, item, &plan));
    ptx_status status = emit_plan(job, item, plan);
    ptx_plan_destroy(plan);
    return status;
}

static bool make_directory(const char *dir)
{
    char path[PATH_MAX];
    if (*dir && snprintf(path, sizeof path, "%s", dir) < (int)sizeof path)
        make_parents(path);
    return mkdir(dir, ACCESSPERMS) == 0 || errno == EEXIST;
}

enum outcome verb_emit(struct job *job)
{
    const char *dir = job->options->dir;
    enum outcome outcome = job_open_target(job);
    if (outcome != OUTCOME_DONE)
        return outcome;
    if (dir && !make_directory(dir)) {
        complain((struct origin){dir}, "cannot make the directory: %s", strerror(errno));
        return OUTCOME_BAD_INPUT;
    }
    return job_each_case(job, emit_case);
}
