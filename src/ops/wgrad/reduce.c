/* Adding partial filters.
 *
 * A thread owns a column: up to 16 bytes at the same place in every part. The parts are fresh in
 * L2, so what counts is how many loads are in flight. A large filter has enough columns for that.
 * For a small one, several threads share a column, each taking every so many parts, and then add
 * their sums. */
#include "ops/wgrad/reduce.h"

#include "base/util.h"
#include "ops/wgrad/team.h"

#include <float.h>
#include <stdlib.h>

enum { THREADS = 256, IN_FLIGHT = 8, MAX_RUN = 4, LINE_COLUMNS = 8, MAX_BLOCKS = 1 << 22 };

struct reduce_spec {
    struct epilogue epilogue;
    int32_t beside;         /* this many neighbouring threads have neighbours in the parts */
    int32_t order[AXES];    /* the next such row of columns differs along order[0], and so on */
    int32_t run_axis, run;  /* a column is `run` elements along this axis */
    int32_t stored;         /* elements in each store */
    int32_t ways, no_parts; /* `ways` threads share a column: 1, 8 or 64 */
    int32_t columns[AXES];
};

struct reduce_kernel {
    ptx_builder *b;
    const struct reduce_spec *s;
    const struct signature *args;
    ptx_val at[AXES], valid, way;
    ptx_val sums[MAX_RUN];
};

static void locate_column(struct reduce_kernel *k, ptx_val index)
{
    const struct reduce_spec *s = k->s;
    ptx_val in_row = split_by(k->b, &index, s->beside);
    for (int i = 0; i < AXES; i++)
        k->at[s->order[i]] = split_by(k->b, &index, s->columns[s->order[i]]);
    ptx_val column = ptx_mad(k->b, k->at[s->run_axis], ptx_int(s->beside), in_row);
    k->at[s->run_axis] = ptx_mul(k->b, column, ptx_int(s->run));
}

static void add_vector(struct reduce_kernel *k, ptx_val vector)
{
    for (int i = 0; i < k->s->run; i++)
        k->sums[i] = ptx_add(k->b, k->sums[i], ptx_lane(k->b, vector, i));
}

static void sum_own_parts(struct reduce_kernel *k)
{
    ptx_builder *b = k->b;
    struct tensor parts = arg_tensor(b, k->args, "parts");
    ptx_val count = arg_value(b, k->args, "count"), stride = arg_value(b, k->args, "part_stride");
    ptx_val zero = ptx_pack(b, k->sums, k->s->run), first, loaded[IN_FLIGHT];
    ptx_ptr column = ptx_ordered(b, tensor_at(b, &parts, k->at));
    ptx_var total = ptx_var_new(b, zero);
    ptx_for(b, &first, k->way, count, ptx_int(IN_FLIGHT * k->s->ways));
    ptx_ptr from = ptx_at(b, column, ptx_mul(b, ptx_convert(b, first, PTX_S64), stride));
    for (int i = 0; i < IN_FLIGHT; i++) {
        ptx_val ahead = ptx_int(i * k->s->ways);
        loaded[i] = ptx_load_or(b, ptx_lt(b, ptx_add(b, first, ahead), count),
                                ptx_at(b, from, ptx_mul(b, ahead, stride)), zero);
    }
    for (int i = 0; i < IN_FLIGHT; i++)
        add_vector(k, loaded[i]);
    add_vector(k, ptx_get(b, total));
    ptx_set(b, total, ptx_pack(b, k->sums, k->s->run));
    ptx_end_for(b);
    for (int i = 0; i < k->s->run; i++)
        k->sums[i] = ptx_lane(b, ptx_get(b, total), i);
}

static void write_column(struct reduce_kernel *k)
{
    ptx_builder *b = k->b;
    const struct reduce_spec *s = k->s;
    struct tensor w = arg_tensor(b, k->args, "w");
    ptx_ptr first = tensor_at(b, &w, k->at);
    for (int i = 0; i < s->run; i += s->stored)
        epilogue_store(b, k->args, &s->epilogue, outputs_of(&k->sums[i], s->stored),
                       tensor_step(b, &w, first, s->run_axis, ptx_int(i)), k->valid);
}

/* Columns past the last wrap round to valid ones, so only their stores need a guard. */
static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct reduce_kernel k = {b, spec, args};
    ptx_launch_bounds(b, THREADS, 1);
    ptx_val columns = arg_value(b, args, "columns");
    ptx_type wide = ptx_type_of(columns);
    struct teams teams = {THREADS / k.s->ways, k.s->ways};
    struct seat seat = take_seat(b, teams);
    ptx_val index = ptx_mad(b, ptx_convert(b, ptx_block_id(b, 0), wide), ptx_int(teams.count),
                            ptx_convert(b, seat.team, wide));
    index = ptx_add(b, index, arg_value(b, args, "first_column"));
    k.way = seat.member;
    k.valid = ptx_and(b, ptx_lt(b, index, columns), ptx_eq(b, k.way, ptx_int(0)));
    locate_column(&k, index);
    for (int i = 0; i < k.s->run; i++)
        k.sums[i] = ptx_zero(sum_type(k.s->epilogue.type));
    await_inputs(b);
    if (!k.s->no_parts)
        sum_own_parts(&k);
    add_across_teams(b, teams, k.sums, k.s->run);
    write_column(&k);
}

/* The axes from the smallest stride to the largest, with those of one element last. */
static void sort_axes(const struct view *view, int32_t order[AXES])
{
    int64_t key[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        key[axis] = view->extent[axis] > 1 ? llabs(view->stride[axis]) : INT64_MAX;
        int at = axis;
        for (; at > 0 && key[order[at - 1]] > key[axis]; at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
}

struct partial_filters parts_in_layout(const struct conv_problem *p, ptx_layout layout,
                                       int64_t count)
{
    struct view first = p->w;
    first.place = (struct place){.role = ROLE_WORKSPACE};
    first.type = sum_type(p->math);
    first.alignment = 16;
    view_make_dense(&first, layout);
    return (struct partial_filters){first, count, view_elements(&first)};
}

struct partial_filters parts_like_result(const struct conv_problem *p, int64_t count)
{
    struct partial_filters parts = parts_in_layout(p, PTX_NCHW, count);
    int32_t order[AXES];
    sort_axes(&p->w, order);
    int64_t stride = 1;
    for (int i = 0; i < AXES; i++) {
        parts.first.stride[order[i]] = has_axis(p->w.rank, order[i]) ? stride : 0;
        stride *= p->w.extent[order[i]];
    }
    return parts;
}

int64_t most_parts(const struct conv_problem *p, uint64_t workspace_limit)
{
    return conv_fair_workspace(p, workspace_limit) /
           (view_elements(&p->w) * ptx_type_size(sum_type(p->math)));
}

static void reserve_parts(struct partial_filters *parts, struct recipe *recipe)
{
    parts->first.place =
        recipe_reserve(recipe, parts->count * parts->stride * ptx_type_size(parts->first.type));
}

/* Axes that follow on from the innermost one in both views join it, which makes runs longer. */
static void join_inner_axes(struct view *parts, struct view *w)
{
    int32_t order[AXES];
    sort_axes(parts, order);
    int inner = order[0];
    for (int i = 1; i < AXES; i++) {
        int axis = order[i];
        int64_t length = w->extent[inner];
        if (parts->stride[axis] != length * parts->stride[inner] ||
            w->stride[axis] != length * w->stride[inner] || length * w->extent[axis] > INT32_MAX)
            return;
        parts->extent[inner] = w->extent[inner] = length * w->extent[axis];
        parts->extent[axis] = w->extent[axis] = 1;
    }
}

/* Each round of loads takes a trip to L2, and so does each wave of blocks. */
static double latency_clocks(int64_t columns, int64_t count, int ways, const ptx_target *target)
{
    enum { TRIP = 600, EXCHANGE = 250, RESIDENT_THREADS = 1024 };
    double waves = at_least((double)(columns * ways) / (RESIDENT_THREADS * target->sm_count), 1);
    int64_t rounds = ceil_div(count, (int64_t)ways * IN_FLIGHT);
    return waves * (double)(rounds * TRIP + (ways > 1 ? EXCHANGE : 0));
}

struct reduction {
    struct reduce_spec spec;
    struct view parts, w;
    int64_t columns;
    double latency; /* in clocks */
};

static void choose_ways(struct reduction *r, int64_t count, const ptx_target *target)
{
    r->latency = DBL_MAX;
    for (int ways = 1; ways < THREADS; ways *= 8) {
        double latency = latency_clocks(r->columns, count, ways, target);
        if (latency < r->latency) {
            r->latency = latency;
            r->spec.ways = ways;
        }
    }
}

/* If the two disagree, threads follow the parts for a line of the cache, and then w. */
static struct reduction arrange(const struct conv_problem *p, const struct partial_filters *parts,
                                const ptx_target *target)
{
    struct reduction r = {{.epilogue = p->epilogue, .no_parts = !parts->count}, parts->first, p->w};
    struct reduce_spec *s = &r.spec;
    join_inner_axes(&r.parts, &r.w);
    sort_axes(&r.parts, s->order);
    s->run_axis = s->order[0];
    s->run = (int32_t)lowest_bit(view_vector(&r.parts, s->run_axis) | parts->stride);
    s->stored = (int32_t)min64(view_vector(&r.w, s->run_axis), s->run);
    for (int axis = 0; axis < AXES; axis++)
        s->columns[axis] = (int32_t)r.w.extent[axis] / (axis == s->run_axis ? s->run : 1);
    r.columns = view_elements(&r.w) / s->run;
    choose_ways(&r, parts->count, target);
    s->beside = (int32_t)lowest_bit(s->columns[s->run_axis] | LINE_COLUMNS);
    s->columns[s->run_axis] /= s->beside;
    sort_axes(&r.w, s->order);
    return r;
}

double reduction_us(const struct conv_problem *p, const struct partial_filters *parts,
                    const ptx_target *target)
{
    const double from_l2 = 0.65, scattered = 2;
    struct reduction r = arrange(p, parts, target);
    double read = (double)parts->count * (double)view_bytes(&r.parts) * from_l2;
    double written = (double)view_bytes(&r.w) * (r.spec.stored < r.spec.run ? scattered : 1);
    return LAUNCH_US + overlapped(memory_us(target, read + written), r.latency / CLOCKS_PER_US);
}

struct reduction_line reduction_line(const struct conv_problem *p, struct partial_filters parts,
                                     int many, const ptx_target *target)
{
    enum { FEW = 2 };
    parts.count = FEW;
    double few_us = reduction_us(p, &parts, target);
    parts.count = many;
    double part_us = (reduction_us(p, &parts, target) - few_us) / (many - FEW);
    return (struct reduction_line){few_us - FEW * part_us, part_us};
}

/* The count is a run-time size. */
static void append_reduction(const struct conv_problem *p, const struct partial_filters *parts,
                             struct recipe *recipe)
{
    struct reduction r = arrange(p, parts, &recipe->target);
    struct step *step =
        recipe_add(recipe, generate, &r.spec, sizeof r.spec, conv_name(p, "add_parts").text);
    step->awaits_inputs = true;
    if (parts->count) {
        step_fixed_tensor(step, "parts", &r.parts, false);
        step_size(step, "count", PTX_U32, parts->count);
        step_constant(step, "part_stride", PTX_S64, parts->stride);
    }
    step_fixed_tensor(step, "w", &r.w, true);
    int64_t per_block = THREADS / r.spec.ways;
    int64_t blocks = min64(ceil_div(r.columns, per_block), MAX_BLOCKS);
    ptx_type wide = r.columns <= INT32_MAX / 2 ? PTX_U32 : PTX_U64;
    step_epilogue(step, p);
    step_constant(step, "columns", wide, r.columns);
    step_counter(step, "first_column", wide, 0, blocks * per_block);
    step_launch(step, blocks, THREADS, 0);
    step->repeat = ceil_div(r.columns, blocks * per_block);
}

void append_zero_gradient(const struct conv_problem *p, struct recipe *recipe)
{
    struct partial_filters none = parts_like_result(p, 0);
    append_reduction(p, &none, recipe);
}

struct epilogue parts_epilogue(const struct conv_problem *p, const struct partial_filters *parts)
{
    return parts->count > 1 ? (struct epilogue){.type = parts->first.type} : p->epilogue;
}

void finish_gradient(struct step *step, const struct conv_problem *p, struct partial_filters parts,
                     struct recipe *recipe)
{
    bool split = parts.count > 1;
    if (split)
        reserve_parts(&parts, recipe);
    step_fixed_tensor(step, "w", split ? &parts.first : &p->w, true);
    step_constant(step, "part_stride", PTX_S64, split ? parts.stride : 0);
    if (split)
        append_reduction(p, &parts, recipe);
    else
        step_epilogue(step, p);
}

struct tensor arg_gradient(ptx_builder *b, const struct signature *args, ptx_val part)
{
    struct tensor w = arg_tensor(b, args, "w");
    w.base = ptx_at(b, w.base,
                    ptx_mul(b, ptx_convert(b, part, PTX_S64), arg_value(b, args, "part_stride")));
    return w;
}
