/* The TMA unit's way to bring a 16-bit channels-last tensor into the planes of a box (sm_90).
 *
 * It fetches the box pixel by pixel into a transit buffer, with zeros outside the tensor. That
 * takes no registers, and leaves L1 alone, which short runs of channels would otherwise tie up.
 * The block then transposes the buffer into the planes, in matrices of 8 pixels by 8 channels.
 */
#ifndef PTXGEN_OPS_STAGE_TRANSIT_H
#define PTXGEN_OPS_STAGE_TRANSIT_H

#include "ops/stage/box.h"

enum {
    TRANSIT_MATRIX = 8,       /* rows of the box are multiples of this, and start at one */
    TRANSIT_ALIGNMENT = 1024, /* of a buffer */
};

/* Whether the tensor can be fetched in boxes of these extents. */
bool transit_takes(const struct view *view, const int32_t extent[AXES]);

/* Lays the channels of a box_of out for the transposition, once its other pitches are final. */
void transit_spread_channels(struct box *box);

/* What one fetch brings. */
int transit_bytes(const struct box *box);

void step_transit(struct step *step, const char *name, const struct view *view,
                  const struct box *box);

/* ---- For generators ---- */

/* One thread calls this, after it has told the barrier to expect transit_bytes. */
void transit_fetch(ptx_builder *b, ptx_val map, const ptx_val origin[AXES], ptx_ptr buffer,
                   ptx_ptr barrier);

/* The whole block calls this. A barrier must follow. */
void transit_transpose(ptx_builder *b, const struct box *box, ptx_ptr buffer, ptx_val warp,
                       int warps);

#endif
