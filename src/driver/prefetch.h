/* Compiling kernels on all cores, ahead of the thread that wants them.
 *
 * That thread still gets each in the usual way. It then finds the kernel ready, or waits for it,
 * or compiles it itself. So nothing here can fail: an error comes again where it can be reported.
 */
#ifndef PTXGEN_DRIVER_PREFETCH_H
#define PTXGEN_DRIVER_PREFETCH_H

#include "driver/builtin.h"

struct prefetch;

/* Has room for this many kernels. It may be NULL, which the other functions ignore. */
struct prefetch *prefetch_create(ptx_handle *handle, int capacity);

/* What the source points to must last until prefetch_end. */
void prefetch_add(struct prefetch *prefetch, const struct source *source);

void prefetch_start(struct prefetch *prefetch);

/* Drops the compiles that have not begun, waits for the others, and lets go of the kernels. */
void prefetch_end(struct prefetch *prefetch);

#endif
