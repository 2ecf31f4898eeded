/* What the fuzz targets share. A target takes any bytes, and aborts if a promise is broken. */
#ifndef PTXGEN_TESTS_FUZZ_FUZZ_H
#define PTXGEN_TESTS_FUZZ_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define PROMISE(condition) ((condition) ? (void)0 : broken_promise(#condition, __FILE__, __LINE__))
_Noreturn void broken_promise(const char *condition, const char *file, int line);

/* The path of a temporary file that holds these bytes until the next call. */
const char *as_file(const uint8_t *data, size_t size);

#endif
