/* What the driver layer's tests share: one small kernel. */
#ifndef PTXGEN_TESTS_DRIVER_FIXTURE_H
#define PTXGEN_TESTS_DRIVER_FIXTURE_H

#include "support/device.h"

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
