/* What the driver layer's tests share: a handle for each test, and one small kernel. */
#ifndef PTXGEN_TESTS_DRIVER_FIXTURE_H
#define PTXGEN_TESTS_DRIVER_FIXTURE_H

#include "support/device.h"

/* Registers a test whose state is a new handle. */
#define handle_test(test) cmocka_unit_test_setup_teardown(test, open_handle, close_handle)

int open_handle(void **state);
int close_handle(void **state);

/* The kernel `store(u32 *out, u32 value)`, as text and as a build function. The latter counts its
 * calls in `user`, an atomic_int, unless that is null. */
extern const char store_ptx[];
void build_store(ptx_builder *b, const void *user);

ptx_kernel *get_store(ptx_handle *handle);

/* Runs the kernel on a new word, and fails unless that then holds the value. It asserts nothing,
 * so any thread may call it. */
ptx_status try_store(ptx_handle *handle, ptx_kernel *kernel, uint32_t value, void *stream);

ptx_handle_info info_of(ptx_handle *handle);

#endif
