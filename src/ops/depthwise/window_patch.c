/* What the two engines of the register window know of a thread's patch. */
#include "base/util.h"
#include "ops/depthwise/window.h"

enum { MAX_PRODUCTS = 2000 }; /* unrolled in one patch, which bounds the compile time */

const char *window_needs(const struct conv_problem *p)
{
    if (p->w.extent[AXIS_C] != 1)
        return "one input channel in a group";
    if (window_taps(&p->window) > WINDOW_MAX_WEIGHTS || !conv_has_modest_axes(p))
        return "a filter that fits in registers, and axes below 2^30";
    return NULL;
}

bool window_takes_channels(const struct conv_problem *p, int channels)
{
    int64_t multiplier = conv_group_outputs(p);
    return multiplier % channels == 0 ||
           (channels % multiplier == 0 && channels / multiplier <= view_vector(&p->x, AXIS_C));
}

/* With run-time sizes, each row of each slice has a pointer and a bounds check of its own. */
static void count_costs(const struct conv_problem *p, int64_t live_sums, struct patch_counts *n)
{
    int64_t words = ptx_type_size(sum_type(p->math)) / 4, taps = window_taps(&p->window);
    int64_t rows = p->x.rank == 3 ? n->loads / n->row : 0;
    int64_t registers = (n->weights + live_sums) * words + 2 * n->row * n->load_words + rows + 32;
    int64_t terms = n->weights / taps * channel_term_count(&p->epilogue);
    registers += terms * words + has_twin(&p->epilogue) * live_sums * ptx_type_size(p->y.type) / 4;
    bool fits = n->weights <= WINDOW_MAX_WEIGHTS && n->sums <= WINDOW_MAX_SUMS &&
                registers + n->weights / 2 <= 220 && n->sums * taps <= MAX_PRODUCTS;
    double widened = ptx_type_size(p->x.type) == 2 ? (double)n->inputs : 0;
    n->registers = fits ? (int)registers : 0;
    n->issued = 0.9 * (double)(n->sums * (taps * words + 1)) +
                (double)n->loads * (1.9 + 0.78 * widened) + 25;
}

/* Rows go by along the outermost axis that has several. */
static int64_t count_live_sums(const struct window *window, const int32_t patch[AXES])
{
    int outer = patch[AXIS_D] > 1 || window->taps[AXIS_D] > 1 ? AXIS_D : AXIS_H;
    return live_outputs(window, outer, patch[outer]) * (outer == AXIS_D ? patch[AXIS_H] : 1) *
           patch[AXIS_W] * patch[AXIS_C];
}

struct patch_counts count_patch(const struct conv_problem *p, const int32_t patch[AXES])
{
    struct patch_size size = measure_patch(p, patch);
    struct patch_counts n = {size.patches, size.outputs * patch[AXIS_C], size.loads, size.row};
    n.weights = patch[AXIS_C] * window_taps(&p->window);
    n.inputs = ceil_div(patch[AXIS_C], conv_group_outputs(p));
    n.load_words = ceil_div(n.inputs * ptx_type_size(p->x.type), 4);
    count_costs(p, count_live_sums(&p->window, patch), &n);
    n.registers = lattice_is_compact(&p->window, patch) ? n.registers : 0;
    return n;
}

static int32_t weight_vector(const struct conv_problem *p, int channels)
{
    int64_t lanes =
        channels * window_taps(&p->window) | min64(p->w.alignment, 16) / ptx_type_size(p->w.type);
    return view_flat_stride(&p->w, AXIS_N) == 1 ? (int32_t)lowest_bit(lanes) : 0;
}

struct window_spec window_spec_of(const struct conv_problem *p, const int32_t patch[AXES],
                                  bool specialize)
{
    struct window_spec spec = {
        .window = p->window,
        .epilogue = p->epilogue,
        .sum = sum_type(p->math),
        .channels = patch[AXIS_C],
        .multiplier = (int32_t)conv_group_outputs(p),
        .channel_tiles = (int32_t)(p->y.extent[AXIS_C] / patch[AXIS_C]),
        .weight_vector = weight_vector(p, patch[AXIS_C]),
    };
    lay_out_lattices(p, patch, specialize, spec.lattice);
    return spec;
}

void step_patches(struct step *step, const struct conv_problem *p, const struct window_spec *spec)
{
    int32_t overhang[AXES] = {0};
    for (int axis = AXIS_D; axis < AXES; axis++)
        overhang[axis] = spec->lattice[axis].outputs * spec->lattice[axis].gap;
    step_conv_tensors(step, p, overhang);
    step_lattices(step, p, spec->lattice);
}
