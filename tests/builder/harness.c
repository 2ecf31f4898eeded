#include "builder/harness.h"

#include "support/ptxas.h"

#include <stdio.h>
#include <string.h>

ptx_ptr input(ptx_builder *b, ptx_type element)
{
    return ptx_as(ptx_param_in(b, 0, "in", PTX_U8), element);
}

ptx_ptr output(ptx_builder *b, ptx_type element)
{
    return ptx_as(ptx_param_ptr(b, 1, "out", PTX_U8), element);
}

ptx_ptr own(ptx_builder *b, ptx_ptr rows, int row)
{
    return ptx_at(b, rows, ptx_mad(b, ptx_grid_threads(b, 0), ptx_int(row), ptx_global_id(b, 0)));
}

static void build_job(ptx_builder *b, const void *user)
{
    const struct job *job = user;
    input(b, PTX_U8);
    output(b, PTX_U8);
    job->build(b, job->user);
}

const char *text_of(int sm, ptx_build_fn build, const void *user)
{
    static ptx_builder *b;
    const char *text;
    ptx_builder_destroy(b);
    b = ptx_builder_create("kernel", sm);
    build_job(b, &(struct job){build, user});
    assert_ok(ptx_builder_finish(b, &text));
    return text;
}

void *upload(ptx_handle *handle, const void *host, size_t bytes)
{
    void *device;
    assert_ok(ptx_device_alloc(handle, bytes, &device));
    if (bytes)
        assert_ok(ptx_device_upload(handle, device, host, bytes, NULL));
    return device;
}

ptx_status try_job(ptx_handle *handle, struct job job)
{
    static int jobs;
    char name[PTX_NAME_SIZE];
    snprintf(name, sizeof name, "job%d", ++jobs);
    ptx_kernel *kernel;
    assert_ok(ptx_kernel_get(handle, name, build_job, &job, &kernel));
    void *in = upload(handle, job.in, job.in_bytes), *out = upload(handle, job.out, job.out_bytes);
    ptx_launch launch = ptx_launch_1d((uint32_t)max64(job.blocks, 1), (uint32_t)job.threads);
    launch.shared_bytes = (uint32_t)job.shared_bytes;
    launch.cluster = job.cluster ? (uint32_t)job.cluster : launch.cluster;
    ptx_status status =
        ptx_kernel_launch(kernel, &launch, (ptx_arg[]){{PTX_U64, &in}, {PTX_U64, &out}}, 2, NULL);
    if (status == PTX_OK)
        status = ptx_device_download(handle, job.out, out, job.out_bytes, NULL);
    ptx_device_free(handle, in);
    ptx_device_free(handle, out);
    ptx_kernel_release(kernel);
    return status;
}

void run_job(ptx_handle *handle, struct job job)
{
    if (!test_on_gpu() && ptxas_is_installed())
        assert_true(ptxas_accepts(text_of(ptx_handle_target(handle)->sm, job.build, job.user)));
    assert_ok(try_job(handle, job));
}

int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

ptx_handle *handle_or_skip(int sm)
{
    ptx_handle *handle = test_handle_for(sm);
    if (!handle)
        skip();
    return handle;
}
