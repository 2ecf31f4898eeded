/* A handle's kernels, by name. A kernel keeps its address while it is held. */
#ifndef PTXGEN_DRIVER_CACHE_H
#define PTXGEN_DRIVER_CACHE_H

#include "driver/module.h"

#include <sys/queue.h>

struct kernel_key {
    bool is_builtin;
    char name[PTX_NAME_SIZE];
};

struct ptx_kernel {
    struct kernel_key key; /* first, so that the tree can compare a kernel with a bare key */
    bool is_ready;
    pthread_t compiler; /* the thread that is making it ready */
    long holders;
    atomic_bool is_captured; /* a graph may launch it at any time, so it is never idle */
    TAILQ_ENTRY(ptx_kernel) idle_link;
    ptx_handle *handle;
    struct module module;
};

struct cache {
    pthread_mutex_t lock;
    pthread_cond_t settled;
    void *tree;
    TAILQ_HEAD(, ptx_kernel) idle; /* those that nothing holds, least recently used first */
    int idle_count, idle_limit, tolerated;
    uint64_t hits, misses, size;
};

void cache_init(struct cache *cache, int idle_limit);

/* Unloads every kernel, so the context must be current. */
void cache_destroy(struct cache *cache);

/* Holds a kernel, waiting for a compile that is under way. On a miss it gives a kernel that is not
 * ready: the caller loads its module, and then calls cache_settle whether or not that worked. */
ptx_status cache_claim(struct cache *cache, const struct kernel_key *key, ptx_kernel **kernel);

/* Publishes a claimed kernel, or frees it. */
void cache_settle(struct cache *cache, ptx_kernel *kernel, bool loaded);

/* Lets go of a kernel, and tells whether too many are now idle. */
bool cache_release(struct cache *cache, ptx_kernel *kernel);

/* While too many are idle, gives the least recently used, for the caller to unload and free. */
ptx_kernel *cache_evict(struct cache *cache);

/* Bears with the present excess until the next miss, so that a run which hits never evicts. */
void cache_tolerate(struct cache *cache);

/* Whether the kernel is there or under way. */
bool cache_has(struct cache *cache, const struct kernel_key *key);

void cache_read_counts(struct cache *cache, ptx_handle_info *info);

#endif
