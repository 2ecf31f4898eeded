#include "base/memo.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { SETS = 512, WAYS = 4 };

struct entry {
    uint64_t key; /* odd, or 0 if the entry is free */
    char value[MEMO_BYTES];
};

/* Each set has its newest entry first. */
struct memo {
    pthread_mutex_t lock;
    struct entry sets[SETS][WAYS];
};

struct memo *memo_create(void)
{
    struct memo *memo = calloc(1, sizeof *memo);
    if (memo)
        pthread_mutex_init(&memo->lock, NULL);
    return memo;
}

void memo_destroy(struct memo *memo)
{
    if (memo)
        pthread_mutex_destroy(&memo->lock);
    free(memo);
}

static struct entry *set_of(struct memo *memo, uint64_t key)
{
    return memo->sets[(key >> 32) % SETS];
}

bool memo_find(struct memo *memo, uint64_t key, void *value, size_t size)
{
    if (!memo)
        return false;
    const struct entry *set = set_of(memo, key);
    pthread_mutex_lock(&memo->lock);
    int way = 0;
    while (way < WAYS && set[way].key != (key | 1))
        way++;
    if (way < WAYS)
        memcpy(value, set[way].value, size);
    pthread_mutex_unlock(&memo->lock);
    return way < WAYS;
}

void memo_keep(struct memo *memo, uint64_t key, const void *value, size_t size)
{
    if (!memo)
        return;
    struct entry *set = set_of(memo, key);
    pthread_mutex_lock(&memo->lock);
    memmove(set + 1, set, (WAYS - 1) * sizeof *set);
    set->key = key | 1;
    memcpy(set->value, value, size);
    pthread_mutex_unlock(&memo->lock);
}
