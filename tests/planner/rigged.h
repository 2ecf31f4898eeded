/* Convolution with an engine whose faults and estimates are known, for tests of tuning. */
#ifndef PTXGEN_TESTS_PLANNER_RIGGED_H
#define PTXGEN_TESTS_PLANNER_RIGGED_H

#include "conv/problems.h"
#include "support/device.h"

/* A config runs the general engine, and then a kernel of as many warps as its number. */
enum rigged_config {
    RIGGED_FAVOURITE = 1, /* has the lowest estimate */
    RIGGED_SECOND,
    RIGGED_THIRD,
    RIGGED_HUNGRY,   /* needs a workspace */
    RIGGED_LOOSE,    /* is ruled out by PTX_CONV_STRICT */
    RIGGED_SKEWED,   /* is off by a sixteenth in one output */
    RIGGED_POISONED, /* leaves a NaN in one output */
    RIGGED_BROKEN,   /* does not compile */
    RIGGED_CONFIGS,
};

ptx_conv_desc rigged_problem(void);

/* The simulator, posing as a GPU on which this config is the fastest by a twentieth. */
ptx_handle *rigged_handle(const char *tuning_file, enum rigged_config fastest);

/* The first timing of this config alone comes out as the best of all. */
void rig_lucky_timing(enum rigged_config lucky);

/* Tunes one problem with PTX_TUNE_ALL, unless the options say otherwise. */
ptx_status rigged_tune(ptx_handle *handle, const ptx_conv_desc *desc,
                       const ptx_plan_options *options);

/* The config that a plan takes; 0 for another engine. */
int rigged_choice(ptx_handle *handle, const ptx_conv_desc *desc);

#endif
