/* A thread owns one 16-byte vector of terms in a few lines, so that it works out its terms once.
 * Neighbouring threads follow the terms, and their stores are contiguous. If it is lines that are
 * neighbours in the source, a warp is 16 lines by 2 vectors: whole sectors on both sides. */
#include "ops/im2col/unfold.h"

#include "base/util.h"

#include <ptxgen/tensor_core.h>

#include <stdlib.h>

enum { THREADS = 256, THREAD_LINES = 4, MOST_LOADS = 8, SECTOR_LINES = 16 };

struct unfold_spec {
    struct matrix_form form;
    int32_t groups, line_lanes;
    int32_t vectors;           /* that hold a group's terms */
    int32_t loads, load_terms; /* that make up one vector */
};

struct unfold_kernel {
    ptx_builder *b;
    const struct unfold_spec *s;
    const struct signature *args;
    struct matrix source;
    struct term terms[MOST_LOADS];
};

static ptx_val gather_vector(const struct unfold_kernel *k, ptx_val index)
{
    ptx_builder *b = k->b;
    ptx_val wanted = ptx_lt(b, index, arg_value(b, k->args, "count"));
    ptx_val run = ptx_select(b, wanted, index, ptx_int(0));
    ptx_val within = split_by_arg(b, &run, k->args, "length");
    ptx_val first = ptx_mad(b, run, arg_value(b, k->args, "apart"), arg_value(b, k->args, "first"));
    struct line line = matrix_line(b, &k->source, ptx_add(b, first, within), 0);
    ptx_val parts[MOST_LOADS];
    for (int i = 0; i < k->s->loads; i++)
        parts[i] = matrix_load(b, &k->source, line, k->terms[i], k->s->load_terms);
    return ptx_pack(b, parts, k->s->loads);
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct unfold_spec *s = spec;
    int width = s->loads * s->load_terms, row = s->groups * s->vectors;
    ptx_launch_bounds(b, THREADS, 1);
    ptx_val index = ptx_global_id(b, 0), lane = split_by(b, &index, s->line_lanes);
    ptx_val column = split_by(b, &index, row), group = column;
    ptx_val first_term = ptx_mul(b, split_by(b, &group, s->vectors), ptx_int(width));
    struct unfold_kernel k = {b, s, args, arg_matrix(b, args, "from", &s->form, group)};
    for (int i = 0; i < s->loads; i++)
        k.terms[i] = matrix_term(b, &k.source, ptx_add(b, first_term, ptx_int(i * s->load_terms)));

    /* A product that was let in early would crowd onto the first SMs to fall idle. */
    if (ptx_builder_sm(b) >= 90)
        ptx_grid_dependency_wait(b);
    ptx_val lines[THREAD_LINES], vectors[THREAD_LINES];
    for (int i = 0; i < THREAD_LINES; i++) {
        ptx_val turn = ptx_mad(b, index, ptx_int(THREAD_LINES), ptx_int(i));
        lines[i] = ptx_mad(b, turn, ptx_int(s->line_lanes), lane);
        vectors[i] = gather_vector(&k, lines[i]);
    }
    for (int i = 0; i < THREAD_LINES; i++) {
        ptx_val at = ptx_mul(b, ptx_mad(b, lines[i], ptx_int(row), column), ptx_int(width));
        ptx_store_if(b, ptx_lt(b, lines[i], arg_value(b, args, "count")),
                     ptx_at(b, arg_buffer(b, args, "to"), at), vectors[i]);
    }
}

int64_t unfolded_terms(const struct conv_problem *p)
{
    return round_up(conv_terms(p), VECTOR_BYTES / ptx_type_size(p->x.type));
}

struct step *append_unfold(struct recipe *recipe, const struct conv_problem *p,
                           enum matrix_use source, const struct line_range *range, struct place to)
{
    /* A filter's groups already follow one another. */
    struct conv_problem ungrouped = *p;
    ungrouped.groups = 1;
    bool is_filter = source == MATRIX_FILTER;
    struct matrix_view m = is_filter ? filter_matrix(&ungrouped) : input_matrix(p);
    int width = VECTOR_BYTES / ptx_type_size(p->x.type);
    struct unfold_spec s = {
        .form = m.form,
        .groups = is_filter ? 1 : (int32_t)p->groups,
        .line_lanes = !is_filter && m.term_vector == 1 && llabs(matrix_line_stride(&m)) <= 2
                          ? SECTOR_LINES
                          : 1,
        .vectors = (int32_t)(unfolded_terms(p) / width),
        .loads = width / m.term_vector,
        .load_terms = m.term_vector,
    };
    struct step *step = recipe_add(recipe, generate, &s, sizeof s,
                                   conv_name(p, is_filter ? "im2col_filter" : "im2col").text);
    int64_t count = range->runs * range->length;
    step->awaits_inputs = true;
    step->prepares_filter = is_filter;
    step_matrix(step, "from", &m, source);
    step_output(step, "to", p->x.type, to);
    step_counter(step, "first", PTX_U32, range->first, range->advance);
    step_divisor(step, "length", range->length);
    step_size(step, "apart", PTX_U32, range->apart);
    step_size(step, "count", PTX_U32, count);
    int64_t thread_rows = ceil_div(round_up(count, THREAD_LINES * s.line_lanes), THREAD_LINES);
    step_launch(step, ceil_div(thread_rows * s.groups * s.vectors, THREADS), THREADS, 0);
    return step;
}
