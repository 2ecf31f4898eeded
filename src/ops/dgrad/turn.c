/* A thread gathers a sector's worth of output channels for one tap and input channel, and stores
 * them side by side. Neighbouring threads read neighbouring elements of w. */
#include "ops/dgrad/turn.h"

#include "base/util.h"
#include "ops/dgrad/phase.h"

#include <stdio.h>

enum { THREADS = 128, MAX_RUN = 16 };

struct turn_spec {
    struct window window;
    int32_t merged, channels_fastest;
    int32_t groups, group_inputs, group_outputs;
    int32_t row;        /* the copy's elements for one tap and input channel */
    int32_t run;        /* those of one thread */
    int32_t phase_size; /* elements between filters that are apart */
};

bool turn_in_place(const struct conv_problem *p, const int phase[AXES], struct view *filter)
{
    const struct view *w = &p->w;
    int64_t inputs = w->extent[AXIS_C], outputs = conv_group_outputs(p);
    int64_t group_stride = outputs * w->stride[AXIS_N];
    if (p->groups > 1 && inputs > 1 && group_stride != inputs * w->stride[AXIS_C])
        return false;
    *filter = *w;
    filter->extent[AXIS_N] = p->x.extent[AXIS_C];
    filter->stride[AXIS_N] = inputs > 1 ? w->stride[AXIS_C] : group_stride;
    filter->extent[AXIS_C] = outputs;
    filter->stride[AXIS_C] = w->stride[AXIS_N];
    for (int axis = AXIS_D; axis < AXES; axis++) {
        int64_t step = phasing_of(&p->window, axis).step;
        int64_t taps = phase_taps(&p->window, axis, phase[axis]);
        view_select(filter, axis,
                    (struct progression){phase[axis] + (taps - 1) * step, -step, taps});
    }
    return true;
}

/* Rows of a dense layer are padded, so that TMA can read them. */
static int64_t row_of(const struct conv_problem *p)
{
    int64_t outputs = conv_group_outputs(p), unit = VECTOR_BYTES / ptx_type_size(p->w.type);
    return p->groups == 1 && outputs > unit ? round_up(outputs, unit) : outputs;
}

static int64_t phase_size(const struct conv_problem *p)
{
    return round_up(p->x.extent[AXIS_C] * most_taps(&p->window) * row_of(p), TURNED_PHASE_UNIT);
}

int64_t turned_bytes(const struct conv_problem *p)
{
    return round_up(count_phases(&p->window) * phase_size(p) * ptx_type_size(p->w.type),
                    WORKSPACE_ALIGNMENT);
}

double turn_us(const struct conv_problem *p, const ptx_target *target)
{
    return LAUNCH_US + memory_us(target, (double)(view_bytes(&p->w) + turned_bytes(p)));
}

static struct view turned(const struct conv_problem *p, const int phase[AXES], int64_t filters,
                          struct place place)
{
    struct view view = {place, p->w.type, p->w.rank, VECTOR_BYTES, {filters, row_of(p)}};
    for (int axis = AXIS_D; axis < AXES; axis++)
        view.extent[axis] = phase_taps(&p->window, axis, phase[axis]);
    view_make_dense(&view, PTX_NHWC);
    view.extent[AXIS_C] = conv_group_outputs(p);
    return view;
}

struct view turned_phase(const struct conv_problem *p, const int phase[AXES], struct place copy)
{
    int64_t index = 0;
    for (int axis = AXIS_D; axis < AXES; axis++)
        index = index * phasing_of(&p->window, axis).count + phase[axis];
    copy.offset += index * phase_size(p) * ptx_type_size(p->w.type);
    return turned(p, phase, p->x.extent[AXIS_C], copy);
}

struct view turned_merged(const struct conv_problem *p, struct place copy)
{
    return turned(p, (int[AXES]){0}, p->x.extent[AXIS_C] * count_phases(&p->window), copy);
}

/* What a thread copies. A slot is a tap of the copy. */
struct item {
    ptx_val group, input, output, phase, slot;
};

static struct item locate_item(ptx_builder *b, const struct turn_spec *s, ptx_val index)
{
    struct item item;
    if (s->channels_fastest)
        item.input = split_by(b, &index, s->group_inputs);
    item.slot = split_by(b, &index, most_taps(&s->window));
    item.phase = split_by(b, &index, count_phases(&s->window));
    if (!s->channels_fastest)
        item.input = split_by(b, &index, s->group_inputs);
    item.output = ptx_mul(b, split_by(b, &index, s->row / s->run), ptx_int(s->run));
    item.group = index;
    return item;
}

/* The slot's tap of w, and whether there is one. */
struct source {
    ptx_val at[AXES], exists;
    ptx_val slots; /* that the phase has in the copy */
};

static struct source locate_source(ptx_builder *b, const struct turn_spec *s, struct item item)
{
    struct source source = {
        {ptx_mad(b, item.group, ptx_int(s->group_outputs), item.output), item.input},
        ptx_bool(true),
        ptx_u32(1)};
    for (int axis = AXIS_W; axis >= AXIS_D; axis--) {
        struct phasing phasing = phasing_of(&s->window, axis);
        ptx_val all = ptx_u32((uint32_t)s->window.taps[axis]), step = ptx_int(phasing.step);
        ptx_val phase = split_by(b, &item.phase, phasing.count);
        ptx_val own =
            ptx_div(b, ptx_sub(b, ptx_add(b, all, ptx_int(phasing.step - 1)), phase), step);
        ptx_val slots = s->merged || phasing.count == 1 ? ptx_u32((uint32_t)phasing.taps) : own;
        ptx_val from_last = ptx_add(b, ptx_rem(b, item.slot, slots), ptx_int(1));
        source.at[axis] = ptx_mad(b, ptx_sub(b, slots, from_last), step, phase);
        source.exists = ptx_and(b, source.exists, ptx_lt(b, source.at[axis], all));
        source.slots = ptx_mul(b, source.slots, slots);
        item.slot = ptx_div(b, item.slot, slots);
    }
    return source;
}

static ptx_val locate_target(ptx_builder *b, const struct turn_spec *s, const struct item *item,
                             ptx_val slots)
{
    ptx_val set = s->merged
                      ? ptx_mad(b, item->group, ptx_int(count_phases(&s->window)), item->phase)
                      : item->group;
    ptx_val filter = ptx_mad(b, set, ptx_int(s->group_inputs), item->input);
    ptx_val within =
        ptx_mad(b, ptx_mad(b, filter, slots, item->slot), ptx_int(s->row), item->output);
    return s->merged ? within : ptx_mad(b, item->phase, ptx_int(s->phase_size), within);
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct turn_spec *s = spec;
    struct tensor w = arg_tensor(b, args, "w");
    ptx_launch_bounds(b, THREADS, 1);
    struct item item = locate_item(b, s, ptx_global_id(b, 0));
    struct source source = locate_source(b, s, item);
    ptx_return_if(b, ptx_or(b, ptx_ge(b, item.group, ptx_int(s->groups)),
                            ptx_ge(b, item.slot, source.slots)));
    ptx_val values[MAX_RUN];
    for (int i = 0; i < s->run; i++) {
        ptx_val is_real = s->row == s->group_outputs
                              ? ptx_bool(true)
                              : ptx_lt(b, item.output, ptx_int(max64(s->group_outputs - i, 0)));
        ptx_ptr from = tensor_step(b, &w, tensor_at(b, &w, source.at), AXIS_N, ptx_int(i));
        values[i] =
            ptx_load_or(b, ptx_and(b, source.exists, is_real), from, ptx_zero(from.element));
    }
    ptx_ptr to = ptx_at(b, arg_buffer(b, args, "turned"), locate_target(b, s, &item, source.slots));
    int vector = (int)min64(s->run, VECTOR_BYTES / ptx_type_size(to.element));
    for (int i = 0; i < s->run; i += vector)
        ptx_store(b, ptx_at(b, to, ptx_int(i)), ptx_pack(b, values + i, vector));
}

struct place append_turn(const struct conv_problem *p, enum turned_form form, struct recipe *recipe)
{
    struct turn_spec s = {
        .window = p->window,
        .merged = form == TURNED_MERGED,
        .channels_fastest = p->w.stride[AXIS_C] == 1,
        .groups = (int32_t)p->groups,
        .group_inputs = (int32_t)p->w.extent[AXIS_C],
        .group_outputs = (int32_t)conv_group_outputs(p),
        .row = (int32_t)row_of(p),
        .run = (int32_t)lowest_bit(row_of(p) | SECTOR_BYTES / ptx_type_size(p->w.type)),
        .phase_size = (int32_t)phase_size(p),
    };
    struct place copy = recipe_reserve(recipe, turned_bytes(p));
    char name[32];
    snprintf(name, sizeof name, "turn_filter_%s", ptx_type_name(p->w.type));
    struct step *step = recipe_add(recipe, generate, &s, sizeof s, name);
    step->prepares_filter = true;
    step_fixed_tensor(step, "w", &p->w, false);
    step_output(step, "turned", p->w.type, copy);
    int64_t rows = p->x.extent[AXIS_C] * count_phases(&p->window) * most_taps(&p->window);
    step_launch(step, ceil_div(rows * (s.row / s.run), THREADS), THREADS, 0);
    return copy;
}
