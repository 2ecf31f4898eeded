/* Saving generated PTX for people to read. */
#ifndef PTXGEN_DRIVER_DUMP_H
#define PTXGEN_DRIVER_DUMP_H

#include <ptxgen/status.h>

/* Writes DIR/NAME.ptx, creating the folder and its parents if need be. */
ptx_status dump_ptx(const char *dir, const char *name, const char *ptx);

#endif
