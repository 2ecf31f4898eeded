/* Small pieces of work that between them take each path through planning, running and tuning. */
#ifndef PTXGEN_TESTS_PLANNER_ERRANDS_H
#define PTXGEN_TESTS_PLANNER_ERRANDS_H

#include "support/device.h"

enum { ERRAND_COUNT = 8, ERRAND_BUFFER_BYTES = 1 << 16 };

/* What an errand works with, and the hash of any text that it makes. */
struct bench {
    ptx_handle *handle;
    ptx_buffers buffers;
    uint64_t text_hash;
};

/* `run` asserts nothing, so any thread may call it. */
struct errand {
    const char *name;
    ptx_status (*run)(struct bench *bench);
};

extern const struct errand errands[ERRAND_COUNT];

/* Gives the bench buffers of its own, which any handle on the simulator can use. */
void bench_open(struct bench *bench, ptx_handle *handle);
void bench_close(struct bench *bench, ptx_handle *handle);

/* A hash of all that errands have made since the last call. */
uint64_t bench_take_result(struct bench *bench, ptx_handle *handle);

#endif
