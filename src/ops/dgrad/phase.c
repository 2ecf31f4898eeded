#include "ops/dgrad/phase.h"

#include "base/util.h"

struct phasing phasing_of(const struct window *window, int axis)
{
    int32_t common = (int32_t)gcd64(window->stride[axis], window->dilation[axis]);
    int32_t step = window->stride[axis] / common, taps = window->taps[axis];
    return (struct phasing){(int32_t)min64(step, taps), step, (int32_t)ceil_div(taps, step),
                            window->dilation[axis] / common};
}

int32_t phase_taps(const struct window *window, int axis, int phase)
{
    return (int32_t)ceil_div(window->taps[axis] - phase, phasing_of(window, axis).step);
}

int64_t count_phases(const struct window *window)
{
    int64_t count = 1;
    for (int axis = AXIS_D; axis < AXES; axis++)
        count *= phasing_of(window, axis).count;
    return count;
}

int64_t most_taps(const struct window *window)
{
    int64_t taps = 1;
    for (int axis = AXIS_D; axis < AXES; axis++)
        taps *= phasing_of(window, axis).taps;
    return taps;
}

struct conv_problem reversed_problem(const struct conv_problem *p)
{
    struct conv_problem reversed = *p;
    reversed.pass = PTX_CONV_FORWARD;
    reversed.pad_mode = PTX_PAD_ZEROS;
    reversed.window = one_tap_window;
    reversed.x = p->y;
    reversed.y = p->x;
    return reversed;
}

/* The x below the modulus with x * value = 1, by Euclid's algorithm. The two are coprime. */
static int64_t inverse_modulo(int64_t value, int64_t modulus)
{
    value %= modulus;
    return value <= 1 ? value : modulus - inverse_modulo(modulus, value) * modulus / value;
}

struct phase_place locate_in_phase(ptx_builder *b, const struct window *window, int axis,
                                   ptx_val position)
{
    struct phasing phasing = phasing_of(window, axis);
    bool wide = ptx_type_of(position) == PTX_S64;
    ptx_val (*divide)(ptx_builder *, ptx_val, ptx_val) = wide ? ptx_div : ptx_div31;
    ptx_val at = ptx_convert(b, position, wide ? PTX_U64 : PTX_U32);
    ptx_val common = ptx_int(window->stride[axis] / phasing.step), step = ptx_int(phasing.step);
    ptx_val reduced = divide(b, at, common);
    ptx_val inverse = ptx_int(inverse_modulo(phasing.dilation, phasing.step));
    ptx_val phase = ptx_rem(b, ptx_mul(b, ptx_rem(b, reduced, step), inverse), step);
    ptx_val start = ptx_mul(b, phase, ptx_int(phasing.dilation));
    ptx_val on_lattice = ptx_eq(b, ptx_mul(b, reduced, common), at);
    ptx_val has_taps =
        phasing.count == phasing.step ? ptx_bool(true) : ptx_lt(b, phase, ptx_int(phasing.count));
    ptx_val begun = ptx_and(b, ptx_ge(b, position, ptx_int(0)), ptx_ge(b, reduced, start));
    return (struct phase_place){phase, divide(b, ptx_sub(b, reduced, start), step),
                                ptx_and(b, begun, ptx_and(b, on_lattice, has_taps))};
}

static const char *const reaches[AXES] = {[AXIS_D] = "reach_d", "reach_h", "reach_w"};

void step_copies(struct step *step, const struct conv_problem *p)
{
    ptx_type type = conv_has_modest_axes(p) ? PTX_S32 : PTX_S64;
    for (int axis = AXIS_D; axis < AXES; axis++)
        step_integer(step, reaches[axis], type, window_span(&p->window, axis, p->y.extent[axis]),
                     !has_axis(p->x.rank, axis));
}

struct padded_axis {
    int32_t pad;
    ptx_val extent;
    ptx_val reach; /* the positions that lie under some window */
    bool reflects;
};

/* The ends of the input have a copy at every position beyond them. */
static void begin_replicas(ptx_builder *b, const struct padded_axis *axis, ptx_val at,
                           ptx_val *position)
{
    ptx_val own = ptx_add(b, at, ptx_int(axis->pad)), next = ptx_add(b, own, ptx_int(1));
    ptx_val is_last = ptx_eq(b, ptx_add(b, at, ptx_int(1)), axis->extent);
    ptx_val first = ptx_select(b, ptx_eq(b, at, ptx_int(0)), ptx_zero(ptx_type_of(at)), own);
    ptx_for(b, position, first, ptx_select(b, is_last, axis->reach, next), ptx_int(1));
}

/* An element has at most one copy on each side. The mirror itself has none. */
static void begin_sides(ptx_builder *b, const struct padded_axis *axis, ptx_val at,
                        ptx_val *position)
{
    ptx_val last = ptx_sub(b, axis->extent, ptx_int(1)), side;
    bool reflects = axis->reflects;
    ptx_val before = reflects ? ptx_neg(b, at) : ptx_sub(b, at, axis->extent);
    ptx_val after =
        reflects ? ptx_sub(b, ptx_add(b, last, last), at) : ptx_add(b, at, axis->extent);
    ptx_for(b, &side, ptx_int(0), ptx_int(3), ptx_int(1));
    ptx_val is_own = ptx_eq(b, side, ptx_int(0));
    ptx_val copy = ptx_select(b, ptx_eq(b, side, ptx_int(1)), before, after);
    *position = ptx_add(b, ptx_select(b, is_own, at, copy), ptx_int(axis->pad));
    ptx_val is_new = ptx_or(b, is_own, ptx_ne(b, copy, at));
    ptx_if(b, ptx_and(b, is_new, ptx_below(b, *position, axis->reach)));
}

void begin_copies(ptx_builder *b, const struct signature *args,
                  const struct padded_element *element, ptx_val position[AXES])
{
    for (int axis = AXIS_D; axis < AXES; axis++) {
        ptx_val reach = arg_value(b, args, reaches[axis]);
        ptx_val at = ptx_convert(b, element->at[axis], ptx_type_of(reach));
        struct padded_axis padded = {element->window->pad[axis],
                                     ptx_convert(b, element->input->extent[axis], ptx_type_of(at)),
                                     reach, element->mode == PTX_PAD_REFLECT};
        if (element->mode == PTX_PAD_ZEROS)
            position[axis] = ptx_add(b, at, ptx_int(padded.pad));
        else if (element->mode == PTX_PAD_REPLICATE)
            begin_replicas(b, &padded, at, &position[axis]);
        else
            begin_sides(b, &padded, at, &position[axis]);
    }
}

void end_copies(ptx_builder *b, ptx_pad_mode mode)
{
    for (int axis = AXIS_D; axis < AXES && mode != PTX_PAD_ZEROS; axis++) {
        if (mode != PTX_PAD_REPLICATE)
            ptx_end_if(b);
        ptx_end_for(b);
    }
}
