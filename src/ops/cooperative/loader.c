/* The threads form a grid over the tile, and each keeps its lines for the whole reduction.
 *
 * Along terms (channels last, and filters), a thread copies one vector of terms from each of
 * several lines, so it works out one term a step. Along lines (channels first), it copies several
 * terms of a pixel or a vector of pixels; the block works each term out once, into a small table.
 * Copies too narrow for cp.async pass through registers, and are joined there into 16-byte stores.
 */
#include "ops/cooperative/loader.h"

#include "base/util.h"

#include <ptxgen/tensor_core.h>

enum { NARROWEST_ASYNC = 4 };

bool loader_plan(struct loader_spec *s, const struct matrix_view *m, struct loader_request request)
{
    int size = ptx_type_size(m->view.type), along_terms = m->term_vector;
    int along_lines = m->line_vector;
    bool lines_inner =
        request.walk == ALONG_LINES && along_terms == 1 && along_lines * size >= NARROWEST_ASYNC;
    int line_vector = lines_inner ? along_lines : 1, term_vector = lines_inner ? 1 : along_terms;
    int line_threads = request.walk == ALONG_LINES
                           ? (int)min64(request.lines / line_vector, request.threads)
                           : request.threads * term_vector / request.depth;
    int term_threads = request.threads / line_threads;
    int passes = (int)ceil_div(request.lines, line_threads * line_vector);
    *s = (struct loader_spec){
        .form = m->form,
        .tile = {m->view.type, passes * line_threads * line_vector, request.depth, lines_inner},
        .walk = request.walk,
        .vector = line_vector * term_vector,
        .line_threads = line_threads,
        .term_threads = term_threads,
        .passes = passes,
        .run = request.depth / (term_threads * term_vector),
    };
    /* Across the tile's rows, narrow copies would meet in the same banks. */
    int narrowest = request.walk == ALONG_LINES && !lines_inner ? 8 : NARROWEST_ASYNC;
    s->async = request.has_async && s->vector * size >= narrowest;
    return s->run >= 1 && s->run * passes <= MAX_COPIES;
}

static int line_vector(const struct loader_spec *s)
{
    return s->tile.lines_inner ? s->vector : 1;
}

static int term_vector(const struct loader_spec *s)
{
    return s->tile.lines_inner ? 1 : s->vector;
}

static int pass_lines(const struct loader_spec *s)
{
    return s->line_threads * line_vector(s);
}

ptx_ptr loader_slot(ptx_builder *b, const struct loader_spec *s, ptx_val step)
{
    ptx_val slot = split_by(b, &step, s->slots);
    return ptx_at(b, shared_bytes(b, s->offset),
                  ptx_mul(b, slot, ptx_int(shared_tile_bytes(&s->tile))));
}

/* ---- The table: offsets, then bounds, each for an even and an odd step ---- */

enum column { OFFSETS, BOUNDS };

static ptx_ptr table_column(ptx_builder *b, const struct loader *l, enum column column,
                            ptx_val step)
{
    int depth = l->s->tile.depth;
    ptx_val like = column == OFFSETS ? l->matrix.tensor.stride[AXIS_C] : l->lines[0].bounds;
    ptx_ptr start =
        shared_bytes(b, l->s->table_offset + (int)column * depth * TERM_TABLE_ENTRY_BYTES / 2);
    return ptx_at(b, ptx_as(start, ptx_type_of(like)),
                  ptx_mul(b, ptx_and(b, step, ptx_int(1)), ptx_int(depth)));
}

static void fill_table(ptx_builder *b, const struct loader *l, ptx_val step)
{
    const struct loader_spec *s = l->s;
    ptx_val entry = ptx_thread_id(b, 0);
    ptx_val index =
        ptx_mad(b, entry, ptx_int(term_vector(s)), ptx_mul(b, step, ptx_int(s->tile.depth)));
    struct term term = matrix_term(b, &l->matrix, index);
    ptx_val needed = ptx_lt(b, entry, ptx_int(s->term_threads * s->run));
    ptx_store_if(b, needed, ptx_at(b, table_column(b, l, OFFSETS, step), entry), term.offset);
    ptx_store_if(b, needed, ptx_at(b, table_column(b, l, BOUNDS, step), entry), term.bounds);
}

static void read_column(ptx_builder *b, const struct loader *l, ptx_ptr column, ptx_val *entries)
{
    int lanes = (int)min64(l->s->run, VECTOR_BYTES / ptx_type_size(column.element));
    ptx_ptr own = ptx_at(b, column, ptx_div31(b, l->term, ptx_int(term_vector(l->s))));
    for (int i = 0; i < l->s->run; i += lanes) {
        ptx_val vector = ptx_load_vec(b, ptx_at(b, own, ptx_int(i)), lanes);
        for (int lane = 0; lane < lanes; lane++)
            entries[i + lane] = ptx_lane(b, vector, lane);
    }
}

static void find_terms(ptx_builder *b, const struct loader *l, ptx_val step, struct term *terms)
{
    const struct loader_spec *s = l->s;
    if (!loader_has_table(s)) {
        ptx_val first = ptx_mad(b, step, ptx_int(s->tile.depth), l->term);
        for (int i = 0; i < s->run; i++)
            terms[i] = matrix_term(b, &l->matrix, ptx_add(b, first, ptx_int(i * term_vector(s))));
        return;
    }
    ptx_val offsets[MAX_COPIES], bounds[MAX_COPIES];
    read_column(b, l, table_column(b, l, OFFSETS, step), offsets);
    read_column(b, l, table_column(b, l, BOUNDS, step), bounds);
    for (int i = 0; i < s->run; i++)
        terms[i] = (struct term){offsets[i], bounds[i]};
}

/* ---- Copies ---- */

void loader_start(ptx_builder *b, struct loader *l, const struct loader_spec *s,
                  const struct matrix *matrix, ptx_val first_line)
{
    ptx_val slow = ptx_thread_id(b, 0);
    bool along_lines = s->walk == ALONG_LINES;
    ptx_val fast = split_by(b, &slow, along_lines ? s->line_threads : s->term_threads);
    l->s = s;
    l->matrix = *matrix;
    l->line = ptx_mul(b, along_lines ? fast : slow, ptx_int(line_vector(s)));
    l->term = ptx_mul(b, along_lines ? slow : fast, ptx_int(s->run * term_vector(s)));
    for (int pass = 0; pass < s->passes; pass++) {
        l->lines[pass] =
            matrix_line(b, matrix, ptx_add(b, first_line, l->line), pass * pass_lines(s));
        if ((pass + 1) * pass_lines(s) <= s->sure_lines)
            l->lines[pass].exists = ptx_bool(true);
    }
    for (int i = 0; i < s->passes * s->run && !s->async; i++)
        l->held[i] = ptx_var_new(b, ptx_zero(ptx_vec(s->tile.type, s->vector)));
    if (loader_has_table(s))
        fill_table(b, l, ptx_u32(0));
}

static ptx_ptr destination(ptx_builder *b, const struct loader *l, ptx_val step, int pass, int i)
{
    const struct loader_spec *s = l->s;
    return shared_tile_at(b, &s->tile, loader_slot(b, s, step),
                          (struct coordinate){l->line, pass * pass_lines(s)},
                          (struct coordinate){l->term, i * term_vector(s)});
}

void loader_fetch(ptx_builder *b, struct loader *l, ptx_val step)
{
    const struct loader_spec *s = l->s;
    struct term terms[MAX_COPIES];
    if (loader_has_table(s))
        fill_table(b, l, ptx_add(b, step, ptx_int(1)));
    find_terms(b, l, step, terms);
    for (int pass = 0; pass < s->passes; pass++)
        for (int i = 0; i < s->run; i++) {
            struct line line = l->lines[pass];
            if (s->async)
                ptx_copy_async(b, destination(b, l, step, pass, i),
                               matrix_at(b, &l->matrix, line, terms[i]),
                               s->vector * ptx_type_size(s->tile.type),
                               matrix_holds(b, &l->matrix, line, terms[i]));
            else
                ptx_set(b, l->held[pass * s->run + i],
                        matrix_load(b, &l->matrix, line, terms[i], s->vector));
        }
}

void loader_deposit(ptx_builder *b, const struct loader *l, ptx_val step)
{
    const struct loader_spec *s = l->s;
    int fitting = VECTOR_BYTES / (s->vector * ptx_type_size(s->tile.type));
    int joined = s->tile.lines_inner ? 1 : (int)min64(s->run, fitting);
    for (int first = 0; first < s->passes * s->run && !s->async; first += joined) {
        ptx_val parts[MAX_COPIES];
        for (int i = 0; i < joined; i++)
            parts[i] = ptx_get(b, l->held[first + i]);
        ptx_store(b, destination(b, l, step, first / s->run, first % s->run),
                  ptx_pack(b, parts, joined));
    }
}
