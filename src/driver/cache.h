/* A handle's kernels, by name. A kernel keeps its address until the cache is destroyed. */
#ifndef PTXGEN_DRIVER_CACHE_H
#define PTXGEN_DRIVER_CACHE_H

#include "driver/module.h"

struct kernel_key {
    bool is_builtin;
    char name[PTX_NAME_SIZE];
};

struct ptx_kernel {
    struct kernel_key key; /* first, so that the tree can compare a kernel with a bare key */
    bool is_ready;
    pthread_t compiler; /* the thread that is making it ready */
    ptx_handle *handle;
    struct module module;
};

struct cache {
    pthread_mutex_t lock;
    pthread_cond_t settled;
    void *tree;
    uint64_t hits, misses, size;
};

void cache_init(struct cache *cache);

/* Unloads every kernel, so the context must be current. */
void cache_destroy(struct cache *cache);

/* Finds a kernel, waiting for a compile that is under way. On a miss it gives a kernel that is not
 * ready: the caller loads its module, and then calls cache_settle whether or not that worked. */
ptx_status cache_claim(struct cache *cache, const struct kernel_key *key, ptx_kernel **kernel);

/* Publishes a claimed kernel, or frees it. */
void cache_settle(struct cache *cache, ptx_kernel *kernel, bool loaded);

/* Whether the kernel is there or under way. */
bool cache_has(struct cache *cache, const struct kernel_key *key);

void cache_read_counts(struct cache *cache, ptx_handle_info *info);

#endif
