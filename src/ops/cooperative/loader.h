/* Moves an operand from its matrix to a ring of tiles in shared memory, one step of the reduction
 * at a time. */
#ifndef PTXGEN_OPS_COOPERATIVE_LOADER_H
#define PTXGEN_OPS_COOPERATIVE_LOADER_H

#include "ops/cooperative/matrix.h"
#include "ops/cooperative/tile.h"

enum { MAX_COPIES = 32, TERM_TABLE_ENTRY_BYTES = 32 };

/* Which way neighbouring lanes go: the way that the matrix is contiguous. */
enum walk { ALONG_TERMS, ALONG_LINES };

/* Part of a spec. */
struct loader_spec {
    struct matrix_form form;
    struct shared_tile tile;
    int32_t walk;
    int32_t vector; /* elements of one copy, along the tile's rows */
    int32_t line_threads, term_threads;
    int32_t passes, run; /* a thread copies `run` neighbouring vectors of each of `passes` lines */
    int32_t sure_lines;  /* so many of every tile's lines exist */
    int32_t async;       /* by cp.async; else through registers */
    int32_t slots, ahead;
    int32_t offset, table_offset; /* in shared memory */
};

struct loader_request {
    enum walk walk;
    int lines, depth, threads;
    bool has_async;
};

/* Shares a tile out among the threads; false if it cannot be. Leaves the swizzle and the ring. */
bool loader_plan(struct loader_spec *s, const struct matrix_view *m, struct loader_request request);

/* Whether the terms' parts come from a table, of TERM_TABLE_ENTRY_BYTES for each term of a step.
 * A barrier must then follow loader_start, and part each loader_fetch from the next. */
static inline bool loader_has_table(const struct loader_spec *s)
{
    bool has_corners = s->form.transposed && s->form.pad_mode != PTX_PAD_ZEROS;
    return s->run > 1 && window_taps(&s->form.window) > 1 && !has_corners;
}

struct loader {
    const struct loader_spec *s;
    struct matrix matrix;
    ptx_val line, term; /* the thread's first, within a tile */
    struct line lines[MAX_COPIES];
    ptx_var held[MAX_COPIES];
};

void loader_start(ptx_builder *b, struct loader *loader, const struct loader_spec *s,
                  const struct matrix *matrix, ptx_val first_line);

/* Starts to read a step's tile. Steps come in order, and those past the last read as zeros. */
void loader_fetch(ptx_builder *b, struct loader *loader, ptx_val step);

/* Stores what the last fetch left in registers, if anything. */
void loader_deposit(ptx_builder *b, const struct loader *loader, ptx_val step);

/* Where a step's tile is. */
ptx_ptr loader_slot(ptx_builder *b, const struct loader_spec *s, ptx_val step);

#endif
