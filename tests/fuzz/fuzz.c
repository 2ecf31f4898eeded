#include "fuzz/fuzz.h"

#include <ptxgen/status.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void broken_promise(const char *condition, const char *file, int line)
{
    printf("%s:%d: %s does not hold. The last error: %s\n", file, line, condition,
           ptx_last_error());
    fflush(stdout);
    abort();
}

static char path[] = P_tmpdir "/ptxgen-fuzz-XXXXXX";

static void remove_file(void)
{
    unlink(path);
}

const char *as_file(const uint8_t *data, size_t size)
{
    static int is_named;
    if (!is_named++)
        PROMISE(close(mkstemp(path)) == 0 && atexit(remove_file) == 0);
    FILE *file = fopen(path, "wb");
    PROMISE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    return path;
}
