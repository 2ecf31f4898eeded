/* A matrix kernel numbers the output's pixels in one flat run: along a row, then through rows,
 * strips, slices and images. The patch kernel leaves gaps after rows and images, where its inputs
 * need padding, and may cut wide images into strips. */
#ifndef PTXGEN_OPS_GEMM_FLAT_PIXELS_H
#define PTXGEN_OPS_GEMM_FLAT_PIXELS_H

#include "ops/plan/view.h"

struct flat_pixels {
    int64_t pitch, rows; /* positions in a row, and rows in a strip, gaps included */
    int64_t strips, strip_width;
    bool may_be_cut; /* if not, the kernel takes only one strip */
};

/* With no gaps. */
struct flat_pixels flat_pixels_of(const struct view *y);

int64_t flat_positions(const struct flat_pixels *flat, const struct view *y);
void step_flat_pixels(struct step *step, const struct flat_pixels *flat, const struct view *y);

struct flat_pixel {
    ptx_val at[AXES]; /* output coordinates, past the tensor's end in a gap; channel 0 */
    ptx_val in_strip; /* false in the gap between two strips */
};

struct flat_pixel locate_pixel(ptx_builder *b, const struct signature *args, ptx_val position);

#endif
