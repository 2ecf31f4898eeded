/* A temporary working folder, for tests that write files. */
#ifndef PTXGEN_TESTS_SUPPORT_SCRATCH_H
#define PTXGEN_TESTS_SUPPORT_SCRATCH_H

#include <stddef.h>

/* Registers a test that runs in a new folder, whose path is its state. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, remove_scratch)

int enter_scratch(void **state);
int remove_scratch(void **state);

/* The start of a file's text, valid until the next call. Fails the test if there is no file. */
const char *file_contents(const char *path);

void write_file(const char *path, const void *data, size_t bytes);

/* All of a file, with a zero after it. The caller frees it. */
char *read_file(const char *path);

#endif
