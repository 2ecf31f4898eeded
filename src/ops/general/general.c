/* The general direct engine: right for every valid problem, and the only one that must be.
 *
 * A thread owns one output pixel of up to 8 neighbouring channels in a group, so that each input
 * it loads feeds several sums. Neighbouring threads follow the output's fastest axis. Taps and
 * input channels are loops, which keeps the text small at any filter size.
 *
 * Where outputs are few and the filter is huge, a whole block shares the taps of one output.
 *
 * The data gradient is the same kernel from d output to d input, over the taps of a phase. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/conv/padding.h"
#include "ops/dgrad/phase.h"

#include <stdio.h>
#include <string.h>

enum { THREADS = 128, TEAM = 512, MAX_CHANNELS = 8, FOLD_EVERY = 4096 };

struct general_config {
    int32_t channels; /* output channels of one thread */
    int32_t team;     /* threads that share them: 1 or TEAM */
};

struct general_spec {
    struct window window;
    struct epilogue epilogue;
    ptx_type sum;
    ptx_type coordinate; /* of the padded input */
    ptx_pad_mode pad_mode;
    int32_t turns[AXES]; /* backward: the most taps of a phase that meet an output */
    int32_t channels, team, unroll;
    int32_t groups, group_inputs, group_outputs;
    int32_t channels_fastest, long_sum, backward;
};

struct general_kernel {
    ptx_builder *b;
    const struct general_spec *s;
    const struct signature *args;
    struct tensor x, w, y;
    ptx_val at[AXES]; /* the thread's first output */
    ptx_val first_input, first_in_group;
    ptx_val valid[MAX_CHANNELS];
    ptx_var sums[MAX_CHANNELS];
    ptx_var totals[MAX_CHANNELS], unfolded; /* for long sums */
};

static const char *const divisor_names[AXES] = {[AXIS_D] = "out_d", "out_h", "out_w"};

static void locate_channels(struct general_kernel *k, ptx_val *index)
{
    ptx_builder *b = k->b;
    const struct general_spec *s = k->s;
    ptx_val tile = split_by(b, index, ceil_div(s->group_outputs, s->channels));
    ptx_val group = split_by(b, index, s->groups);
    ptx_val within = ptx_mul(b, tile, ptx_int(s->channels));
    k->at[AXIS_C] = ptx_mad(b, group, ptx_int(s->group_outputs), within);
    k->first_in_group = within;
    k->first_input = ptx_mul(b, group, ptx_int(s->group_inputs));
    int always = (s->group_outputs - 1) % s->channels + 1;
    for (int i = 0; i < s->channels; i++) {
        ptx_val limit = ptx_int(max64(s->group_outputs - i, 0));
        k->valid[i] = i < always ? ptx_bool(true) : ptx_lt(b, within, limit);
    }
}

static void locate_output(struct general_kernel *k, ptx_val index)
{
    if (k->s->channels_fastest)
        locate_channels(k, &index);
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        k->at[axis] = split_by_arg(k->b, &index, k->args, divisor_names[axis]);
    if (!k->s->channels_fastest)
        locate_channels(k, &index);
    k->at[AXIS_N] = ptx_convert(k->b, index, PTX_U32);
}

/* Rounding errors grow with the length of a sum, so a long one is cut into parts. */
static void fold_if_due(struct general_kernel *k)
{
    ptx_builder *b = k->b;
    ptx_set(b, k->unfolded, ptx_add(b, ptx_get(b, k->unfolded), ptx_int(k->s->unroll)));
    ptx_if(b, ptx_ge(b, ptx_get(b, k->unfolded), ptx_int(FOLD_EVERY)));
    for (int i = 0; i < k->s->channels; i++) {
        ptx_set(b, k->totals[i], ptx_add(b, ptx_get(b, k->totals[i]), ptx_get(b, k->sums[i])));
        ptx_set(b, k->sums[i], ptx_zero(k->s->sum));
    }
    ptx_set(b, k->unfolded, ptx_int(0));
    ptx_end_if(b);
}

static ptx_val load_widened(struct general_kernel *k, ptx_val valid, ptx_ptr p)
{
    return ptx_convert(k->b, ptx_load_or(k->b, valid, p, ptx_zero(p.element)), k->s->sum);
}

/* Padding is multiplied like any zero, so that an infinite weight gives the NaN that it should. */
static void sum_channels(struct general_kernel *k, ptx_ptr pixel, ptx_ptr tap, ptx_val inside)
{
    ptx_builder *b = k->b;
    const struct general_spec *s = k->s;
    ptx_val c, sums[MAX_CHANNELS];
    ptx_for(b, &c, ptx_int(0), ptx_int(s->group_inputs), ptx_int(s->unroll));
    pixel = tensor_step(b, &k->x, pixel, AXIS_C, c);
    tap = tensor_step(b, &k->w, tap, AXIS_C, c);
    for (int i = 0; i < s->channels; i++) {
        ptx_ptr row = tensor_step(b, &k->w, tap, AXIS_N, ptx_int(i));
        sums[i] = ptx_get(b, k->sums[i]);
        for (int u = 0; u < s->unroll; u++) {
            ptx_val value =
                load_widened(k, inside, tensor_step(b, &k->x, pixel, AXIS_C, ptx_int(u)));
            ptx_val weight =
                load_widened(k, k->valid[i], tensor_step(b, &k->w, row, AXIS_C, ptx_int(u)));
            sums[i] = ptx_fma(b, value, weight, sums[i]);
        }
    }
    for (int i = 0; i < s->channels; i++)
        ptx_set(b, k->sums[i], sums[i]);
    if (s->long_sum)
        fold_if_due(k);
    ptx_end_for(b);
}

/* Coordinates wrap modulo 2^32, which still tells inside from outside for axes below 2^31. To tell
 * the two ends of so long an axis apart, a padding mode needs 64 bits. */
static ptx_val input_under(struct general_kernel *k, int axis, ptx_val tap)
{
    ptx_builder *b = k->b;
    const struct general_spec *s = k->s;
    ptx_val corner = ptx_mad(b, ptx_convert(b, k->at[axis], s->coordinate),
                             ptx_int(s->window.stride[axis]), ptx_int(-s->window.pad[axis]));
    ptx_val at =
        ptx_mad(b, ptx_convert(b, tap, s->coordinate), ptx_int(s->window.dilation[axis]), corner);
    return pad_coordinate(b, s->pad_mode, at, k->x.extent[axis]);
}

static void sum_taps(struct general_kernel *k)
{
    ptx_builder *b = k->b;
    const struct window *window = &k->s->window;
    ptx_val in[AXES] = {k->at[AXIS_N], k->first_input}, tap[AXES] = {k->at[AXIS_C], ptx_u32(0)};
    ptx_val inside = ptx_bool(true), index;
    ptx_for(b, &index, k->s->team > 1 ? ptx_thread_id(b, 0) : ptx_int(0),
            ptx_int(window_taps(window)), ptx_int(k->s->team));
    for (int axis = AXIS_W; axis >= AXIS_D; axis--) {
        tap[axis] = split_by(b, &index, window->taps[axis]);
        in[axis] = input_under(k, axis, tap[axis]);
        inside = ptx_and(b, inside, tensor_holds(b, &k->x, axis, in[axis]));
    }
    sum_channels(k, tensor_at(b, &k->x, in), tensor_at(b, &k->w, tap), inside);
    ptx_end_for(b);
}

/* How many of a phase's first taps would meet outputs past the last. */
static ptx_val taps_beyond(const struct general_kernel *k, int axis, ptx_val element)
{
    ptx_builder *b = k->b;
    ptx_val outputs = ptx_convert(b, k->x.extent[axis], ptx_type_of(element));
    ptx_val dilation = ptx_int(phasing_of(&k->s->window, axis).dilation);
    ptx_val reach = ptx_max(b, ptx_add(b, element, dilation), outputs);
    return ptx_div(b, ptx_sub(b, reach, outputs), dilation);
}

static void sum_phase(struct general_kernel *k, const struct phase_place place[AXES])
{
    ptx_builder *b = k->b;
    const struct window *window = &k->s->window;
    ptx_val in[AXES] = {k->at[AXIS_N], k->first_input};
    const int32_t *turns = k->s->turns;
    ptx_val tap[AXES] = {k->first_in_group, k->first_input}, meets = ptx_bool(true), index;
    ptx_for(b, &index, k->s->team > 1 ? ptx_thread_id(b, 0) : ptx_int(0),
            ptx_int((int64_t)turns[AXIS_D] * turns[AXIS_H] * turns[AXIS_W]), ptx_int(k->s->team));
    for (int axis = AXIS_W; axis >= AXIS_D; axis--) {
        struct phasing phasing = phasing_of(window, axis);
        ptx_type type = ptx_type_of(place[axis].phase);
        ptx_val turn = ptx_convert(b, split_by(b, &index, turns[axis]), type);
        if (turns[axis] < phasing.taps)
            turn = ptx_add(b, turn, taps_beyond(k, axis, place[axis].element));
        ptx_val own = ptx_mad(b, turn, ptx_int(phasing.step), place[axis].phase);
        ptx_val met = ptx_sub(b, place[axis].element, ptx_mul(b, turn, ptx_int(phasing.dilation)));
        ptx_val exists = ptx_and(b, ptx_lt(b, own, ptx_int(window->taps[axis])),
                                 ptx_lt(b, met, ptx_convert(b, k->x.extent[axis], type)));
        meets = ptx_and(b, meets, ptx_and(b, place[axis].is_met, exists));
        tap[axis] = ptx_convert(b, own, PTX_U32);
        in[axis] = ptx_convert(b, met, PTX_U32);
    }
    ptx_if(b, meets);
    sum_channels(k, tensor_at(b, &k->x, in), tensor_at(b, &k->w, tap), ptx_bool(true));
    ptx_end_if(b);
    ptx_end_for(b);
}

static void sum_backward(struct general_kernel *k)
{
    struct padded_element element = {k->s->pad_mode, &k->s->window, &k->y};
    struct phase_place place[AXES];
    ptx_val position[AXES];
    memcpy(element.at, k->at, sizeof element.at);
    begin_copies(k->b, k->args, &element, position);
    for (int axis = AXIS_D; axis < AXES; axis++)
        place[axis] = locate_in_phase(k->b, &k->s->window, axis, position[axis]);
    sum_phase(k, place);
    end_copies(k->b, element.mode);
}

/* Adds in a fixed order: across each warp, then warp by warp. */
static void add_across_team(struct general_kernel *k, ptx_val *sum)
{
    ptx_builder *b = k->b;
    ptx_ptr parts = ptx_shared(b, "warp_sums", k->s->sum, TEAM / WARP);
    for (int apart = WARP / 2; apart; apart /= 2)
        *sum = ptx_add(b, *sum, ptx_shuffle(b, PTX_SHUFFLE_XOR, *sum, ptx_int(apart)));
    ptx_barrier(b);
    ptx_store_if(b, ptx_eq(b, ptx_lane_id(b), ptx_int(0)), ptx_at(b, parts, ptx_warp_index(b)),
                 *sum);
    ptx_barrier(b);
    *sum = ptx_load(b, parts);
    for (int warp = 1; warp < TEAM / WARP; warp++)
        *sum = ptx_add(b, *sum, ptx_load(b, ptx_at(b, parts, ptx_int(warp))));
    k->valid[0] = is_first_thread(b);
}

static void write_outputs(struct general_kernel *k)
{
    ptx_builder *b = k->b;
    const struct epilogue *epilogue = &k->s->epilogue;
    ptx_ptr first = tensor_at(b, &k->y, k->at);
    for (int i = 0; i < k->s->channels; i++) {
        ptx_val sum = ptx_get(b, k->sums[i]), channel = ptx_add(b, k->at[AXIS_C], ptx_int(i));
        if (k->s->long_sum)
            sum = ptx_add(b, ptx_get(b, k->totals[i]), sum);
        if (k->s->team > 1)
            add_across_team(k, &sum);
        struct channel_terms terms = epilogue_channel(b, k->args, epilogue, channel, k->valid[i]);
        struct outputs one = outputs_at(k->at, AXIS_C, 1, &terms);
        one.at[AXIS_C] = channel;
        one.sums[0] = sum;
        epilogue_store(b, k->args, epilogue, one, tensor_step(b, &k->y, first, AXIS_C, ptx_int(i)),
                       k->valid[i]);
    }
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct general_kernel k = {b,
                               spec,
                               args,
                               arg_tensor(b, args, "x"),
                               arg_tensor(b, args, "w"),
                               arg_tensor(b, args, "y")};
    bool shared = k.s->team > 1;
    ptx_launch_bounds(b, shared ? TEAM : THREADS, 1);
    ptx_val items = arg_value(b, args, "items"), index;
    ptx_type type = ptx_type_of(items);
    ptx_for(b, &index, ptx_convert(b, (shared ? ptx_block_id : ptx_global_id)(b, 0), type), items,
            ptx_convert(b, (shared ? ptx_grid_size : ptx_grid_threads)(b, 0), type));
    locate_output(&k, index);
    k.unfolded = ptx_var_new(b, ptx_u32(0));
    for (int i = 0; i < k.s->channels; i++) {
        k.sums[i] = ptx_var_new(b, ptx_zero(k.s->sum));
        k.totals[i] = ptx_var_new(b, ptx_zero(k.s->sum));
    }
    ptx_section(b, "sum over taps and input channels");
    (k.s->backward ? sum_backward : sum_taps)(&k);
    ptx_section(b, "write outputs");
    write_outputs(&k);
    ptx_end_for(b);
}

static bool is_backward(const struct conv_problem *p)
{
    return p->pass == PTX_CONV_DATA_GRADIENT;
}

/* Where there are fewer outputs than taps, it is they that bound a data gradient's sum. */
static int32_t turns_along(const struct conv_problem *p, int axis)
{
    struct phasing phasing = phasing_of(&p->window, axis);
    return (int32_t)min64(phasing.taps,
                          next_power_of_two(ceil_div(p->y.extent[axis], phasing.dilation)));
}

/* The sums of a pass: for each pixel of the result and each output, one over inputs and taps. */
struct sums {
    int64_t pixels, outputs, inputs, taps;
};

static struct sums sums_of(const struct conv_problem *p)
{
    int64_t pixels = view_elements(conv_result(p)) / conv_result(p)->extent[AXIS_C];
    int64_t inputs = p->w.extent[AXIS_C], outputs = conv_group_outputs(p);
    int64_t turns =
        (int64_t)turns_along(p, AXIS_D) * turns_along(p, AXIS_H) * turns_along(p, AXIS_W);
    return is_backward(p) ? (struct sums){pixels, inputs, outputs, turns}
                          : (struct sums){pixels, outputs, inputs, window_taps(&p->window)};
}

static int64_t count_items(const struct conv_problem *p, int channels)
{
    return sums_of(p).pixels * p->groups * ceil_div(sums_of(p).outputs, channels);
}

/* Each term of a thread loads one input and a weight for each channel. */
static void consider(const struct conv_problem *p, struct general_config c, struct choices *choices)
{
    const ptx_target *target = choices->target;
    double warps = (double)ceil_div(count_items(p, c.channels) * c.team, 32) / target->sm_count;
    double product = 2 + 32 / fma_rate(target->sm, sum_type(p->math));
    double terms = (double)(ceil_div(sums_of(p).taps, c.team) * sums_of(p).inputs);
    double clocks = (terms + 8) * (warps * (4 + product * c.channels) + 200);
    offer(choices, &c, sizeof c,
          LAUNCH_US + clocks / CLOCKS_PER_US + 2 * memory_us(target, conv_bytes(p)));
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    for (int channels = MAX_CHANNELS; channels >= 1; channels /= 2)
        if (channels == 1 || channels < 2 * sums_of(p).outputs)
            consider(p, (struct general_config){channels, 1}, choices);
    if (sums_of(p).taps >= TEAM && !choices->target->language)
        consider(p, (struct general_config){1, TEAM}, choices);
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    const struct general_config *c = config;
    snprintf(text, size, "channels %d, threads %d", c->channels, c->team);
}

/* The kernel takes the filter's N for outputs within a group, and its C for all the inputs. */
static void step_backward_tensors(struct step *step, const struct conv_problem *p, int channels)
{
    struct conv_problem reversed = reversed_problem(p);
    reversed.w = view_swapped(p->w, AXIS_N, AXIS_C);
    step_conv_tensors(step, &reversed, (int32_t[AXES]){[AXIS_C] = channels});
    step_copies(step, p);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    enum { MAX_BLOCKS = 1 << 22 };
    const struct view *result = conv_result(p);
    int32_t inputs = (int32_t)sums_of(p).inputs;
    struct general_spec spec = {
        .window = p->window,
        .epilogue = p->epilogue,
        .sum = sum_type(p->math),
        .coordinate = p->pad_mode == PTX_PAD_ZEROS || conv_has_modest_axes(p) ? PTX_U32 : PTX_S64,
        .pad_mode = p->pad_mode,
        .channels = ((const struct general_config *)config)->channels,
        .team = ((const struct general_config *)config)->team,
        .unroll = inputs <= 4 ? inputs : (int32_t)min64(lowest_bit(inputs), 4),
        .groups = (int32_t)p->groups,
        .group_inputs = inputs,
        .group_outputs = (int32_t)sums_of(p).outputs,
        .channels_fastest = result->stride[AXIS_C] == 1,
        .long_sum = sums_of(p).taps * inputs > FOLD_EVERY ||
                    (is_backward(p) && p->pad_mode == PTX_PAD_REPLICATE),
        .backward = is_backward(p),
    };
    for (int axis = AXIS_D; axis < AXES && spec.backward; axis++)
        spec.turns[axis] = turns_along(p, axis);
    struct step *step =
        recipe_add(recipe, generate, &spec, sizeof spec,
                   conv_name(p, spec.backward ? "general_dgrad" : "general_conv").text);
    int64_t items = count_items(p, spec.channels);
    if (spec.backward)
        step_backward_tensors(step, p, spec.channels);
    else
        step_conv_tensors(step, p, (int32_t[AXES]){[AXIS_C] = spec.channels});
    step_size(step, "items", items <= INT32_MAX ? PTX_U32 : PTX_U64, items);
    for (int axis = AXIS_D; axis < AXES; axis++)
        step_axis_divisor(step, divisor_names[axis], result->rank, axis, result->extent[axis]);
    int threads = spec.team > 1 ? TEAM : THREADS;
    step_launch(step, min64(ceil_div(items * spec.team, threads), MAX_BLOCKS), threads, 0);
}

const struct conv_engine general_engine = {
    .name = "general",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_CONFIG,
    .is_portable = true,
};

const struct conv_engine dgrad_general_engine = {
    .name = "dgrad_general",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_CONFIG,
};
