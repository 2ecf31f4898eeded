#include "driver/tunings.h"

#include "base/error.h"
#include "driver/tuning_file.h"

#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct tunings {
    pthread_mutex_t lock;
    void *tree; /* of strings: a problem, its null character, then the choice */
    char gpu[192];
    char path[]; /* absolute, as the program may change folder; or empty */
};

static int compare_problems(const void *left, const void *right)
{
    return strcmp(left, right);
}

static ptx_status remember(void *user, const struct tuning_entry *entry)
{
    struct tunings *tunings = user;
    if (strcmp(entry->gpu, tunings->gpu) != 0)
        return PTX_OK;
    char *both, **node = NULL;
    if (asprintf(&both, "%s%c%s", entry->problem, '\0', entry->choice) < 0)
        both = NULL;
    pthread_mutex_lock(&tunings->lock);
    if (both && (node = tsearch(both, &tunings->tree, compare_problems)) && *node != both) {
        free(*node);
        *node = both;
    }
    pthread_mutex_unlock(&tunings->lock);
    if (node)
        return PTX_OK;
    free(both);
    return FAIL(PTX_ERROR_NO_MEMORY, "no host memory for a tuning result");
}

ptx_status tunings_open(const char *path, const char *device_name, const ptx_target *target,
                        struct tunings **tunings)
{
    char folder[PATH_MAX] = "";
    bool is_relative = *path && *path != '/' && getcwd(folder, sizeof folder);
    size_t size = strlen(folder) + sizeof "/" + strlen(path);
    struct tunings *own = *tunings = malloc(sizeof *own + size);
    if (!own)
        return FAIL(PTX_ERROR_NO_MEMORY, "no host memory for tuning results");
    *own = (struct tunings){PTHREAD_MUTEX_INITIALIZER};
    snprintf(own->gpu, sizeof own->gpu, "%s, sm_%d, %d SMs", device_name, target->sm,
             target->sm_count);
    snprintf(own->path, size, "%s%s%s", is_relative ? folder : "", is_relative ? "/" : "", path);
    return *path ? tuning_file_read(own->path, remember, own) : PTX_OK;
}

void tunings_close(struct tunings *tunings)
{
    if (!tunings)
        return;
    tdestroy(tunings->tree, free);
    pthread_mutex_destroy(&tunings->lock);
    free(tunings);
}

bool tunings_are_empty(struct tunings *tunings)
{
    pthread_mutex_lock(&tunings->lock);
    bool is_empty = !tunings->tree;
    pthread_mutex_unlock(&tunings->lock);
    return is_empty;
}

bool tunings_find(struct tunings *tunings, const char *problem, char *choice, size_t size)
{
    pthread_mutex_lock(&tunings->lock);
    char **node = tfind(problem, &tunings->tree, compare_problems);
    if (node)
        snprintf(choice, size, "%s", *node + strlen(*node) + 1);
    pthread_mutex_unlock(&tunings->lock);
    return node;
}

ptx_status tunings_check_file(const struct tunings *tunings)
{
    return *tunings->path ? tuning_file_merge(tunings->path, NULL, NULL) : PTX_OK;
}

ptx_status tunings_record(struct tunings *tunings, const char *problem, const char *choice,
                          const char *remark)
{
    struct tuning_entry entry = {tunings->gpu, problem, choice};
    TRY(remember(tunings, &entry));
    return *tunings->path ? tuning_file_merge(tunings->path, &entry, remark) : PTX_OK;
}
