/* Workers first write every kernel's text, which is quick. Then they compile the longest text that
 * is left, so that no slow compile starts last. They live as long as one prefetch. */
#include "driver/prefetch.h"

#include "driver/handle.h"
#include "driver/workers.h"

#include <ptxgen/builder.h>

#include <stdlib.h>
#include <string.h>

struct job {
    struct source source;
    enum { UNWRITTEN, WRITTEN, TAKEN } stage;
    char *text;
    size_t length;
    ptx_kernel *kernel; /* held, so that it is not evicted before it is wanted */
};

struct prefetch {
    ptx_handle *handle;
    pthread_mutex_t lock; /* over the jobs' stages, and `is_ending` */
    bool is_ending;
    struct workers workers;
    int job_count;
    struct job jobs[];
};

struct prefetch *prefetch_create(ptx_handle *handle, int capacity)
{
    struct prefetch *prefetch = malloc(sizeof *prefetch + (size_t)capacity * sizeof(struct job));
    if (prefetch)
        *prefetch = (struct prefetch){handle, PTHREAD_MUTEX_INITIALIZER};
    return prefetch;
}

static void write_text(struct job *job, int sm)
{
    ptx_builder *builder = ptx_builder_create(job->source.name, sm);
    job->source.build(builder, job->source.user);
    const char *text;
    if (ptx_builder_finish(builder, &text) == PTX_OK && (job->text = strdup(text)))
        job->length = strlen(text);
    job->source.text = job->text;
    ptx_builder_destroy(builder);
}

static bool is_known(struct prefetch *prefetch, const char *name)
{
    for (int i = 0; i < prefetch->job_count; i++)
        if (!strcmp(prefetch->jobs[i].source.name, name))
            return true;
    struct kernel_key key = {.is_builtin = true};
    memcpy(key.name, name, strlen(name) + 1);
    return cache_has(&prefetch->handle->cache, &key);
}

void prefetch_add(struct prefetch *prefetch, const struct source *source)
{
    if (prefetch && !is_known(prefetch, source->name))
        prefetch->jobs[prefetch->job_count++] = (struct job){*source, UNWRITTEN};
}

static struct job *most_urgent(struct prefetch *prefetch)
{
    struct job *longest = NULL;
    for (struct job *job = prefetch->jobs; job < prefetch->jobs + prefetch->job_count; job++) {
        if (job->stage == UNWRITTEN)
            return job;
        if (job->stage == WRITTEN && job->length > (longest ? longest->length : 0))
            longest = job;
    }
    return longest;
}

static void work(void *user)
{
    struct prefetch *prefetch = user;
    pthread_mutex_lock(&prefetch->lock);
    for (struct job *job; !prefetch->is_ending && (job = most_urgent(prefetch));) {
        bool is_written = job->stage == WRITTEN;
        job->stage = TAKEN;
        pthread_mutex_unlock(&prefetch->lock);
        if (is_written)
            builtin_kernel_get(prefetch->handle, &job->source, &job->kernel);
        else
            write_text(job, prefetch->handle->target.sm);
        pthread_mutex_lock(&prefetch->lock);
        job->stage = is_written ? TAKEN : WRITTEN;
    }
    pthread_mutex_unlock(&prefetch->lock);
}

void prefetch_start(struct prefetch *prefetch)
{
    if (!prefetch)
        return;
    prefetch->workers = (struct workers){work, prefetch};
    workers_start(&prefetch->workers, prefetch->job_count);
}

void prefetch_end(struct prefetch *prefetch)
{
    if (!prefetch)
        return;
    pthread_mutex_lock(&prefetch->lock);
    prefetch->is_ending = true;
    pthread_mutex_unlock(&prefetch->lock);
    workers_join(&prefetch->workers);
    for (int i = 0; i < prefetch->job_count; i++) {
        ptx_kernel_release(prefetch->jobs[i].kernel);
        free(prefetch->jobs[i].text);
    }
    pthread_mutex_destroy(&prefetch->lock);
    free(prefetch);
}
