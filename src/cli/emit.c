/* ptxgen emit: a plan's PTX or source, on standard output or as one file for each kernel. */
#include "cli/job.h"

#include "base/folders.h"
#include "check/memory.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *const extensions[] = {
    [PTX_LANGUAGE_PTX] = "ptx",   [PTX_LANGUAGE_CUDA] = "cu",   [PTX_LANGUAGE_HIP] = "hip",
    [PTX_LANGUAGE_OPENCL] = "cl", [PTX_LANGUAGE_WGSL] = "wgsl", [PTX_LANGUAGE_METAL] = "metal",
};

struct emitted {
    const struct cli_case *item;
    ptx_plan_kernel_info kernel;
    const char *text;
};

/* The text follows all that a launch needs, as comments. */
static bool print_described(const struct job *job, const struct emitted *emitted, FILE *out)
{
    fputs("// problem: ", out);
    case_print_problem(emitted->item, out);
    fputc('\n', out);
    print_kernel(job, &emitted->kernel, "// ", out);
    return fputs(emitted->text, out) != EOF;
}

static bool write_file(const struct job *job, const struct emitted *emitted, const char *path)
{
    FILE *file = fopen(path, "w");
    if (!file)
        return false;
    bool written = print_described(job, emitted, file);
    return fclose(file) == 0 && written;
}

static void save_kernel(struct job *job, const struct emitted *emitted)
{
    char path[PATH_MAX + PTX_NAME_SIZE + sizeof "/.metal"];
    snprintf(path, sizeof path, "%s/%s.%s", job->options->dir, emitted->kernel.name,
             extensions[job->target.language]);
    if (write_file(job, emitted, path)) {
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
        struct emitted emitted = {item};
        char *ptx = NULL;
        CHECK_TRY(ptx_plan_get_kernel(plan, i, &emitted.kernel, sizeof emitted.kernel));
        if (!emitted.kernel.source)
            CHECK_TRY(ptx_plan_get_ptx(plan, i, &ptx));
        emitted.text = ptx ? ptx : emitted.kernel.source;
        if (job->options->dir)
            save_kernel(job, &emitted);
        else if (ptx)
            fputs(ptx, stdout);
        else
            print_described(job, &emitted, stdout);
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
    struct stat found;
    return mkdir(dir, ACCESSPERMS) == 0 ||
           (errno == EEXIST && stat(dir, &found) == 0 && S_ISDIR(found.st_mode));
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
