/* What the driver hands to the machine: one launch, already checked against the GPU's limits. */
#ifndef SIM_LAUNCH_H
#define SIM_LAUNCH_H

#include "program.h"
#include "ranges.h"

typedef struct {
    const Kernel *kernel;
    Dim3 grid, block, cluster;
    uint32_t dynamic_shared;
    bool overlaps; /* on a GPU, the launch ahead of it may still be running */
    uint8_t *parameters;
    const Ranges *memory; /* must not change during the launch */
    unsigned sm_count;
    uint64_t seed;
    double timeout; /* the seconds that one cluster may take */
} Launch;

/* Runs the grid to its end, or to its first fault. */
bool launch_run(const Launch *launch, Failure *failure);

#endif
