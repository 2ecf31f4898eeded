/* Resize from its definition. It shares no code with the library, which is asked only to validate
 * the descriptor and for the output's size. */
#include "check/fixture.h"

#include <math.h>
#include <stdlib.h>

enum { SPATIAL_AXES = 3, BATCH = 0, CHANNEL = 1, DEPTH = 2, LARGEST_DENOMINATOR = 100000 };

struct term {
    int64_t index;
    double weight;
};

struct terms {
    struct term *items;
    int64_t count, capacity;
};

/* The scale is above / below. An axis that a lower rank lacks has one input and one output. */
struct axis {
    const ptx_resize_desc *desc;
    int64_t in, out;
    double given_scale;
    long double above, below;
};

struct resize {
    struct axis axes[SPATIAL_AXES];
    bool gradient;
    struct terms *scratch; /* one for each axis, and a spare */
};

static void push(struct terms *terms, int64_t index, double weight)
{
    if (terms->count == terms->capacity) {
        terms->capacity = 2 * terms->capacity + 4;
        terms->items = check_resize(terms->items, terms->capacity * sizeof *terms->items);
    }
    terms->items[terms->count++] = (struct term){index, weight};
}

static bool has_coordinates(const struct axis *axis, ptx_resize_coordinates coordinates)
{
    const ptx_resize_desc *desc = axis->desc;
    if (desc->coordinates != PTX_RESIZE_USUAL)
        return desc->coordinates == coordinates;
    return coordinates ==
           (desc->mode == PTX_RESIZE_NEAREST ? PTX_RESIZE_ASYMMETRIC : PTX_RESIZE_HALF_PIXEL);
}

static struct axis axis_of(const ptx_resize_desc *desc, const ptx_dims *out, int64_t i)
{
    if (i < 0)
        return (struct axis){desc, 1, 1, .above = 1, .below = 1};
    double scale = desc->scales[i];
    struct axis axis = {desc, desc->in.at[i], out->at[i], scale, scale, 1};
    for (int below = LARGEST_DENOMINATOR; below > 0 && scale != 0; below--)
        if (round(scale * below) / below == scale)
            axis.above = round(scale * below), axis.below = below;
    if (scale == 0)
        axis.above = axis.out, axis.below = axis.in;
    if (has_coordinates(&axis, PTX_RESIZE_ALIGN_CORNERS))
        axis.above = axis.out > 1 ? axis.out - 1 : 1, axis.below = axis.out > 1 ? axis.in - 1 : 0;
    return axis;
}

/* One division of exact numbers, so that a position on an input, or half-way, is exactly that. */
static long double position(const struct axis *axis, int64_t o)
{
    if (has_coordinates(axis, PTX_RESIZE_HALF_PIXEL) ||
        (has_coordinates(axis, PTX_RESIZE_PYTORCH_HALF_PIXEL) && axis->out > 1))
        return ((2 * o + 1) * axis->below - axis->above) / (2 * axis->above);
    return o * axis->below / axis->above;
}

static int64_t torch_index(const struct axis *axis, int64_t o)
{
    bool scaled = axis->given_scale != 0 && (axis->in != axis->out || axis->desc->in.rank != 2);
    float step = scaled ? (float)(1 / axis->given_scale) : (float)axis->in / (float)axis->out;
    float centre = has_coordinates(axis, PTX_RESIZE_HALF_PIXEL) ? 0.5f : 0;
    return (int64_t)floorf(((float)o + centre) * step);
}

static int64_t nearest_index(const struct axis *axis, int64_t o)
{
    if (axis->desc->flags & PTX_RESIZE_TORCH_INDICES)
        return torch_index(axis, o);
    long double at = position(axis, o);
    const long double rounded[] = {[PTX_RESIZE_FLOOR] = floorl(at),
                                   [PTX_RESIZE_CEIL] = ceill(at),
                                   [PTX_RESIZE_ROUND_PREFER_FLOOR] = ceill(at - 0.5L),
                                   [PTX_RESIZE_ROUND_PREFER_CEIL] = floorl(at + 0.5L)};
    return (int64_t)rounded[axis->desc->rounding];
}

static double filter(const ptx_resize_desc *desc, double x)
{
    double a = desc->cubic_a;
    if (desc->mode == PTX_RESIZE_LINEAR)
        return fmax(1 - x, 0);
    if (x < 1)
        return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

static double widening(const struct axis *axis)
{
    bool antialias = axis->desc->flags & PTX_RESIZE_ANTIALIAS;
    return antialias && axis->below > axis->above ? (double)(axis->below / axis->above) : 1;
}

/* No input further than this from a position has any weight. */
static double support(const struct axis *axis)
{
    return (axis->desc->mode == PTX_RESIZE_CUBIC ? 2 : 1) * widening(axis);
}

static int64_t clamp(const struct axis *axis, int64_t i)
{
    return i < 0 ? 0 : i < axis->in ? i : axis->in - 1;
}

/* The inputs that an output reads. */
static void list_inputs(const struct axis *axis, int64_t o, struct terms *terms)
{
    terms->count = 0;
    if (axis->desc->mode == PTX_RESIZE_NEAREST) {
        push(terms, clamp(axis, nearest_index(axis, o)), 1);
        return;
    }
    bool antialias = axis->desc->flags & PTX_RESIZE_ANTIALIAS;
    long double at = position(axis, o);
    double total = 0;
    for (int64_t i = (int64_t)ceill(at - support(axis)); i <= at + support(axis); i++) {
        double weight = filter(axis->desc, (double)fabsl(i - at) / widening(axis));
        if (weight != 0 && (!antialias || i == clamp(axis, i))) {
            push(terms, clamp(axis, i), weight);
            total += weight;
        }
    }
    for (int64_t i = 0; antialias && i < terms->count; i++)
        terms->items[i].weight /= total;
}

/* The outputs that read an input: every one that lies near enough is asked. */
static void list_outputs(const struct axis *axis, int64_t i, struct terms *terms,
                         struct terms *spare)
{
    double margin = support(axis) + 2 + (double)i * 1e-6; /* PyTorch's indices are f32 */
    int64_t first = 0;
    for (int64_t leap = INT64_C(1) << 30; leap; leap /= 2)
        if (first + leap < axis->out && position(axis, first + leap) < i - margin)
            first += leap;
    terms->count = 0;
    for (int64_t o = first; o < axis->out; o++) {
        if (i < axis->in - 1 && position(axis, o) > i + margin)
            break;
        list_inputs(axis, o, spare);
        for (int64_t t = 0; t < spare->count; t++)
            if (spare->items[t].index == i)
                push(terms, o, spare->items[t].weight);
    }
}

/* Sums along a tensor axis and those after it. */
static struct check_sum add_terms(const struct terms *terms, const struct check_tensor *x, int axis,
                                  int64_t place)
{
    if (axis == CHECK_AXES) {
        double value = check_tensor_value(x, place);
        return (struct check_sum){value, value * value};
    }
    struct check_sum sum = {0};
    for (int64_t t = 0; t < terms->count; t++) {
        struct term term = terms->items[t];
        struct check_sum inner =
            add_terms(terms + 1, x, axis + 1, place + term.index * x->shape.stride[axis]);
        sum.value += term.weight * inner.value;
        sum.squares += term.weight * term.weight * inner.squares;
    }
    return sum;
}

static struct check_sum compute_output(const void *user, const struct check_tensor tensors[],
                                       const int64_t at[])
{
    const struct resize *resize = user;
    struct terms *terms = resize->scratch;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        if (resize->gradient)
            list_outputs(&resize->axes[i], at[DEPTH + i], &terms[i], &terms[SPATIAL_AXES]);
        else
            list_inputs(&resize->axes[i], at[DEPTH + i], &terms[i]);
    }
    const struct check_tensor *x = &tensors[CHECK_X];
    return add_terms(terms, x, DEPTH,
                     check_tensor_place(x, (int64_t[CHECK_AXES]){at[BATCH], at[CHANNEL]}));
}

static void describe_problem(const ptx_resize_desc *desc, const struct resize *resize,
                             struct check_problem *problem)
{
    struct check_shape in = {
        desc->dtype, (int)desc->in.rank, (int)desc->alignment, {desc->batch, desc->channels}};
    struct check_shape out = in;
    problem->terms = 1;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        const struct axis *axis = &resize->axes[i];
        in.extent[DEPTH + i] = axis->in;
        out.extent[DEPTH + i] = axis->out;
        int64_t repeats = resize->gradient && axis->in ? axis->out / axis->in + 1 : 1;
        problem->terms *= repeats * (int64_t)fmin(2 * support(axis), (double)axis->in + 4);
    }
    problem->shapes[CHECK_X] = resize->gradient ? out : in;
    problem->shapes[CHECK_Y] = resize->gradient ? in : out;
    check_shape_set_strides(&problem->shapes[CHECK_X], &desc->x_strides, desc->layout);
    check_shape_set_strides(&problem->shapes[CHECK_Y], &desc->y_strides, desc->layout);
}

ptx_status resize_fixture_create(ptx_handle *handle, const ptx_resize_desc *desc,
                                 const struct check_options *options,
                                 struct check_fixture **fixture)
{
    *fixture = NULL;
    ptx_dims out;
    CHECK_TRY(ptx_resize_output_size(desc, &out));
    struct terms scratch[SPATIAL_AXES + 1] = {0};
    struct resize resize = {.gradient = desc->pass == PTX_RESIZE_GRADIENT, .scratch = scratch};
    for (int i = 0; i < SPATIAL_AXES; i++)
        resize.axes[i] = axis_of(desc, &out, i - (SPATIAL_AXES - desc->in.rank));
    struct check_problem problem = {.compute = compute_output, .user = &resize};
    describe_problem(desc, &resize, &problem);
    ptx_status status = check_fixture_create(handle, &problem, options, fixture);
    for (int i = 0; i <= SPATIAL_AXES; i++)
        free(scratch[i].items);
    return status;
}
