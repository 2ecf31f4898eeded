/* Bulk copies of a contiguous run of a tensor, which may start and end at any address (sm_90).
 *
 * The run lies in shared memory as it does in the tensor, and as far past a multiple of 16 bytes.
 * The TMA unit moves all its whole vectors, and the first warp the elements at its two ends.
 */
#ifndef PTXGEN_OPS_STAGE_RUN_H
#define PTXGEN_OPS_STAGE_RUN_H

#include "ops/plan/view.h"

/* The shared memory that a run of so many elements needs, a multiple of 16. */
int64_t run_bytes(ptx_type type, int64_t elements);

/* ---- For generators ---- */

struct run {
    ptx_ptr global, shared;
    ptx_val length; /* in elements, a u32 */
    ptx_ptr base;   /* where the tensor's element zero would lie in shared memory */
};

/* The run that starts at `first`, to be held in `room`, which is aligned to 16 bytes. */
struct run run_of(ptx_builder *b, const struct tensor *tensor, const ptx_val first[AXES],
                  ptx_val length, ptx_ptr room);

/* The whole block calls these. A load ends with run_await, on the same barrier, which serves once.
 * A store starts by waiting for the block's writes, and must be the last thing that it does. */
void run_load(ptx_builder *b, const struct run *run, ptx_ptr barrier);
void run_await(ptx_builder *b, const struct run *run, ptx_ptr barrier);
void run_store(ptx_builder *b, const struct run *run);

#endif
