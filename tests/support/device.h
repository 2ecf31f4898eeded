/* What every test that runs kernels needs: a handle, and assertions on statuses.
 *
 * The handles are on the simulator, or on the GPU when PTXGEN_DRIVER is "cuda". If the GPU is asked
 * for and absent, the program exits with the status that ctest shows as a skip.
 */
#ifndef PTXGEN_TESTS_SUPPORT_DEVICE_H
#define PTXGEN_TESTS_SUPPORT_DEVICE_H

#include <ptxgen/ptxgen.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { TEST_SKIPPED = 77 };

bool test_on_gpu(void);

/* The default options, with the driver under test. */
ptx_handle_options test_options(void);

/* Each gives a new handle with an empty cache, for the caller to destroy. Options name a driver. */
ptx_handle *test_handle(void);
ptx_handle *test_handle_with(const ptx_handle_options *options);

/* The simulator playing this SM, or the GPU running code for it; NULL if the GPU cannot. */
ptx_handle *test_handle_for(int sm);

/* Registers a test whose state is a new handle. */
#define device_test(test) cmocka_unit_test_setup_teardown(test, open_handle, close_handle)
int open_handle(void **state);
int close_handle(void **state);

/* Fails the test, with ptx_last_error, unless the call succeeds. */
#define assert_ok(call) check_status(call, PTX_OK, "", #call, __FILE__, __LINE__)

/* Fails the test unless the call gives this status, and a message that contains `part`. */
#define assert_fails(call, status, part) check_status(call, status, part, #call, __FILE__, __LINE__)

void check_status(ptx_status actual, ptx_status expected, const char *part, const char *call,
                  const char *file, int line);

#endif
