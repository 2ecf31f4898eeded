/* Public structs start with their size and only grow. These two copy them across the boundary,
 * whichever release the caller was compiled against. */
#ifndef PTXGEN_BASE_SIZED_H
#define PTXGEN_BASE_SIZED_H

#include <ptxgen/status.h>

#include <stddef.h>

/* Copies the caller's struct to ours, zero-extending a shorter one. A longer one is refused unless
 * its unknown tail is zero. `what` names the struct in messages. */
ptx_status sized_read(void *ours, size_t our_size, const void *theirs, const char *what);

/* Copies ours to the caller's, zeroing fields that we do not know, and sets its struct_size. */
void sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size);

#endif
