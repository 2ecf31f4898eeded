/* The kernel cache: a search tree under one lock, which is never held during a driver call.
 *
 * A miss leaves an unready kernel in the tree, and other threads that want it wait. If its compile
 * fails it is removed, and the next of them tries for itself and gets a message of its own.
 */
#include "driver/cache.h"

#include "base/error.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_keys(const void *left, const void *right)
{
    const struct kernel_key *a = left, *b = right;
    return a->is_builtin != b->is_builtin ? a->is_builtin - b->is_builtin
                                          : strcmp(a->name, b->name);
}

static void free_kernel(void *node)
{
    ptx_kernel *kernel = node;
    module_unload(&kernel->module);
    free(kernel);
}

void cache_init(struct cache *cache, int idle_limit)
{
    *cache = (struct cache){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .settled = PTHREAD_COND_INITIALIZER,
                            .idle_limit = idle_limit};
    TAILQ_INIT(&cache->idle);
}

void cache_destroy(struct cache *cache)
{
    tdestroy(cache->tree, free_kernel);
    pthread_cond_destroy(&cache->settled);
    pthread_mutex_destroy(&cache->lock);
}

static ptx_kernel *find(const struct cache *cache, const struct kernel_key *key)
{
    ptx_kernel **node = tfind(key, &cache->tree, compare_keys);
    return node ? *node : NULL;
}

static ptx_status insert_unready(struct cache *cache, const struct kernel_key *key,
                                 ptx_kernel **inserted)
{
    ptx_kernel *kernel = malloc(sizeof *kernel);
    if (kernel)
        *kernel = (ptx_kernel){.key = *key, .compiler = pthread_self(), .holders = 1};
    if (!kernel || !tsearch(kernel, &cache->tree, compare_keys)) {
        free(kernel);
        return FAIL(PTX_ERROR_NO_MEMORY, "no host memory for kernel %s", key->name);
    }
    cache->misses++;
    cache->tolerated = 0;
    *inserted = kernel;
    return PTX_OK;
}

static bool is_idle(const ptx_kernel *kernel)
{
    return !kernel->holders && !kernel->is_captured;
}

static void leave_idle_list(struct cache *cache, ptx_kernel *kernel)
{
    TAILQ_REMOVE(&cache->idle, kernel, idle_link);
    cache->idle_count--;
}

static ptx_status claim_locked(struct cache *cache, const struct kernel_key *key,
                               ptx_kernel **kernel)
{
    for (*kernel = find(cache, key); *kernel && !(*kernel)->is_ready; *kernel = find(cache, key)) {
        if (pthread_equal((*kernel)->compiler, pthread_self()))
            return FAIL(PTX_ERROR_INVALID, "kernel %s was asked for by its own build function",
                        key->name);
        pthread_cond_wait(&cache->settled, &cache->lock);
    }
    if (!*kernel)
        return insert_unready(cache, key, kernel);
    if (is_idle(*kernel))
        leave_idle_list(cache, *kernel);
    (*kernel)->holders++;
    cache->hits++;
    return PTX_OK;
}

ptx_status cache_claim(struct cache *cache, const struct kernel_key *key, ptx_kernel **kernel)
{
    pthread_mutex_lock(&cache->lock);
    ptx_status status = claim_locked(cache, key, kernel);
    pthread_mutex_unlock(&cache->lock);
    return status;
}

void cache_settle(struct cache *cache, ptx_kernel *kernel, bool loaded)
{
    pthread_mutex_lock(&cache->lock);
    kernel->is_ready = loaded;
    cache->size += loaded;
    if (!loaded)
        tdelete(kernel, &cache->tree, compare_keys);
    pthread_cond_broadcast(&cache->settled);
    pthread_mutex_unlock(&cache->lock);
    if (!loaded)
        free_kernel(kernel);
}

static bool is_overfull(const struct cache *cache)
{
    return cache->idle_count - cache->tolerated > cache->idle_limit;
}

bool cache_release(struct cache *cache, ptx_kernel *kernel)
{
    pthread_mutex_lock(&cache->lock);
    kernel->holders--;
    if (is_idle(kernel)) {
        TAILQ_INSERT_TAIL(&cache->idle, kernel, idle_link);
        cache->idle_count++;
    }
    bool has_too_many = is_overfull(cache);
    pthread_mutex_unlock(&cache->lock);
    return has_too_many;
}

ptx_kernel *cache_evict(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    ptx_kernel *evicted = is_overfull(cache) ? TAILQ_FIRST(&cache->idle) : NULL;
    if (evicted) {
        leave_idle_list(cache, evicted);
        tdelete(evicted, &cache->tree, compare_keys);
        cache->size--;
    }
    pthread_mutex_unlock(&cache->lock);
    return evicted;
}

void cache_tolerate(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    if (is_overfull(cache))
        cache->tolerated = cache->idle_count - cache->idle_limit;
    pthread_mutex_unlock(&cache->lock);
}

bool cache_has(struct cache *cache, const struct kernel_key *key)
{
    pthread_mutex_lock(&cache->lock);
    bool found = find(cache, key);
    pthread_mutex_unlock(&cache->lock);
    return found;
}

void cache_read_counts(struct cache *cache, ptx_handle_info *info)
{
    pthread_mutex_lock(&cache->lock);
    info->cache_hits = cache->hits;
    info->cache_misses = cache->misses;
    info->cache_size = cache->size;
    pthread_mutex_unlock(&cache->lock);
}
