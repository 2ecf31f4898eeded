/* Writes a warpgroup's sums to the output.
 *
 * They go through shared memory in chunks, each a box of pixels by channels. The chunks take turns
 * in two buffers, so that the warpgroup fills one while the other drains.
 */
#ifndef PTXGEN_OPS_GEMM_WRITER_H
#define PTXGEN_OPS_GEMM_WRITER_H

#include "ops/conv/problem.h"
#include "ops/gemm/flat_pixels.h"
#include "ops/gemm/wgmma_tile.h"

enum {
    WRITER_BUFFERS = 2, /* for each consumer */
    PLANE_CHUNK = 64,   /* pixels */
    MAX_PASSES = 4,     /* of the threads over a chunk */
    MAX_DIRECT_SUMS = 16,
};

enum drain {
    DRAIN_NONE,     /* this tile cannot be written */
    DRAIN_TMA,      /* channels last with no gaps: one store, which the warpgroup need not await */
    DRAIN_PLANES,   /* channels first, in aligned rows: the same, from channels by pixels */
    DRAIN_CHANNELS, /* channels last: 8 channels of a pixel for each thread */
    DRAIN_PIXELS,   /* any strides: a pixel or two for each lane, channel by channel */
    DRAIN_SUMS,     /* no chunks: straight from the registers, where f32 fills whole sectors */
};

/* Part of a spec. */
struct writer {
    struct epilogue epilogue;
    uint32_t drain;
    int32_t chunk_rows, chunk_row_bytes;
    int32_t swizzle;        /* chunk_row_bytes, or 0 */
    int32_t pixel_vector;   /* neighbouring pixels in one store: 1 or 2 */
    int32_t channel_vector; /* and neighbouring channels, for DRAIN_CHANNELS */
    int32_t offset;         /* in dynamic shared memory */
    int32_t staged_bytes;   /* of the buffers, or of whatever a kernel keeps in their place */
    int32_t channels_last;
    int32_t group_outputs;
    int32_t ragged; /* the last tile of a group has too few channels */
};

/* Whether DRAIN_PLANES serves, if the pitch and the columns are multiples of PLANE_CHUNK. */
bool can_drain_planes(const struct conv_problem *p);

/* With `whole_rows`, a chunk spans the tile's channels, which suits counts that are not a multiple
 * of 64. */
struct writer writer_of(const struct conv_problem *p, const struct wgmma_tile *tile,
                        const struct flat_pixels *flat, bool whole_rows);

/* What it stages, then the table of channel terms, then barriers for a twin. */
int writer_shared_bytes(const struct writer *writer, const struct wgmma_tile *tile);

/* Clocks for which a tile keeps its warpgroups from multiplying. */
double writer_clocks(const struct writer *writer, const struct wgmma_tile *tile);

/* The step also needs step_flat_pixels. */
void step_writer(struct step *step, const struct conv_problem *p, const struct writer *writer);

static inline bool drains_by_tma(const struct writer *writer)
{
    return writer->drain == DRAIN_TMA || writer->drain == DRAIN_PLANES;
}

/* What a consumer needs besides its sums. */
static inline int writer_registers(const struct writer *writer)
{
    int own = drains_by_tma(writer) ? 32 : writer->drain == DRAIN_SUMS ? 48 : 40;
    int twin = has_twin(&writer->epilogue) && !drains_by_tma(writer) ? 16 : 0;
    return own + twin + (needs_coordinates(&writer->epilogue) ? 24 : 0);
}

/* A consumer's state while it generates. */
struct writer_state {
    ptx_builder *b;
    const struct signature *args;
    const struct writer *writer;
    const struct wgmma_tile *tile;
    const struct consumer *me;
    ptx_var turn;                 /* counts its chunks */
    ptx_var tabled;               /* the first channel in the table of terms */
    struct channel_terms fetched; /* on its way there */
};

/* All consumers call these in this order, the middle two before and after each tile's products.
 * Shared memory must outlive the stores that read it, which the last one waits for. */
struct writer_state writer_state_of(ptx_builder *b, const struct signature *args,
                                    const struct writer *writer, const struct wgmma_tile *tile,
                                    const struct consumer *me);
void start_writing(const struct writer_state *w);
void prepare_tile(struct writer_state *w, const struct tile_origin *origin);
void write_tile(const struct writer_state *w, const struct tile_origin *origin,
                const ptx_var *sums);
void finish_writing(const struct writer_state *w);

/* ---- For kernels that store sums without write_tile ---- */

/* Comes first, between the products and the stores. */
void renew_terms(const struct writer_state *w, const struct tile_origin *origin);

struct corner {
    ptx_val row, column; /* in the tile */
};

/* Stores a thread's sums, four for each 8 columns, of the 64 rows from this corner. */
void write_sums_at(const struct writer_state *w, const struct tile_origin *origin,
                   struct corner corner, const ptx_val *sums, int count);

/* One or two outputs, along C or W. */
struct neighbours {
    ptx_val pixel, channel; /* of the first, in the tile */
    int axis, count;
    ptx_val sums[2], twin;
};

/* A place in the output, and whether it exists. */
struct target {
    struct tensor y;
    ptx_ptr at;
    ptx_val exists;
};

/* Fetches all their twins, then finishes and stores them. */
void store_neighbours(const struct writer_state *w, const struct tile_origin *origin,
                      struct neighbours *all, const struct target *targets, int count);

/* These take a channel of the tile's group. A target exists if its pixel does. */
ptx_val has_channel(const struct writer_state *w, ptx_val channel);
struct target find_target(const struct writer_state *w, const struct tile_origin *origin,
                          ptx_val position, ptx_val channel);

#endif
