/* Writes a kernel's PTX to the dump folder. This happens before the compile, so that the text of a
 * kernel which the JIT refuses is there too. */
#include "driver/dump.h"

#include "base/error.h"
#include "base/folders.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    bool written = fputs(text, file) >= 0;
    return fclose(file) == 0 && written;
}

ptx_status dump_ptx(const char *dir, const char *name, const char *ptx)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s.ptx", dir, name) >= (int)sizeof path)
        return FAIL(PTX_ERROR_IO, "cannot dump %s: the folder's path is too long", name);
    make_parents(path);
    if (!write_file(path, ptx))
        return FAIL(PTX_ERROR_IO, "cannot dump PTX to %s: %s", path, strerror(errno));
    return PTX_OK;
}
