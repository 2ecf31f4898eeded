/* Builds, assembles and runs small kernels that read one buffer and write another. */
#ifndef PTXGEN_TESTS_BUILDER_HARNESS_H
#define PTXGEN_TESTS_BUILDER_HARNESS_H

#include "base/util.h"
#include "support/shard.h"

enum { WARP = 32 };

/* The two parameters of every kernel here. */
ptx_ptr input(ptx_builder *b, ptx_type element);
ptx_ptr output(ptx_builder *b, ptx_type element);

/* This thread's element in row `row`, where a row has one for each of the grid's threads. */
ptx_ptr own(ptx_builder *b, ptx_ptr rows, int row);

struct job {
    ptx_build_fn build;
    const void *user;
    int blocks, threads; /* 0 blocks mean one */
    int shared_bytes, cluster;
    const void *in;
    size_t in_bytes;
    void *out; /* copied to the device and back */
    size_t out_bytes;
};

/* The fields of a job, from an array or struct. */
#define READS(object)  .in = &(object), .in_bytes = sizeof(object)
#define WRITES(object) .out = &(object), .out_bytes = sizeof(object)

/* A new allocation that holds these bytes. */
void *upload(ptx_handle *handle, const void *host, size_t bytes);

ptx_status try_job(ptx_handle *handle, struct job job);

/* Fails the test unless the kernel runs. The simulator is no judge of what NVIDIA's assembler
 * takes, so there the text also goes through ptxas, if it is installed. */
void run_job(ptx_handle *handle, struct job job);

/* A kernel's text, valid until the next call. */
const char *text_of(int sm, ptx_build_fn build, const void *user);

int occurrences(const char *text, const char *part);

/* A handle for this SM version; skips the test on a GPU that cannot run such code. */
ptx_handle *handle_or_skip(int sm);

#endif
