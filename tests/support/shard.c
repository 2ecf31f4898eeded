#include "support/shard.h"

#include <stdio.h>
#include <stdlib.h>

struct shard shard_parse(const char *text)
{
    if (!text)
        return (struct shard){0, 1};
    char *end;
    struct shard shard = {.index = (int)strtol(text, &end, 10)};
    if (*end == '/')
        shard.count = (int)strtol(end + 1, &end, 10);
    if (*end || shard.index < 0 || shard.index >= shard.count) {
        fprintf(stderr, "the shard is \"%s\"; expected I/N, with I from 0 to N - 1\n", text);
        exit(EXIT_FAILURE);
    }
    return shard;
}

int run_shard(const struct CMUnitTest *tests, int count, const char *shard)
{
    struct shard own = shard_parse(shard);
    struct CMUnitTest *chosen = calloc((size_t)count, sizeof *chosen);
    if (!chosen)
        return EXIT_FAILURE;
    size_t taken = 0;
    for (int i = own.index; i < count; i += own.count)
        chosen[taken++] = tests[i];
    int failed = _cmocka_run_group_tests("shard", chosen, taken, NULL, NULL);
    free(chosen);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
