/* The general engine of the weight gradient: right for every valid problem.
 *
 * A team of threads owns one tap and input channel of up to 8 neighbouring output channels, so that
 * each input it loads feeds several sums, and its members take turns over the pixels. With channels
 * last, neighbouring threads own neighbouring channels; otherwise they take neighbouring pixels.
 * If the filter is too small to fill the GPU, each block takes only a share of the pixels. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/conv/padding.h"
#include "ops/wgrad/reduce.h"
#include "ops/wgrad/team.h"

#include <stdio.h>

enum { THREADS = 256, MAX_CHANNELS = 8, UNROLL = 2, MAX_BLOCKS = 1 << 22 };

struct general_config {
    int32_t channels; /* output channels of one team */
    int32_t team, parts;
};

struct general_spec {
    struct window window;
    struct epilogue epilogue;
    struct teams teams;
    ptx_type sum;
    int32_t channels, groups, group_inputs, group_outputs;
    int32_t pad_mode, modest_axes;
};

struct general_kernel {
    ptx_builder *b;
    const struct general_spec *s;
    const struct signature *args;
    struct tensor x, y;
    ptx_val at[AXES]; /* the team's first weight */
    ptx_val input, part, member;
    ptx_val valid[MAX_CHANNELS];
};

static const char *const divisor_names[AXES] = {[AXIS_D] = "out_d", "out_h", "out_w"};

/* Teams past the last wrap round to valid weights, so only their stores need a guard. */
static void locate_weights(struct general_kernel *k, ptx_val team)
{
    ptx_builder *b = k->b;
    const struct general_spec *s = k->s;
    ptx_val items = arg_value(b, k->args, "items"), block = ptx_block_id(b, 0);
    ptx_type wide = ptx_type_of(items);
    k->part = split_by_arg(b, &block, k->args, "parts");
    ptx_val index =
        ptx_add(b, ptx_convert(b, ptx_mad(b, block, ptx_int(s->teams.count), team), wide),
                arg_value(b, k->args, "first_item"));
    ptx_val exists = ptx_lt(b, index, items);
    k->at[AXIS_C] = split_by(b, &index, s->group_inputs);
    ptx_val group = split_by(b, &index, s->groups);
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        k->at[axis] = split_by(b, &index, s->window.taps[axis]);
    ptx_val tile = split_by(b, &index, ceil_div(s->group_outputs, s->channels));
    ptx_val within = ptx_mul(b, tile, ptx_int(s->channels));
    k->at[AXIS_N] = ptx_mad(b, group, ptx_int(s->group_outputs), within);
    k->input = ptx_mad(b, group, ptx_int(s->group_inputs), k->at[AXIS_C]);
    for (int i = 0; i < s->channels; i++)
        k->valid[i] =
            ptx_and(b, exists, ptx_lt(b, within, ptx_int(max64(s->group_outputs - i, 0))));
}

/* With zero padding, coordinates may wrap modulo 2^32, which still tells inside from outside. */
static ptx_val input_coordinate(const struct general_kernel *k, int axis, ptx_val out)
{
    ptx_builder *b = k->b;
    const struct window *window = &k->s->window;
    ptx_type type = k->s->modest_axes || !k->s->pad_mode ? PTX_U32 : PTX_S64;
    ptx_val tap = ptx_mad(b, ptx_convert(b, k->at[axis], type), ptx_int(window->dilation[axis]),
                          ptx_int(-window->pad[axis]));
    ptx_val in = ptx_mad(b, ptx_convert(b, out, type), ptx_int(window->stride[axis]), tap);
    return pad_coordinate(b, (ptx_pad_mode)k->s->pad_mode, in, k->x.extent[axis]);
}

static ptx_val load_widened(const struct general_kernel *k, ptx_val valid, ptx_ptr p)
{
    return ptx_convert(k->b, ptx_load_or(k->b, valid, p, ptx_zero(p.element)), k->s->sum);
}

/* Padding is multiplied like any zero, so an infinite gradient gives the NaN that it should. */
static void add_pixel(const struct general_kernel *k, ptx_val pixel, ptx_val end, ptx_val *sums)
{
    ptx_builder *b = k->b;
    ptx_val exists = ptx_lt(b, pixel, end), inside = exists;
    ptx_val in[AXES] = {[AXIS_C] = k->input}, out[AXES] = {[AXIS_C] = k->at[AXIS_N]};
    for (int axis = AXIS_W; axis >= AXIS_D; axis--) {
        out[axis] = split_by_arg(b, &pixel, k->args, divisor_names[axis]);
        in[axis] = input_coordinate(k, axis, out[axis]);
        inside = ptx_and(b, inside, tensor_holds(b, &k->x, axis, in[axis]));
    }
    in[AXIS_N] = out[AXIS_N] = ptx_convert(b, pixel, PTX_U32);
    ptx_val value = load_widened(k, inside, tensor_at(b, &k->x, in));
    for (int i = 0; i < k->s->channels; i++) {
        ptx_ptr gradient = tensor_step(b, &k->y, tensor_at(b, &k->y, out), AXIS_C, ptx_int(i));
        sums[i] =
            ptx_fma(b, value, load_widened(k, ptx_and(b, exists, k->valid[i]), gradient), sums[i]);
    }
}

static void write_weights(const struct general_kernel *k, const ptx_val *sums)
{
    ptx_builder *b = k->b;
    struct tensor w = arg_gradient(b, k->args, k->part);
    ptx_val leads = ptx_eq(b, k->member, ptx_int(0));
    for (int i = 0; i < k->s->channels; i++)
        epilogue_store(b, k->args, &k->s->epilogue, outputs_of(&sums[i], 1),
                       tensor_step(b, &w, tensor_at(b, &w, k->at), AXIS_N, ptx_int(i)),
                       ptx_and(b, leads, k->valid[i]));
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct general_kernel k = {b, spec, args, arg_tensor(b, args, "x"), arg_tensor(b, args, "y")};
    ptx_launch_bounds(b, THREADS, 1);
    struct seat seat = take_seat(b, k.s->teams);
    k.member = seat.member;
    locate_weights(&k, seat.team);
    ptx_section(b, "sum over pixels");
    struct tally tally = {k.s->sum, k.s->channels, UNROLL * k.s->teams.size};
    tally_begin(b, args, &tally, k.part, k.member);
    for (int u = 0; u < UNROLL; u++)
        add_pixel(&k, ptx_add(b, tally.term, ptx_int(u * k.s->teams.size)), tally.end, tally.sums);
    tally_end(b, &tally);
    add_across_teams(b, k.s->teams, tally.sums, k.s->channels);
    ptx_section(b, "write weights");
    write_weights(&k, tally.sums);
}

static int64_t count_items(const struct conv_problem *p, int channels)
{
    return conv_terms(p) * p->groups * ceil_div(conv_group_outputs(p), channels);
}

/* A warp's load takes a clock for each line that it touches. */
static double estimate(const struct conv_problem *p, struct general_config c,
                       const ptx_target *target)
{
    enum { ADDRESSING = 10, TRIP = 300, RESIDENT_WARPS = 32 };
    double blocks = (double)(ceil_div(count_items(p, c.channels) * c.team, THREADS) * c.parts);
    double warps = at_least(blocks / target->sm_count, 1) * THREADS / WARP;
    double lines =
        32.0 / (double)min64(view_has_channels_last(&p->x) ? THREADS / c.team : c.team, 32);
    double pixel =
        ADDRESSING + lines + c.channels * (lines + 32 / fma_rate(target->sm, sum_type(p->math)));
    double pixels = (double)ceil_div(conv_pixels(p), (int64_t)c.parts * c.team) + 8;
    double clocks = pixels * (warps * pixel + at_least(warps / RESIDENT_WARPS, 1) * TRIP);
    struct partial_filters parts = parts_like_result(p, c.parts);
    return LAUNCH_US + clocks / CLOCKS_PER_US + 2 * memory_us(target, conv_bytes(p)) +
           (c.parts > 1 ? reduction_us(p, &parts, target) : 0);
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    enum { BLOCKS_PER_SM = 4, LEAST_SHARE = 4 };
    static const int32_t teams[] = {1, 8, 32, THREADS};
    const struct general_config *only = choices->only;
    int32_t channels = MAX_CHANNELS;
    while (channels >= 2 * conv_group_outputs(p))
        channels /= 2;
    for (int i = 0; i < COUNT_OF(teams); i++) {
        struct general_config c = {channels, teams[i], 1};
        if (only && only->team != c.team)
            continue;
        offer(choices, &c, sizeof c, estimate(p, c, choices->target));
        int64_t blocks = ceil_div(count_items(p, channels) * c.team, THREADS);
        c.parts = (int32_t)min64(min64(BLOCKS_PER_SM * choices->target->sm_count / blocks,
                                       conv_pixels(p) / (LEAST_SHARE * c.team)),
                                 most_parts(p, choices->workspace_limit));
        if (c.parts > 1)
            offer(choices, &c, sizeof c, estimate(p, c, choices->target));
    }
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    const struct general_config *c = config;
    snprintf(text, size, "channels %d, threads %d, parts %d", c->channels, c->team, c->parts);
}

static void step_pixels(struct step *step, const struct conv_problem *p, int64_t parts)
{
    step_gradient_inputs(step, p, (int32_t[AXES]){[AXIS_C] = MAX_CHANNELS});
    step_shares(step, conv_pixels(p), parts);
    step_divisor(step, "parts", parts);
    for (int axis = AXIS_D; axis < AXES; axis++)
        step_axis_divisor(step, divisor_names[axis], p->y.rank, axis, p->y.extent[axis]);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct general_config *c = config;
    struct partial_filters parts = parts_like_result(p, c->parts);
    struct general_spec spec = {
        .window = p->window,
        .epilogue = parts_epilogue(p, &parts),
        .teams = {THREADS / c->team, c->team, !view_has_channels_last(&p->x)},
        .sum = sum_type(p->math),
        .channels = c->channels,
        .groups = (int32_t)p->groups,
        .group_inputs = (int32_t)p->w.extent[AXIS_C],
        .group_outputs = (int32_t)conv_group_outputs(p),
        .pad_mode = (int32_t)p->pad_mode,
        .modest_axes = conv_has_modest_axes(p),
    };
    struct step *step =
        recipe_add(recipe, generate, &spec, sizeof spec, conv_name(p, "general_wgrad").text);
    int64_t items = count_items(p, c->channels);
    int64_t blocks = min64(ceil_div(items, spec.teams.count), MAX_BLOCKS);
    ptx_type wide = items <= INT32_MAX / 2 ? PTX_U32 : PTX_U64;
    step_pixels(step, p, c->parts);
    step_constant(step, "items", wide, items);
    step_counter(step, "first_item", wide, 0, blocks * spec.teams.count);
    step_launch(step, blocks * c->parts, THREADS, 0);
    step->repeat = ceil_div(items, blocks * spec.teams.count);
    finish_gradient(step, p, parts, recipe);
}

const struct conv_engine wgrad_general_engine = {
    .name = "wgrad_general",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
};
