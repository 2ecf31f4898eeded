/* Each instruction's first GPU: there it assembles with the lowest .version, and before, it is a
 * builder error. */
#include "builder/harness.h"
#include "support/ptxas.h"

#include <stdio.h>
#include <string.h>

enum feature {
    PLAIN,
    F16_ADD,
    F16_ABS,
    LDMATRIX,
    MMA_F16,
    F16_MIN,
    BF16_FMA,
    TF32,
    COPY_ASYNC,
    BF16_ADD,
    STMATRIX,
    CLUSTER,
    DEPENDENCY,
    ELECT,
    TMA,
    WGMMA,
    RAW,
    FEATURES
};

static const struct {
    int sm;
    const char *version, *suffix;
} firsts[FEATURES] = {
    [PLAIN] = {70, "6.0"},      [F16_ADD] = {70, "6.0"},    [F16_ABS] = {70, "6.5"},
    [LDMATRIX] = {75, "6.5"},   [MMA_F16] = {75, "6.5"},    [F16_MIN] = {80, "7.0"},
    [BF16_FMA] = {80, "7.0"},   [TF32] = {80, "7.0"},       [COPY_ASYNC] = {80, "7.0"},
    [BF16_ADD] = {90, "7.8"},   [STMATRIX] = {90, "7.8"},   [CLUSTER] = {90, "7.8"},
    [DEPENDENCY] = {90, "7.8"}, [ELECT] = {90, "8.0"},      [TMA] = {90, "8.0"},
    [RAW] = {86, "7.4"},        [WGMMA] = {90, "8.0", "a"},
};

/* Tiled and im2col copies of every rank. */
static void use_tma(ptx_builder *b, ptx_ptr tile)
{
    ptx_val t = ptx_thread_id(b, 0);
    ptx_tma_box box = {ptx_param_tensor_map(b, 2, "map"), .at = {t, ptx_int(-1), t, t, t}};
    ptx_tensor_map_prefetch(b, box.map);
    for (box.rank = 1; box.rank <= 5; box.rank++) {
        ptx_tma_load(b, tile, &box, tile);
        ptx_tma_store(b, &box, tile);
    }
    box.offset[0] = box.offset[2] = t;
    box.offset[1] = ptx_int(2);
    box.evict_first = true;
    for (box.rank = 3; box.rank <= 5; box.rank++)
        ptx_tma_load(b, tile, &box, tile);
}

static void use_wgmma(ptx_builder *b, ptx_ptr tile, const ptx_var *sums)
{
    ptx_val descriptor = ptx_wgmma_descriptor(b, tile, 128, 16, 1024);
    ptx_val registers = ptx_load_vec(b, tile, 4), first = ptx_eq(b, ptx_block_id(b, 0), ptx_int(0));
    ptx_wgmma_fence(b);
    ptx_wgmma(b, (ptx_wgmma_shape){PTX_BF16, 8, 1, 1}, sums, descriptor, descriptor, first);
    ptx_wgmma(b, (ptx_wgmma_shape){PTX_F16, 8, 0, 1}, sums, registers, descriptor, ptx_bool(true));
    ptx_wgmma(b, (ptx_wgmma_shape){PTX_TF32, 8}, sums, descriptor, descriptor, ptx_bool(true));
    ptx_wgmma(b, (ptx_wgmma_shape){PTX_TF32, 8}, sums, registers, descriptor, ptx_bool(true));
    ptx_wgmma_commit(b);
    ptx_wgmma_wait(b, 0);
}

static void keep(ptx_builder *b, ptx_val value)
{
    ptx_store(b, output(b, PTX_F32), ptx_convert(b, value, PTX_F32));
}

static void build_feature(ptx_builder *b, const void *user)
{
    ptx_ptr tile = ptx_shared_dynamic(b, PTX_U32);
    ptx_val h = ptx_load(b, input(b, PTX_F16)), g = ptx_load(b, input(b, PTX_BF16));
    ptx_val word = ptx_load(b, input(b, PTX_U32)), words = ptx_load_vec(b, input(b, PTX_U32), 2);
    ptx_var sums[4];
    for (int i = 0; i < 4; i++)
        sums[i] = ptx_var_new(b, ptx_f32(0));
    /* clang-format off */
    switch (*(const enum feature *)user) {
    case F16_ADD:    keep(b, ptx_add(b, h, ptx_const(PTX_F16, 0x3c00))); break;
    case F16_ABS:    keep(b, ptx_abs(b, h)); break;
    case LDMATRIX:   keep(b, ptx_ldmatrix(b, tile, 1, false)); break;
    case MMA_F16:    ptx_mma(b, PTX_F16, sums, words, word); break;
    case F16_MIN:    keep(b, ptx_min(b, h, ptx_zero(PTX_F16))); break;
    case BF16_FMA:   keep(b, ptx_fma(b, g, g, ptx_neg(b, g))); break;
    case TF32:       keep(b, ptx_convert(b, ptx_bitcast(b, word, PTX_F32), PTX_TF32)); break;
    case COPY_ASYNC: ptx_copy_async(b, tile, input(b, PTX_U32), 16, ptx_bool(true)); break;
    case BF16_ADD:   keep(b, ptx_add(b, g, g)); break;
    case STMATRIX:   ptx_stmatrix(b, tile, words, true); break;
    case CLUSTER:    keep(b, ptx_cluster_load(b, tile, 1, ptx_cluster_rank(b))); break;
    case DEPENDENCY: ptx_grid_dependency_wait(b); break;
    case ELECT:      keep(b, ptx_elect(b)); break;
    case TMA:        use_tma(b, tile); break;
    case WGMMA:      use_wgmma(b, tile, sums); break;
    case RAW:        ptx_require(b, 86, 74); break;
    default:         keep(b, ptx_convert(b, ptx_convert(b, word, PTX_BF16), PTX_F16)); break;
    }
    /* clang-format on */
    ptx_store(b, tile, ptx_bitcast(b, ptx_get(b, sums[0]), PTX_U32));
}

static void assert_header(const char *text, const char *version, int sm, const char *suffix)
{
    char header[64];
    snprintf(header, sizeof header, ".version %s\n.target sm_%d%s\n", version, sm,
             suffix ? suffix : "");
    if (!strstr(text, header))
        fail_msg("expected\n%sin\n%s", header, text);
}

static void a_feature_prints_the_lowest_version_that_has_it(void **state)
{
    (void)state;
    for (enum feature f = 0; f < FEATURES; f++)
        assert_header(text_of(firsts[f].sm, build_feature, &f), firsts[f].version, firsts[f].sm,
                      firsts[f].suffix);
}

static void a_feature_assembles_for_its_first_gpu(void **state)
{
    (void)state;
    if (!ptxas_is_installed())
        skip();
    for (enum feature f = 0; f < FEATURES; f++)
        assert_true(ptxas_accepts(text_of(firsts[f].sm, build_feature, &f)));
}

static void a_target_prints_the_lowest_version_that_has_it(void **state)
{
    (void)state;
    static const struct {
        int sm, printed;
        const char *version;
    } targets[] = {
        {70, 70, "6.0"},   {72, 70, "6.0"},   {75, 75, "6.3"},   {80, 80, "7.0"},
        {86, 86, "7.1"},   {87, 87, "7.4"},   {89, 89, "7.8"},   {90, 90, "7.8"},
        {100, 100, "8.6"}, {103, 103, "8.8"}, {110, 110, "9.0"}, {120, 120, "8.7"},
        {121, 121, "8.8"}, {130, 121, "8.8"},
    };
    for (int i = 0; i < COUNT_OF(targets); i++) {
        const char *text = text_of(targets[i].sm, build_feature, &(enum feature){PLAIN});
        assert_header(text, targets[i].version, targets[i].printed, NULL);
        assert_true(!ptxas_is_installed() || ptxas_accepts(text));
    }
}

static ptx_status finish_feature(ptx_builder *b, enum feature feature)
{
    const char *text;
    build_feature(b, &feature);
    ptx_status status = ptx_builder_finish(b, &text);
    ptx_builder_destroy(b);
    return status;
}

static void an_earlier_gpu_is_told_what_a_feature_needs(void **state)
{
    (void)state;
    for (enum feature f = 0; f < FEATURES; f++) {
        int sm = firsts[f].sm;
        char message[64];
        snprintf(message, sizeof message, "needs sm_%d, and the target is sm_%d", sm, sm - 1);
        assert_fails(finish_feature(ptx_builder_create("kernel", sm - 1), f), PTX_ERROR_COMPILE,
                     sm > 70 ? message : "sm is 69; the least is 70");
    }
    assert_fails(finish_feature(ptx_builder_create("kernel", 100), WGMMA), PTX_ERROR_COMPILE,
                 "exists on sm_90 alone");
}

static void a_null_builder_takes_every_call_and_is_out_of_memory(void **state)
{
    (void)state;
    for (enum feature f = 0; f < FEATURES; f++)
        assert_fails(finish_feature(NULL, f), PTX_ERROR_NO_MEMORY, "out of memory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_feature_prints_the_lowest_version_that_has_it),
        cmocka_unit_test(a_feature_assembles_for_its_first_gpu),
        cmocka_unit_test(a_target_prints_the_lowest_version_that_has_it),
        cmocka_unit_test(an_earlier_gpu_is_told_what_a_feature_needs),
        cmocka_unit_test(a_null_builder_takes_every_call_and_is_out_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
