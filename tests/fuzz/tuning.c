/* A tuning file is refused, or else it can be added to and loses nothing by that. Whatever it
 * holds, a handle that has read it plans. */
#include "driver/tuning_file.h"
#include "fuzz/fuzz.h"

#include <ptxgen/ptxgen.h>

#include <string.h>

static const struct tuning_entry added = {"a GPU", "a problem", "a choice"};

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's --wrap sets this name */
PTX_API int __wrap_fsync(int descriptor)
{
    (void)descriptor;
    return 0;
}

struct counts {
    int added, others;
};

static ptx_status count(void *user, const struct tuning_entry *entry)
{
    struct counts *counts = user;
    int is_added = !strcmp(entry->gpu, added.gpu) && !strcmp(entry->problem, added.problem);
    counts->added += is_added;
    counts->others += !is_added;
    return PTX_OK;
}

static void plan_under(const char *path)
{
    ptx_handle_options options = ptx_handle_defaults();
    options.driver = "sim";
    options.tuning_file = path;
    ptx_resize_desc desc = ptx_resize_defaults();
    desc.in = ptx_dims1(2);
    desc.out = ptx_dims1(3);
    ptx_handle *handle;
    ptx_plan *plan;
    PROMISE(ptx_handle_create(&options, &handle) == PTX_OK);
    PROMISE(ptx_resize_plan(handle, &desc, &plan) == PTX_OK);
    ptx_plan_destroy(plan);
    ptx_handle_destroy(handle);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = as_file(data, size);
    struct counts before = {0}, after = {0};
    ptx_status status = tuning_file_read(path, count, &before);
    PROMISE(status == PTX_OK || strstr(ptx_last_error(), ", line "));
    PROMISE(tuning_file_merge(path, &added, "a remark") == status);
    if (status != PTX_OK)
        return 0;
    PROMISE(tuning_file_read(path, count, &after) == PTX_OK);
    PROMISE(after.added == 1 && after.others == before.others);
    plan_under(path);
    return 0;
}
