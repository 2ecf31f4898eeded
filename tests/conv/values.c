#include "conv/values.h"

#include "check/element.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct check_tensor tensor_create(ptx_handle *handle, const ptx_conv_desc *desc,
                                         int64_t outer, int64_t channels, ptx_dims spatial)
{
    int rank = (int)desc->in.rank;
    struct check_shape shape = {
        desc->dtype, rank, (int)desc->alignment, {outer, channels, 1, 1, 1}};
    for (int i = 0; i < rank; i++)
        shape.extent[CHECK_AXES - rank + i] = spatial.at[spatial.rank ? i : 0];
    check_shape_set_strides(&shape, &(ptx_strides){0}, desc->layout);
    struct check_tensor tensor;
    assert_ok(check_tensor_create(&tensor, handle, &shape, true));
    return tensor;
}

struct operands operands_create(ptx_handle *handle, const ptx_conv_desc *desc,
                                uint64_t workspace_bytes)
{
    ptx_dims out;
    assert_ok(ptx_conv_output_size(desc, &out));
    struct operands o = {.buffers = ptx_buffers_defaults()};
    o.x = tensor_create(handle, desc, desc->batch, desc->in_channels, desc->in);
    o.w = tensor_create(handle, desc, desc->out_channels, desc->in_channels / desc->groups,
                        desc->filter);
    o.y = tensor_create(handle, desc, desc->batch, desc->out_channels, out);
    if (desc->pass == PTX_CONV_DATA_GRADIENT)
        o = (struct operands){o.y, o.w, o.x, o.buffers};
    if (desc->pass == PTX_CONV_WEIGHT_GRADIENT)
        o = (struct operands){o.x, o.y, o.w, o.buffers};
    assert_ok(check_buffer_create(&o.workspace, handle, workspace_bytes, 0, true));
    o.buffers.x = check_tensor_pointer(&o.x);
    o.buffers.w = check_tensor_pointer(&o.w);
    o.buffers.y = check_tensor_pointer(&o.y);
    o.buffers.workspace = o.workspace.data;
    o.buffers.workspace_bytes = workspace_bytes;
    return o;
}

void operands_destroy(struct operands *operands)
{
    check_buffer_destroy(&operands->x.buffer);
    check_buffer_destroy(&operands->w.buffer);
    check_buffer_destroy(&operands->y.buffer);
    check_buffer_destroy(&operands->workspace);
}

static struct at locate(const struct check_shape *shape, int64_t place)
{
    int64_t at[CHECK_AXES];
    for (int axis = 0; axis < CHECK_AXES; axis++)
        at[axis] = place / shape->stride[axis] % shape->extent[axis];
    return (struct at){at[0], at[1], at[2], at[3], at[4]};
}

void tensor_write(const struct check_tensor *tensor, element_fn *value)
{
    const struct check_buffer *buffer = &tensor->buffer;
    void *host = check_resize(NULL, buffer->bytes);
    for (int64_t i = 0; i < tensor->span; i++)
        check_store(tensor->shape.type, host, i, value(locate(&tensor->shape, i)));
    assert_ok(ptx_device_upload(buffer->handle, buffer->data, host, buffer->bytes, NULL));
    free(host);
}

bool tensor_equals(const struct check_tensor *tensor, element_fn *value)
{
    const struct check_buffer *buffer = &tensor->buffer;
    void *host = check_resize(NULL, buffer->bytes);
    assert_ok(ptx_device_download(buffer->handle, host, buffer->data, buffer->bytes, NULL));
    bool equal = true;
    for (int64_t i = 0; i < tensor->span && equal; i++) {
        double want = check_round(tensor->shape.type, value(locate(&tensor->shape, i)));
        double got = check_load(tensor->shape.type, host, i);
        equal = got == want || (isnan(got) && isnan(want));
        if (!equal)
            fprintf(stderr, "element %" PRId64 " is %g, not %g\n", i, got, want);
    }
    free(host);
    return equal;
}

static bool gives_values(ptx_handle *handle, const ptx_conv_desc *desc, const ptx_plan *plan,
                         struct values values)
{
    struct operands o = operands_create(handle, desc, info_of(plan).workspace_bytes);
    tensor_write(&o.x, values.x);
    tensor_write(&o.w, values.w);
    assert_ok(ptx_plan_run(plan, &o.buffers, NULL));
    bool equal = tensor_equals(&o.y, values.y);
    operands_destroy(&o);
    return equal;
}

void assert_values_every_way(ptx_handle *handle, const ptx_conv_desc *desc, struct values values)
{
    struct ways ways = ways_of(handle, desc);
    for (const ptx_conv_desc *way = ways.at; way < ways.at + ways.count; way++) {
        ptx_plan *plan;
        assert_ok(ptx_conv_plan(handle, way, &plan));
        const char *algorithm = info_of(plan).algorithm;
        bool passed = !strcmp(algorithm, "winograd") || !strcmp(algorithm, "fft") ||
                      gives_values(handle, way, plan, values);
        ptx_plan_destroy(plan);
        if (!passed) {
            print_command("emit", way, ptx_handle_target(handle)->sm);
            fail_msg("%s", "");
        }
    }
}

double one(struct at at)
{
    (void)at;
    return 1;
}
