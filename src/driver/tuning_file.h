/* The text file of tuning results. docs/tuning.md states its format, which every later release must
 * go on reading. Nothing here knows what a problem or a choice means. */
#ifndef PTXGEN_DRIVER_TUNING_FILE_H
#define PTXGEN_DRIVER_TUNING_FILE_H

#include <ptxgen/status.h>

/* No field holds a bar, and each has single spaces between its words. */
struct tuning_entry {
    const char *gpu, *problem, *choice;
};

typedef ptx_status tuning_entry_fn(void *user, const struct tuning_entry *entry);

/* Gives each entry in turn. A file that does not exist has none. */
ptx_status tuning_file_read(const char *path, tuning_entry_fn *take, void *user);

/* Adds an entry in place of any for the same GPU and problem, and keeps every other line as it
 * stands in the file now. With a null entry, it shows whether saving would work. */
ptx_status tuning_file_merge(const char *path, const struct tuning_entry *entry,
                             const char *remark);

#endif
