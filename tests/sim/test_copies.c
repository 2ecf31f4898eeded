/* cp.async, bulk copies and tensor maps: what they move, and that it arrives only when awaited. */
#include "harness.h"

#define BARRIER           "[%s+8192]"
#define SIGNALS           ".mbarrier::complete_tx::bytes"
#define WAIT              "mbarrier.try_wait.parity.shared.b64 %p0, " BARRIER ", 0;"
#define TENSOR_LOAD(kind) "cp.async.bulk.tensor." kind ".shared::cluster.global" SIGNALS " "

enum { U16 = 1, SWIZZLE_128 = 3 };

static const uint32_t unit_steps[] = {1, 1, 1, 1, 1};

/* One thread issues `load`, waits for its bytes, and copies them from shared memory to `out`. */
static CUresult load_and_dump(const char *load, unsigned bytes)
{
    setup.threads = 1;
    return run(text("mov.u32 %%r9, %u; %s %s %s", bytes,
                    "mbarrier.init.shared.b64 " BARRIER
                    ", 1; mbarrier.arrive.expect_tx.shared.b64 _, " BARRIER ", %r9;",
                    load,
                    WAIT "cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], %r9; "
                         "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"));
}

/* A map over 20 rows of 72 elements. */
static CUresult encode_matrix(Buffer *buffer, uint32_t width, uint32_t height, uint32_t step,
                              int swizzle)
{
    return cuTensorMapEncodeTiled(tensor_map, U16, 2, buffer, (uint64_t[]){72, 20},
                                  (uint64_t[]){144}, (uint32_t[]){width, height},
                                  (uint32_t[]){1, step}, 0, swizzle, 0, 0);
}

static void cp_async_completes_only_the_groups_awaited(void **state)
{
    (void)state;
    setup.threads = 1;
    assert_ok(run("st.shared.v2.b64 [%s+16], {0, 0};"
                  "cp.async.cg.shared.global [%s], [%in+16], 16, 6; cp.async.commit_group;"
                  "cp.async.ca.shared.global [%s+16], [%in+4], 4; cp.async.commit_group;"
                  "cp.async.wait_group 1; ld.shared.u64 %d0, [%s]; ld.shared.u32 %r0, [%s+16];"
                  "cp.async.wait_all; ld.shared.u32 %r1, [%s+16];"
                  "st.global.u64 [%out], %d0; st.global.v2.u32 [%out+8], {%r0, %r1};"));
    assert_int_equal(out->u64[0], 0x0000000a00090008);
    assert_int_equal(out->u32[2], UINT32_MAX);
    assert_int_equal(out->u32[3], 0x00030002);
}

static void a_cp_async_that_is_never_awaited_must_keep_its_destination(void **state)
{
    (void)state;
    assert_ok(run("cp.async.cg.shared.global [%s], [%in], 16; st.shared.u32 [%s+16], 0;"));
    assert_result(run("cp.async.cg.shared.global [%s], [%in], 16; st.shared.u32 [%s+12], 0;"),
                  CUDA_ERROR_LAUNCH_FAILED, "nothing waited for this copy");
}

static void cp_async_can_signal_an_mbarrier(void **state)
{
    (void)state;
    assert_ok(run("mbarrier.init.shared.b64 " BARRIER ", 32; mad.lo.u32 %r1, %t, 4, %s;"
                  "mad.wide.u32 %d0, %t, 4, %in; cp.async.ca.shared.global [%r1], [%d0], 4;"
                  "cp.async.mbarrier.arrive.noinc.shared.b64 " BARRIER ";" WAIT
                  "ld.shared.u32 %r0, [%r1]; st.global.u32 [%mine], %r0;"));
    assert_memory_equal(out, in, 128);
}

static void a_bulk_load_is_poison_until_awaited(void **state)
{
    (void)state;
    assert_ok(load_and_dump("cp.async.bulk.shared::cluster.global" SIGNALS
                            " [%s], [%in+32], 64, " BARRIER ";"
                            "ld.shared.u32 %r0, [%s]; st.global.u32 [%out+64], %r0;",
                            64));
    assert_memory_equal(out, in->u8 + 32, 64);
    assert_int_equal(out->u32[16], UINT32_MAX);
}

static void a_bulk_store_reads_its_source_at_the_wait(void **state)
{
    (void)state;
    setup.threads = 1;
    assert_ok(run(
        "st.shared.u32 [%s], 1; fence.proxy.async;"
        "cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 16; cp.async.bulk.commit_group;"
        "st.shared.u32 [%s], 2; cp.async.bulk.wait_group.read 0; st.shared.u32 [%s], 3;"));
    assert_int_equal(out->u32[0], 2);
}

static void a_tiled_load_swizzles_steps_and_fills(void **state)
{
    (void)state;
    for (int swizzle = 0; swizzle <= SWIZZLE_128; swizzle++) {
        int width = 8 << swizzle;
        assert_ok(encode_matrix(in, (uint32_t)width, 24, 2, swizzle));
        tensor_map[10] &= (uint8_t)~0x20; /* bit 21 of word 1 */
        assert_ok(load_and_dump(TENSOR_LOAD("2d") "[%s], [%map, {48, -1}], " BARRIER ";",
                                24u * (unsigned)width));
        for (int i = 0; i < 12 * width; i++) {
            int x = 48 + i % width, y = 2 * (i / width) - 1, at = i ^ (i / 64 % (width / 8)) * 8;
            assert_int_equal(out->u16[at], x < 72 && y >= 0 && y < 20 ? 72 * y + x : 0);
        }
    }
}

static void a_tiled_store_stops_at_the_edges(void **state)
{
    (void)state;
    setup.threads = 1;
    assert_ok(encode_matrix(out, 16, 4, 1, 0));
    assert_ok(run("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {64, 18}], [%s];"
                  "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"));
    for (int i = 0; i < 72 * 24; i++)
        assert_int_equal(out->u16[i], i % 72 >= 64 && i / 72 >= 18 && i / 72 < 20 ? 0xffff : 0);
}

static void a_tiled_store_overruns_a_row_up_to_16_bytes(void **state)
{
    (void)state;
    setup.threads = 1;
    assert_ok(cuTensorMapEncodeTiled(tensor_map, U16, 1, out, (uint64_t[]){11}, (uint64_t[]){0},
                                     (uint32_t[]){32}, unit_steps, 0, 0, 0, 0));
    assert_ok(run("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}], [%s];"
                  "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"));
    for (int i = 0; i < 32; i++)
        assert_int_equal(out->u16[i], i < 16 ? 0xffff : 0);
}

/* Two 5x5 images of 8 channels, a 3x3 filter with padding 1 and stride 2, and its tap (0, 2). */
static void an_im2col_load_walks_across_rows_and_images(void **state)
{
    (void)state;
    const int corner[] = {-1, -1};
    assert_ok(cuTensorMapEncodeIm2col(tensor_map, U16, 4, in, (uint64_t[]){8, 5, 5, 2},
                                      (uint64_t[]){16, 80, 400}, corner, corner, 8, 16,
                                      (uint32_t[]){1, 2, 2, 1}, 0, 0, 0, 0));
    assert_ok(load_and_dump(
        TENSOR_LOAD("4d.im2col") "[%s], [%map, {0, 1, 1, 0}], " BARRIER ", {2, 0};", 256));
    for (int i = 0; i < 16; i++) {
        int pixel = 4 + i, x = pixel % 3 * 2 + 1, y = pixel / 3 % 3 * 2 - 1, n = pixel / 9;
        assert_int_equal(out->u16[8 * i + 7],
                         x < 5 && y >= 0 && n < 2 ? ((n * 5 + y) * 5 + x) * 8 + 7 : 0);
    }
}

static void a_multicast_reaches_each_block_in_its_mask(void **state)
{
    (void)state;
    setup = (struct Setup){setup.header, "", .blocks = 2, .threads = 1, .cluster = 2};
    assert_ok(encode_matrix(in, 8, 1, 1, 0));
    assert_ok(run(
        "mbarrier.init.shared.b64 " BARRIER ", 1; mbarrier.arrive.expect_tx.shared.b64 _, " BARRIER
        ", 16;"
        "barrier.cluster.arrive; barrier.cluster.wait; mov.u32 %r1, %ctaid.x; setp.eq.u32 %p1, "
        "%r1, 0;"
        "@%p1 " TENSOR_LOAD(
            "2d.multicast::cluster") "[%s], [%map, {8, 1}], " BARRIER ", 3;" WAIT
                                     "ld.shared.u16 %r0, [%s]; red.global.add.u32 [%out], %r0;"));
    assert_int_equal(out->u32[0], 2 * 80);
}

static void tensor_copies_keep_the_rules_of_alignment(void **state)
{
    (void)state;
    assert_ok(encode_matrix(in, 64, 8, 1, SWIZZLE_128));
    assert_result(load_and_dump(TENSOR_LOAD("2d") "[%s+512], [%map, {0, 0}], " BARRIER ";", 1024),
                  CUDA_ERROR_MISALIGNED_ADDRESS, "multiple of 1024");
    assert_result(load_and_dump(TENSOR_LOAD("2d") "[%s], [%map, {1, 0}], " BARRIER ";", 1024),
                  CUDA_ERROR_ILLEGAL_INSTRUCTION, "innermost coordinate");
    assert_result(load_and_dump(TENSOR_LOAD("1d") "[%s], [%map, {0}], " BARRIER ";", 1024),
                  CUDA_ERROR_ILLEGAL_INSTRUCTION, "rank 2");
}

static void encoders_refuse_what_the_driver_documents(void **state)
{
    (void)state;
    const CUresult invalid = CUDA_ERROR_INVALID_VALUE;
    assert_result(encode_matrix(in, 4, 1, 1, 0), invalid, "not a multiple of 16");
    assert_result(encode_matrix(in, 72, 1, 1, SWIZZLE_128), invalid, "more than the swizzle's");
    assert_result(encode_matrix(in, 8, 257, 1, 0), invalid, "outside 1..256");
    assert_result(encode_matrix(in, 8, 1, 9, 0), invalid, "outside 1..8");
    assert_result(cuTensorMapEncodeTiled(tensor_map, U16, 2, in, (uint64_t[]){8, 8},
                                         (uint64_t[]){24}, (uint32_t[]){8, 8}, unit_steps, 0, 0, 0,
                                         0),
                  invalid, "stride of axis 1");
    assert_result(cuTensorMapEncodeIm2col(tensor_map, U16, 4, in, (uint64_t[]){8, 5, 5, 2},
                                          (uint64_t[]){16, 80, 400}, (int[]){-129, 0},
                                          (int[]){0, 0}, 8, 16, unit_steps, 0, 0, 0, 0),
                  invalid, "outside -128..127");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SIM_TEST(cp_async_completes_only_the_groups_awaited),
        SIM_TEST(a_cp_async_that_is_never_awaited_must_keep_its_destination),
        SIM_TEST(cp_async_can_signal_an_mbarrier),
        SIM_TEST(a_bulk_load_is_poison_until_awaited),
        SIM_TEST(a_bulk_store_reads_its_source_at_the_wait),
        SIM_TEST(a_tiled_load_swizzles_steps_and_fills),
        SIM_TEST(a_tiled_store_stops_at_the_edges),
        SIM_TEST(a_tiled_store_overruns_a_row_up_to_16_bytes),
        SIM_TEST(an_im2col_load_walks_across_rows_and_images),
        SIM_TEST(a_multicast_reaches_each_block_in_its_mask),
        SIM_TEST(tensor_copies_keep_the_rules_of_alignment),
        SIM_TEST(encoders_refuse_what_the_driver_documents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
