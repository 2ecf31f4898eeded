/* The engines of the weight and bias gradients. Of equal estimates, the earlier row wins. */
#include "ops/conv/engine.h"

const struct conv_engine *const wgrad_engines[] = {
    NULL,
};

const struct conv_engine *const bgrad_engines[] = {
    NULL,
};
