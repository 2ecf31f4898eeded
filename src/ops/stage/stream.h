/* Boxes that a persistent block fills and empties over and over.
 *
 * Unlike box_load, a fetch writes every cell, zeros included, and comes in two halves so that the
 * block can compute between them. A box is either planar, with W innermost, or pixel-major, with C
 * innermost as ldmatrix wants it. A planar tensor is transposed on its way into a pixel-major box,
 * and a channels-last one on its way into the planes of box_of; in every other copy the two agree.
 */
#ifndef PTXGEN_OPS_STAGE_STREAM_H
#define PTXGEN_OPS_STAGE_STREAM_H

#include "ops/stage/box.h"

enum { STREAM_MAX_HELD = 64 };

/* Origins along the tensor's vector axis must be multiples of `vector`, as must the extent. A
 * transposed vector has at most 4 bytes. The channels of a planar box, and the pixels of the other
 * kind, start in different banks. */
struct box planar_box(const struct view *view, const int32_t extent[AXES], int vector);
struct box pixel_major_box(const struct view *view, const int32_t extent[AXES], int vector);

int stream_bytes(const struct box *box);

/* How many loads a thread holds in registers during a fetch; none if it goes through cp.async. */
int stream_held(const struct box *box);

/* ---- For generators (sm_80). Coordinates are u32, read as signed. ---- */

struct stream {
    ptx_builder *b;
    const struct box *box;
    struct tensor tensor;
    const ptx_pad_mode *pad_modes; /* NULL for zeros. An axis with one is not read in vectors. */
    ptx_var held[STREAM_MAX_HELD];
};

void stream_open(struct stream *s, ptx_builder *b, const struct box *box, struct tensor tensor);

/* Starts and ends a fetch into the copy of the box that lies `buffer` elements further on. Only a
 * fetch that holds no loads touches the box before it lands. A barrier must follow the landing. */
void stream_fetch(const struct stream *s, const ptx_val origin[AXES], ptx_val buffer);
void stream_land(const struct stream *s, ptx_val buffer);

/* Copies the cells that are inside the tensor. */
void stream_store(ptx_builder *b, const struct box *box, const struct tensor *to,
                  const ptx_val origin[AXES]);

#endif
