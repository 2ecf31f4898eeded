/* Each thread finishes its own sums and puts them in a tile in shared memory. Then the threads
 * regroup along the tile's rows, so that a warp stores long runs of wide vectors. A thread keeps
 * its column and walks down the rows. A twin takes the same way backwards, into the staged tile.
 */
#include "ops/cooperative/writer.h"

#include "base/util.h"

#include <stdlib.h>

enum { MOST_UNROLLED = 8, PREFETCH_BYTES = 64 };

enum errand { PREFETCH_TWIN, LOAD_TWIN, STORE_OUTPUT };

struct writer {
    ptx_builder *b;
    const struct writer_spec *s;
    const struct signature *args;
    const struct block_place *place;
    struct matrix y;
};

enum side writer_pixel_side(const struct matrix_view *y)
{
    bool channels_inner = llabs(y->view.stride[AXIS_C]) <= llabs(y->view.stride[AXIS_W]);
    return channels_inner && y->view.extent[AXIS_C] > 1 ? ROWS : COLUMNS;
}

struct writer_spec writer_plan(const struct matrix_view *y, const struct epilogue *epilogue,
                               const struct product *product)
{
    return (struct writer_spec){
        .form = y->form,
        .epilogue = *epilogue,
        .lines = {product_lines(product, ROWS), product_lines(product, COLUMNS)},
        .threads = product_threads(product),
        .pixel_side = writer_pixel_side(y),
        .vector = writer_pixel_side(y) == ROWS ? y->term_vector : y->line_vector,
    };
}

/* Eight elements more put the rows that a warp writes at once in different banks. */
static int pitch(const struct writer_spec *s)
{
    return s->lines[COLUMNS] | 8;
}

int writer_bytes(const struct writer_spec *s)
{
    return s->lines[ROWS] * pitch(s) * ptx_type_size(s->epilogue.type);
}

static ptx_ptr staged_at(const struct writer *w, struct coordinate row, struct coordinate column)
{
    ptx_builder *b = w->b;
    ptx_ptr own = ptx_at(b, ptx_shared_dynamic(b, w->s->epilogue.type),
                         ptx_mad(b, row.own, ptx_int(pitch(w->s)), column.own));
    return ptx_at(b, own, ptx_int(row.more * pitch(w->s) + column.more));
}

static ptx_val has_channel(const struct writer *w, ptx_val channel)
{
    int channels = w->s->form.channels, tile = w->s->lines[other_side(w->s->pixel_side)];
    return channels % tile ? ptx_lt(w->b, channel, ptx_int(channels)) : ptx_bool(true);
}

static ptx_val first_channel(const struct writer *w)
{
    return ptx_mad(w->b, w->place->group, ptx_int(w->s->form.channels), w->place->channel);
}

static struct term_table table_of(const struct writer *w)
{
    return (struct term_table){w->s->terms_offset, writer_channels(w->s), w->s->threads,
                               first_channel(w)};
}

static ptx_val line_at(ptx_builder *b, struct coordinate line)
{
    return ptx_add(b, line.own, ptx_int(line.more));
}

/* The run of a thread's sums that starts in this row and column of its own. */
static ptx_val finish_run(const struct writer *w, const struct sums *sums, int row, int column,
                          const struct coordinate at[SIDES])
{
    ptx_builder *b = w->b;
    const struct epilogue *epilogue = &w->s->epilogue;
    int run = sums->spread[COLUMNS].run, axis = w->s->pixel_side == ROWS ? AXIS_C : AXIS_W;
    ptx_val channel = line_at(b, at[other_side(w->s->pixel_side)]);
    ptx_val corner[AXES] = {ptx_u32(0), ptx_add(b, first_channel(w), channel), ptx_u32(0),
                            ptx_u32(0),
                            ptx_add(b, w->place->pixel, line_at(b, at[w->s->pixel_side]))};
    struct channel_terms terms[MAX_OUTPUTS];
    struct outputs outputs = outputs_at(corner, axis, run, terms);
    read_term_table(b, epilogue, table_of(w), channel, axis == AXIS_C ? run : 1, terms);
    for (int i = 0; i < run; i++)
        outputs.sums[i] = ptx_get(b, sum_at(sums, row, column + i));
    if (has_twin(epilogue))
        outputs.twin = ptx_load_vec(b, staged_at(w, at[ROWS], at[COLUMNS]), run);
    return epilogue_finish(b, w->args, epilogue, &outputs);
}

static void stage_sums(const struct writer *w, const struct sums *sums)
{
    const struct spread *rows = &sums->spread[ROWS], *columns = &sums->spread[COLUMNS];
    for (int column = 0; column < columns->count; column += columns->run) {
        struct coordinate at[MAX_THREAD_SUMS][SIDES];
        ptx_val values[MAX_THREAD_SUMS];
        for (int row = 0; row < rows->count; row++) {
            at[row][ROWS] = (struct coordinate){rows->first, spread_offset(rows, row)};
            at[row][COLUMNS] = (struct coordinate){columns->first, spread_offset(columns, column)};
            values[row] = finish_run(w, sums, row, column, at[row]);
        }
        for (int row = 0; row < rows->count; row++)
            ptx_store(w->b, staged_at(w, at[row][ROWS], at[row][COLUMNS]), values[row]);
    }
}

/* A vector of the staged tile, its place in the output, and whether the output has it. */
struct vector {
    ptx_ptr staged, global;
    ptx_val in_tile, exists;
};

static struct vector vector_at(const struct writer *w, struct coordinate row, ptx_val column,
                               ptx_val in_tile)
{
    ptx_builder *b = w->b;
    const struct tensor *y = &w->y.tensor;
    struct coordinate at[SIDES] = {row, {column, 0}};
    struct coordinate pixel = at[w->s->pixel_side], channel = at[other_side(w->s->pixel_side)];
    pixel.own = ptx_add(b, w->place->pixel, pixel.own);
    channel.own = ptx_add(b, w->place->channel, channel.own);
    ptx_ptr line = matrix_line(b, &w->y, pixel.own, pixel.more).start;
    ptx_val exists =
        ptx_and(b, ptx_lt(b, line_at(b, pixel), w->y.lines), has_channel(w, line_at(b, channel)));
    return (struct vector){
        staged_at(w, at[ROWS], at[COLUMNS]),
        tensor_step(b, y, tensor_step(b, y, line, AXIS_C, channel.own), AXIS_C,
                    ptx_int(channel.more)),
        in_tile,
        ptx_and(b, exists, in_tile),
    };
}

static void move_vectors(const struct writer *w, enum errand errand, const struct vector *vectors,
                         int count)
{
    ptx_builder *b = w->b;
    const struct epilogue *epilogue = &w->s->epilogue;
    ptx_val values[MOST_UNROLLED], none = ptx_zero(ptx_vec(epilogue->type, w->s->vector));
    for (int i = 0; i < count; i++)
        values[i] = errand == STORE_OUTPUT
                        ? ptx_load_or(b, vectors[i].in_tile, vectors[i].staged, none)
                        : epilogue_twin(b, w->args, epilogue, vectors[i].global, vectors[i].exists,
                                        w->s->vector);
    for (int i = 0; i < count; i++)
        if (errand == STORE_OUTPUT) {
            ptx_store_if(b, vectors[i].exists, vectors[i].global, values[i]);
        } else if (errand == LOAD_TWIN) {
            ptx_store_if(b, vectors[i].in_tile, vectors[i].staged, values[i]);
        } else {
            ptx_if(b, vectors[i].exists);
            ptx_prefetch(b, twin_of(b, w->args, vectors[i].global));
            ptx_end_if(b);
        }
}

/* Takes a column's vectors in every `apart`th row. */
static void walk_column(const struct writer *w, enum errand errand, ptx_val column,
                        ptx_val first_row, int apart)
{
    ptx_builder *b = w->b;
    int rows = w->s->lines[ROWS], passes = (int)ceil_div(rows, apart);
    int most = errand == PREFETCH_TWIN ? 1 : MOST_UNROLLED;
    int unrolled = (int)even_part(passes, most);
    bool ragged = rows % (unrolled * apart);
    struct vector vectors[MOST_UNROLLED];
    ptx_val turn;
    ptx_for(b, &turn, ptx_int(0), ptx_int(rows), ptx_int(unrolled * apart));
    ptx_val row = ptx_add(b, turn, first_row);
    for (int i = 0; i < unrolled; i++) {
        ptx_val in_tile = ptx_lt(b, ptx_add(b, row, ptx_int(i * apart)), ptx_int(rows));
        vectors[i] = vector_at(w, (struct coordinate){row, i * apart}, column,
                               ragged ? in_tile : ptx_bool(true));
    }
    move_vectors(w, errand, vectors, unrolled);
    ptx_end_for(b);
}

static void walk_tile(const struct writer *w, enum errand errand)
{
    ptx_builder *b = w->b;
    const struct writer_spec *s = w->s;
    int step =
        errand == PREFETCH_TWIN ? PREFETCH_BYTES / ptx_type_size(s->epilogue.type) : s->vector;
    int vectors = (int)ceil_div(s->lines[COLUMNS], step), across = (int)min64(vectors, s->threads);
    ptx_val row = ptx_thread_id(b, 0), first = split_by(b, &row, across), vector = first;
    ptx_if(b, s->threads % across ? ptx_lt(b, row, ptx_int(s->threads / across)) : ptx_bool(true));
    if (vectors > across)
        ptx_for(b, &vector, first, ptx_int(vectors), ptx_int(across));
    walk_column(w, errand, ptx_mul(b, vector, ptx_int(step)), row, s->threads / across);
    if (vectors > across)
        ptx_end_for(b);
    ptx_end_if(b);
}

void prepare_writing(ptx_builder *b, const struct writer_spec *s, const struct signature *args,
                     const struct block_place *place)
{
    struct writer w = {b, s, args, place};
    struct channel_terms terms = fetch_terms(b, args, &s->epilogue, table_of(&w), ptx_bool(true));
    if (has_twin(&s->epilogue)) {
        w.y = arg_matrix(b, args, "y", &s->form, place->group);
        walk_tile(&w, PREFETCH_TWIN);
    }
    fill_term_table(b, args, &s->epilogue, table_of(&w), terms);
}

void write_sums(ptx_builder *b, const struct writer_spec *s, const struct signature *args,
                const struct block_place *place, const struct sums *sums)
{
    struct writer w = {b, s, args, place, arg_matrix(b, args, "y", &s->form, place->group)};
    if (has_twin(&s->epilogue)) {
        ptx_section(b, "load the residual");
        walk_tile(&w, LOAD_TWIN);
        ptx_barrier(b);
    }
    ptx_section(b, "finish the sums into shared memory");
    stage_sums(&w, sums);
    ptx_barrier(b);
    ptx_section(b, "store the tile");
    walk_tile(&w, STORE_OUTPUT);
}
