#ifndef PTXGEN_BASE_TYPES_H
#define PTXGEN_BASE_TYPES_H

#include <ptxgen/types.h>

struct architecture {
    int sm;
    int ptx_version; /* the first that has this target: 78 is 7.8 */
    int sm_count;    /* of a typical GPU */
    int kib_per_block, kib_per_sm;
    int gigabytes_per_s;
};

/* The latest architecture whose PTX runs on this SM version; NULL below sm_70. */
const struct architecture *architecture_for(int sm);

#endif
