/* Special registers such as %tid.x. The reader numbers them, and a warp fills them as it starts. */
#ifndef SIM_SPECIAL_H
#define SIM_SPECIAL_H

#include "program.h"

/* Returns -1 for any other name. */
int special_named(const char *name, size_t length);
int special_least_sm(int special);
void special_fill(const Warp *w, int special, uint32_t row[WARP_SIZE]);

#endif
