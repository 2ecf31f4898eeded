/* The engines of the weight and bias gradients. Of equal estimates, the earlier row wins. */
#include "ops/conv/engine.h"

extern const struct conv_engine wgrad_window_engine;
extern const struct conv_engine wgrad_tiled_engine;
extern const struct conv_engine wgrad_diagonal_engine;
extern const struct conv_engine wgrad_general_engine;
extern const struct conv_engine bgrad_engine;
extern const struct conv_engine wgrad_wgmma_engine;
extern const struct conv_engine wgrad_thin_engine;
extern const struct conv_engine wgrad_padded_engine;
extern const struct conv_engine wgrad_mma_engine;
extern const struct conv_engine wgrad_fma_engine;

const struct conv_engine *const wgrad_engines[] = {
    /* One input channel in each group */
    &wgrad_window_engine,
    &wgrad_tiled_engine,
    &wgrad_diagonal_engine,
    /* Hopper's tensor cores */
    &wgrad_wgmma_engine,
    /* Any GPU */
    &wgrad_thin_engine,
    &wgrad_mma_engine,
    &wgrad_fma_engine,
    &wgrad_padded_engine,
    &wgrad_general_engine,
    NULL,
};

const struct conv_engine *const bgrad_engines[] = {
    &bgrad_engine,
    NULL,
};
