/* Lets several processes share a program's work, since each compiles its kernels one at a time. */
#ifndef PTXGEN_TESTS_SUPPORT_SHARD_H
#define PTXGEN_TESTS_SUPPORT_SHARD_H

#include "support/device.h"

struct shard {
    int index, count;
};

/* Reads "I/N", and exits on anything else. NULL gives the whole. */
struct shard shard_parse(const char *text);

/* Runs every Nth test from number I on, and gives the program's exit status. */
int run_shard(const struct CMUnitTest *tests, int count, const char *shard);

#endif
