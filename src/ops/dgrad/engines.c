/* The data gradient's own engines. Of equal estimates, the earlier row wins. */
#include "ops/conv/engine.h"

const struct conv_engine *const dgrad_engines[] = {
    NULL,
};
