/* A padding mode for any engine of the weight gradient: the input is copied to the workspace with
 * its padding, and the best engine takes that copy.
 *
 * A thread writes one vector along the innermost axis. A vector of channels is also read as one;
 * a vector of pixels is gathered, and the copy's rows are as long as whole vectors. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/conv/padding.h"

#include <stdio.h>

enum { THREADS = 256, LONGEST_VECTOR = 8 };

struct padded_spec {
    ptx_pad_mode modes[AXES];
    int32_t pad[AXES];
    int32_t order[AXES]; /* innermost first */
    int32_t vector;
};

static const char *const divisors[AXES] = {NULL, "vectors_c", "vectors_d", "vectors_h",
                                           "vectors_w"};

static ptx_val load_mapped(ptx_builder *b, const struct padded_spec *s, const struct tensor *from,
                           const ptx_val at[AXES], int lanes)
{
    ptx_val source[AXES], inside = ptx_bool(true);
    for (int axis = 0; axis < AXES; axis++) {
        source[axis] = pad_coordinate(
            b, s->modes[axis], ptx_sub(b, at[axis], ptx_int(s->pad[axis])), from->extent[axis]);
        inside = ptx_and(b, inside, tensor_holds(b, from, axis, source[axis]));
    }
    return ptx_load_or(b, inside, tensor_at(b, from, source),
                       ptx_zero(ptx_vec(from->base.element, lanes)));
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct padded_spec *s = spec;
    struct tensor from = arg_tensor(b, args, "from"), to = arg_tensor(b, args, "to");
    int inner = s->order[0], lanes = inner == AXIS_C ? s->vector : 1;
    ptx_val index = ptx_global_id(b, 0), at[AXES], loaded[LONGEST_VECTOR];
    ptx_launch_bounds(b, THREADS, 1);
    for (int level = 0; level < AXES - 1; level++)
        at[s->order[level]] = split_by_arg(b, &index, args, divisors[s->order[level]]);
    at[AXIS_N] = index;
    at[inner] = ptx_mul(b, at[inner], ptx_int(s->vector));
    ptx_return_if(b, ptx_ge(b, at[AXIS_N], to.extent[AXIS_N]));
    ptx_ptr place = tensor_at(b, &to, at);
    for (int i = 0; i < s->vector / lanes; i++, at[inner] = ptx_add(b, at[inner], ptx_int(1)))
        loaded[i] = load_mapped(b, s, &from, at, lanes);
    ptx_store(b, place, ptx_pack(b, loaded, s->vector / lanes));
}

static int vector_of(const struct view *x)
{
    return view_has_channels_last(x) ? view_vector(x, AXIS_C)
                                     : VECTOR_BYTES / ptx_type_size(x->type);
}

/* The problem on the copy, which has no place yet. */
static struct conv_problem padded_problem(const struct conv_problem *p)
{
    struct conv_problem q = *p;
    bool channels_last = view_has_channels_last(&p->x);
    q.pad_mode = PTX_PAD_ZEROS;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        q.x.extent[axis] = window_span(&p->window, axis, p->y.extent[axis]);
        q.window.pad[axis] = 0;
    }
    q.x.extent[AXIS_W] = round_up(q.x.extent[AXIS_W], channels_last ? 1 : vector_of(&p->x));
    q.x.alignment = WORKSPACE_ALIGNMENT;
    view_make_dense(&q.x, channels_last ? PTX_NHWC : PTX_NCHW);
    return q;
}

static int64_t copy_bytes(const struct conv_problem *padded)
{
    return round_up(view_bytes(&padded->x), WORKSPACE_ALIGNMENT);
}

static bool is_modest(const struct conv_problem *p)
{
    double elements = (double)p->x.extent[AXIS_N] * (double)p->x.extent[AXIS_C];
    for (int axis = AXIS_D; axis < AXES; axis++)
        elements *= (double)window_span(&p->window, axis, p->y.extent[axis]);
    return conv_has_modest_axes(p) && elements <= INT32_MAX / 2;
}

/* The config is the workspace that is left for the other engine. */
static const char *list(const struct conv_problem *p, struct choices *choices)
{
    if (p->pad_mode == PTX_PAD_ZEROS || !is_modest(p))
        return "a padding mode, and a padded input of at most 2^30 elements";
    struct conv_problem q = padded_problem(p);
    if ((uint64_t)copy_bytes(&q) > choices->workspace_limit ||
        copy_bytes(&q) > 2 * conv_fair_workspace(p, UINT64_MAX))
        return "workspace for a padded copy of the input";
    uint64_t left = choices->workspace_limit - (uint64_t)copy_bytes(&q);
    double copy_us =
        LAUNCH_US + memory_us(choices->target, (double)(view_bytes(&p->x) + view_bytes(&q.x)));
    offer(choices, &left, sizeof left, copy_us + conv_best_us(&q, left, choices));
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    (void)config;
    snprintf(text, size, "a padded copy, then the best engine");
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    struct conv_problem q = padded_problem(p);
    struct padded_spec spec = {.vector = vector_of(&p->x)};
    list_pad_modes(p, spec.modes);
    for (int axis = 0; axis < AXES; axis++) {
        spec.pad[axis] = p->window.pad[axis];
        spec.order[axis] = axis_at_level(view_has_channels_last(&p->x), axis);
    }
    q.x.place = recipe_reserve(recipe, copy_bytes(&q));
    struct step *step = recipe_add(recipe, generate, &spec, sizeof spec, conv_name(p, "pad").text);
    step_tensor(step, "from", &p->x, false, NULL);
    step_tensor(step, "to", &q.x, true, NULL);
    for (int axis = AXIS_C; axis < AXES; axis++)
        step_axis_divisor(step, divisors[axis], q.x.rank, axis,
                          q.x.extent[axis] / (axis == spec.order[0] ? spec.vector : 1));
    step_launch(step, ceil_div(view_elements(&q.x) / spec.vector, THREADS), THREADS, 0);
    conv_append_best(&q, *(const uint64_t *)config, recipe);
}

const struct conv_engine wgrad_padded_engine = {
    .name = "wgrad_padded",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
};
