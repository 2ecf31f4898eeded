/* The shared-memory patch kernel, between its generator, its loader and its engine. */
#ifndef PTXGEN_OPS_GEMM_PATCH_KERNEL_H
#define PTXGEN_OPS_GEMM_PATCH_KERNEL_H

#include "ops/gemm/filter_ring.h"
#include "ops/gemm/writer.h"

enum {
    PATCH_ROW_BYTES = 128,
    PATCH_LOADERS = 96, /* threads; the producer warpgroup's last warp loads the filter */
};

struct patch_spec {
    struct tiling tiling;
    struct filter_ring filter;
    struct ring patches;
    struct window window;
    ptx_pad_mode pad_modes[AXES];
    struct writer writer;
    ptx_type math;
    int32_t group_inputs;
    int32_t lead;         /* positions before input column 0, at least the low padding */
    int32_t pixel_vector; /* pixels in a load of one channel; 0: channels last, 16 bytes a load */
    int32_t prefetches;   /* it pays only where loads go through registers, and feed one tap */
    int32_t teams; /* of loaders, which take turns at short patches: 1, or one for each warp */
};

/* Where a tile's patch is to come from. */
struct patch_source {
    struct tile_origin origin;
    ptx_val channel; /* the chunk's first, in its group */
    ptx_val slice;   /* the tap along D */
};

/* The loader threads fill a slot with the argument "patch_length" positions. */
void load_patch(ptx_builder *b, const struct patch_spec *s, const struct signature *args,
                const struct patch_source *source, ptx_ptr slot);

generator_fn generate_patch;

#endif
