/* im2col + GEMM: unfold a chunk of the input into the workspace, and give the 1x1 problem that is
 * left to the best engine for it. A chunk is some whole images or, if not even one fits, the same
 * stretch of pixels of every image. Either way, chunks are evenly spaced in the output. */
#include "ops/conv/engine.h"

#include "base/util.h"
#include "ops/im2col/unfold.h"

#include <stdio.h>

/* Larger chunks gain nothing more, and these are indexed in 32 bits. */
enum { MOST_CHUNK_BYTES = 256 << 20 };

struct im2col_config {
    int64_t axis;   /* that is cut: AXIS_N, or AXIS_W for an image's pixels in one row */
    int64_t length; /* of a chunk along it */
};

static int64_t line_bytes(const struct conv_problem *p)
{
    return p->groups * unfolded_terms(p) * ptx_type_size(p->x.type);
}

/* Bytes of the workspace for each step along the axis that is cut. */
static int64_t unit_bytes(const struct conv_problem *p, int64_t axis)
{
    return line_bytes(p) * (axis == AXIS_N ? view_image_pixels(&p->y) : p->y.extent[AXIS_N]);
}

static int64_t whole_length(const struct conv_problem *p, int64_t axis)
{
    return axis == AXIS_N ? p->y.extent[AXIS_N] : view_image_pixels(&p->y);
}

/* 0 if the filter already is a matrix of whole vectors, with its terms in the right order. */
static int64_t filter_copy_bytes(const struct conv_problem *p)
{
    struct matrix_view w = filter_matrix(p);
    int size = ptx_type_size(p->w.type);
    if (window_taps(&w.form.window) == 1 && w.term_vector * size == 16)
        return 0;
    return round_up(p->w.extent[AXIS_N] * unfolded_terms(p) * size, WORKSPACE_ALIGNMENT);
}

static struct view workspace_view(struct view shape, int64_t channels, struct place place)
{
    shape.place = place;
    shape.alignment = WORKSPACE_ALIGNMENT;
    shape.extent[AXIS_C] = channels;
    view_make_dense(&shape, PTX_NHWC);
    return shape;
}

/* Chunks of one length, side by side from `first`. */
struct chunks {
    int64_t axis, first, length, count;
};

static struct view output_chunk(const struct conv_problem *p, const struct chunks *chunks)
{
    struct view y = p->y;
    if (chunks->axis == AXIS_W) {
        y.stride[AXIS_W] = view_flat_stride(&p->y, AXIS_D);
        y.extent[AXIS_D] = y.extent[AXIS_H] = 1;
    }
    int64_t unit = y.stride[chunks->axis] * ptx_type_size(y.type);
    y.extent[chunks->axis] = chunks->length;
    y.place.offset += chunks->first * unit;
    y.place.advance = chunks->count > 1 ? chunks->length * unit : 0;
    int64_t bits = y.alignment | chunks->first * unit | y.place.advance;
    y.alignment = (int)lowest_bit(bits);
    return y;
}

struct buffers {
    struct place filter, columns;
};

static struct conv_problem chunk_product(const struct conv_problem *p, const struct chunks *chunks,
                                         const struct buffers *buffers)
{
    struct conv_problem product = *p;
    product.window = one_tap_window;
    product.pad_mode = PTX_PAD_ZEROS;
    product.y = output_chunk(p, chunks);
    product.fusion.chunk =
        (struct chunking){true, (int)chunks->axis, chunks->first, chunks->length};
    fusion_merge(&product.fusion, chunks->axis == AXIS_W ? MERGES_IMAGE : MERGES_NOTHING);
    product.x = workspace_view(product.y, p->groups * unfolded_terms(p), buffers->columns);
    product.x.type = p->x.type;
    product.w = filter_matrix(p).view;
    for (int axis = AXIS_D; axis < AXES; axis++)
        product.w.extent[axis] = 1;
    if (filter_copy_bytes(p))
        product.w = workspace_view(product.w, unfolded_terms(p), buffers->filter);
    return product;
}

static void append_chunks(const struct conv_problem *p, const struct chunks *chunks,
                          const struct buffers *buffers, struct recipe *recipe)
{
    int64_t pixels = view_image_pixels(&p->y), unit = chunks->axis == AXIS_N ? pixels : 1;
    struct line_range range = {
        .first = chunks->first * unit,
        .runs = chunks->axis == AXIS_N ? 1 : p->y.extent[AXIS_N],
        .length = chunks->length * unit,
        .apart = pixels,
        .advance = chunks->length * unit,
    };
    struct step *unfold = append_unfold(recipe, p, MATRIX_INPUT, &range, buffers->columns);
    struct conv_problem product = chunk_product(p, chunks, buffers);
    conv_append_best(&product, 0, recipe);
    steps_repeat(unfold, chunks->count);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct im2col_config *c = config;
    struct buffers buffers = {.filter = recipe_reserve(recipe, filter_copy_bytes(p))};
    buffers.columns = recipe_reserve(recipe, c->length * unit_bytes(p, c->axis));
    if (filter_copy_bytes(p))
        append_unfold(recipe, p, MATRIX_FILTER,
                      &(struct line_range){.runs = 1, .length = p->w.extent[AXIS_N]},
                      buffers.filter);
    int64_t whole = whole_length(p, c->axis), rest = whole % c->length;
    append_chunks(p, &(struct chunks){c->axis, 0, c->length, whole / c->length}, &buffers, recipe);
    if (rest)
        append_chunks(p, &(struct chunks){c->axis, whole - rest, rest, 1}, &buffers, recipe);
}

/* Unfolding is bound by memory, or by its loads if they are narrow. With what it adds to the
 * product that follows, it has been measured at up to twice that. */
static double unfold_us(const struct conv_problem *p, double bytes, const ptx_target *target)
{
    enum { CLOCKS_PER_WARP_LOAD = 8, MARGIN = 2 };
    struct matrix_view x = input_matrix(p);
    double loads = bytes / (32 * x.term_vector * ptx_type_size(p->x.type));
    double read = bytes * (double)view_bytes(&p->x) / (double)(conv_pixels(p) * line_bytes(p));
    double loads_us = loads * CLOCKS_PER_WARP_LOAD / target->sm_count / CLOCKS_PER_US;
    return MARGIN * (LAUNCH_US + overlapped(memory_us(target, bytes + read), loads_us));
}

static void consider(const struct conv_problem *p, int64_t budget, struct choices *choices)
{
    struct im2col_config c = {unit_bytes(p, AXIS_N) <= budget ? AXIS_N : AXIS_W};
    int64_t whole = whole_length(p, c.axis), fitting = budget / unit_bytes(p, c.axis);
    if (fitting < 1 || (c.axis == AXIS_W && !view_flat_stride(&p->y, AXIS_D)))
        return;
    int64_t count = ceil_div(whole, fitting);
    c.length = min64(round_up(ceil_div(whole, count), c.axis == AXIS_W ? 8 : 1), fitting);
    struct place workspace = {.role = ROLE_WORKSPACE};
    struct conv_problem product = chunk_product(p, &(struct chunks){c.axis, 0, c.length, count},
                                                &(struct buffers){workspace, workspace});
    double us = (double)count * unfold_us(p, (double)view_bytes(&product.x), choices->target);
    if (filter_copy_bytes(p))
        us += LAUNCH_US + memory_us(choices->target, 4 * (double)filter_copy_bytes(p));
    if (is_wanted(choices, us + (double)count * memory_us(choices->target, conv_bytes(&product))))
        offer(choices, &c, sizeof c, us + (double)count * conv_best_us(&product, 0, choices));
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    if (matrices_need(p))
        return matrices_need(p);
    if (line_bytes(p) > MOST_CHUNK_BYTES / 16 || filter_copy_bytes(p) > MOST_CHUNK_BYTES)
        return "a filter of at most 256 MiB, and at most 16 MiB of inputs under a pixel";
    uint64_t limit = choices->workspace_limit, filter = (uint64_t)filter_copy_bytes(p);
    if (limit > filter)
        consider(p,
                 limit - filter < MOST_CHUNK_BYTES ? (int64_t)(limit - filter) : MOST_CHUNK_BYTES,
                 choices);
    return "workspace for the filter and for one unfolded pixel of each image";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct im2col_config *c = config;
    snprintf(text, size, "chunks of %lld %s", (long long)c->length,
             c->axis == AXIS_N ? "images" : "pixels of each image");
}

const struct conv_engine im2col_engine = {
    .name = "im2col",
    .algorithm = PTX_CONV_IM2COL_GEMM,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
};
