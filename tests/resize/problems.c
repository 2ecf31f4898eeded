#include "resize/problems.h"

#include "check/element.h"
#include "check/memory.h"

#include <stdlib.h>

ptx_resize_desc resize_problem(ptx_resize_mode mode, ptx_dims in, ptx_dims out)
{
    ptx_resize_desc desc = ptx_resize_defaults();
    desc.mode = mode;
    desc.in = in;
    desc.out = out;
    return desc;
}

/* Outputs favour multiples of 8, which make aligned rows. */
static void draw_sizes(struct dice *dice, ptx_resize_desc *desc)
{
    static const int64_t longest[] = {0, 150, 24, 7};
    static const double scales[] = {0.1, 0.3, 0.5, 0.75, 1, 1.25, 1.7, 2, 3};
    int64_t rank = desc->in.rank = desc->out.rank = PICK(dice, 1, 2, 2, 2, 3);
    bool by_scale = !roll(dice, 0, 3);
    for (int i = 0; i < rank; i++) {
        desc->in.at[i] = roll(dice, 1, longest[rank]);
        desc->out.at[i] = roll(dice, 1, longest[rank] * 3 / 2);
        if (i == rank - 1 && roll(dice, 0, 1))
            desc->out.at[i] = round_up(desc->out.at[i], 8);
        double scale = scales[roll(dice, 0, COUNT_OF(scales) - 1)];
        if (by_scale && (double)desc->in.at[i] * scale >= 1) {
            desc->scales[i] = scale;
            desc->out.at[i] = -1;
        }
    }
}

static void draw_filter(struct dice *dice, ptx_resize_desc *desc)
{
    desc->mode = (uint32_t)roll(dice, PTX_RESIZE_NEAREST, PTX_RESIZE_CUBIC);
    desc->coordinates = (uint32_t)roll(dice, PTX_RESIZE_USUAL, PTX_RESIZE_ALIGN_CORNERS);
    desc->rounding = (uint32_t)roll(dice, PTX_RESIZE_FLOOR, PTX_RESIZE_ROUND_PREFER_CEIL);
    desc->cubic_a = roll(dice, 0, 1) ? -0.5 : -0.75;
    if (roll(dice, 0, 3))
        return;
    if (desc->mode != PTX_RESIZE_NEAREST) {
        desc->flags |= PTX_RESIZE_ANTIALIAS;
        return;
    }
    bool centred = roll(dice, 0, 1);
    desc->flags |= PTX_RESIZE_TORCH_INDICES;
    desc->coordinates = centred ? PTX_RESIZE_HALF_PIXEL : PTX_RESIZE_ASYMMETRIC;
    desc->rounding = centred ? PTX_RESIZE_ROUND_PREFER_CEIL : PTX_RESIZE_FLOOR;
}

/* Either order of the axes, with gaps after some, and some of them backwards. */
static ptx_strides draw_strides(struct dice *dice, const ptx_resize_desc *desc, ptx_dims size)
{
    ptx_strides strides = {size.rank + 2};
    int64_t extent[] = {desc->batch, desc->channels, size.at[0], size.at[1], size.at[2]}, step = 1;
    bool channels_last = roll(dice, 0, 1);
    for (int64_t i = strides.count - 1; i >= 0; i--) {
        int64_t axis = !channels_last || i == 0 ? i : i == strides.count - 1 ? 1 : i + 1;
        strides.at[axis] = roll(dice, 0, 5) ? step : -step;
        step = step * extent[axis] + PICK(dice, 0, 0, 0, 1, 8);
    }
    return strides;
}

ptx_resize_desc draw_resize(struct dice *dice)
{
    ptx_resize_desc desc = ptx_resize_defaults();
    draw_sizes(dice, &desc);
    draw_filter(dice, &desc);
    desc.batch = roll(dice, 1, 3);
    desc.channels = PICK(dice, 1, 2, 3, 4, 8, 9, 12, 16);
    desc.dtype = (ptx_type)PICK(dice, PTX_F16, PTX_BF16, PTX_F32, PTX_F64);
    desc.layout = (uint32_t)PICK(dice, PTX_NCHW, PTX_NHWC);
    desc.pass = (uint32_t)PICK(dice, PTX_RESIZE_FORWARD, PTX_RESIZE_FORWARD, PTX_RESIZE_GRADIENT);
    desc.alignment = (uint32_t)PICK(dice, 16, 16, 16, 16, 8, ptx_type_size(desc.dtype));
    desc.flags |= roll(dice, 0, 1) ? PTX_RESIZE_SPECIALIZE : 0;
    ptx_dims out;
    assert_ok(ptx_resize_output_size(&desc, &out));
    if (!roll(dice, 0, 4))
        desc.x_strides = draw_strides(dice, &desc, desc.pass ? out : desc.in);
    if (!roll(dice, 0, 4))
        desc.y_strides = draw_strides(dice, &desc, desc.pass ? desc.in : out);
    return desc;
}

struct resize_ways resize_ways_of(const ptx_target *target, const ptx_resize_desc *desc)
{
    struct resize_ways ways;
    ptx_candidate candidates[MAX_RESIZE_CANDIDATES];
    assert_ok(ptx_resize_candidates(target, desc, candidates, sizeof *candidates,
                                    COUNT_OF(candidates), &ways.count));
    assert_in_range(ways.count, 1, MAX_RESIZE_CANDIDATES);
    for (int i = 0; i < ways.count; i++) {
        ways.at[i] = *desc;
        ways.at[i].engine = candidates[i].engine;
        ways.at[i].config = candidates[i].config;
    }
    return ways;
}

void assert_resize_is_right(ptx_handle *handle, const ptx_resize_desc *desc)
{
    /* The simulator faults on any access past a tensor, even a read, unless a guard lies there. */
    struct check_options options = {.data = CHECK_SMALL_INTEGERS, .no_guards = !test_on_gpu()};
    if (desc->mode != PTX_RESIZE_NEAREST || !desc->pass)
        options.data = CHECK_NORMAL; /* it has fewer equal neighbours */
    struct check_fixture *fixture;
    struct check_result result;
    ptx_plan *plan;
    assert_ok(ptx_resize_plan(handle, desc, &plan));
    assert_ok(resize_fixture_create(handle, desc, &options, &fixture));
    assert_ok(check_plan(fixture, plan, &result));
    check_fixture_destroy(fixture);
    ptx_plan_destroy(plan);
    if (!result.passed)
        fail_msg("%s (%s): %s", result.engine, result.config, result.message);
}

static int64_t count_elements(const ptx_resize_desc *desc, ptx_dims size)
{
    int64_t count = desc->batch * desc->channels;
    for (int i = 0; i < size.rank; i++)
        count *= size.at[i];
    return count;
}

int64_t count_inputs(const ptx_resize_desc *desc)
{
    return count_elements(desc, desc->in);
}

int64_t count_outputs(const ptx_resize_desc *desc)
{
    ptx_dims out;
    assert_ok(ptx_resize_output_size(desc, &out));
    return count_elements(desc, out);
}

double *resize_values(ptx_handle *handle, const ptx_resize_desc *desc, const double *x)
{
    int64_t read = desc->pass ? count_outputs(desc) : count_inputs(desc);
    int64_t written = desc->pass ? count_inputs(desc) : count_outputs(desc);
    size_t size = ptx_type_size(desc->dtype);
    void *host = check_resize(NULL, (read + written) * size);
    for (int64_t i = 0; i < read; i++)
        check_store(desc->dtype, host, i, x[i]);
    struct check_buffer from, to;
    assert_ok(check_buffer_create(&from, handle, read * size, 0, true));
    assert_ok(check_buffer_create(&to, handle, written * size, 0, true));
    assert_ok(ptx_device_upload(handle, from.data, host, from.bytes, NULL));
    ptx_buffers buffers = {sizeof buffers, .x = from.data, .y = to.data};
    assert_ok(ptx_resize_run(handle, desc, &buffers, NULL));
    assert_ok(ptx_device_download(handle, host, to.data, to.bytes, NULL));
    double *y = check_resize(NULL, written * sizeof *y);
    for (int64_t i = 0; i < written; i++)
        y[i] = check_load(desc->dtype, host, i);
    check_buffer_destroy(&from);
    check_buffer_destroy(&to);
    free(host);
    return y;
}
