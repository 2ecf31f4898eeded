/* The two thin engines: what they take, and their search from jobs outwards to tiles. */
#include "ops/conv/engine.h"

#include "base/util.h"
#include "ops/thin/thin.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_GATHERED_TERMS = 1024,
    MAX_GATHERED_CHANNELS = 15,
    MAX_GROUP_WIDTH = 64, /* inputs or outputs, whichever are fewer */
    MAX_WARPS = 16,
    MAX_STRIDE = 64,
};

struct search {
    const struct conv_problem *p;
    struct choices *choices;
    struct channel_set bundle;
    struct thin_config config;
};

static bool is_lone_bundle(const struct search *s)
{
    return s->bundle.outputs == THIN_ALL_OUTPUTS;
}

/* The length of equal parts, at most `most`, that cover an axis of the output in units of `unit`.
 * Where sizes are left to run time, it is a power of two. */
static int32_t part_length(const struct search *s, int axis, int unit, int64_t most)
{
    int64_t units = ceil_div(s->p->y.extent[axis], unit);
    most = max64(most, 1);
    if (s->choices->specialize)
        return (int32_t)even_part(units, most);
    return 1 << floor_log2((uint64_t)min64(most, 2 * units - 1));
}

static void consider(struct search *s)
{
    struct thin t;
    for (s->config.buffers = 1; s->config.buffers <= 2; s->config.buffers++) {
        if (!thin_lay_out(s->p, &s->config, s->choices->target, &t))
            return;
        offer(s->choices, &s->config, sizeof s->config,
              thin_microseconds(s->p, &t, s->choices->target));
    }
}

/* A bundle's inputs come whole, or, if the slab has no other bundle, in chunks of a few sectors. */
static void try_chunks(struct search *s)
{
    struct thin_config *c = &s->config;
    int inputs = s->bundle.inputs, size = ptx_type_size(s->p->x.type);
    bool may_split =
        !c->gathers && c->positions[AXIS_C] * c->blocks * THIN_BLOCK <= s->bundle.outputs;
    c->chunk = (int32_t)round_up(inputs, c->gathers ? 1 : THIN_BLOCK);
    consider(s);
    for (c->chunk = 128 / size; may_split && c->chunk >= 32 / size; c->chunk /= 2)
        if (c->chunk < inputs && (is_lone_bundle(s) || inputs % c->chunk == 0))
            consider(s);
}

/* Spreads at most `count` positions over the axes, in rows of a few lengths. */
static void try_tiles(struct search *s, int count)
{
    int32_t *positions = s->config.positions, previous = 0;
    int rows = s->config.rows, across = thin_strip_axis(s->p) == AXIS_W ? rows : 1;
    int vector = box_vector_axis(&s->p->y) == AXIS_W ? view_vector(&s->p->y, AXIS_W) : 1;
    for (int most = count; most >= 8 && most >= count / 8; most /= 2) {
        positions[AXIS_W] = vector * part_length(s, AXIS_W, across * vector, most / vector);
        if (positions[AXIS_W] == previous)
            continue;
        previous = positions[AXIS_W];
        int left = count / previous;
        left /= positions[AXIS_H] = part_length(s, AXIS_H, rows, left);
        left /= positions[AXIS_D] = part_length(s, AXIS_D, 1, left);
        positions[AXIS_N] = part_length(s, AXIS_N, 1, left);
        if (most == count || 2 * thin_positions(&s->config) > count)
            try_chunks(s);
    }
}

/* A slab is whole bundles or an equal part of one. */
static void try_slabs(struct search *s)
{
    static const int side_by_side[] = {1, 2, 3, 4, 8};
    int width = s->config.blocks * THIN_BLOCK;
    for (int i = 0; i < COUNT_OF(side_by_side); i++) {
        int jobs = s->config.positions[AXIS_C] = side_by_side[i], slab = jobs * width;
        bool fits =
            is_lone_bundle(s) || slab % s->bundle.outputs == 0 || s->bundle.outputs % slab == 0;
        if (!fits || slab - width >= s->p->y.extent[AXIS_C])
            continue;
        for (int down = 1; down * jobs <= MAX_WARPS; down *= 2)
            if (down * jobs >= 3)
                try_tiles(s, down * THIN_POSITIONS);
    }
}

static void try_strips(struct search *s)
{
    int most = (int)min64(THIN_MAX_ROWS, THIN_MAX_PRODUCTS / s->config.blocks);
    s->config.rows = 0;
    for (most = 1 << floor_log2((uint64_t)most); most >= 1; most /= 2) {
        int32_t rows = part_length(s, thin_strip_axis(s->p), 1, most);
        if (rows != s->config.rows) {
            s->config.rows = rows;
            try_slabs(s);
        }
    }
}

/* The most blocks, up to `most`, in jobs that share out a bundle's outputs evenly. */
static int32_t even_blocks(const struct search *s, int most)
{
    int64_t all = ceil_div(min64(s->bundle.outputs, s->p->y.extent[AXIS_C]), THIN_BLOCK);
    while (!is_lone_bundle(s) && all % most)
        most--;
    return (int32_t)even_part(all, most);
}

/* With channels first, a 1x1 layer's planes are better aligned than its rows. */
static struct conv_problem with_long_rows(const struct conv_problem *p)
{
    struct conv_problem simple = conv_simplified(p);
    return p->x.stride[AXIS_C] != 1 && simple.x.stride[AXIS_W] == 1 && conv_has_modest_axes(&simple)
               ? simple
               : *p;
}

/* Tries the widest job, and one half as wide. */
static void search_jobs(const struct conv_problem *original, struct choices *choices, bool gathers)
{
    struct conv_problem simple = with_long_rows(original), *p = &simple;
    struct search s = {p, choices, thin_bundle(p), {.gathers = gathers}};
    if (!is_wanted(choices, thin_least_microseconds(p, choices->target)))
        return;
    struct thin t;
    if (choices->only) {
        if (thin_lay_out(p, choices->only, choices->target, &t))
            offer(choices, choices->only, sizeof s.config,
                  thin_microseconds(p, &t, choices->target));
        return;
    }
    int widest = s.config.blocks = even_blocks(&s, gathers ? 8 : 4);
    try_strips(&s);
    s.config.blocks = even_blocks(&s, (widest + 1) / 2);
    if (s.config.blocks < widest)
        try_strips(&s);
}

static const char *common_needs(const struct conv_problem *p, const ptx_target *target)
{
    if (target->sm < 80 || (p->math != PTX_F16 && p->math != PTX_BF16 && p->math != PTX_TF32))
        return "f16, bf16 or tf32, and sm_80 or later";
    if (conv_terms(p) > LONGEST_SUM || !conv_has_modest_axes(p) || p->y.extent[AXIS_C] > 1 << 20)
        return "at most 16384 terms in a sum, 2^20 output channels, and axes below 2^30";
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (p->window.stride[axis] > MAX_STRIDE)
            return "strides of at most 64";
    return NULL;
}

static const char *list_gather(const struct conv_problem *p, struct choices *choices)
{
    const struct view *x = &p->x;
    int64_t channels = x->extent[AXIS_C];
    const char *needs = common_needs(p, choices->target);
    if (needs)
        return needs;
    if (p->groups > 1 || channels > MAX_GATHERED_CHANNELS || conv_terms(p) > MAX_GATHERED_TERMS)
        return "one group, of at most 15 input channels and 1024 terms";
    int64_t reach =
        window_span(&p->window, AXIS_W, p->y.extent[AXIS_W]) + llabs(p->window.pad[AXIS_W]);
    if (view_has_channels_last(x) &&
        (x->stride[AXIS_W] != channels || max64(reach, x->extent[AXIS_W]) * channels > 1 << 30))
        return "channels-last rows with no gaps, of at most 2^30 elements";
    if (p->strict)
        return "leave to multiply neighbouring inputs by zero, which strict denies";
    search_jobs(p, choices, true);
    return "a window that fits in shared memory";
}

static const char *list_matrix(const struct conv_problem *p, struct choices *choices)
{
    const char *needs = common_needs(p, choices->target);
    if (needs)
        return needs;
    if (min64(p->w.extent[AXIS_C], conv_group_outputs(p)) > MAX_GROUP_WIDTH)
        return "groups of at most 64 input channels or at most 64 output channels";
    if (p->strict && thin_bundle(p).inputs != p->w.extent[AXIS_C])
        return "groups in multiples of 8 channels, when strict";
    search_jobs(p, choices, false);
    return "a window and a filter that fit in shared memory";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct thin_config *c = config;
    const int32_t *positions = c->positions;
    snprintf(text, size, "%dx%dx%dx%d strips of %d, %dx%d outputs, %d inputs%s", positions[AXIS_N],
             positions[AXIS_D], positions[AXIS_H], positions[AXIS_W], c->rows, positions[AXIS_C],
             c->blocks * THIN_BLOCK, c->chunk, c->buffers == 1 ? "" : ", doubled");
}

static void append(const struct conv_problem *original, const void *config, struct recipe *recipe)
{
    struct conv_problem simple = with_long_rows(original), *p = &simple;
    struct thin t;
    thin_lay_out(p, config, &recipe->target, &t);
    struct conv_name name = conv_name(original, t.config.gathers ? "thin_gather" : "thin_matrix");
    struct step *step = recipe_add(recipe, thin_generate, &t, sizeof t, name.text);
    int64_t walkers = thin_walkers(p, &t, &recipe->target);
    int32_t overhang[AXES];
    for (int axis = 0; axis < AXES; axis++)
        overhang[axis] = t.out.extent[axis] + t.in.extent[axis];
    step->awaits_inputs = step->uses_tensor_cores = true;
    step_conv_tensors(step, p, overhang);
    for (int axis = AXIS_D; axis < AXES; axis++)
        step_axis_divisor(step, tile_counts[axis], p->y.rank, axis,
                          ceil_div(p->y.extent[axis], t.out.extent[axis]));
    step_size(step, "tiles", PTX_U32, thin_tiles(p, &t));
    step_size(step, "walkers", PTX_U32, walkers);
    step_launch(step, walkers * t.slabs, t.threads, t.shared_bytes);
}

const struct conv_engine thin_gather_engine = {
    .name = "thin_gather",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list_gather,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_CONFIG,
};

const struct conv_engine thin_matrix_engine = {
    .name = "thin_matrix",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list_matrix,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_CONFIG,
};
