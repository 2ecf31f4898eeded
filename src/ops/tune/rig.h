/* The tensors on which one problem's candidates are checked and timed. */
#ifndef PTXGEN_OPS_TUNE_RIG_H
#define PTXGEN_OPS_TUNE_RIG_H

#include "ops/plan/plan.h"
#include "ops/plan/profile.h"

/* Copies of one tensor, gaps included, each `pitch` bytes after the last. */
struct rig_buffer {
    char *data;
    int64_t pitch, lead; /* element zero is `lead` bytes into its copy */
};

struct rig {
    ptx_handle *handle;
    const struct profile *profile;
    bool is_simulated;
    void *stream;
    int sets; /* of copies */
    struct rig_buffer buffers[ROLE_COUNT];
    void *expected, *extremes;
};

/* Fills the inputs with random values. The rig must be closed even after a failure. */
ptx_status rig_open(struct rig *rig, ptx_handle *handle, const struct profile *profile,
                    uint64_t workspace_bytes);

/* Passes on a failure, or else gives its own status. */
ptx_status rig_close(struct rig *rig, ptx_status status);

/* Takes this plan's result as the right one. */
ptx_status rig_expect(struct rig *rig, const ptx_plan *plan);

ptx_status rig_check(struct rig *rig, const ptx_plan *plan, bool *agrees);

/* The time of a run. Plans that are to be compared are given the same `expected_us`. */
ptx_status rig_time(const struct rig *rig, const ptx_plan *plan, double expected_us,
                    double *microseconds);

#endif
