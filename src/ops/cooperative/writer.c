/* Each thread finishes its own sums and puts them in a tile in shared memory. Then the threads
 * regroup along the tile's rows, so that a warp stores long runs of wide vectors. A thread keeps
 * its column and walks down the rows.
 */
#include "ops/cooperative/writer.h"

#include "base/util.h"

#include <stdlib.h>

enum { MOST_UNROLLED = 8, LONGEST_RUN = 4 };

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

static void load_channel_terms(const struct writer *w, const struct spread *channels,
                               struct channel_terms *terms)
{
    ptx_builder *b = w->b;
    ptx_val first = ptx_add(b, w->place->channel, channels->first);
    for (int i = 0; i < channels->count; i++) {
        ptx_val within = ptx_add(b, first, ptx_int(spread_offset(channels, i)));
        ptx_val channel = ptx_mad(b, w->place->group, ptx_int(w->s->form.channels), within);
        terms[i] = epilogue_channel(b, w->args, &w->s->epilogue, channel, has_channel(w, within));
    }
}

static void stage_sums(const struct writer *w, const struct sums *sums)
{
    ptx_builder *b = w->b;
    const struct epilogue *epilogue = &w->s->epilogue;
    const struct spread *rows = &sums->spread[ROWS], *columns = &sums->spread[COLUMNS];
    struct channel_terms terms[MAX_THREAD_SUMS];
    load_channel_terms(w, &sums->spread[other_side(w->s->pixel_side)], terms);
    for (int row = 0; row < rows->count; row++)
        for (int column = 0; column < columns->count; column += columns->run) {
            ptx_val values[LONGEST_RUN];
            for (int i = 0; i < columns->run; i++)
                values[i] =
                    epilogue_value(b, epilogue, &terms[w->s->pixel_side == ROWS ? column + i : row],
                                   ptx_get(b, sum_at(sums, row, column + i)));
            ptx_ptr to =
                staged_at(w, (struct coordinate){rows->first, spread_offset(rows, row)},
                          (struct coordinate){columns->first, spread_offset(columns, column)});
            ptx_store(b, to, epilogue_round(b, epilogue, values, columns->run));
        }
}

/* Reads a vector of the staged tile, and says where it goes and whether it is part of the output.
 */
struct outgoing {
    ptx_val value, exists;
    ptx_ptr to;
};

static struct outgoing take_vector(const struct writer *w, struct coordinate row, ptx_val column,
                                   ptx_val in_tile)
{
    ptx_builder *b = w->b;
    const struct tensor *y = &w->y.tensor;
    struct coordinate at[SIDES] = {row, {column, 0}};
    struct coordinate pixel = at[w->s->pixel_side], channel = at[other_side(w->s->pixel_side)];
    pixel.own = ptx_add(b, w->place->pixel, pixel.own);
    channel.own = ptx_add(b, w->place->channel, channel.own);
    ptx_ptr line = matrix_line(b, &w->y, pixel.own, pixel.more).start;
    ptx_val exists = ptx_and(b, ptx_lt(b, ptx_add(b, pixel.own, ptx_int(pixel.more)), w->y.lines),
                             has_channel(w, ptx_add(b, channel.own, ptx_int(channel.more))));
    ptx_val none = ptx_zero(ptx_vec(w->s->epilogue.type, w->s->vector));
    return (struct outgoing){
        ptx_load_or(b, in_tile, staged_at(w, at[ROWS], at[COLUMNS]), none),
        ptx_and(b, exists, in_tile),
        tensor_step(b, y, tensor_step(b, y, line, AXIS_C, channel.own), AXIS_C,
                    ptx_int(channel.more)),
    };
}

/* Stores a column's vectors in every `apart`th row. */
static void drain_column(const struct writer *w, ptx_val column, ptx_val first_row, int apart)
{
    ptx_builder *b = w->b;
    int rows = w->s->lines[ROWS], passes = (int)ceil_div(rows, apart);
    int unrolled = (int)ceil_div(passes, ceil_div(passes, MOST_UNROLLED));
    bool ragged = rows % (unrolled * apart);
    struct outgoing vectors[MOST_UNROLLED];
    ptx_val turn;
    ptx_for(b, &turn, ptx_int(0), ptx_int(rows), ptx_int(unrolled * apart));
    ptx_val row = ptx_add(b, turn, first_row);
    for (int i = 0; i < unrolled; i++) {
        ptx_val in_tile = ptx_lt(b, ptx_add(b, row, ptx_int(i * apart)), ptx_int(rows));
        vectors[i] = take_vector(w, (struct coordinate){row, i * apart}, column,
                                 ragged ? in_tile : ptx_bool(true));
    }
    for (int i = 0; i < unrolled; i++)
        ptx_store_if(b, vectors[i].exists, vectors[i].to, vectors[i].value);
    ptx_end_for(b);
}

static void drain_tile(const struct writer *w)
{
    ptx_builder *b = w->b;
    const struct writer_spec *s = w->s;
    int vectors = s->lines[COLUMNS] / s->vector, across = (int)min64(vectors, s->threads);
    ptx_val row = ptx_thread_id(b, 0), first = split_by(b, &row, across), vector = first;
    if (s->threads % across)
        ptx_return_if(b, ptx_ge(b, row, ptx_int(s->threads / across)));
    if (vectors > across)
        ptx_for(b, &vector, first, ptx_int(vectors), ptx_int(across));
    drain_column(w, ptx_mul(b, vector, ptx_int(s->vector)), row, s->threads / across);
    if (vectors > across)
        ptx_end_for(b);
}

void write_sums(ptx_builder *b, const struct writer_spec *s, const struct signature *args,
                const struct block_place *place, const struct sums *sums)
{
    struct writer w = {b, s, args, place, arg_matrix(b, args, "y", &s->form, place->group)};
    ptx_section(b, "finish the sums into shared memory");
    stage_sums(&w, sums);
    ptx_barrier(b);
    ptx_section(b, "store the tile");
    drain_tile(&w);
}
