/* The bias gradient: each channel's sum over all pixels, for any strides.
 *
 * A thread loads vectors along whichever axis is contiguous. With channels last, a team owns a
 * vector of channels and neighbouring threads are in neighbouring teams; otherwise a team of
 * neighbouring threads owns one channel. Few channels do not fill the GPU, so several blocks share
 * their pixels: a cluster, which needs no workspace and no second launch, or any number of parts.
 */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/wgrad/reduce.h"
#include "ops/wgrad/team.h"

#include <stdio.h>

enum { IN_FLIGHT = 8, SMALL_BLOCK = 256, LARGE_BLOCK = 512, LARGEST_CLUSTER = 8 };

struct bias_config {
    struct teams teams;
    int32_t cluster, parts; /* one of the two is 1 */
};

struct bias_spec {
    struct epilogue epilogue;
    struct teams teams;
    int32_t cluster;
    int32_t channels, pixels; /* of a vector; one of the two is 1 */
    int32_t columns;          /* vectors of channels */
};

struct bias_kernel {
    ptx_builder *b;
    const struct bias_spec *s;
    const struct signature *args;
    ptx_val channel, valid;
};

static const char *const divisor_names[AXES] = {[AXIS_D] = "vectors_d", "vectors_h", "vectors_w"};

static ptx_val load_vector(const struct bias_kernel *k, ptx_val index, ptx_val end)
{
    ptx_builder *b = k->b;
    struct tensor y = arg_tensor(b, k->args, "dy");
    ptx_val exists = ptx_and(b, k->valid, ptx_lt(b, index, end));
    ptx_val at[AXES] = {[AXIS_C] = k->channel};
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        at[axis] = split_by_arg(b, &index, k->args, divisor_names[axis]);
    at[AXIS_N] = ptx_convert(b, index, PTX_U32);
    at[AXIS_W] = ptx_mul(b, at[AXIS_W], ptx_int(k->s->pixels));
    return ptx_load_or(b, exists, ptx_ordered(b, tensor_at(b, &y, at)),
                       ptx_zero(ptx_vec(y.base.element, k->s->channels * k->s->pixels)));
}

static void add_vectors(const struct bias_kernel *k, struct tally *tally)
{
    ptx_builder *b = k->b;
    ptx_val loaded[IN_FLIGHT];
    for (int i = 0; i < IN_FLIGHT; i++)
        loaded[i] =
            load_vector(k, ptx_add(b, tally->term, ptx_int(i * k->s->teams.size)), tally->end);
    for (int i = 0; i < IN_FLIGHT; i++)
        for (int lane = 0; lane < k->s->channels * k->s->pixels; lane++) {
            ptx_val *sum = &tally->sums[lane % k->s->channels];
            *sum = ptx_add(b, *sum, ptx_convert(b, ptx_lane(b, loaded[i], lane), tally->type));
        }
}

static void write_sums(const struct bias_kernel *k, ptx_val part, ptx_val leads, ptx_val *sums)
{
    ptx_builder *b = k->b;
    struct tensor w = arg_gradient(b, k->args, part);
    for (int i = 0; i < k->s->channels; i++)
        epilogue_store(b, k->args, &k->s->epilogue, outputs_of(&sums[i], 1),
                       tensor_step(b, &w, w.base, AXIS_N, ptx_add(b, k->channel, ptx_int(i))),
                       ptx_and(b, leads, k->valid));
}

/* Blocks that read the same pixels are neighbours, or in neighbouring clusters. */
static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct bias_spec *s = spec;
    ptx_launch_bounds(b, s->teams.count * s->teams.size, 2);
    struct seat seat = take_seat(b, s->teams);
    ptx_val part = ptx_block_id(b, 0), rank = split_by(b, &part, s->cluster);
    ptx_val tile = split_by(b, &part, ceil_div(s->columns, s->teams.count));
    ptx_val column = ptx_mad(b, tile, ptx_int(s->teams.count), seat.team);
    struct bias_kernel k = {b, s, args, ptx_mul(b, column, ptx_int(s->channels)),
                            ptx_lt(b, column, ptx_int(s->columns))};
    struct tally tally = {sum_type(s->epilogue.type), s->channels, IN_FLIGHT * s->teams.size};
    tally_begin(b, args, &tally, s->cluster > 1 ? rank : part, seat.member);
    add_vectors(&k, &tally);
    tally_end(b, &tally);
    add_across_teams(b, s->teams, tally.sums, s->channels);
    if (s->cluster > 1)
        add_across_cluster(b, s->teams, s->cluster, tally.sums, s->channels);
    write_sums(&k, part, ptx_eq(b, ptx_or(b, seat.member, rank), ptx_int(0)), tally.sums);
}

/* The gradient with its pixels in as few axes as can be, and the vectors that it is read in. */
struct source {
    struct view view;
    int32_t channels, pixels;
    int64_t columns, terms;
    bool channels_last;
};

static struct source source_of(const struct conv_problem *p)
{
    struct source s = {p->y, 1, 1};
    struct view *view = &s.view;
    if (view_flat_stride(view, AXIS_D) && view_image_pixels(view) <= INT32_MAX)
        *view = view_as_one_row(*view);
    s.channels_last = view_has_channels_last(view);
    if (s.channels_last && view_flat_stride(view, AXIS_N) && conv_pixels(p) <= INT32_MAX) {
        view->stride[AXIS_N] = view_flat_stride(view, AXIS_N);
        view->extent[AXIS_N] = conv_pixels(p);
        view->extent[AXIS_W] = 1;
        view->stride[AXIS_W] = view->rank = 0;
    }
    *(s.channels_last ? &s.channels : &s.pixels) =
        view_vector(view, s.channels_last ? AXIS_C : AXIS_W);
    s.columns = view->extent[AXIS_C] / s.channels;
    s.terms = conv_pixels(p) / s.pixels;
    return s;
}

/* A block's turn is one trip to memory. Runs shorter than a line waste some of the way from L2. */
static void consider(const struct conv_problem *p, const struct source *s, struct bias_config c,
                     struct choices *choices)
{
    enum { TRIP = 1100, EXCHANGE = 20, CLUSTER_EXCHANGE = 3000, SM_BYTES = 64 };
    const ptx_target *target = choices->target;
    int threads = c.teams.count * c.teams.size, sharing = c.cluster * c.parts;
    int vector = s->channels * s->pixels * ptx_type_size(s->view.type);
    double run = vector * (s->channels_last ? c.teams.count : c.teams.size);
    int64_t per_sm = ceil_div(ceil_div(s->columns, c.teams.count) * sharing, target->sm_count);
    double turns = (double)ceil_div(ceil_div(s->terms, sharing), IN_FLIGHT * c.teams.size);
    double loads = (double)(per_sm * threads * IN_FLIGHT) * turns;
    double row = (double)((s->channels_last ? s->columns : s->terms) * vector);
    double waste = at_least((row < LINE_BYTES ? row : LINE_BYTES) / run, 1);
    double busy = loads * at_least(vector * waste, 8) / SM_BYTES;
    double waves = (double)ceil_div(per_sm * threads, 2 * LARGE_BLOCK);
    double ends = EXCHANGE * s->channels * threads / 32.0 + (c.cluster > 1) * CLUSTER_EXCHANGE;
    double clocks = overlapped(busy, waves * turns * TRIP) + waves * ends;
    struct partial_filters parts = parts_like_result(p, c.parts);
    offer(choices, &c, sizeof c,
          LAUNCH_US +
              overlapped(clocks / CLOCKS_PER_US, memory_us(target, (double)view_bytes(&p->y))) +
              (c.parts > 1 ? reduction_us(p, &parts, target) : 0));
}

static void try_sharing(const struct conv_problem *p, const struct source *s, struct teams teams,
                        struct choices *choices)
{
    const ptx_target *target = choices->target;
    int threads = teams.count * teams.size;
    int64_t room = (int64_t)target->sm_count * (2 * LARGE_BLOCK / threads);
    int64_t useful =
        min64(room / ceil_div(s->columns, teams.count), ceil_div(s->terms, IN_FLIGHT * teams.size));
    int64_t parts = min64(useful, most_parts(p, choices->workspace_limit));
    consider(p, s, (struct bias_config){teams, 1, 1}, choices);
    if (parts > 1 && threads == SMALL_BLOCK)
        consider(p, s, (struct bias_config){teams, 1, (int32_t)parts}, choices);
    if (useful > 2 && target->sm == 90)
        consider(p, s, (struct bias_config){teams, LARGEST_CLUSTER, 1}, choices);
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    struct source s = source_of(p);
    const struct bias_config *only = choices->only;
    if (only)
        try_sharing(p, &s, only->teams, choices);
    for (int threads = SMALL_BLOCK; threads <= LARGE_BLOCK && !only; threads *= 2)
        for (int count = 1;
             count <= (s.channels_last ? 32 : threads / WARP) && count < 2 * s.columns;
             count *= s.channels_last ? 2 : 8)
            try_sharing(p, &s, (struct teams){count, threads / count, !s.channels_last}, choices);
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    const struct bias_config *c = config;
    snprintf(text, size, "%d teams of %d, cluster %d, parts %d", c->teams.count, c->teams.size,
             c->cluster, c->parts);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct bias_config *c = config;
    struct source s = source_of(p);
    struct partial_filters parts = parts_like_result(p, c->parts);
    struct bias_spec spec = {parts_epilogue(p, &parts), c->teams, c->cluster, s.channels, s.pixels,
                             (int32_t)s.columns};
    struct step *step =
        recipe_add(recipe, generate, &spec, sizeof spec, conv_name(p, "bias_gradient").text);
    step_tensor(step, "dy", &s.view, false, NULL);
    step_shares(step, s.terms, c->cluster * c->parts);
    for (int axis = AXIS_D; axis < AXES; axis++)
        step_axis_divisor(step, divisor_names[axis], s.view.rank, axis,
                          s.view.extent[axis] / (axis == AXIS_W ? s.pixels : 1));
    step_launch(step, ceil_div(s.columns, c->teams.count) * c->cluster * c->parts,
                c->teams.count * c->teams.size, 0);
    step->launch.cluster = (uint32_t)c->cluster;
    finish_gradient(step, p, parts, recipe);
}

const struct conv_engine bgrad_engine = {
    .name = "bgrad",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = describe,
    .append = append,
};
