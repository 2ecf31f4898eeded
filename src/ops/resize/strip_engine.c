/* Cutting a resize into strips. */
#include "base/util.h"
#include "ops/plan/export.h"
#include "ops/resize/engine.h"
#include "ops/resize/sampler.h"
#include "ops/resize/strip.h"

#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 128, FEWEST_STAGES = 3, FREE_STAGED_ROWS = 8 };

/* Instructions of a thread: once, for each row that it reads, and for each that it writes. */
enum { SET_UP = 20, COLUMN_SET_UP = 6, TAP_SET_UP = 6 };
enum { INPUT_ROW = 20, LOAD = 3 };
enum { OUTPUT_ROW = 16, ROW_TAP = 3, STORE = 2, STAGING = 24 };

/* What scattered accesses add to the time of memory, for each row of a band: */
#define OUTPUT_ROW_PENALTY 0.003
#define INPUT_ROW_PENALTY  0.011
#define NARROW_PENALTY     0.025 /* more if stores share sectors, */
#define NARROW_END_PENALTY 2.8   /* and this over the row's width */
#define STAGED_ROW_PENALTY 0.01
#define STAGED_FACTOR      1.05 /* whatever the rows */

struct strip_config {
    int32_t height; /* of a band */
    int32_t staged;
};

/* A problem as the kernel walks it. */
struct strips {
    struct resize_problem p;
    struct strip_spec spec;
    int64_t row, width, bands, count, batch;
    bool prefetches;
    int64_t blocks, threads, shared_bytes;
};

static bool has_channels_in_rows(const struct view *y)
{
    return view_has_channels_last(y) &&
           (y->stride[AXIS_W] == y->extent[AXIS_C] || y->extent[AXIS_W] == 1);
}

static void move_to_h(struct view *view, int axis)
{
    view->rank = 2;
    view->extent[AXIS_H] = view->extent[axis];
    view->stride[AXIS_H] = view->stride[axis];
    view->extent[axis] = 1;
    view->stride[axis] = 0;
}

/* A problem of rank 1 has no rows to walk down, so its channels or its images serve as rows. */
static struct resize_problem with_rows(struct resize_problem p)
{
    if (p.y.rank > 1)
        return p;
    int axis = p.y.extent[AXIS_C] == 1 || has_channels_in_rows(&p.y) ? AXIS_N : AXIS_C;
    move_to_h(&p.x, axis);
    move_to_h(&p.y, axis);
    p.y.stride[AXIS_N] += axis == AXIS_N ? p.y.stride[AXIS_H] * p.y.extent[AXIS_H] : 0;
    return p;
}

/* y with each row as its W axis. */
static struct view rows_of(const struct view *y)
{
    struct view rows = *y;
    if (has_channels_in_rows(y)) {
        rows.extent[AXIS_W] *= rows.extent[AXIS_C];
        rows.extent[AXIS_C] = rows.stride[AXIS_W] = 1;
    }
    return rows;
}

/* The stride of N counts also for one image, since the last run ends where the next would be. */
static bool can_stage(const struct view *rows)
{
    struct view dense = *rows;
    view_make_dense(&dense, PTX_NCHW);
    for (int axis = 0; axis < AXES; axis++)
        if ((rows->extent[axis] > 1 || axis == AXIS_N) && rows->stride[axis] != dense.stride[axis])
            return false;
    return rows->alignment >= VECTOR_BYTES;
}

/* A staged block takes whole strips: as many as leave the fewest lanes idle. */
static int64_t strips_in_stage(int64_t width)
{
    int64_t best = 1;
    for (int64_t batch = 2; batch * width <= 2 * THREADS + WARP; batch++)
        if (best * width < THREADS - WARP ||
            batch * round_up(best * width, WARP) > best * round_up(batch * width, WARP))
            best = batch;
    return best;
}

static void shape_launch(struct strips *s, const struct strip_config *c)
{
    s->batch = c->staged ? strips_in_stage(s->width) : 0;
    s->threads = c->staged ? round_up(s->batch * s->width, WARP) : THREADS;
    s->blocks = c->staged ? ceil_div(s->count, s->batch) : ceil_div(s->count * s->width, THREADS);
    if (c->staged)
        s->shared_bytes =
            s->batch * c->height * s->row * ptx_type_size(s->p.y.type) + STRIP_LINE_BYTES;
}

static double taps_along(const struct strips *s, int axis)
{
    return (double)max64(s->spec.filter.taps[axis], 1);
}

static double mean_height(const struct strips *s)
{
    return (double)s->p.y.extent[AXIS_H] / (double)s->bands;
}

/* How many rows of x one band reads. */
static double input_rows(const struct strips *s)
{
    double taps = taps_along(s, AXIS_H), step = line_step(&s->p.line[AXIS_H]);
    return taps + (mean_height(s) - 1) * (step < taps ? step : taps);
}

/* A warp holds several narrow strips. They need a new row of x at different times, unless each
 * band starts a whole number of those rows after the last. */
static bool bands_diverge(const struct strips *s, int height)
{
    const struct line *line = &s->p.line[AXIS_H];
    return s->width < WARP && s->spec.filter.taps[AXIS_H] > 1 && s->bands > 1 &&
           line->slope * height % line->denominator;
}

/* Not if the band skips rows of x, or reads next to nothing beyond its first footprint. */
static bool repays_prefetching(const struct strips *s)
{
    double taps = taps_along(s, AXIS_H);
    return line_step(&s->p.line[AXIS_H]) <= taps && input_rows(s) >= taps + 1;
}

static struct strips cut(const struct resize_problem *problem, const struct strip_config *c)
{
    struct strips s = {with_rows(*problem)};
    struct view rows = rows_of(&s.p.y);
    int32_t lanes = VECTOR_BYTES / ptx_type_size(rows.type);
    bool aligned = view_vector(&rows, AXIS_W) == lanes;
    int32_t pixel = (int32_t)(s.p.y.extent[AXIS_C] / rows.extent[AXIS_C]);
    s.spec = (struct strip_spec){
        .filter = s.p.filter,
        .pixel = pixel,
        .planes = (int32_t)rows.extent[AXIS_C],
        .lanes = lanes,
        .load_lanes = aligned && pixel > 1 ? view_vector(&s.p.x, AXIS_C) : 1,
        .store_lanes = aligned ? lanes : 1,
        .staged = c->staged,
    };
    s.row = rows.extent[AXIS_W];
    s.width = ceil_div(s.row, lanes);
    s.bands = ceil_div(rows.extent[AXIS_H], c->height);
    s.count = rows.extent[AXIS_N] * rows.extent[AXIS_C] * rows.extent[AXIS_D] * s.bands;
    s.spec.planes_first = !c->staged && s.spec.planes > 1 && bands_diverge(&s, c->height);
    s.prefetches = repays_prefetching(&s);
    shape_launch(&s, c);
    return s;
}

static double loads_in_row(const struct strips *s)
{
    return taps_along(s, AXIS_D) * taps_along(s, AXIS_W) * s->spec.lanes / s->spec.load_lanes;
}

/* The instructions of one thread. */
static double count_instructions(const struct strips *s)
{
    double lanes = s->spec.lanes, columns = lanes / s->spec.load_lanes;
    double taps = taps_along(s, AXIS_W), products = taps > 1 ? lanes * taps : 0;
    double set_up = SET_UP + columns * (COLUMN_SET_UP + TAP_SET_UP * taps);
    double fetch = INPUT_ROW + LOAD * loads_in_row(s) + 2 * taps_along(s, AXIS_D) * products;
    double stores = STORE * lanes / s->spec.store_lanes + (s->spec.staged ? STAGING : 0);
    return set_up + input_rows(s) * fetch +
           mean_height(s) * (OUTPUT_ROW + ROW_TAP * taps + products + stores);
}

/* The taller the bands, the more scattered the accesses that are under way at once. That costs most
 * where stores are narrow and share sectors. A tall stage costs resident blocks instead. */
static double scatter_penalty(const struct strips *s)
{
    if (s->spec.staged)
        return STAGED_FACTOR + STAGED_ROW_PENALTY * at_least(mean_height(s) - FREE_STAGED_ROWS, 0);
    double narrow = s->spec.store_lanes < s->spec.lanes
                        ? NARROW_PENALTY + NARROW_END_PENALTY / (double)s->width
                        : 0;
    return 1 + (OUTPUT_ROW_PENALTY + narrow) * mean_height(s) + INPUT_ROW_PENALTY * input_rows(s);
}

static double estimate_us(const struct strips *s, const ptx_target *target)
{
    double spacing =
        s->spec.store_lanes * (s->spec.load_lanes > 1 ? 1 : line_step(&s->p.line[AXIS_W]));
    struct resize_work work = {
        .threads = (double)(s->blocks * s->threads),
        .instructions = count_instructions(s),
        .loads = input_rows(s) * loads_in_row(s),
        .load_spacing = spacing * ptx_type_size(s->p.x.type),
        .waits = s->prefetches ? 1 + input_rows(s) / 4 : input_rows(s),
        .bytes = resize_bytes(&s->p) * scatter_penalty(s),
    };
    return resize_estimate_us(&work, target);
}

static void consider(const struct resize_problem *p, const struct strip_config *c,
                     struct choices *choices)
{
    struct strips s = cut(p, c);
    struct view rows = rows_of(&s.p.y);
    if (c->staged && (s.spec.store_lanes > 1 || !can_stage(&rows)))
        return;
    int64_t room =
        min64(choices->target->shared_per_block, choices->target->shared_per_sm / FEWEST_STAGES);
    if (s.threads <= STRIP_MAX_THREADS && target_takes_block(choices->target, s.threads) &&
        s.shared_bytes <= room && s.blocks * s.threads <= INT32_MAX)
        offer(choices, c, sizeof *c, estimate_us(&s, choices->target));
}

/* The kernel counts along rows, and a little beyond, in 32 bits. */
static bool has_modest_rows(const struct resize_problem *p)
{
    enum { LONGEST = 1 << 30 };
    const struct view *x = &p->x;
    int64_t channels = has_channels_in_rows(&p->y) ? x->extent[AXIS_C] : 1;
    int64_t span = (x->extent[AXIS_W] - 1) * llabs(x->stride[AXIS_W]) +
                   (channels - 1) * llabs(x->stride[AXIS_C]);
    return span < LONGEST && channels * p->y.extent[AXIS_W] < LONGEST &&
           x->extent[AXIS_H] < LONGEST;
}

static const char *list(const struct resize_problem *p, struct choices *choices)
{
    if (p->gradient || p->filter.antialias || p->filter.taps[AXIS_D] == MAX_FILTER_TAPS)
        return "a forward pass without antialiasing, and for cubic at most two axes";
    struct view rows = rows_of(&p->y);
    if (!view_elements(&rows) || !view_is_contiguous(&rows, AXIS_W) || !has_modest_rows(p))
        return "contiguous rows in y, of 1 to 2^30 elements";
    int64_t all_rows = with_rows(*p).y.extent[AXIS_H];
    static const int32_t heights[] = {1, 2, 4, 6, 8, 12, 16, 24, 32};
    for (int i = 0; i < COUNT_OF(heights) && (!i || heights[i - 1] < all_rows); i++)
        for (int staged = 0; staged <= 1; staged++)
            consider(p, &(struct strip_config){heights[i], staged}, choices);
    return "fewer than 2^31 threads";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct strip_config *c = config;
    snprintf(text, size, "bands of %d row%s%s", c->height, c->height == 1 ? "" : "s",
             c->staged ? ", staged" : "");
}

static void append(const struct resize_problem *p, const void *config, struct recipe *recipe)
{
    const struct strip_config *c = config;
    struct strips s = cut(p, c);
    struct step *step =
        recipe_add(recipe, generate_strip, &s.spec, sizeof s.spec, resize_name(p, "strip").text);
    step_tensor(step, "x", &s.p.x, false, NULL);
    step_tensor(step, "y", &s.p.y, true, NULL);
    step_samplers(step, &s.p);
    step_size(step, "row", PTX_U32, s.row);
    step_size(step, "height", PTX_U32, c->height);
    step_divisor(step, "width", s.width);
    step_divisor(step, "bands", s.bands);
    step_axis_divisor(step, "depth", s.p.y.rank, AXIS_D, s.p.y.extent[AXIS_D]);
    step_size(step, "strips", PTX_U32, s.count);
    step_size(step, "prefetches", PTX_U32, s.prefetches);
    if (c->staged)
        step_size(step, "batch", PTX_U32, s.batch);
    step_launch(step, s.blocks, (int)s.threads, (int)s.shared_bytes);
}

const struct resize_engine resize_strip_engine = {
    .name = "strip",
    .list = list,
    .describe = describe,
    .append = append,
};
