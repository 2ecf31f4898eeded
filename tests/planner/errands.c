#include "planner/errands.h"

#include "base/error.h"
#include "conv/problems.h"

#include <stdlib.h>
#include <string.h>

enum { INPUT_BYTE = 0x3c }; /* makes a modest number in every type */

void bench_open(struct bench *bench, ptx_handle *handle)
{
    void *input;
    *bench = (struct bench){.buffers = ptx_buffers_defaults()};
    ptx_buffers *buffers = &bench->buffers;
    assert_ok(ptx_device_alloc(handle, ERRAND_BUFFER_BYTES, &input));
    assert_ok(ptx_device_alloc(handle, ERRAND_BUFFER_BYTES, &buffers->y));
    assert_ok(ptx_device_alloc(handle, ERRAND_BUFFER_BYTES, &buffers->workspace));
    assert_ok(ptx_device_fill(handle, input, INPUT_BYTE, ERRAND_BUFFER_BYTES, NULL));
    buffers->x = buffers->w = buffers->extra[0] = input;
    buffers->workspace_bytes = ERRAND_BUFFER_BYTES;
    bench_take_result(bench, handle);
}

void bench_close(struct bench *bench, ptx_handle *handle)
{
    assert_ok(ptx_device_free(handle, (void *)bench->buffers.x));
    assert_ok(ptx_device_free(handle, bench->buffers.y));
    assert_ok(ptx_device_free(handle, bench->buffers.workspace));
}

uint64_t bench_take_result(struct bench *bench, ptx_handle *handle)
{
    char y[ERRAND_BUFFER_BYTES];
    assert_ok(ptx_device_download(handle, y, bench->buffers.y, sizeof y, NULL));
    assert_ok(ptx_device_fill(handle, bench->buffers.y, 0, sizeof y, NULL));
    uint64_t hash = hash_bytes(bench->text_hash, y, sizeof y);
    bench->text_hash = 0;
    return hash;
}

static ptx_conv_desc tiny_conv(ptx_conv_pass pass)
{
    ptx_conv_desc desc = problem(1, 2, ptx_dims2(5, 6), 2, 3);
    desc.pass = pass;
    desc.workspace_limit = ERRAND_BUFFER_BYTES;
    return desc;
}

static ptx_status run_with_tensor_maps_and_custom_epilogue(struct bench *bench)
{
    ptx_conv_desc desc = problem(1, 16, ptx_dims2(2, 4), 16, 1);
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    desc.engine = "pointwise_wgmma";
    desc.epilogue = check_custom_epilogue;
    return ptx_conv_run(bench->handle, &desc, &bench->buffers, NULL);
}

static ptx_status run_strided_data_gradient(struct bench *bench)
{
    ptx_conv_desc desc = tiny_conv(PTX_CONV_DATA_GRADIENT);
    desc.stride = ptx_dims2(1, 2);
    return ptx_conv_run(bench->handle, &desc, &bench->buffers, NULL);
}

static ptx_status run_nested_engines(struct bench *bench)
{
    ptx_conv_desc desc = tiny_conv(PTX_CONV_FORWARD);
    desc.algorithm = PTX_CONV_IM2COL_GEMM;
    return ptx_conv_run(bench->handle, &desc, &bench->buffers, NULL);
}

static ptx_status run_resize(struct bench *bench)
{
    ptx_resize_desc desc = ptx_resize_defaults();
    desc.in = ptx_dims1(2);
    desc.out = ptx_dims1(3);
    desc.mode = PTX_RESIZE_LINEAR;
    return ptx_resize_run(bench->handle, &desc, &bench->buffers, NULL);
}

static ptx_status plan_many_gradients(struct bench *bench)
{
    ptx_conv_desc filter = tiny_conv(PTX_CONV_WEIGHT_GRADIENT),
                  bias = tiny_conv(PTX_CONV_BIAS_GRADIENT);
    filter.engine = "wgrad_general";
    const ptx_conv_desc *descs[] = {&filter, &bias, &filter};
    ptx_plan *plans[COUNT_OF(descs)];
    ptx_status status = ptx_conv_plan_many(bench->handle, descs, COUNT_OF(descs), NULL, plans);
    for (int i = 0; i < COUNT_OF(plans); i++) {
        if (status == PTX_OK)
            status = ptx_plan_run(plans[i], &bench->buffers, NULL);
        ptx_plan_destroy(plans[i]);
    }
    return status;
}

static void note_text(struct bench *bench, const char *text)
{
    bench->text_hash = hash_bytes(bench->text_hash, text, strlen(text));
}

static ptx_status note_texts(struct bench *bench, const ptx_plan *plan)
{
    ptx_plan_kernel_info kernel;
    char *ptx;
    TRY(ptx_plan_get_kernel(plan, 0, &kernel, sizeof kernel));
    TRY(ptx_plan_get_ptx(plan, 0, &ptx));
    note_text(bench, kernel.arguments);
    note_text(bench, kernel.source);
    note_text(bench, ptx);
    free(ptx);
    return PTX_OK;
}

static ptx_status export_source(struct bench *bench)
{
    ptx_conv_desc desc = problem(1, 1, ptx_dims1(2), 1, 1);
    desc.engine = "general";
    desc.epilogue = check_custom_epilogue;
    ptx_target target = *ptx_handle_target(bench->handle);
    target.language = PTX_LANGUAGE_WGSL;
    ptx_plan *plan;
    TRY(ptx_conv_plan_for(&target, &desc, &plan));
    ptx_status status = note_texts(bench, plan);
    ptx_plan_destroy(plan);
    return status;
}

static ptx_status list_choices(struct bench *bench)
{
    ptx_conv_desc desc = tiny_conv(PTX_CONV_BIAS_GRADIENT);
    const ptx_target *target = ptx_handle_target(bench->handle);
    ptx_candidate best;
    uint32_t algorithm;
    int count;
    TRY(ptx_conv_candidates(target, &desc, &best, sizeof best, 1, &count));
    TRY(ptx_conv_algorithms(target, &desc, &algorithm, 1, &count));
    note_text(bench, best.description);
    note_text(bench, ptx_conv_algorithm_name((int)algorithm));
    return PTX_OK;
}

static ptx_status tune_conv(struct bench *bench)
{
    ptx_conv_desc desc = problem(1, 1, ptx_dims1(2), 1, 1);
    desc.engine = "general";
    const ptx_conv_desc *descs[] = {&desc};
    ptx_plan_options tune_all = {sizeof tune_all, PTX_TUNE_ALL};
    return ptx_conv_plan_many(bench->handle, descs, 1, &tune_all, NULL);
}

#define ERRAND(run)                                                                                \
    {                                                                                              \
#run, run                                                                                  \
    }

const struct errand errands[ERRAND_COUNT] = {
    ERRAND(run_with_tensor_maps_and_custom_epilogue),
    ERRAND(run_strided_data_gradient),
    ERRAND(run_nested_engines),
    ERRAND(run_resize),
    ERRAND(plan_many_gradients),
    ERRAND(export_source),
    ERRAND(list_choices),
    ERRAND(tune_conv),
};
