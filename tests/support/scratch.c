/* A test's temporary folder, and the files in it. */
#include "support/scratch.h"

#include "support/device.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int enter_scratch(void **state)
{
    *state = strdup(P_tmpdir "/ptxgen-XXXXXX");
    return !*state || !mkdtemp(*state) || chdir(*state) != 0;
}

static int remove_entry(const char *path, const struct stat *stat, int kind, struct FTW *walk)
{
    (void)stat, (void)kind, (void)walk;
    return remove(path);
}

int remove_scratch(void **state)
{
    int failed = chdir(P_tmpdir) || nftw(*state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

const char *file_contents(const char *path)
{
    static char text[4096];
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

void write_file(const char *path, const void *data, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

char *read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    fseek(file, 0, SEEK_END);
    size_t bytes = (size_t)ftell(file);
    char *data = calloc(bytes + 1, 1);
    rewind(file);
    assert_int_equal(fread(data, 1, bytes, file), bytes);
    fclose(file);
    return data;
}
