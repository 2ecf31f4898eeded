/* Runs a few lines of PTX on the simulator, through its driver entry points.
 *
 * The text becomes the body of kernel `k`, and starts on line 1. It finds ready:
 *   %t     the thread's index in its block        %in, %out  the addresses of `in` and `out`
 *   %s     the address of dynamic shared memory   %mine      %out + 4 * %t
 *   %map   the generic address of `tensor_map`
 * and the registers %p, %h, %r, %d and %f<32>: predicates, then 16, 32, 64 and 32 bits. */
#ifndef SIM_HARNESS_H
#define SIM_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sim/driver/api.h"

#include <ptxgen/sim.h>

#define COUNT_OF(array)                  (sizeof(array) / sizeof *(array))
#define assert_ok(call)                  assert_result(call, CUDA_SUCCESS, "")
#define assert_result(call, code, words) check_result(call, code, words, __FILE__, __LINE__)

#define SIM_TEST(name) cmocka_unit_test_setup_teardown(name, harness_open, harness_close)

enum { BUFFER_BYTES = 1 << 15, SHARED_BYTES = 1 << 14 };

typedef union {
    _Alignas(256) uint8_t u8[BUFFER_BYTES];
    uint16_t u16[BUFFER_BYTES / 2];
    uint32_t u32[BUFFER_BYTES / 4];
    uint64_t u64[BUFFER_BYTES / 8];
    float f32[BUFFER_BYTES / 4];
    double f64[BUFFER_BYTES / 8];
} Buffer;

/* Registered as device memory. Each test starts with in.u16[i] = i, and `out` all zero. */
extern Buffer *in, *out;
extern uint8_t tensor_map[128];

/* What `run` launches. Each test starts with one block of 32 threads, for sm_90a. */
extern struct Setup {
    const char *header, *directives;
    unsigned blocks, threads, cluster;
} setup;

int harness_open(void **state);
int harness_close(void **state);

/* The text that `run` would load; valid until the next call. */
const char *module_text(const char *body);
/* Loads and launches, and returns the first error. */
CUresult run(const char *body);
/* Formats into a buffer that stays valid for the next three calls. */
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Fails the test unless the result is `code` and, for an error, the report contains `words`. */
void check_result(CUresult result, CUresult code, const char *words, const char *file, int line);

#endif
