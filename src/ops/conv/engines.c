/* The table of engines. Of equal estimates, the earlier row wins. */
#include "ops/conv/engine.h"

extern const struct conv_engine depthwise_window_engine;
extern const struct conv_engine depthwise_staged_engine;
extern const struct conv_engine depthwise_tiled_engine;
extern const struct conv_engine depthwise_banded_engine;
extern const struct conv_engine depthwise_paired_engine;
extern const struct conv_engine pointwise_wgmma_engine;
extern const struct conv_engine pointwise_patch_engine;
extern const struct conv_engine implicit_wgmma_engine;
extern const struct conv_engine patch_wgmma_engine;
extern const struct conv_engine pointwise_split_engine;
extern const struct conv_engine implicit_split_engine;
extern const struct conv_engine pointwise_mma_engine;
extern const struct conv_engine implicit_mma_engine;
extern const struct conv_engine pointwise_fma_engine;
extern const struct conv_engine implicit_fma_engine;
extern const struct conv_engine im2col_engine;
extern const struct conv_engine thin_gather_engine;
extern const struct conv_engine thin_matrix_engine;
extern const struct conv_engine winograd_engine;
extern const struct conv_engine general_engine;
extern const struct conv_engine fft_depthwise_engine;
extern const struct conv_engine fft_dense_engine;

const struct conv_engine *const conv_engines[] = {
    /* One input channel in each group */
    &depthwise_window_engine,
    &depthwise_staged_engine,
    &depthwise_tiled_engine,
    &depthwise_banded_engine,
    &depthwise_paired_engine,
    /* Hopper's tensor cores */
    &pointwise_wgmma_engine,
    &pointwise_patch_engine,
    &implicit_wgmma_engine,
    &patch_wgmma_engine,
    &pointwise_split_engine,
    &implicit_split_engine,
    /* Any GPU */
    &pointwise_mma_engine,
    &implicit_mma_engine,
    &pointwise_fma_engine,
    &implicit_fma_engine,
    &im2col_engine,
    &thin_gather_engine,
    &thin_matrix_engine,
    &winograd_engine,
    &general_engine,
    &fft_depthwise_engine,
    &fft_dense_engine,
    NULL,
};
