/* Kernels that synchronise and address rightly, and the same with one planted fault. The sound ones
 * run anywhere. A GPU may forgive a fault, but the simulator must catch each. */
#include "builder/harness.h"
#include "check/element.h"

#include <string.h>

enum { THREADS = 128, WORDS = 4 * THREADS, BYTES = 4 * WORDS };

struct data {
    uint32_t in[2 * WORDS], want[WORDS];
};

static bool is_planted(const void *user)
{
    return *(const bool *)user;
}

static ptx_status try_kernel(ptx_build_fn build, bool planted, const struct data *data, bool *right)
{
    ptx_handle *handle = handle_or_skip(90);
    uint32_t out[WORDS] = {0};
    struct job job = {build,           &planted,   .threads = THREADS, .shared_bytes = 2 * BYTES,
                      READS(data->in), WRITES(out)};
    ptx_status status = PTX_OK;
    if (planted)
        status = try_job(handle, job);
    else
        run_job(handle, job);
    *right = status == PTX_OK && !memcmp(out, data->want, sizeof out);
    ptx_handle_destroy(handle);
    return status;
}

/* With a `report`, the fault must be refused in those words; without, a wrong result will do. */
static void assert_caught(ptx_build_fn build, const struct data *data, const char *report)
{
    bool right;
    try_kernel(build, false, data, &right);
    assert_true(right);
    if (test_on_gpu())
        return;
    ptx_status status = try_kernel(build, true, data, &right);
    assert_false(right);
    if (report) {
        assert_fails(status, PTX_ERROR_DRIVER, report);
        assert_fails(status, PTX_ERROR_DRIVER, "line ");
        assert_fails(status, PTX_ERROR_DRIVER, "thread ");
    }
}

static void assert_copy_caught(ptx_build_fn build, const char *report)
{
    struct data data = {0};
    for (uint32_t i = 0; i < WORDS; i++)
        data.in[i] = data.want[i] = 3 * i + 1;
    assert_caught(build, &data, report);
}

static ptx_ptr quad(ptx_builder *b, ptx_ptr words, ptx_val index)
{
    return ptx_at(b, words, ptx_mul(b, index, ptx_int(4)));
}

static void copy_quad(ptx_builder *b, ptx_ptr to, ptx_ptr from, ptx_val index)
{
    ptx_store(b, quad(b, to, index), ptx_load_vec(b, quad(b, from, index), 4));
}

static void build_barrier(ptx_builder *b, const void *user)
{
    ptx_ptr stage = ptx_shared_dynamic(b, PTX_U32);
    copy_quad(b, stage, input(b, PTX_U32), ptx_thread_id(b, 0));
    if (!is_planted(user))
        ptx_barrier(b);
    copy_quad(b, output(b, PTX_U32), stage, ptx_xor(b, ptx_thread_id(b, 0), ptx_int(WARP)));
}

static void a_dropped_barrier_is_caught(void **state)
{
    (void)state;
    assert_copy_caught(build_barrier, NULL);
}

/* Threads copy in pieces of 4, 8 and 16 bytes; every fourth one asks for zeros. */
static void build_copy_async(ptx_builder *b, const void *user)
{
    ptx_val t = ptx_thread_id(b, 0), kind = ptx_and(b, t, ptx_int(3));
    ptx_ptr stage = ptx_shared_dynamic(b, PTX_U32);
    ptx_ptr to = quad(b, stage, t), from = quad(b, input(b, PTX_U32), t);
    for (int i = 0; i < 3; i++) {
        ptx_if(b, ptx_eq(b, ptx_min(b, kind, ptx_int(2)), ptx_int(i)));
        for (int word = 0; word < 4; word += 1 << i)
            ptx_copy_async(b, ptx_at(b, to, ptx_int(word)), ptx_at(b, from, ptx_int(word)), 4 << i,
                           ptx_ne(b, kind, ptx_int(3)));
        ptx_end_if(b);
    }
    ptx_copy_commit(b);
    ptx_copy_wait(b, is_planted(user));
    copy_quad(b, output(b, PTX_U32), stage, t);
}

static void a_dropped_wait_for_cp_async_is_caught(void **state)
{
    (void)state;
    struct data data = {0};
    for (uint32_t i = 0; i < WORDS; i++) {
        data.in[i] = i + 1;
        data.want[i] = i / 4 % 4 == 3 ? 0 : i + 1;
    }
    assert_caught(build_copy_async, &data, NULL);
}

static void build_bulk_copy(ptx_builder *b, const void *user)
{
    ptx_ptr first = ptx_shared_dynamic(b, PTX_U32), second = ptx_at(b, first, ptx_int(WORDS));
    ptx_ptr full = ptx_shared(b, "full", PTX_U64, 1);
    ptx_val leads = ptx_eq(b, ptx_thread_id(b, 0), ptx_int(0));
    ptx_if(b, leads);
    ptx_mbarrier_init(b, full, 1);
    ptx_mbarrier_init_fence(b);
    ptx_end_if(b);
    ptx_barrier(b);
    ptx_if(b, leads);
    ptx_mbarrier_expect(b, full, ptx_int(BYTES));
    ptx_bulk_load(b, first, input(b, PTX_U32), ptx_int(BYTES), full);
    ptx_end_if(b);
    if (!is_planted(user))
        ptx_mbarrier_wait(b, full, ptx_int(0));
    copy_quad(b, second, first, ptx_thread_id(b, 0));
    ptx_async_fence(b);
    ptx_barrier(b);
    ptx_if(b, leads);
    ptx_bulk_store(b, output(b, PTX_U32), second, ptx_int(BYTES));
    ptx_bulk_commit(b);
    ptx_bulk_wait_read(b, 0);
    ptx_end_if(b);
}

static void a_dropped_wait_on_an_mbarrier_is_caught(void **state)
{
    (void)state;
    assert_copy_caught(build_bulk_copy, NULL);
}

/* Unswizzled tiles are made of cores of 8 rows by 16 bytes: two along k, then the next 8 rows. */
enum { M = 64, N = 8, K = 16, CORE_ROWS = 8, CORE_COLUMNS = 8, CORE_BYTES = 128 };

static int tile_place(int row, int k)
{
    int core = row / CORE_ROWS * 2 + k / CORE_COLUMNS;
    return (core * CORE_ROWS + row % CORE_ROWS) * CORE_COLUMNS + k % CORE_COLUMNS;
}

static void build_wgmma(ptx_builder *b, const void *user)
{
    ptx_val t = ptx_thread_id(b, 0), descriptors[2], results[N / 2];
    ptx_ptr tiles = ptx_shared_dynamic(b, PTX_U32);
    for (int i = 0; i < 2; i++) {
        copy_quad(b, tiles, input(b, PTX_U32), ptx_add(b, t, ptx_int(i * THREADS)));
        descriptors[i] = ptx_wgmma_descriptor(b, ptx_at(b, tiles, ptx_int(i * WORDS)), 0,
                                              CORE_BYTES, 2 * CORE_BYTES);
    }
    ptx_async_fence(b);
    ptx_barrier(b);
    ptx_var sums[N / 2];
    for (int i = 0; i < N / 2; i++)
        sums[i] = ptx_var_new(b, ptx_f32(0));
    ptx_wgmma_fence(b);
    ptx_wgmma(b, (ptx_wgmma_shape){PTX_F16, N}, sums, descriptors[0], descriptors[1],
              ptx_bool(false));
    ptx_wgmma_commit(b);
    if (!is_planted(user))
        ptx_wgmma_wait(b, 0);
    for (int i = 0; i < N / 2; i++)
        results[i] = ptx_convert(b, ptx_get(b, sums[i]), PTX_U32);
    ptx_store(b, quad(b, output(b, PTX_U32), t), ptx_pack(b, results, N / 2));
}

/* The rows of b follow those of a. */
static uint32_t factor(int row, int k)
{
    return (uint32_t)(row * 3 + k * k) % 13 + 1;
}

static void a_dropped_wait_for_wgmma_is_caught(void **state)
{
    (void)state;
    struct data data = {0};
    for (int i = 0; i < (M + N) * K; i++)
        check_store(PTX_F16, data.in, tile_place(i / K, i % K), factor(i / K, i % K));
    for (int i = 0; i < WORDS; i++) {
        int t = i / 4, row = t / WARP * 16 + t % WARP / 4 + 8 * (i / 2 % 2);
        for (int k = 0; k < K; k++)
            data.want[i] += factor(row, k) * factor(M + 2 * (t % 4) + i % 2, k);
    }
    assert_caught(build_wgmma, &data, NULL);
}

/* The copy itself is whole. The fault is one more store, just past the end. */
static void copy_and_touch(ptx_builder *b, ptx_ptr end, const void *user)
{
    copy_quad(b, output(b, PTX_U32), input(b, PTX_U32), ptx_thread_id(b, 0));
    ptx_val limit = ptx_int(THREADS - is_planted(user));
    ptx_store_if(b, ptx_ge(b, ptx_thread_id(b, 0), limit), end, ptx_int(0));
}

static void build_global_overrun(ptx_builder *b, const void *user)
{
    copy_and_touch(b, ptx_at(b, output(b, PTX_U32), ptx_int(WORDS)), user);
}

static void build_shared_overrun(ptx_builder *b, const void *user)
{
    copy_and_touch(b, ptx_at(b, ptx_shared_dynamic(b, PTX_U32), ptx_int(2 * WORDS)), user);
}

static void an_overrun_by_one_element_is_reported(void **state)
{
    (void)state;
    assert_copy_caught(build_global_overrun, "bounds");
    assert_copy_caught(build_shared_overrun, "bounds");
}

static void build_misaligned_load(ptx_builder *b, const void *user)
{
    ptx_ptr from = ptx_at(b, input(b, PTX_U32), ptx_int(is_planted(user) ? 2 : 0));
    copy_quad(b, output(b, PTX_U32), from, ptx_thread_id(b, 0));
}

static void a_misaligned_load_is_reported(void **state)
{
    (void)state;
    assert_copy_caught(build_misaligned_load, "aligned");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(a_dropped_barrier_is_caught),
        device_test(a_dropped_wait_for_cp_async_is_caught),
        device_test(a_dropped_wait_on_an_mbarrier_is_caught),
        device_test(a_dropped_wait_for_wgmma_is_caught),
        device_test(an_overrun_by_one_element_is_reported),
        device_test(a_misaligned_load_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
