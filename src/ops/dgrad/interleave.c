/* A thread owns one vector of the result, along its contiguous axis. Each element is the sum of its
 * copies in the padded input, which under zero padding is one load, or zero where no tap reaches.
 * The epilogue runs here. */
#include "ops/dgrad/interleave.h"

#include "base/util.h"
#include "ops/dgrad/phase.h"
#include "ops/stage/box.h"

enum { THREADS = 256, MAX_VECTOR = 8 };

struct interleave_spec {
    struct window window;
    struct epilogue epilogue;
    ptx_pad_mode pad_mode;
    ptx_type sum;
    int32_t first[AXES];
    int32_t group_channels;
    int32_t vector_axis, vector;
    int32_t load_vector; /* channels that one load fetches; 0 to write only the gaps */
};

struct interleave_kernel {
    ptx_builder *b;
    const struct interleave_spec *s;
    const struct signature *args;
    struct tensor from, to;
    ptx_val at[AXES]; /* the thread's first element */
    ptx_var sums[MAX_VECTOR];
};

static const char *const divisors[AXES] = {[AXIS_C] = "items_c", "items_d", "items_h", "items_w"};

static void locate_vector(struct interleave_kernel *k, ptx_val index)
{
    int inner = k->s->vector_axis;
    for (int level = 0; level < AXES - 1; level++) {
        int axis = axis_at_level(inner == AXIS_C, level);
        k->at[axis] = split_by_arg(k->b, &index, k->args, divisors[axis]);
    }
    k->at[AXIS_N] = index;
    k->at[inner] = ptx_mul(k->b, k->at[inner], ptx_int(k->s->vector));
}

static ptx_val coordinate(const struct interleave_kernel *k, int axis, int lane)
{
    return ptx_add(k->b, k->at[axis], ptx_int(axis == k->s->vector_axis ? lane : 0));
}

/* Adds what the phases hold for one position of the padded input, from this lane on. */
static void add_position(struct interleave_kernel *k, int lane, const ptx_val position[AXES])
{
    ptx_builder *b = k->b;
    const struct interleave_spec *s = k->s;
    ptx_val set = coordinate(k, AXIS_C, lane), within = split_by(b, &set, s->group_channels);
    ptx_val at[AXES] = {k->at[AXIS_N]}, is_held = ptx_bool(true);
    for (int axis = AXIS_D; axis < AXES; axis++) {
        struct phase_place place = locate_in_phase(b, &s->window, axis, position[axis]);
        set = ptx_mad(b, set, ptx_int(phasing_of(&s->window, axis).count), place.phase);
        at[axis] = ptx_sub(b, place.element, ptx_int(s->first[axis]));
        is_held = ptx_and(b, is_held,
                          ptx_and(b, place.is_met, tensor_holds(b, &k->from, axis, at[axis])));
    }
    at[AXIS_C] = ptx_mad(b, set, ptx_int(s->group_channels), within);
    ptx_val none = ptx_zero(ptx_vec(k->from.base.element, s->load_vector));
    ptx_val values = ptx_load_or(b, is_held, tensor_at(b, &k->from, at), none);
    for (int i = 0; i < s->load_vector; i++) {
        ptx_val value = ptx_convert(b, ptx_lane(b, values, i), s->sum);
        ptx_var sum = k->sums[lane + i];
        ptx_set(b, sum, s->pad_mode == PTX_PAD_ZEROS ? value : ptx_add(b, ptx_get(b, sum), value));
    }
}

static void sum_copies(struct interleave_kernel *k, int lane)
{
    struct padded_element element = {k->s->pad_mode, &k->s->window, &k->to};
    ptx_val position[AXES];
    for (int axis = AXIS_D; axis < AXES; axis++)
        element.at[axis] = coordinate(k, axis, lane);
    begin_copies(k->b, k->args, &element, position);
    add_position(k, lane, position);
    end_copies(k->b, element.mode);
}

static void gather_sums(struct interleave_kernel *k)
{
    k->from = arg_tensor(k->b, k->args, "phases");
    for (int lane = 0; lane < k->s->vector; lane += k->s->load_vector)
        sum_copies(k, lane);
}

/* Only the remainder counts, so positions are moved on to where every phase has begun. */
static void leave_unless_in_gap(struct interleave_kernel *k)
{
    ptx_builder *b = k->b;
    const struct window *window = &k->s->window;
    ptx_val is_met = ptx_bool(true);
    for (int axis = AXIS_D; axis < AXES; axis++) {
        int64_t stride = window->stride[axis], pad = window->pad[axis];
        int64_t lead = floor_mod(pad, stride) + round_down(window_span(window, axis, 2), stride);
        ptx_val position = ptx_add(b, ptx_convert(b, k->at[axis], PTX_S32), ptx_int(lead));
        is_met = ptx_and(b, is_met, locate_in_phase(b, window, axis, position).is_met);
    }
    ptx_return_if(b, is_met);
}

static void write_vector(struct interleave_kernel *k)
{
    ptx_builder *b = k->b;
    const struct epilogue *epilogue = &k->s->epilogue;
    struct channel_terms terms[MAX_VECTOR];
    struct outputs outputs = outputs_at(k->at, k->s->vector_axis, k->s->vector, terms);
    for (int i = 0; i < k->s->vector; i++) {
        terms[i] = epilogue_channel(b, k->args, epilogue, coordinate(k, AXIS_C, i), ptx_bool(true));
        outputs.sums[i] = ptx_get(b, k->sums[i]);
    }
    epilogue_store(b, k->args, epilogue, outputs, tensor_at(b, &k->to, k->at), ptx_bool(true));
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct interleave_kernel k = {b, spec, args, .to = arg_tensor(b, args, "y")};
    ptx_launch_bounds(b, THREADS, 1);
    ptx_return_if(b, ptx_ge(b, ptx_global_id(b, 0), arg_value(b, args, "items")));
    locate_vector(&k, ptx_global_id(b, 0));
    for (int i = 0; i < k.s->vector; i++)
        k.sums[i] = ptx_var_new(b, ptx_zero(k.s->sum));
    (k.s->load_vector ? gather_sums : leave_unless_in_gap)(&k);
    write_vector(&k);
}

static struct interleave_spec spec_of(const struct conv_problem *p,
                                      const struct merged_phases *merged)
{
    struct interleave_spec s = {p->window, p->epilogue, p->pad_mode, sum_type(p->math)};
    for (int axis = AXIS_D; axis < AXES; axis++)
        s.first[axis] = merged->first[axis];
    s.group_channels = (int32_t)p->w.extent[AXIS_C];
    s.vector_axis = box_vector_axis(&p->x);
    s.vector = view_vector(&p->x, s.vector_axis);
    int64_t together = count_phases(&p->window) == 1 ? s.vector : s.vector | s.group_channels;
    s.load_vector = s.vector_axis == AXIS_C
                        ? (int32_t)lowest_bit(together | view_vector(&merged->view, AXIS_C))
                        : 1;
    if (p->pad_mode != PTX_PAD_ZEROS)
        s.vector = s.load_vector;
    return s;
}

double interleave_us(const struct conv_problem *p, const struct merged_phases *merged,
                     const ptx_target *target)
{
    struct interleave_spec s = spec_of(p, merged);
    double issued = (p->pad_mode == PTX_PAD_ZEROS ? 10.0 : 90.0) / s.load_vector + 60.0 / s.vector;
    double clocks = (double)view_elements(&p->x) * issued / (128.0 * target->sm_count);
    double bytes = (double)(view_bytes(&merged->view) + view_bytes(&p->x));
    return LAUNCH_US + overlapped(memory_us(target, bytes), clocks / CLOCKS_PER_US);
}

double gaps_us(const struct conv_problem *p, const ptx_target *target)
{
    const int32_t *stride = p->window.stride;
    double met =
        (double)count_phases(&p->window) / stride[AXIS_D] / stride[AXIS_H] / stride[AXIS_W];
    return LAUNCH_US + memory_us(target, (1 - met) * (double)view_bytes(&p->x));
}

static struct step *append_kernel(const struct conv_problem *p, const struct interleave_spec *s,
                                  const char *family, struct recipe *recipe)
{
    struct step *step = recipe_add(recipe, generate, s, sizeof *s, conv_name(p, family).text);
    int64_t items = view_elements(&p->x) / s->vector;
    step_tensor(step, "y", &p->x, true, NULL);
    step_epilogue(step, p);
    step_size(step, "items", PTX_U32, items);
    for (int axis = AXIS_C; axis < AXES; axis++)
        step_axis_divisor(step, divisors[axis], p->x.rank, axis,
                          p->x.extent[axis] / (axis == s->vector_axis ? s->vector : 1));
    step_launch(step, ceil_div(items, THREADS), THREADS, 0);
    return step;
}

void append_interleave(const struct conv_problem *p, const struct merged_phases *merged,
                       struct recipe *recipe)
{
    struct interleave_spec s = spec_of(p, merged);
    struct step *step = append_kernel(p, &s, "interleave_phases", recipe);
    step_tensor(step, "phases", &merged->view, false, NULL);
    step_copies(step, p);
}

void append_gaps(const struct conv_problem *p, struct recipe *recipe)
{
    struct interleave_spec s = {p->window, p->epilogue, .sum = sum_type(p->math),
                                .vector_axis = AXIS_C, .vector = view_vector(&p->x, AXIS_C)};
    append_kernel(p, &s, "fill_gaps", recipe);
}
