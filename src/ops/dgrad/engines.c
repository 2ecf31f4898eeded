/* The data gradient's own engines. Of equal estimates, the earlier row wins. */
#include "ops/conv/engine.h"

extern const struct conv_engine dgrad_merged_engine;
extern const struct conv_engine dgrad_general_engine;

const struct conv_engine *const dgrad_engines[] = {
    &dgrad_merged_engine,
    &dgrad_general_engine,
    NULL,
};
