#include "ops/resize/sampler.h"

#include "base/util.h"

static struct argument_name named(const char *what, int axis)
{
    return axis_argument(what, "", axis);
}

/* ---- On the host ---- */

/* high / 2^32 + low / 2^64 */
struct fixed {
    int64_t high;
    uint32_t low;
};

/* Long division, rounded up. The denominator is below 2^32. */
static struct fixed fixed_of(int64_t numerator, int64_t denominator)
{
    int64_t whole = floor_div(numerator, denominator);
    uint64_t rest = (uint64_t)(numerator - whole * denominator), divisor = (uint64_t)denominator;
    uint64_t middle = (rest << 32) / divisor;
    rest = (rest << 32) % divisor;
    return (struct fixed){whole * (INT64_C(1) << 32) + (int64_t)middle,
                          (uint32_t)(((rest << 32) + divisor - 1) / divisor)};
}

static void step_real(struct step *step, const char *what, int axis, ptx_val constant)
{
    step_size(step, named(what, axis).text, constant.type, (int64_t)constant.bits);
}

static void step_line(struct step *step, int axis, const struct line *line)
{
    struct fixed slope = fixed_of(line->slope, line->denominator);
    struct fixed origin = fixed_of(line->offset, line->denominator);
    step_size(step, named("slope", axis).text, PTX_U64, slope.high);
    step_size(step, named("slope_low", axis).text, PTX_U32, slope.low);
    step_size(step, named("origin", axis).text, PTX_U64, origin.high);
    step_size(step, named("origin_low", axis).text, PTX_U32, origin.low);
}

/* The widened filter is zero from `reach` inputs away. */
static void step_widening(struct step *step, const struct resize_problem *p, int axis)
{
    const struct line *line = &p->line[axis];
    int64_t reach = ceil_div(max64(line->slope, line->denominator) * (p->filter.taps[axis] / 2),
                             line->denominator);
    step_size(step, named("reach", axis).text, PTX_S32, min64(reach, INT32_MAX - 1));
    step_real(step, "narrowing", axis, real_constant(p->filter.sum, 1 / resize_widening(p, axis)));
}

/* Roughly the inverse of the line, rounding up. find_readers starts from there. */
static void step_inverse(struct step *step, int axis, const struct line *line)
{
    double slope = (double)max64(line->slope, 1);
    step_real(step, "back_slope", axis, ptx_f32((float)((double)line->denominator / slope)));
    step_real(step, "back_origin", axis, ptx_f32((float)(0.99 - (double)line->offset / slope)));
}

void step_samplers(struct step *step, const struct resize_problem *p)
{
    for (int axis = 0; axis < AXES; axis++) {
        if (!p->filter.taps[axis])
            continue;
        if (p->filter.index_rule == INDEX_EXACT)
            step_line(step, axis, &p->line[axis]);
        else
            step_real(step, "step", axis, ptx_f32(p->line[axis].torch_step));
        if (p->filter.antialias)
            step_widening(step, p, axis);
        if (p->gradient)
            step_inverse(step, axis, &p->line[axis]);
    }
}

/* ---- Positions ---- */

struct sampler arg_sampler(ptx_builder *b, const struct signature *args,
                           const struct filter *filter, int axis, ptx_val inputs)
{
    return (struct sampler){b, args, filter, axis, (int)max64(filter->taps[axis], 1), inputs};
}

static ptx_val argument(const struct sampler *s, const char *what)
{
    return arg_value(s->b, s->args, named(what, s->axis).text);
}

static ptx_val real(const struct sampler *s, double value)
{
    return real_constant(s->filter->sum, value);
}

static ptx_val upper_half(ptx_builder *b, ptx_val x)
{
    return ptx_shr(b, x, ptx_int(32));
}

static struct footprint exact_position(const struct sampler *s, ptx_val output)
{
    ptx_builder *b = s->b;
    ptx_val o = ptx_convert(b, output, PTX_U64);
    ptx_val low = ptx_mad(b, o, ptx_convert(b, argument(s, "slope_low"), PTX_U64),
                          ptx_convert(b, argument(s, "origin_low"), PTX_U64));
    ptx_val high =
        ptx_add(b, ptx_mad(b, o, argument(s, "slope"), argument(s, "origin")), upper_half(b, low));
    ptx_val bits = ptx_convert(b, ptx_convert(b, high, PTX_U32), s->filter->sum);
    if (s->filter->sum == PTX_F64)
        bits = ptx_fma(b, ptx_convert(b, ptx_convert(b, low, PTX_U32), PTX_F64), real(s, 0x1p-32),
                       bits);
    return (struct footprint){.floor = ptx_convert(b, upper_half(b, high), PTX_S32),
                              .fraction = ptx_mul(b, bits, real(s, 0x1p-32))};
}

static struct footprint torch_position(const struct sampler *s, ptx_val output)
{
    ptx_builder *b = s->b;
    ptx_val o = ptx_convert(b, output, PTX_F32);
    if (s->filter->index_rule == INDEX_TORCH_CENTRED)
        o = ptx_add(b, o, ptx_f32(0.5f));
    return (struct footprint){.floor = ptx_convert(b, ptx_mul(b, o, argument(s, "step")), PTX_S32)};
}

static struct footprint position_of(const struct sampler *s, ptx_val output)
{
    if (!s->filter->taps[s->axis])
        return (struct footprint){.floor = ptx_convert(s->b, output, PTX_S32)};
    return (s->filter->index_rule == INDEX_EXACT ? exact_position : torch_position)(s, output);
}

static bool is_widened(const struct sampler *s)
{
    return s->filter->antialias && s->taps > 1;
}

/* A footprint runs from `behind` points before the floor to `ahead` points after it. */
static ptx_val ahead(const struct sampler *s)
{
    return is_widened(s) ? argument(s, "reach") : ptx_s32(s->taps / 2);
}

static ptx_val behind(const struct sampler *s)
{
    return s->taps > 1 ? ptx_sub(s->b, ahead(s), ptx_int(1)) : ptx_s32(0);
}

static ptx_val last_input(const struct sampler *s)
{
    return ptx_sub(s->b, ptx_convert(s->b, s->inputs, PTX_S32), ptx_int(1));
}

struct footprint footprint_of(const struct sampler *s, ptx_val output)
{
    ptx_builder *b = s->b;
    struct footprint f = position_of(s, output);
    ptx_val more = ahead(s);
    f.first = ptx_sub(b, f.floor, behind(s));
    if (is_widened(s)) {
        f.first = ptx_max(b, f.first, ptx_int(0));
        more = ptx_min(b, more, ptx_sub(b, last_input(s), f.floor));
    }
    f.end = ptx_add(b, ptx_add(b, f.floor, more), ptx_int(1));
    return f;
}

ptx_val clamp_to_input(const struct sampler *s, ptx_val point)
{
    ptx_builder *b = s->b;
    if (s->filter->taps[s->axis])
        point = ptx_min(b, ptx_max(b, point, ptx_int(0)), last_input(s));
    return ptx_convert(b, point, PTX_U32);
}

/* ---- Weights ----
 * Keys' cubic is written in factors, so that it is exactly 0 at a distance of 1 or 2. */

/* At a distance of x, up to 1: (1 - x) (1 + x - (a + 2) x^2) */
static ptx_val cubic_near(const struct sampler *s, ptx_val x, ptx_val one_less_x)
{
    ptx_builder *b = s->b;
    ptx_val inner = ptx_fma(b, x, real(s, -2 - s->filter->cubic_a), real(s, 1));
    return ptx_mul(b, one_less_x, ptx_fma(b, x, inner, real(s, 1)));
}

/* At a distance of 1 + x: a x (1 - x)^2 */
static ptx_val cubic_far(const struct sampler *s, ptx_val x, ptx_val one_less_x)
{
    ptx_builder *b = s->b;
    return ptx_mul(b, ptx_mul(b, ptx_mul(b, x, one_less_x), real(s, s->filter->cubic_a)),
                   one_less_x);
}

ptx_val tap_weight(const struct sampler *s, const struct footprint *f, int tap)
{
    if (s->taps == 1)
        return real(s, 1);
    bool after = tap >= s->taps / 2;
    ptx_val rest = ptx_sub(s->b, real(s, 1), f->fraction);
    ptx_val x = after ? rest : f->fraction, one_less_x = after ? f->fraction : rest;
    if (s->taps == 2)
        return one_less_x;
    return (tap == 0 || tap == 3 ? cubic_far : cubic_near)(s, x, one_less_x);
}

ptx_val input_weight(const struct sampler *s, const struct footprint *f, ptx_val input)
{
    ptx_builder *b = s->b;
    ptx_val sum = real(s, 0);
    for (int tap = 0; tap < s->taps; tap++) {
        ptx_val reads = ptx_eq(b, clamp_to_input(s, ptx_add(b, f->first, ptx_int(tap))), input);
        ptx_val weight = tap_weight(s, f, tap);
        sum = ptx_select(b, reads, tap ? ptx_add(b, sum, weight) : weight, sum);
    }
    return sum;
}

ptx_val widened_weight(const struct sampler *s, const struct footprint *f, ptx_val point)
{
    ptx_builder *b = s->b;
    ptx_val away = ptx_convert(b, ptx_sub(b, point, f->floor), s->filter->sum);
    ptx_val x = ptx_mul(b, ptx_abs(b, ptx_sub(b, away, f->fraction)), argument(s, "narrowing"));
    ptx_val one_less_x = ptx_sub(b, real(s, 1), x);
    if (s->taps == 2)
        return ptx_max(b, one_less_x, real(s, 0));
    ptx_val far =
        cubic_far(s, ptx_neg(b, one_less_x), ptx_max(b, ptx_sub(b, real(s, 2), x), real(s, 0)));
    return ptx_select(b, ptx_lt(b, x, real(s, 1)), cubic_near(s, x, one_less_x), far);
}

void find_gain(const struct sampler *s, const struct footprint *f, ptx_val *gain)
{
    ptx_builder *b = s->b;
    ptx_var total = ptx_var_new(b, real(s, 0));
    ptx_val point;
    ptx_for(b, &point, f->first, f->end, ptx_int(1));
    ptx_set(b, total, ptx_add(b, ptx_get(b, total), widened_weight(s, f, point)));
    ptx_end_for(b);
    ptx_val sum = ptx_get(b, total);
    *gain = ptx_select(b, ptx_eq(b, sum, real(s, 0)), sum, ptx_div(b, real(s, 1), sum));
}

/* ---- The way back ---- */

/* Moves `at` by `direction` for as long as the output on that side lies on the wrong side of the
 * point, and until it meets `stop`. */
static void walk(const struct sampler *s, ptx_var at, int direction, ptx_val stop, ptx_val point)
{
    ptx_builder *b = s->b;
    ptx_loop(b);
    ptx_val here = ptx_get(b, at), next = ptx_add(b, here, ptx_int(direction));
    ptx_val floor = position_of(s, direction < 0 ? next : here).floor;
    ptx_val arrived = (direction < 0 ? ptx_lt : ptx_ge)(b, floor, point);
    ptx_break_if(b, ptx_or(b, ptx_eq(b, here, stop), arrived));
    ptx_set(b, at, next);
    ptx_end_loop(b);
}

/* The first output that lies at or after a point. A guess is corrected by the forward pass's own
 * arithmetic, so the two cannot disagree. */
static void find_first_from(const struct sampler *s, ptx_val point, ptx_val outputs, ptx_val *found)
{
    ptx_builder *b = s->b;
    ptx_val guess = ptx_fma(b, ptx_convert(b, point, PTX_F32), argument(s, "back_slope"),
                            argument(s, "back_origin"));
    ptx_var at = ptx_var_new(b, ptx_min(b, ptx_convert(b, guess, PTX_U32), outputs));
    walk(s, at, -1, ptx_u32(0), point);
    walk(s, at, 1, outputs, point);
    *found = ptx_get(b, at);
}

/* The inputs at the edges also stand for every point beyond them. */
void find_readers(const struct sampler *s, ptx_val input, ptx_val outputs, struct range *readers)
{
    ptx_builder *b = s->b;
    ptx_val point = ptx_convert(b, input, PTX_S32), first, end;
    find_first_from(s, ptx_sub(b, point, ahead(s)), outputs, &first);
    ptx_val room = ptx_sub(b, ptx_s32(INT32_MAX - 1), point);
    ptx_val past = ptx_add(b, ptx_add(b, point, ptx_min(b, behind(s), room)), ptx_int(1));
    find_first_from(s, past, outputs, &end);
    readers->first = ptx_select(b, ptx_eq(b, point, ptx_int(0)), ptx_u32(0), first);
    readers->end = ptx_select(b, ptx_eq(b, point, last_input(s)), outputs, end);
}
