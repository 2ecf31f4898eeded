/* Validating a descriptor and lowering it to a problem. */
#include "ops/resize/problem.h"

#include "base/error.h"
#include "base/util.h"
#include "ops/plan/fields.h"

#include <inttypes.h>
#include <stdio.h>

static ptx_status check_choice(const char *field, uint32_t value, const char *(*name_of)(int))
{
    if (!name_of((int)value))
        return FAIL(PTX_ERROR_INVALID, "%s is %u, which is not a ptx_resize_%s", field, value,
                    field);
    return PTX_OK;
}

static ptx_status check_choices(const ptx_resize_desc *desc)
{
    TRY(check_flags(desc->flags,
                    PTX_RESIZE_ANTIALIAS | PTX_RESIZE_TORCH_INDICES | PTX_RESIZE_SPECIALIZE));
    TRY(check_choice("mode", desc->mode, ptx_resize_mode_name));
    TRY(check_choice("coordinates", desc->coordinates, ptx_resize_coordinates_name));
    TRY(check_choice("rounding", desc->rounding, ptx_resize_rounding_name));
    TRY(check_choice("pass", desc->pass, ptx_resize_pass_name));
    TRY(check_layout(desc->layout));
    ptx_type type = desc->dtype;
    if (type != PTX_F16 && type != PTX_BF16 && type != PTX_F32 && type != PTX_F64)
        return FAIL(PTX_ERROR_INVALID, "dtype is %s; it must be f16, bf16, f32 or f64",
                    name_or_unknown(type));
    return check_alignment(desc->alignment, type);
}

static ptx_resize_coordinates coordinates_of(const ptx_resize_desc *desc)
{
    if (desc->coordinates != PTX_RESIZE_USUAL)
        return (ptx_resize_coordinates)desc->coordinates;
    return desc->mode == PTX_RESIZE_NEAREST ? PTX_RESIZE_ASYMMETRIC : PTX_RESIZE_HALF_PIXEL;
}

static ptx_status read_index_rule(const ptx_resize_desc *desc, struct filter *filter)
{
    if (!(desc->flags & PTX_RESIZE_TORCH_INDICES))
        return PTX_OK;
    ptx_resize_coordinates coordinates = coordinates_of(desc);
    if (coordinates == PTX_RESIZE_ASYMMETRIC && desc->rounding == PTX_RESIZE_FLOOR)
        filter->index_rule = INDEX_TORCH;
    if (coordinates == PTX_RESIZE_HALF_PIXEL && desc->rounding == PTX_RESIZE_ROUND_PREFER_CEIL)
        filter->index_rule = INDEX_TORCH_CENTRED;
    if (desc->mode != PTX_RESIZE_NEAREST || filter->index_rule == INDEX_EXACT)
        return FAIL(PTX_ERROR_INVALID,
                    "flags asks for PyTorch's indices, which need the mode nearest, and asymmetric "
                    "with floor or half_pixel with round_prefer_ceil");
    return PTX_OK;
}

static ptx_status read_filter(const ptx_resize_desc *desc, struct filter *filter)
{
    static const int32_t taps[] = {
        [PTX_RESIZE_NEAREST] = 1, [PTX_RESIZE_LINEAR] = 2, [PTX_RESIZE_CUBIC] = 4};
    filter->sum = desc->dtype == PTX_F64 ? PTX_F64 : PTX_F32;
    filter->antialias = !!(desc->flags & PTX_RESIZE_ANTIALIAS);
    for (int axis = AXES - (int)desc->in.rank; axis < AXES; axis++)
        filter->taps[axis] = taps[desc->mode];
    if (filter->antialias && desc->mode == PTX_RESIZE_NEAREST)
        return FAIL(PTX_ERROR_INVALID, "flags asks for antialiasing, which needs linear or cubic");
    if (desc->mode == PTX_RESIZE_CUBIC && !(desc->cubic_a >= -3 && desc->cubic_a <= 0))
        return FAIL(PTX_ERROR_INVALID, "cubic_a is %g; it must be from -3 to 0", desc->cubic_a);
    if (desc->mode == PTX_RESIZE_CUBIC)
        filter->cubic_a = desc->cubic_a;
    return read_index_rule(desc, filter);
}

static ptx_status read_count(const char *field, int64_t in, int64_t out)
{
    TRY(check_range(field, in, 0));
    if (out != -1 && out != in)
        return FAIL(PTX_ERROR_INVALID,
                    "out_%s is %" PRId64 " and %s is %" PRId64 "; only spatial axes are resized",
                    field, out, field, in);
    return PTX_OK;
}

/* `*out` is -1 if the scale is to decide it. */
static ptx_status apply_scale(double scale, int32_t in, int32_t *out)
{
    if (scale != 0 && !(scale >= 0x1p-30 && scale <= 0x1p30))
        return FAIL(PTX_ERROR_INVALID, "scales has %g; a scale is 0, or from 2^-30 to 2^30", scale);
    if (*out < 0 && scale == 0)
        return FAIL(PTX_ERROR_INVALID, "an axis has neither a size in out nor a scale in scales");
    int64_t size = *out < 0 ? (int64_t)(in * scale) : *out;
    TRY(check_range("the output's size", size, 0));
    *out = (int32_t)size;
    /* Otherwise positions would run on far beyond the input. */
    if (in && scale != 0 && (double)size > in * scale + 1)
        return FAIL(PTX_ERROR_INVALID, "out has %d, and a scale of %g takes %d only to %g", *out,
                    scale, in, in * scale);
    return PTX_OK;
}

static ptx_status read_sizes(const ptx_resize_desc *desc, struct view *input, struct view *output)
{
    TRY(read_count("batch", desc->batch, desc->out_batch));
    TRY(read_count("channels", desc->channels, desc->out_channels));
    int rank = (int)desc->in.rank;
    int32_t in[AXES] = {(int32_t)desc->batch, (int32_t)desc->channels, 1, 1, 1};
    int32_t out[AXES] = {in[AXIS_N], in[AXIS_C], 1, 1, 1};
    TRY(read_dims("in", desc->in, rank, 0, in));
    TRY(read_dims("out", desc->out, rank, -1, out));
    for (int i = 0; i < rank; i++)
        TRY(apply_scale(desc->scales[i], in[AXES - rank + i], &out[AXES - rank + i]));
    *input = *output = (struct view){.type = desc->dtype, .rank = rank};
    for (int axis = 0; axis < AXES; axis++) {
        input->extent[axis] = in[axis];
        output->extent[axis] = out[axis];
    }
    return PTX_OK;
}

struct fraction {
    int64_t above, below;
};

/* The first convergent of x's continued fraction that rounds to x, or the last that fits. */
static struct fraction simplest_fraction(double x)
{
    struct fraction last = {1, 0}, before = {0, 1};
    for (long double rest = x; rest <= MAX_AXIS;) {
        int64_t whole = (int64_t)rest;
        struct fraction next = {whole * last.above + before.above,
                                whole * last.below + before.below};
        if (next.above > MAX_AXIS || next.below > MAX_AXIS)
            break;
        before = last;
        last = next;
        if ((double)last.above / (double)last.below == x || rest == whole)
            break;
        rest = 1 / (rest - whole);
    }
    return last;
}

/* Denominators are even, so that half an input is a whole number of them. */
static struct line line_of(const ptx_resize_desc *desc, int64_t in, int64_t out, double given)
{
    struct fraction scale = given != 0 ? simplest_fraction(given) : (struct fraction){out, in};
    ptx_resize_coordinates coordinates = coordinates_of(desc);
    if (coordinates == PTX_RESIZE_ALIGN_CORNERS)
        scale = out > 1 ? (struct fraction){out - 1, in - 1} : (struct fraction){1, 0};
    bool centred = coordinates == PTX_RESIZE_HALF_PIXEL ||
                   (coordinates == PTX_RESIZE_PYTORCH_HALF_PIXEL && out > 1);
    struct line line = {2 * scale.below, centred ? scale.below - scale.above : 0, 2 * scale.above};
    const int64_t to_floor[] = {[PTX_RESIZE_CEIL] = line.denominator - 1,
                                [PTX_RESIZE_ROUND_PREFER_FLOOR] = line.denominator / 2 - 1,
                                [PTX_RESIZE_ROUND_PREFER_CEIL] = line.denominator / 2};
    line.offset += desc->mode == PTX_RESIZE_NEAREST ? to_floor[desc->rounding] : 0;
    /* In two dimensions, PyTorch ignores the scale of an axis that keeps its size. */
    bool by_sizes = given == 0 || (in == out && desc->in.rank == 2);
    line.torch_step = by_sizes ? (float)in / (float)out : (float)(1 / given);
    return line;
}

/* Where every output lies on an input, filtering is copying, which spreads no NaN. */
static void draw_lines(const ptx_resize_desc *desc, struct resize_problem *p)
{
    bool copies = true;
    for (int i = 0, axis = AXES - p->x.rank; axis < AXES; i++, axis++) {
        struct line *line = &p->line[axis];
        *line = line_of(desc, resize_input(p)->extent[axis], resize_output(p)->extent[axis],
                        desc->scales[i]);
        copies &= line->slope == line->denominator && !line->offset;
    }
    for (int axis = AXES - p->x.rank; copies && axis < AXES; axis++)
        p->filter.taps[axis] = 1;
    p->filter.antialias &= !copies;
}

/* Kernels count the taps of the last output in 32 bits, also those beyond the input. */
static ptx_status check_taps_are_countable(const struct resize_problem *p)
{
    for (int axis = AXIS_D; axis < AXES; axis++) {
        const struct line *line = &p->line[axis];
        int64_t last = max64(resize_output(p)->extent[axis] - 1, 0);
        int64_t tap =
            (line->slope * last + line->offset) / line->denominator + p->filter.taps[axis] / 2;
        if (tap > MAX_AXIS)
            return FAIL(PTX_ERROR_UNSUPPORTED,
                        "the filter reaches %" PRId64 " along %c; the limit is 2^31 - 1", tap,
                        "ncdhw"[axis]);
    }
    return PTX_OK;
}

ptx_status resize_lower(const ptx_resize_desc *desc, struct resize_problem *p)
{
    TRY(check_choices(desc));
    TRY(check_rank(desc->in));
    *p = (struct resize_problem){.mode = (ptx_resize_mode)desc->mode,
                                 .gradient = desc->pass == PTX_RESIZE_GRADIENT};
    TRY(read_filter(desc, &p->filter));
    TRY(read_sizes(desc, p->gradient ? &p->y : &p->x, p->gradient ? &p->x : &p->y));
    struct storage storage = {desc->layout, desc->alignment};
    TRY(read_view(storage, &desc->x_strides, ROLE_X, &p->x));
    TRY(read_view(storage, &desc->y_strides, ROLE_Y, &p->y));
    if (view_elements(resize_output(p)) && !view_elements(resize_input(p)))
        return FAIL(PTX_ERROR_INVALID, "in has a size of 0, so the output must be empty too");
    for (int axis = 0; axis < AXES; axis++)
        p->line[axis] = (struct line){.slope = 1, .denominator = 1, .torch_step = 1};
    if (view_elements(resize_output(p)))
        draw_lines(desc, p);
    TRY(check_taps_are_countable(p));
    return view_elements(&p->y) ? check_outputs_are_apart(&p->y) : PTX_OK;
}

double resize_widening(const struct resize_problem *p, int axis)
{
    double step = line_step(&p->line[axis]);
    return p->filter.antialias && step > 1 ? step : 1;
}

bool resize_has_long_sums(const struct resize_problem *p)
{
    enum { LONGEST_F32_SUM = 4096 };
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (resize_axis_terms(p, axis) > LONGEST_F32_SUM ||
            resize_widening(p, axis) > LONGEST_F32_SUM)
            return true;
    return false;
}

double resize_axis_terms(const struct resize_problem *p, int axis)
{
    double taps = (double)max64(p->filter.taps[axis], 1) * resize_widening(p, axis);
    if (!p->gradient)
        return taps;
    return taps * (double)p->x.extent[axis] / (double)max64(p->y.extent[axis], 1);
}

double resize_terms(const struct resize_problem *p)
{
    return resize_axis_terms(p, AXIS_D) * resize_axis_terms(p, AXIS_H) *
           resize_axis_terms(p, AXIS_W);
}

double resize_bytes(const struct resize_problem *p)
{
    return (double)(view_bytes(&p->x) + view_bytes(&p->y));
}

struct resize_name resize_name(const struct resize_problem *p, const char *family)
{
    struct resize_name name;
    snprintf(name.text, sizeof name.text, "resize_%s_%s_%s_%s%s", ptx_resize_mode_name(p->mode),
             ptx_type_name(p->y.type), view_has_channels_last(&p->y) ? "nhwc" : "nchw", family,
             p->gradient ? "_gradient" : "");
    return name;
}
