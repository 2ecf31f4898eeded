/* The Fourier transform of one block's tile, which every FFT kernel is built round. */
#ifndef PTXGEN_OPS_FFT_TRANSFORM_H
#define PTXGEN_OPS_FFT_TRANSFORM_H

#include "ops/fft/butterfly.h"
#include "ops/plan/view.h"

enum { MAX_PASSES = 6 };

/* Part of a spec. The radices of the passes along H multiply to the tile's height, and those of
 * the passes along W, which follow, to its width. */
struct transform {
    ptx_type type;
    int32_t passes, h_passes;
    int32_t radix[MAX_PASSES];
    int32_t half_bins;      /* frequency k is k + 1/2 cycles a tile, along both axes */
    int32_t channels;       /* transformed side by side; a power of two */
    int32_t channels_inner; /* the tensor that the first pass meets has its channels adjacent */
    int32_t threads, resident;
};

int transform_length(const struct transform *t, int axis);
int transform_points(const struct transform *t);
int transform_shared_bytes(const struct transform *t);

static inline int point_bytes(const struct transform *t)
{
    return 2 * ptx_type_size(t->type);
}

/* The points of one channel between those of a butterfly. */
int pass_stride(const struct transform *t, int pass);

/* Whether a later pass goes along the same axis. */
bool pass_has_twiddles(const struct transform *t, int pass);

/* What a thread holds. In the first pass, point m is element index + m * pass_stride of the tile,
 * row by row. In the last, it is entry index * radix + m of the spectrum, whose order is that of
 * the frequencies with their digits reversed. */
struct butterfly {
    ptx_val channel, index;
    int radix;
    struct point points[MAX_RADIX];
};

typedef void port_fn(const void *kernel, struct butterfly *butterfly);

/* A tile enters through `read` and leaves through `write`; either may be NULL, and then that half
 * of the round trip is left out. `spectrum` meets it in between. Nothing is scaled. */
struct ports {
    const void *kernel;
    port_fn *read, *spectrum, *write;
};

void transform_tile(ptx_builder *b, const struct transform *t, const struct ports *ports);

#endif
