/* The epilogue's arguments, and the two things that need the caller's coordinates: a residual with
 * strides of its own, and the caller's function. */
#include "base/error.h"
#include "ops/conv/problem.h"
#include "ptxgen/formula.h"

/* The inputs of a custom epilogue's formula. */
enum {
    INPUT_VALUE,
    INPUT_AT,
    INPUT_SIZE = INPUT_AT + AXES,
    INPUT_EXTRA = INPUT_SIZE + AXES,
    INPUTS = INPUT_EXTRA + PTX_MAX_EXTRAS,
};

static const char *const at_names[AXES] = {"at_n", "at_c", "at_d", "at_h", "at_w"};
static const char *const size_names[AXES] = {"size_n", "size_c", "size_d", "size_h", "size_w"};
static const char *const first_names[AXES] = {"from_n", "from_c", "from_d", "from_h", "from_w"};
static const char *const step_names[AXES] = {"every_n", "every_c", "every_d", "every_h", "every_w"};
static const char *const count_names[AXES] = {[AXIS_D] = "taken_d", "taken_h", "taken_w"};
static const char *const chunk_names[AXES] = {[AXIS_N] = "chunk_n", [AXIS_W] = "chunk_w"};
static const char *const extra_names[PTX_MAX_EXTRAS] = {"extra0", "extra1", "extra2", "extra3"};

/* ---- Coordinates ---- */

static void step_axis(struct step *step, const struct fusion *f, int axis)
{
    const struct progression *taken = &f->taken[axis];
    int rank = f->residual.rank;
    bool is_fixed = axis == AXIS_C || !has_axis(rank, axis);
    step_integer(step, size_names[axis], PTX_U32, f->residual.extent[axis], is_fixed);
    step_integer(step, first_names[axis], PTX_U32, taken->first, !taken->first);
    step_constant(step, step_names[axis], PTX_U32, (uint32_t)taken->step);
    if (f->merging && count_names[axis])
        step_axis_divisor(step, count_names[axis], rank, axis, taken->count);
    if (f->chunk.is_cut && f->chunk.axis == axis)
        step_counter(step, chunk_names[axis], PTX_U32, f->chunk.first, f->chunk.advance);
    else if (chunk_names[axis])
        step_constant(step, chunk_names[axis], PTX_U32, 0);
}

static void step_sites(struct step *step, const struct conv_problem *p)
{
    const struct fusion *f = &p->fusion;
    if (f->merging == MERGES_BATCH)
        step_divisor(step, "image_pixels", view_image_pixels(&p->y));
    step_constant(step, "merging", PTX_U32, f->merging);
    for (int axis = 0; axis < AXES; axis++)
        step_axis(step, f, axis);
}

static void unmerge(ptx_builder *b, const struct signature *args, ptx_val at[AXES])
{
    int64_t merging = MERGES_NOTHING;
    ptx_is_const(arg_value(b, args, "merging"), &merging);
    if (merging == MERGES_BATCH) {
        at[AXIS_N] = at[AXIS_W];
        at[AXIS_W] = split_by_arg(b, &at[AXIS_N], args, "image_pixels");
    }
    ptx_val pixel = ptx_add(b, at[AXIS_W], arg_value(b, args, chunk_names[AXIS_W]));
    for (int axis = AXIS_W; merging && axis >= AXIS_D; axis--)
        at[axis] = split_by_arg(b, &pixel, args, count_names[axis]);
    at[AXIS_N] = ptx_add(b, at[AXIS_N], arg_value(b, args, chunk_names[AXIS_N]));
}

struct site locate_site(ptx_builder *b, const struct signature *args, const ptx_val at[AXES])
{
    struct site site = {{at[AXIS_N], at[AXIS_C], at[AXIS_D], at[AXIS_H], at[AXIS_W]}};
    unmerge(b, args, site.at);
    for (int axis = 0; axis < AXES; axis++) {
        ptx_val own = ptx_mad(b, site.at[axis], arg_value(b, args, step_names[axis]),
                              arg_value(b, args, first_names[axis]));
        ptx_val last = ptx_sub(b, arg_value(b, args, size_names[axis]), ptx_int(1));
        site.at[axis] = ptx_min(b, own, last);
    }
    return site;
}

/* ---- The caller's function ---- */

static ptx_epilogue_args declare_inputs(ptx_builder *b, ptx_type sum, int rank)
{
    ptx_epilogue_args inputs = {.value = ptx_param(b, INPUT_VALUE, "value", sum)};
    for (int axis = 0, i = 0; axis < AXES; i += has_axis(rank, axis++)) {
        inputs.at[i] = ptx_param(b, INPUT_AT + axis, at_names[axis], PTX_U32);
        inputs.size[i] = ptx_param(b, INPUT_SIZE + axis, size_names[axis], PTX_U32);
    }
    for (int i = 2 + rank; i < AXES; i++) {
        inputs.at[i] = ptx_u32(0);
        inputs.size[i] = ptx_u32(1);
    }
    for (int i = 0; i < PTX_MAX_EXTRAS; i++)
        inputs.extra[i] = ptx_param_in(b, INPUT_EXTRA + i, extra_names[i], PTX_U8);
    return inputs;
}

static ptx_status record_custom(const struct conv_problem *p, int sm, struct formula **formula)
{
    ptx_type sum = sum_type(p->math);
    ptx_builder *b = ptx_builder_create("custom_epilogue", sm);
    ptx_epilogue_args inputs = declare_inputs(b, sum, p->fusion.residual.rank);
    ptx_val result = p->fusion.custom(b, &inputs, p->fusion.user);
    if (ptx_type_of(result) != sum)
        ptx_fail(b, "it must return one %s", ptx_type_name(sum));
    ptx_status status = formula_create(b, INPUTS, result, formula);
    if (status == PTX_ERROR_COMPILE)
        return FAIL(PTX_ERROR_INVALID, "the custom epilogue is at fault: %s", ptx_last_error());
    return status;
}

static void step_custom(struct step *step, const struct conv_problem *p)
{
    static const ptx_type of_size[] = {[1] = PTX_U8, [2] = PTX_U16, [4] = PTX_U32, [8] = PTX_U64};
    struct formula *formula;
    step->status = record_custom(p, step->sm, &formula);
    if (step->status != PTX_OK)
        return;
    step->signature.formula = formula;
    step_constant(step, "formula", PTX_U64, (int64_t)formula_hash(formula));
    for (int i = 0; i < PTX_MAX_EXTRAS; i++)
        if (formula_reads(formula, INPUT_EXTRA + i))
            step_input(step, extra_names[i],
                       of_size[formula_element_size(formula, INPUT_EXTRA + i)],
                       (struct place){.role = ROLE_EXTRA + i});
}

ptx_val apply_custom(ptx_builder *b, const struct signature *args, struct site site, ptx_val value)
{
    ptx_val inputs[INPUTS] = {[INPUT_VALUE] = value};
    for (int axis = 0; axis < AXES; axis++) {
        inputs[INPUT_AT + axis] = site.at[axis];
        inputs[INPUT_SIZE + axis] = arg_value(b, args, size_names[axis]);
    }
    for (int i = 0; i < PTX_MAX_EXTRAS; i++)
        if (formula_reads(args->formula, INPUT_EXTRA + i))
            inputs[INPUT_EXTRA + i] = ptx_address(b, arg_buffer(b, args, extra_names[i]));
    return formula_apply(b, args->formula, inputs);
}

/* ---- The step ---- */

struct place twin_place(const struct conv_problem *p)
{
    struct place place = conv_result(p)->place;
    place.role = ROLE_RESIDUAL;
    return place;
}

void step_epilogue(struct step *step, const struct conv_problem *p)
{
    const struct epilogue *e = &p->epilogue;
    if (e->has_scale)
        step_input(step, "scale", e->terms_type, (struct place){.role = ROLE_SCALE});
    if (e->has_bias)
        step_input(step, "bias", e->terms_type, (struct place){.role = ROLE_BIAS});
    if (channel_term_count(e))
        step_constant(step, "term_channels", PTX_U32, conv_result(p)->extent[AXIS_C]);
    if (has_twin(e))
        step_output(step, "twin", e->type, twin_place(p));
    if (e->residual == RESIDUAL_STRIDED)
        step_tensor(step, "residual", &p->fusion.residual, false, NULL);
    if (needs_coordinates(e))
        step_sites(step, p);
    if (e->is_custom)
        step_custom(step, p);
}
