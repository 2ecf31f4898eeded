/* Addressing a tensor by line and term.
 *
 * The test for padding is one addition and one mask, whatever the rank. Along a padded axis, a
 * line's window has its taps from `low` up to `high` inside the tensor. With G a power of two that
 * no tap reaches, the sum of a line's and a term's bounds has two fields for that axis,
 *
 *     G + tap - high    and    G + low - 1 - tap,
 *
 * and the tap is inside just if neither has bit G. The top bit marks a term past the last.
 *
 * A padding mode leaves nothing to test, but makes the address no sum of two parts. The padded axes
 * are then left out of both; a line keeps its corner, and a term's fields hold its taps.
 */
#include "ops/cooperative/matrix.h"

#include "base/util.h"
#include "ops/conv/padding.h"

#include <stdio.h>
#include <stdlib.h>

static struct argument_name windows_name(const char *matrix, int axis)
{
    return axis_argument(matrix, "windows_", axis);
}

static struct argument_name lines_name(const char *matrix)
{
    struct argument_name name;
    snprintf(name.text, sizeof name.text, "%s_lines", matrix);
    return name;
}

void step_matrix(struct step *step, const char *name, const struct matrix_view *m,
                 enum matrix_use use)
{
    const struct window *window = &m->form.window;
    int64_t overhang[AXES] = {0}, lines = m->windows[AXIS_N];
    for (int axis = AXIS_D; axis < AXES; axis++) {
        int64_t reach = window_span(window, axis, m->windows[axis]);
        overhang[axis] = llabs(window->pad[axis]) + max64(reach - m->view.extent[axis], 0);
        lines *= m->windows[axis];
        if (!m->form.flat)
            step_axis_divisor(step, windows_name(name, axis).text, m->view.rank, axis,
                              m->windows[axis]);
    }
    if (use == MATRIX_FILTER)
        step_fixed_tensor(step, name, &m->view, false);
    else
        step_tensor(step, name, &m->view, use == MATRIX_OUTPUT, overhang);
    step_integer(step, lines_name(name).text, PTX_U32, lines, use == MATRIX_FILTER);
}

struct matrix arg_matrix(ptx_builder *b, const struct signature *args, const char *name,
                         const struct matrix_form *form, ptx_val group)
{
    struct matrix m = {form, args, name, arg_tensor(b, args, name), .first_pixel = ptx_u32(0)};
    m.lines = arg_value(b, args, lines_name(name).text);
    m.tensor.base = tensor_step(b, &m.tensor, m.tensor.base, form->group_axis,
                                ptx_mul(b, group, ptx_int(form->group_extent)));
    return m;
}

/* Where the fields of the bounds lie. */
struct fields {
    ptx_type type;
    int shift[AXES], width[AXES];
    uint64_t outside, past_end;
};

static struct fields fields_of(const struct matrix_form *form)
{
    struct fields f = {0};
    int used = 0;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        f.shift[axis] = used;
        f.width[axis] = floor_log2(2 * (uint64_t)form->window.taps[axis] - 1) + 1;
        for (int side = 0; side < 2 && form->padded[axis]; side++) {
            used += f.width[axis];
            f.outside |= UINT64_C(1) << (used - 1);
        }
    }
    f.type = used < 32 ? PTX_U32 : PTX_U64;
    f.past_end = UINT64_C(1) << (used < 32 ? 31 : 63);
    return f;
}

static bool is_mapped(const struct matrix_form *form, int axis)
{
    return form->pad_mode != PTX_PAD_ZEROS && form->padded[axis];
}

/* How many taps lie less than `distance`, which may be negative, from a window's corner. */
static ptx_val taps_within(ptx_builder *b, const struct window *window, int axis, ptx_val distance)
{
    ptx_val clamped = ptx_min(b, ptx_max(b, ptx_convert(b, distance, PTX_S32), ptx_int(0)),
                              ptx_int(window_span(window, axis, 1)));
    ptx_val raised =
        ptx_add(b, ptx_convert(b, clamped, PTX_U32), ptx_int(window->dilation[axis] - 1));
    return ptx_div31(b, raised, ptx_int(window->dilation[axis]));
}

static ptx_val window_bounds(ptx_builder *b, const struct matrix *m, const ptx_val corner[AXES])
{
    const struct window *window = &m->form->window;
    struct fields f = fields_of(m->form);
    ptx_val bounds = ptx_zero(f.type);
    for (int axis = AXIS_D; axis < AXES; axis++) {
        if (!m->form->padded[axis] || is_mapped(m->form, axis))
            continue;
        int64_t guard = INT64_C(1) << (f.width[axis] - 1), unit = INT64_C(1) << f.shift[axis];
        ptx_val low = taps_within(b, window, axis, ptx_sub(b, ptx_u32(0), corner[axis]));
        ptx_val high =
            taps_within(b, window, axis, ptx_sub(b, m->tensor.extent[axis], corner[axis]));
        ptx_val above = ptx_convert(b, ptx_sub(b, ptx_int(guard), high), f.type);
        ptx_val below = ptx_convert(b, ptx_add(b, low, ptx_int(guard - 1)), f.type);
        bounds = ptx_mad(b, ptx_mad(b, below, ptx_int(2 * guard), above), ptx_int(unit), bounds);
    }
    return bounds;
}

/* Pixels past the last repeat the first, which needs no predicate. */
static struct term window_at(ptx_builder *b, const struct matrix *m, ptx_val index)
{
    const struct window *window = &m->form->window;
    ptx_val corner[AXES] = {[AXIS_C] = ptx_u32(0)};
    index = ptx_select(b, ptx_lt(b, index, m->lines), index, ptx_int(0));
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        corner[axis] =
            ptx_mad(b, split_by_arg(b, &index, m->args, windows_name(m->name, axis).text),
                    ptx_int(window->stride[axis]), ptx_int(-window->pad[axis]));
    corner[AXIS_N] = index;
    struct term part = {.bounds = window_bounds(b, m, corner)};
    for (int axis = AXIS_D; axis < AXES; axis++) {
        part.corner.at[axis] = corner[axis];
        corner[axis] = is_mapped(m->form, axis) ? ptx_u32(0) : corner[axis];
    }
    part.offset = tensor_offset(b, &m->tensor, corner);
    return part;
}

/* Evenly spaced lines share one address register. */
static struct line even_line(ptx_builder *b, const struct tensor *t, int axis, ptx_val first,
                             int more, ptx_val count)
{
    ptx_ptr start = tensor_step(b, t, t->base, axis, first);
    return (struct line){tensor_step(b, t, start, axis, ptx_int(more)), ptx_u32(0),
                         ptx_lt(b, ptx_add(b, first, ptx_int(more)), count)};
}

/* The outermost digit takes what is left, without a division. */
static void split_term(ptx_builder *b, const struct matrix_form *form, ptx_val index,
                       ptx_val digits[AXES])
{
    int64_t left = matrix_terms(form);
    for (int level = 0; level < AXES - 1; level++) {
        int axis = axis_at_level(form->channels_inner, level);
        int64_t extent = axis == AXIS_C ? form->channels : form->window.taps[axis];
        left /= extent;
        digits[axis] = extent == 1 ? ptx_u32(0) : left == 1 ? index : split_by(b, &index, extent);
    }
}

static struct term tap_at(ptx_builder *b, const struct matrix *m, ptx_val index)
{
    const struct matrix_form *form = m->form;
    struct fields f = fields_of(form);
    ptx_type offset_type = ptx_type_of(m->tensor.stride[AXIS_C]);
    ptx_val digits[AXES], offset = ptx_zero(offset_type), bounds = ptx_zero(f.type);
    split_term(b, form, index, digits);
    for (int axis = AXIS_C; axis < AXES; axis++) {
        ptx_val stride = ptx_mul(b, m->tensor.stride[axis], ptx_int(form->window.dilation[axis]));
        if (!is_mapped(form, axis))
            offset = ptx_mad(b, ptx_convert(b, digits[axis], offset_type), stride, offset);
        uint64_t down = is_mapped(form, axis) ? 0 : UINT64_C(1) << f.width[axis];
        if (form->padded[axis])
            bounds = ptx_mad(b, ptx_convert(b, digits[axis], f.type),
                             ptx_const(f.type, (1 - down) << f.shift[axis]), bounds);
    }
    ptx_val exists = ptx_lt(b, index, ptx_int(matrix_terms(form)));
    return (struct term){offset, ptx_select(b, exists, bounds, ptx_const(f.type, f.past_end))};
}

ptx_ptr matrix_at(ptx_builder *b, const struct matrix *m, struct line line, struct term term)
{
    const struct matrix_form *form = m->form;
    struct fields f = fields_of(form);
    ptx_val offset = term.offset, taps = form->transposed ? line.bounds : term.bounds;
    struct corner corner = form->transposed ? term.corner : line.corner;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        if (!is_mapped(form, axis))
            continue;
        ptx_val field = ptx_convert(b, ptx_shr(b, taps, ptx_int(f.shift[axis])), PTX_U32);
        ptx_val tap = ptx_and(b, field, ptx_int((INT64_C(1) << f.width[axis]) - 1));
        ptx_val at = ptx_mad(b, tap, ptx_int(form->window.dilation[axis]), corner.at[axis]);
        at = pad_coordinate(b, form->pad_mode, at, m->tensor.extent[axis]);
        offset =
            ptx_mad(b, ptx_convert(b, at, ptx_type_of(offset)), m->tensor.stride[axis], offset);
    }
    return ptx_at(b, line.start, offset);
}

struct line matrix_line(ptx_builder *b, const struct matrix *m, ptx_val first, int more)
{
    const struct matrix_form *form = m->form;
    ptx_val index = ptx_add(b, first, ptx_int(more)), taps = ptx_int(matrix_terms(form));
    if (!form->transposed && form->flat)
        return even_line(b, &m->tensor, form->line_axis, first, more, m->lines);
    if (form->transposed && window_taps(&form->window) == 1 && !fields_of(form).outside)
        return even_line(b, &m->tensor, AXIS_C, first, more, taps);
    struct term part = form->transposed
                           ? tap_at(b, m, ptx_select(b, ptx_lt(b, index, taps), index, ptx_int(0)))
                           : window_at(b, m, index);
    return (struct line){ptx_at(b, m->tensor.base, part.offset), part.bounds, ptx_bool(true),
                         part.corner};
}

struct term matrix_term(ptx_builder *b, const struct matrix *m, ptx_val index)
{
    if (!m->form->transposed)
        return tap_at(b, m, index);
    struct fields f = fields_of(m->form);
    ptx_val pixel[AXES] = {ptx_u32(0), ptx_u32(0), ptx_u32(0), ptx_u32(0),
                           ptx_add(b, m->first_pixel, index)};
    struct term term = m->form->flat
                           ? (struct term){tensor_offset(b, &m->tensor, pixel), ptx_zero(f.type)}
                           : window_at(b, m, pixel[AXIS_W]);
    term.bounds = ptx_select(b, ptx_lt(b, pixel[AXIS_W], m->lines), term.bounds,
                             ptx_or(b, term.bounds, ptx_const(f.type, f.past_end)));
    return term;
}

ptx_val matrix_holds(ptx_builder *b, const struct matrix *m, struct line line, struct term term)
{
    struct fields f = fields_of(m->form);
    ptx_val sum = ptx_add(b, line.bounds, term.bounds);
    if (!f.outside)
        return ptx_and(b, line.exists, ptx_eq(b, sum, ptx_int(0)));
    return ptx_eq(b, ptx_and(b, sum, ptx_const(f.type, f.outside | f.past_end)), ptx_int(0));
}

ptx_val matrix_load(ptx_builder *b, const struct matrix *m, struct line line, struct term term,
                    int count)
{
    return ptx_load_or(b, matrix_holds(b, m, line, term), matrix_at(b, m, line, term),
                       ptx_zero(ptx_vec(line.start.element, count)));
}
