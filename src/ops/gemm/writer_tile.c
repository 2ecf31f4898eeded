/* Finishing a tile's sums, and moving them into chunks or straight to the output. */
#include "base/util.h"
#include "ops/gemm/writer_parts.h"

enum { CONSUMERS_BARRIER = 8, PAIRS_AT_ONCE = 8, NO_CHANNEL = INT32_MAX };

ptx_val has_channel(const struct writer_state *w, ptx_val channel)
{
    return w->writer->ragged ? ptx_lt(w->b, channel, ptx_int(w->writer->group_outputs))
                             : ptx_bool(true);
}

ptx_val overall_channel(const struct writer_state *w, const struct tile_origin *origin,
                        ptx_val channel)
{
    return ptx_mad(w->b, origin->group, ptx_int(w->writer->group_outputs), channel);
}

struct writer_state writer_state_of(ptx_builder *b, const struct signature *args,
                                    const struct writer *writer, const struct wgmma_tile *tile,
                                    const struct consumer *me)
{
    return (struct writer_state){
        b, args, writer, tile, me, ptx_var_new(b, ptx_u32(0)), ptx_var_new(b, ptx_u32(NO_CHANNEL))};
}

/* ---- The epilogue ---- */

static struct term_table table_of(const struct writer_state *w, const struct tile_origin *origin)
{
    return (struct term_table){w->writer->offset + w->writer->staged_bytes, tile_channels(w->tile),
                               w->tile->consumers * WARPGROUP,
                               overall_channel(w, origin, origin->channel)};
}

/* A block's tiles mostly have the same channels, and then it fills the table once. */
static ptx_val is_stale(const struct writer_state *w, struct term_table table)
{
    return ptx_ne(w->b, table.first, ptx_get(w->b, w->tabled));
}

void renew_terms(const struct writer_state *w, const struct tile_origin *origin)
{
    ptx_builder *b = w->b;
    struct term_table table = table_of(w, origin);
    if (!channel_term_count(&w->writer->epilogue))
        return;
    ptx_if(b, is_stale(w, table));
    ptx_named_barrier(b, ptx_int(CONSUMERS_BARRIER), table.threads);
    fill_term_table(b, w->args, &w->writer->epilogue, table, w->fetched);
    ptx_named_barrier(b, ptx_int(CONSUMERS_BARRIER), table.threads);
    ptx_set(b, w->tabled, table.first);
    ptx_end_if(b);
}

/* The first tile's terms arrive with its first operands, so there is time to put them away. */
static void request_terms(struct writer_state *w, const struct tile_origin *origin)
{
    ptx_builder *b = w->b;
    struct term_table table = table_of(w, origin);
    w->fetched = fetch_terms(b, w->args, &w->writer->epilogue, table, is_stale(w, table));
    ptx_if(b, ptx_eq(b, ptx_get(b, w->tabled), ptx_int(NO_CHANNEL)));
    renew_terms(w, origin);
    ptx_end_if(b);
}

static ptx_val finish_run(const struct writer_state *w, const struct tile_origin *origin,
                          const struct neighbours *n)
{
    ptx_builder *b = w->b;
    const struct epilogue *epilogue = &w->writer->epilogue;
    struct channel_terms terms[2];
    struct flat_pixel pixel = {0};
    read_term_table(b, epilogue, table_of(w, origin), n->channel, n->axis == AXIS_C ? n->count : 1,
                    terms);
    if (needs_coordinates(epilogue)) {
        pixel = locate_pixel(b, w->args, ptx_add(b, origin->pixel, n->pixel));
        pixel.at[AXIS_C] = overall_channel(w, origin, ptx_add(b, origin->channel, n->channel));
    }
    struct outputs outputs = outputs_at(pixel.at, n->axis, n->count, terms);
    outputs.sums[0] = n->sums[0];
    outputs.sums[1] = n->sums[1];
    outputs.twin = n->twin;
    return epilogue_finish(b, w->args, epilogue, &outputs);
}

/* Neighbouring positions may lie in different rows, so each finds its own coordinates. */
static ptx_val finish_neighbours(const struct writer_state *w, const struct tile_origin *origin,
                                 const struct neighbours *n)
{
    ptx_builder *b = w->b;
    if (n->axis == AXIS_C || !needs_coordinates(&w->writer->epilogue))
        return finish_run(w, origin, n);
    ptx_val values[2];
    for (int i = 0; i < n->count; i++) {
        struct neighbours one = {
            ptx_add(b, n->pixel, ptx_int(i)), n->channel, AXIS_W, 1, {n->sums[i]}};
        if (has_twin(&w->writer->epilogue))
            one.twin = ptx_lane(b, n->twin, i);
        values[i] = finish_run(w, origin, &one);
    }
    return ptx_pack(b, values, n->count);
}

/* From a thread's sum i, in the order of ptx_wgmma, of the part at this row and column. */
static struct neighbours neighbours_at(const struct writer_state *w, struct corner corner, int i,
                                       int count)
{
    ptx_builder *b = w->b;
    ptx_val row = ptx_add(b, ptx_add(b, corner.row, w->me->row), ptx_int(i / 2 % 2 * 8));
    ptx_val column =
        ptx_add(b, ptx_add(b, corner.column, w->me->column), ptx_int(i / 4 * 8 + i % 2));
    return w->tile->channels_on_rows ? (struct neighbours){column, row, AXIS_W, count}
                                     : (struct neighbours){row, column, AXIS_C, count};
}

/* ---- Through chunks ---- */

/* The swizzle flips the 16-byte unit by the number of the 128-byte line. */
ptx_ptr chunk_at(const struct writer_state *w, const struct chunk *chunk, ptx_val row, ptx_val byte)
{
    ptx_builder *b = w->b;
    ptx_val start = ptx_mul(b, row, ptx_int(w->writer->chunk_row_bytes));
    if (!w->writer->swizzle)
        return ptx_at(b, ptx_at(b, chunk->buffer, start), byte);
    ptx_val flip = ptx_and(b, ptx_shr(b, start, ptx_int(3)), ptx_int(w->writer->swizzle - 16));
    return ptx_at(b, chunk->buffer, ptx_add(b, start, ptx_xor(b, byte, flip)));
}

/* Pairs of sums 2j and 2j+1 are the upper and lower 8x8 matrix of column group j. This is the row
 * that a lane points at, for `count` such matrices. */
static ptx_ptr matrix_row(const struct writer_state *w, const struct chunk *chunk, int group,
                          int count)
{
    ptx_builder *b = w->b;
    ptx_val lane = w->me->lane, second = count == 4 ? ptx_shr(b, lane, ptx_int(4)) : ptx_u32(0);
    if (!is_transposed(w->writer, w->tile)) {
        ptx_val pixel = ptx_mad(b, w->me->warp, ptx_int(16), ptx_and(b, lane, ptx_int(15)));
        return chunk_at(w, chunk, pixel,
                        ptx_mad(b, second, ptx_int(16), ptx_int((int64_t)16 * group)));
    }
    ptx_val pixel = ptx_mad(b, second, ptx_int(8), ptx_and(b, lane, ptx_int(7)));
    ptx_val lower = ptx_and(b, ptx_shl(b, lane, ptx_int(1)), ptx_int(16));
    ptx_ptr first = chunk_at(w, chunk, pixel, ptx_mad(b, w->me->warp, ptx_int(32), lower));
    return ptx_at(b, first, ptx_int((int64_t)group * 8 * w->writer->chunk_row_bytes));
}

static ptx_ptr float_pair(const struct writer_state *w, const struct chunk *chunk, int pair)
{
    ptx_builder *b = w->b;
    ptx_val byte = ptx_mad(b, w->me->column, ptx_int(4), ptx_int((int64_t)pair / 2 * 32));
    ptx_ptr at = ptx_at(b, chunk_at(w, chunk, w->me->row, byte),
                        ptx_int((int64_t)pair % 2 * 8 * w->writer->chunk_row_bytes));
    return ptx_as(at, PTX_F32);
}

static ptx_val twin_pair(const struct writer_state *w, const struct chunk *chunk, int pair)
{
    ptx_builder *b = w->b;
    ptx_type type = w->writer->epilogue.type;
    if (type == PTX_F32)
        return ptx_load_vec(b, float_pair(w, chunk, pair), 2);
    int first = pair - pair % 4, count = (int)min64(chunk->columns / 4 - first, 4);
    ptx_val matrices = ptx_ldmatrix(b, matrix_row(w, chunk, first / 2, count), count,
                                    is_transposed(w->writer, w->tile));
    return ptx_bitcast(b, ptx_lane(b, matrices, pair % 4), ptx_vec(type, 2));
}

static ptx_val finish_pair(const struct writer_state *w, const struct chunk *chunk,
                           const ptx_var *sums, int pair)
{
    struct neighbours n = neighbours_at(w, chunk->corner, 2 * pair, 2);
    for (int e = 0; e < 2; e++)
        n.sums[e] = ptx_get(w->b, sums[chunk->first_sum + 2 * pair + e]);
    if (has_twin(&w->writer->epilogue))
        n.twin = twin_pair(w, chunk, pair);
    return finish_neighbours(w, chunk->origin, &n);
}

static void stage_pairs(const struct writer_state *w, const struct chunk *chunk,
                        const ptx_var *sums, int first, int count)
{
    ptx_builder *b = w->b;
    ptx_val pairs[PAIRS_AT_ONCE];
    bool is_float = w->writer->epilogue.type == PTX_F32;
    for (int i = 0; i < count; i++)
        pairs[i] = finish_pair(w, chunk, sums, first + i);
    for (int i = 0; is_float && i < count; i++)
        ptx_store(b, float_pair(w, chunk, first + i), pairs[i]);
    for (int i = 0; !is_float && i < count; i += 4) {
        int matrices = (int)min64(count - i, 4);
        ptx_stmatrix(b, matrix_row(w, chunk, (first + i) / 2, matrices),
                     ptx_pack(b, pairs + i, matrices), is_transposed(w->writer, w->tile));
    }
}

/* No load from shared memory passes a store, which bounds the registers of terms and twins. */
static void fill_chunk(const struct writer_state *w, const struct chunk *chunk, const ptx_var *sums)
{
    int count = chunk->columns / 4;
    for (int first = 0; first < count; first += PAIRS_AT_ONCE)
        stage_pairs(w, chunk, sums, first, (int)min64(count - first, PAIRS_AT_ONCE));
}

static int count_chunks(const struct writer_state *w)
{
    return w->tile->blocks * (int)ceil_div(w->tile->columns, chunk_columns(w->writer, w->tile));
}

/* Transposed, a last short chunk moves back and writes some outputs twice. */
static struct chunk chunk_of(const struct writer_state *w, const struct tile_origin *origin,
                             int index)
{
    ptx_builder *b = w->b;
    int columns = w->tile->columns, width = chunk_columns(w->writer, w->tile);
    int in_block = count_chunks(w) / w->tile->blocks, block = index / in_block;
    int first = index % in_block * width;
    bool on_rows = w->tile->channels_on_rows;
    if (is_transposed(w->writer, w->tile))
        first = (int)min64(first, columns - width);
    struct corner corner = {ptx_add(b, w->me->first_row, ptx_int((int64_t)block * BLOCK_ROWS)),
                            ptx_add(b, w->me->first_column, ptx_int(first))};
    ptx_val turn = ptx_add(b, ptx_get(b, w->turn), ptx_int(index));
    return (struct chunk){
        origin,
        (block * columns + first) / 2,
        (int)min64(width, columns - first),
        corner,
        .pixel = ptx_add(b, origin->pixel, on_rows ? corner.column : corner.row),
        .channel = ptx_add(b, origin->channel, on_rows ? corner.row : corner.column),
        .turn = turn,
        .buffer = ptx_at(b, shared_bytes(b, w->writer->offset),
                         ptx_mul(b, buffer_index(w, turn), ptx_int(chunk_bytes(w->writer)))),
    };
}

/* A twin that threads fetch is read before the chunk ahead is stored, which may overlap it. */
static void write_chunks(const struct writer_state *w, const struct tile_origin *origin,
                         const ptx_var *sums)
{
    int count = count_chunks(w);
    bool by_tma = loads_twin_by_tma(w->writer);
    bool by_threads = has_twin(&w->writer->epilogue) && !by_tma;
    struct held_twin held;
    if (by_threads)
        fetch_twin(w, chunk_of(w, origin, 0), &held);
    for (int i = 0; i < count; i++) {
        struct chunk chunk = chunk_of(w, origin, i);
        if (by_tma)
            await_twin(w, &chunk);
        if (by_threads)
            land_twin(w, &chunk, &held);
        fill_chunk(w, &chunk, sums);
        if (by_threads && i + 1 < count)
            fetch_twin(w, chunk_of(w, origin, i + 1), &held);
        drain_chunk(w, &chunk);
        if (by_tma && i + WRITER_BUFFERS < count)
            request_twin(w, chunk_of(w, origin, i + WRITER_BUFFERS));
    }
    ptx_set(w->b, w->turn, ptx_add(w->b, ptx_get(w->b, w->turn), ptx_int(count)));
}

/* ---- Straight from the registers ---- */

void store_neighbours(const struct writer_state *w, const struct tile_origin *origin,
                      struct neighbours *all, const struct target *targets, int count)
{
    for (int i = 0; i < count; i++)
        all[i].twin = epilogue_twin(w->b, w->args, &w->writer->epilogue, targets[i].at,
                                    targets[i].exists, all[i].count);
    for (int i = 0; i < count; i++)
        ptx_store_if(w->b, targets[i].exists, targets[i].at, finish_neighbours(w, origin, &all[i]));
}

void write_sums_at(const struct writer_state *w, const struct tile_origin *origin,
                   struct corner corner, const ptx_val *sums, int count)
{
    ptx_builder *b = w->b;
    struct neighbours all[MAX_DIRECT_SUMS];
    struct target targets[MAX_DIRECT_SUMS];
    int vector = w->writer->pixel_vector;
    for (int i = 0; i < count / vector; i++) {
        all[i] = neighbours_at(w, corner, i * vector, vector);
        for (int e = 0; e < vector; e++)
            all[i].sums[e] = sums[i * vector + e];
        ptx_val channel = ptx_add(b, origin->channel, all[i].channel);
        targets[i] = find_target(w, origin, ptx_add(b, origin->pixel, all[i].pixel), channel);
        targets[i].exists = ptx_and(b, targets[i].exists, has_channel(w, channel));
    }
    store_neighbours(w, origin, all, targets, count / vector);
}

static void write_directly(const struct writer_state *w, const struct tile_origin *origin,
                           const ptx_var *sums)
{
    ptx_builder *b = w->b;
    int in_block = w->tile->columns / 2;
    int batch = has_twin(&w->writer->epilogue) ? MAX_DIRECT_SUMS * w->writer->pixel_vector / 2 : 4;
    for (int first = 0, count = 0; first < tile_sums(w->tile); first += count) {
        ptx_val values[MAX_DIRECT_SUMS];
        count = (int)min64(batch, in_block - first % in_block);
        for (int i = 0; i < count; i++)
            values[i] = ptx_get(b, sums[first + i]);
        struct corner corner = {
            ptx_add(b, w->me->first_row, ptx_int((int64_t)first / in_block * BLOCK_ROWS)),
            ptx_add(b, w->me->first_column, ptx_int((int64_t)first % in_block * 2))};
        write_sums_at(w, origin, corner, values, count);
    }
}

/* ---- A tile ---- */

void prepare_tile(struct writer_state *w, const struct tile_origin *origin)
{
    int requested = loads_twin_by_tma(w->writer) ? (int)min64(count_chunks(w), WRITER_BUFFERS) : 0;
    for (int i = 0; i < requested; i++)
        request_twin(w, chunk_of(w, origin, i));
    if (has_twin(&w->writer->epilogue) && !requested)
        prefetch_twin(w, origin);
    if (channel_term_count(&w->writer->epilogue))
        request_terms(w, origin);
}

void write_tile(const struct writer_state *w, const struct tile_origin *origin, const ptx_var *sums)
{
    renew_terms(w, origin);
    (w->writer->drain == DRAIN_SUMS ? write_directly : write_chunks)(w, origin, sums);
}
