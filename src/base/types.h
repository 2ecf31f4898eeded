#ifndef PTXGEN_BASE_TYPES_H
#define PTXGEN_BASE_TYPES_H

#include <ptxgen/types.h>

#include <stdbool.h>

struct architecture {
    int sm;
    int ptx_version; /* the first that has this target: 78 is 7.8 */
    int sm_count;    /* of a typical GPU */
    int kib_per_block, kib_per_sm;
    int gigabytes_per_s;
};

/* The latest architecture whose PTX runs on this SM version; NULL below sm_70. */
const struct architecture *architecture_for(int sm);

/* What a language's API promises on every device. */
struct language_facts {
    const char *name;
    int32_t threads, shared_bytes; /* of a block */
    int32_t wave;                  /* threads that run together, where that is known */
    int32_t buffers;
    uint32_t blocks; /* along one axis of the grid */
    bool has_f64, has_long_integers;
    bool has_addresses; /* a buffer may be passed as a pointer into its middle */
};

/* NULL if it is no ptx_language. */
const struct language_facts *language_facts(uint32_t language);

#endif
