/* What the examples share. It is both C and C++. */
#ifndef PTXGEN_EXAMPLES_EXAMPLE_H
#define PTXGEN_EXAMPLES_EXAMPLE_H

#include <ptxgen/ptxgen.h>

#include <stdio.h>
#include <stdlib.h>

/* The library reports and never exits. For an example, exiting is the simplest response. */
static inline void must(ptx_status status)
{
    if (status != PTX_OK) {
        fprintf(stderr, "error: %s\n", ptx_last_error());
        exit(EXIT_FAILURE);
    }
}

static inline void *copy_to_device(ptx_handle *handle, const void *host, size_t bytes)
{
    void *copy;
    must(ptx_device_alloc(handle, bytes, &copy));
    must(ptx_device_upload(handle, copy, host, bytes, NULL));
    return copy;
}

/* Prints the verdict, and gives the program's exit status. */
static inline int report(const char *what, int wrong, int total)
{
    printf("%s: %d of %d values are right\n", what, total - wrong, total);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}

#endif
