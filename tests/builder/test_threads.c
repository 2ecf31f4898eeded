/* Threads working together: their places, shared memory, shuffles, atomics and clusters. */
#include "builder/harness.h"

static void build_places(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val places[] = {
        ptx_thread_id(b, 0),    ptx_block_id(b, 0),  ptx_block_size(b, 0),
        ptx_grid_size(b, 0),    ptx_lane_id(b),      ptx_warp_index(b),
        ptx_warpgroup_index(b), ptx_global_id(b, 1), ptx_grid_threads(b, 2),
    };
    for (int row = 0; row < COUNT_OF(places); row++)
        ptx_store(b, own(b, output(b, PTX_U32), row), places[row]);
}

static void a_thread_knows_its_place(void **state)
{
    enum { BLOCKS = 3, THREADS = 5 * WARP, ROWS = 9 };
    static uint32_t out[ROWS][BLOCKS * THREADS];
    run_job(*state, (struct job){build_places, NULL, BLOCKS, THREADS, WRITES(out)});
    for (uint32_t i = 0; i < BLOCKS * THREADS; i++) {
        uint32_t t = i % THREADS;
        uint32_t want[ROWS] = {t, i / THREADS, THREADS, BLOCKS, t % WARP, t / WARP, t / 128, 0, 1};
        for (int row = 0; row < ROWS; row++)
            assert_int_equal(out[row][i], want[row]);
    }
}

/* The first warp writes three arrays; the second waits for it, and reads them. */
static void build_hand_over(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_ptr arrays[] = {ptx_shared(b, "second", PTX_U32, WARP),
                        ptx_shared(b, "first", PTX_U32, WARP), ptx_shared_dynamic(b, PTX_U32)};
    ptx_val lane = ptx_lane_id(b);
    ptx_if(b, ptx_eq(b, ptx_warp_index(b), ptx_int(0)));
    for (int i = 0; i < COUNT_OF(arrays); i++)
        ptx_store(b, ptx_at(b, arrays[i], lane), ptx_add(b, lane, ptx_int(i * WARP)));
    ptx_named_barrier(b, ptx_int(3), 2 * WARP);
    ptx_else(b);
    ptx_named_barrier(b, ptx_int(3), 2 * WARP);
    for (int i = 0; i < COUNT_OF(arrays); i++)
        ptx_store(b, ptx_at(b, output(b, PTX_U32), ptx_add(b, lane, ptx_int(i * WARP))),
                  ptx_load(b, ptx_at(b, arrays[i], lane)));
    ptx_end_if(b);
}

static void shared_arrays_lie_apart_and_pass_through_a_named_barrier(void **state)
{
    uint32_t out[3 * WARP] = {0};
    run_job(*state, (struct job){build_hand_over, .threads = 2 * WARP, .shared_bytes = 4 * WARP,
                                 WRITES(out)});
    for (int i = 0; i < COUNT_OF(out); i++)
        assert_int_equal(out[i], i);
}

enum { SHUFFLE_MODES = 4, DISTANCE = 5 };

/* An f64 takes two shuffles. */
static void build_shuffles(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val value = ptx_add(b, ptx_convert(b, ptx_lane_id(b), PTX_F64), ptx_f64(0x1p-40));
    ptx_warp_barrier(b);
    for (int mode = 0; mode < SHUFFLE_MODES; mode++)
        ptx_store(b, own(b, output(b, PTX_F64), mode),
                  ptx_shuffle(b, mode, value, ptx_int(DISTANCE)));
}

static void shuffles_read_the_lane_that_their_mode_names(void **state)
{
    double out[SHUFFLE_MODES][WARP] = {0};
    run_job(*state, (struct job){build_shuffles, .threads = WARP, WRITES(out)});
    for (int lane = 0; lane < WARP; lane++) {
        int from[SHUFFLE_MODES] = {
            [PTX_SHUFFLE_INDEX] = DISTANCE,
            [PTX_SHUFFLE_UP] = lane >= DISTANCE ? lane - DISTANCE : lane,
            [PTX_SHUFFLE_DOWN] = lane + DISTANCE < WARP ? lane + DISTANCE : lane,
            [PTX_SHUFFLE_XOR] = lane ^ DISTANCE,
        };
        for (int mode = 0; mode < SHUFFLE_MODES; mode++)
            assert_true(out[mode][lane] == from[mode] + 0x1p-40);
    }
}

enum { ATOMIC_BLOCKS = 3, ATOMIC_THREADS = 2 * WARP, CONTENDERS = ATOMIC_BLOCKS * ATOMIC_THREADS };
enum { INTEGER_ATOMICS = PTX_ATOMIC_XOR + 1, LEAST = -50 };

struct atomic_cells {
    int64_t wide[INTEGER_ATOMICS];
    int32_t narrow[INTEGER_ATOMICS];
    double sum_f64;
    float sum_f32;
    uint32_t unsigned_most, last, exchanged, tickets;
};

#define CELL(b, member, type)                                                                      \
    ptx_as(ptx_at(b, output(b, PTX_U8), ptx_int(offsetof(struct atomic_cells, member))), type)

static void build_atomics(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val id = ptx_global_id(b, 0), old;
    ptx_val value = ptx_add(b, ptx_convert(b, id, PTX_S32), ptx_int(LEAST));
    for (int op = 0; op < INTEGER_ATOMICS; op++) {
        ptx_atomic(b, op, ptx_at(b, CELL(b, narrow, PTX_S32), ptx_int(op)), value, NULL);
        ptx_atomic(b, op, ptx_at(b, CELL(b, wide, PTX_S64), ptx_int(op)),
                   ptx_convert(b, value, PTX_S64), NULL);
    }
    ptx_atomic(b, PTX_ATOMIC_ADD, CELL(b, sum_f64, PTX_F64), ptx_f64(0.5), NULL);
    ptx_atomic(b, PTX_ATOMIC_ADD, CELL(b, sum_f32, PTX_F32), ptx_f32(0.25f), NULL);
    ptx_atomic(b, PTX_ATOMIC_MAX, CELL(b, unsigned_most, PTX_U32), ptx_convert(b, value, PTX_U32),
               NULL);
    ptx_atomic(b, PTX_ATOMIC_EXCHANGE, CELL(b, last, PTX_U32), id, &old);
    ptx_fence(b);
    ptx_atomic(b, PTX_ATOMIC_ADD, CELL(b, exchanged, PTX_U32), old, NULL);

    ptx_ptr counter = ptx_shared(b, "counter", PTX_U32, 1);
    ptx_store_if(b, ptx_eq(b, ptx_thread_id(b, 0), ptx_int(0)), counter, ptx_int(0));
    ptx_barrier(b);
    ptx_atomic(b, PTX_ATOMIC_ADD, counter, ptx_int(1), &old);
    ptx_atomic(b, PTX_ATOMIC_ADD, CELL(b, tickets, PTX_U32), old, NULL);
}

static void atomics_lose_no_update(void **state)
{
    struct atomic_cells got = {.wide[PTX_ATOMIC_AND] = -1, .narrow[PTX_ATOMIC_AND] = -1};
    run_job(*state, (struct job){build_atomics, NULL, ATOMIC_BLOCKS, ATOMIC_THREADS, WRITES(got)});
    int64_t want[INTEGER_ATOMICS] = {0, LEAST, LEAST + CONTENDERS - 1, 0, -1, 0};
    for (int value = LEAST; value < LEAST + CONTENDERS; value++) {
        want[PTX_ATOMIC_ADD] += value;
        want[PTX_ATOMIC_XOR] ^= value;
    }
    for (int op = 0; op < INTEGER_ATOMICS; op++) {
        assert_int_equal(got.wide[op], want[op]);
        assert_int_equal(got.narrow[op], want[op]);
    }
    assert_true(got.sum_f64 == 0.5 * CONTENDERS && got.sum_f32 == 0.25f * CONTENDERS);
    assert_int_equal(got.unsigned_most, UINT32_MAX);
    assert_int_equal(got.last + got.exchanged, CONTENDERS * (CONTENDERS - 1) / 2);
    assert_int_equal(got.tickets, CONTENDERS * (ATOMIC_THREADS - 1) / 2);
}

/* Each block of a pair fills an array, and reads the other's once its own lanes have arrived. */
static void build_exchange(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_ptr ready = ptx_shared(b, "ready", PTX_U64, 1);
    ptx_ptr cell = ptx_at(b, ptx_shared(b, "cells", PTX_U32, WARP), ptx_lane_id(b));
    ptx_val other = ptx_xor(b, ptx_cluster_rank(b), ptx_int(1));
    ptx_grid_dependency_wait(b);
    ptx_grid_launch_dependents(b);
    ptx_if(b, ptx_elect(b));
    ptx_mbarrier_init(b, ready, WARP + 1);
    ptx_mbarrier_arrive(b, ready);
    ptx_mbarrier_init_fence(b);
    ptx_end_if(b);
    ptx_store(b, cell, ptx_global_id(b, 0));
    ptx_cluster_barrier(b);
    ptx_mbarrier_arrive(b, ready);
    ptx_mbarrier_wait(b, ready, ptx_int(0));
    ptx_store(b, own(b, output(b, PTX_U32), 0), ptx_cluster_load(b, cell, 1, other));
    ptx_cluster_barrier(b);
}

static void blocks_of_a_cluster_read_each_other(void **state)
{
    (void)state;
    ptx_handle *handle = handle_or_skip(90);
    uint32_t out[4 * WARP] = {0};
    run_job(handle, (struct job){build_exchange, NULL, 4, WARP, .cluster = 2, WRITES(out)});
    for (int i = 0; i < COUNT_OF(out); i++)
        assert_int_equal(out[i], i ^ WARP);
    ptx_handle_destroy(handle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(a_thread_knows_its_place),
        device_test(shared_arrays_lie_apart_and_pass_through_a_named_barrier),
        device_test(shuffles_read_the_lane_that_their_mode_names),
        device_test(atomics_lose_no_update),
        device_test(blocks_of_a_cluster_read_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
