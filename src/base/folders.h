/* Making the folders that a file needs. Inline, since the command uses it outside the library. */
#ifndef PTXGEN_BASE_FOLDERS_H
#define PTXGEN_BASE_FOLDERS_H

#include <string.h>
#include <sys/stat.h>

/* `path` is not empty, and comes back unchanged. Failures are left for its user to report. */
static inline void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, ACCESSPERMS);
        *slash = '/';
    }
}

#endif
