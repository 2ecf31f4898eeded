#include "ops/fft/search.h"

#include "base/util.h"

#include <stdio.h>

enum { MAX_LENGTHS = 96, SHORTEST = 4, SHORTEST_ROW = 8, LONGEST = 1 << 15 };

/* A last pass this wide leaves every other one whole rows of banks. */
enum { BANK_ROW_RADIX = 16 };

static bool meets_input(const struct conv_problem *p, int axis)
{
    const struct window *window = &p->window;
    for (int64_t tap = 0; tap < window->taps[axis]; tap++) {
        int64_t start = tap * window->dilation[axis] - window->pad[axis];
        int64_t output = ceil_div(max64(-start, 0), window->stride[axis]);
        if (output < p->y.extent[axis] && start + output * window->stride[axis] < p->x.extent[axis])
            return true;
    }
    return false;
}

const char *fft_needs(const struct conv_problem *p)
{
    if (p->strict)
        return "no strict flag, as it rounds differently and spreads NaN over its tiles";
    if (p->x.type != PTX_F32 && p->x.type != PTX_F64)
        return "f32 or f64";
    if (p->x.rank > 2)
        return "one or two spatial axes";
    if (window_taps(&p->window) == 1)
        return "a filter of more than one tap";
    if (!conv_has_modest_axes(p) || p->y.extent[AXIS_C] > INT32_MAX / 2)
        return "axes of at most 2^30";
    if (!meets_input(p, AXIS_H) || !meets_input(p, AXIS_W))
        return "a window that meets the input, or its result would be all rounding error";
    return NULL;
}

int64_t fft_workspace(const struct conv_problem *p, const struct choices *choices)
{
    enum { MOST = 1 << 30 };
    return min64(conv_fair_workspace(p, choices->workspace_limit), MOST);
}

int32_t even_chunk(int64_t whole, int64_t most)
{
    return most > 0 ? (int32_t)even_part(whole, most) : 0;
}

/* ---- Lengths ---- */

/* The next length of the ladder: a power of two times 4, 5 or 6 or, if specialised, 7, 9 or 15. */
static int next_length(int length, bool specialize)
{
    enum { STEPS = 16 };
    int step = (int)max64((1 << floor_log2((uint64_t)length)) / STEPS, 1), odd;
    do {
        length += step;
        odd = length / (int)lowest_bit(length);
    } while (length % 2 || (odd > 5 && !(specialize && (odd == 7 || odd == 9 || odd == 15))));
    return length;
}

/* Where little is lost to overlap or to a ragged end, many sizes share the powers of two. */
static bool is_worth_a_kernel(int length, int64_t span, int64_t whole)
{
    enum { AMPLE_SPANS = 4, FEW_TILES = 2 };
    return is_power_of_two((uint64_t)length) || length < AMPLE_SPANS * span ||
           whole <= (int64_t)FEW_TILES * length;
}

/* From the shortest tile that holds the filter to the first that covers the axis. */
static int list_lengths(const struct conv_problem *p, int axis, bool specialize, int *lengths)
{
    int64_t span = window_span(&p->window, axis, 1), whole = whole_axis_length(p, axis);
    int count = 0;
    if (axis == AXIS_H && span == 1) {
        lengths[0] = 1;
        return 1;
    }
    for (int length = axis == AXIS_W ? SHORTEST_ROW : SHORTEST; length <= LONGEST;
         length = next_length(length, specialize)) {
        if (length >= span && (specialize || is_worth_a_kernel(length, span, whole)))
            lengths[count++] = length;
        if (length >= whole)
            break;
    }
    return count;
}

/* ---- Radices ---- */

static int64_t power_of(int base, int exponent)
{
    int64_t power = 1;
    while (exponent--)
        power *= base;
    return power;
}

/* Appends as few passes as make up this length, with radices as even as can be. */
static bool add_passes(struct transform *t, int length, int widest)
{
    while (length > 1) {
        int left = 1, radix = 2;
        while (power_of(widest, left) < length)
            left++;
        while (radix <= widest && (length % radix || power_of(radix, left) < length))
            radix++;
        while (radix > widest || length % radix)
            radix--;
        if (t->passes == MAX_PASSES)
            return false;
        t->radix[t->passes++] = radix;
        length /= radix;
    }
    return true;
}

static bool choose_radices(struct transform *t, int height, int width, int widest)
{
    int last = width > widest && width % BANK_ROW_RADIX == 0 ? BANK_ROW_RADIX : 1;
    bool fits = add_passes(t, height, widest);
    t->h_passes = t->passes;
    return fits && add_passes(t, width / last, widest) && add_passes(t, last, widest);
}

/* Wider butterflies take more registers, so they are tried only where they save a pass. */
static int visit_tile(const struct conv_problem *p, const ptx_target *target, const int size[2],
                      shape_fn *visit, void *user)
{
    int most = p->x.type == PTX_F64 ? MAX_RADIX / 2 : MAX_RADIX, passes = MAX_PASSES + 1, count = 0;
    for (int widest = MAX_RADIX / 2; widest <= most; widest *= 2) {
        struct transform t = {p->x.type, .channels = 1};
        if (!choose_radices(&t, size[0], size[1], widest) || t.passes >= passes ||
            transform_shared_bytes(&t) > target->shared_per_block ||
            tile_pairs(p, &t) > INT32_MAX / 4)
            continue;
        passes = t.passes;
        visit(user, &t);
        count++;
    }
    return count;
}

static bool suits(const struct conv_problem *p, const struct transform *shape)
{
    for (int axis = AXIS_H; axis < AXES; axis++)
        if (transform_length(shape, axis) < window_span(&p->window, axis, 1))
            return false;
    return tile_pairs(p, shape) <= INT32_MAX / 4;
}

const char *for_each_shape(const struct conv_problem *p, const struct choices *choices,
                           shape_fn *visit, void *user)
{
    if (choices->only) {
        if (suits(p, choices->only))
            visit(user, choices->only);
        return NULL;
    }
    int heights[MAX_LENGTHS], widths[MAX_LENGTHS], count = 0;
    int height_count = list_lengths(p, AXIS_H, choices->specialize, heights);
    int width_count = list_lengths(p, AXIS_W, choices->specialize, widths);
    for (int h = 0; h < height_count; h++)
        for (int w = 0; w < width_count && heights[h] * widths[w] <= LONGEST; w++)
            count += visit_tile(p, choices->target, (int[]){heights[h], widths[w]}, visit, user);
    return count ? NULL : "a filter whose tile fits shared memory, and under 2^30 tiles";
}

int describe_shape(const struct transform *shape, char *text, size_t size)
{
    char radices[4 * MAX_PASSES + 1];
    for (int pass = 0, length = 0; pass < shape->passes; pass++)
        length +=
            snprintf(radices + length, sizeof radices - (size_t)length, " %d", shape->radix[pass]);
    int length = snprintf(text, size, "%dx%d tiles, radices%s", transform_length(shape, AXIS_H),
                          transform_length(shape, AXIS_W), radices);
    return (int)min64(length, (int64_t)size);
}
