/* A box of a tensor, held in shared memory as planes of rows, and a block's copies to and from it.
 *
 * Rows in the box are always 16-byte aligned, and W is always innermost, whatever the tensor's
 * alignment and layout. Copies use the widest accesses that the tensor allows, and transpose a
 * channels-last one on the way. A kernel that computes from a box thus needs no border cases.
 */
#ifndef PTXGEN_OPS_STAGE_BOX_H
#define PTXGEN_OPS_STAGE_BOX_H

#include "ops/plan/view.h"

#include <ptxgen/conv.h>

enum { BOX_MAX_TRIPS = 64 };

/* Part of a spec. In shared memory the axes nest as C, N, D, H, W. */
struct box {
    ptx_type type;
    int32_t offset; /* in dynamic shared memory, in bytes */
    int32_t extent[AXES];
    int32_t pitch[AXES];      /* in elements */
    int32_t skew, skew_every; /* added once in so many channels, to spread a warp over the banks */
    int32_t vector_axis;      /* W, or C for a channels-last tensor */
    int32_t unit[AXES];       /* what a thread copies on one trip */
    int32_t threads[AXES], trips[AXES];
};

int box_vector_axis(const struct view *view);

/* The axes in the order of a dense tensor of that layout, innermost first. */
static inline int box_copy_axis(const struct box *box, int level)
{
    return axis_at_level(box->vector_axis == AXIS_C, level);
}

/* A box with no padding, copied in vectors of `vector` elements. Its origins along the vector axis
 * must be multiples of that, and along W of unit[AXIS_W]. */
struct box box_of(const struct view *view, const int32_t extent[AXES], int vector);

/* Spreads the copy over a block. At most `span` cells of each axis are ever inside the tensor. */
void box_assign_threads(struct box *box, const int32_t span[AXES], int threads);

/* A warp's accesses of `bytes` each, to a grid of `count` cells that lie `step` apart, W first. */
struct box_access {
    int32_t count[AXES], step[AXES];
    int32_t bytes;
};

/* Pads the pitches against bank conflicts, and gives how many times slower the accesses remain. */
double box_pad(struct box *box, const struct box_access *access);

int box_bytes(const struct box *box);
int box_trips(const struct box *box);

/* The bytes of a box that are inside its tensor, and how many of them lie side by side there. */
struct box_footprint {
    double bytes, run;
};
struct box_footprint box_footprint(const struct box *box, const struct view *view);

/* Whether a load goes through cp.async, and so needs box_await. */
bool box_loads_async(const struct box *box, int sm);

/* ---- For generators. Coordinates are u32, read as signed. ---- */

ptx_ptr box_at(ptx_builder *b, const struct box *box, const ptx_val cell[AXES]);

/* Copies the cells that are inside the tensor, and leaves the rest as they are. */
void box_load(ptx_builder *b, const struct box *box, const struct tensor *from,
              const ptx_val origin[AXES]);
void box_store(ptx_builder *b, const struct box *box, const struct tensor *to,
               const ptx_val origin[AXES]);

/* The padding of a tensor, which reaches from `low` before its start up to the coordinate `end`. */
struct box_border {
    const struct tensor *from;
    const ptx_val *origin;
    const ptx_pad_mode *modes;
    const int32_t *low;
    ptx_val end[AXES];
};

/* After box_load, the whole block fills the cells of any padding that is not zeros. */
void box_load_border(ptx_builder *b, const struct box *box, const struct box_border *border,
                     int threads);

/* Waits for this thread's loads. A barrier must follow. */
void box_await(ptx_builder *b, const struct box *box);

/* A block of `threads` zeroes the first `bytes` of dynamic shared memory, a multiple of 16. */
void clear_shared(ptx_builder *b, int bytes, int threads);

#endif
