/* Matrix instructions. The host lays out fragments and tiles by the rules of the PTX manual, and
 * the product of small integers must come back exactly. */
#include "harness.h"

#include <math.h>
#include <stdbool.h>

typedef enum { F16, BF16, TF32, F64 } Element;

static const char *const names[] = {"f16", "bf16", "tf32", "f64"};
static const int sizes[] = {2, 2, 4, 8};

static int a_at(int m, int k)
{
    return (m * 7 + k * k + m / 5) % 5 - 2;
}

static int b_at(int n, int k)
{
    return (n * n + k * 3 + k / 4 + n / 3) % 5 - 2;
}

static int product_at(int m, int n, int depth)
{
    int sum = 0;
    for (int k = 0; k < depth; k++)
        sum += a_at(m, k) * b_at(n, k);
    return sum;
}

static void put(int offset, Element type, int value)
{
    static const uint16_t halves[] = {0xc000, 0xbc00, 0, 0x3c00, 0x4000};
    static const uint16_t brains[] = {0xc000, 0xbf80, 0, 0x3f80, 0x4000};
    if (type == F64)
        in->f64[offset / 8] = value;
    else if (type == TF32)
        in->f32[offset / 4] = (float)value;
    else
        in->u16[offset / 2] = (type == F16 ? halves : brains)[value + 2];
}

/* Thread t finds its registers of A at in + 128 * t, and those of B 64 bytes on. */
static void put_fragments(Element type, int rows, int depth)
{
    int size = sizes[type], per_word = size == 2 ? 2 : 1, halves = rows / 8;
    for (int thread = 0; thread < (int)setup.threads; thread++) {
        int g = thread % 32 / 4, t = thread % 4;
        for (int e = 0; e < rows * depth / 32; e++) {
            int i = e / per_word, k = (i / halves * 4 + t) * per_word + e % per_word;
            put(128 * thread + size * e, type, a_at(thread / 32 * 16 + g + i % halves * 8, k));
        }
        for (int e = 0; e < depth / 4; e++)
            put(128 * thread + 64 + size * e, type,
                b_at(g, (e / per_word * 4 + t) * per_word + e % per_word));
    }
}

/* Thread t has stored its accumulators at out + 32 * t. */
static void check_sums(bool wide, int count, int depth, int factor)
{
    for (int thread = 0; thread < (int)setup.threads; thread++) {
        for (int i = 0; i < count; i++) {
            int m = thread / 32 * 16 + thread % 32 / 4 + i / 2 % 2 * 8,
                n = i / 4 * 8 + thread % 4 * 2 + i % 2;
            double sum = wide ? out->f64[4 * thread + i] : out->f32[8 * thread + i];
            assert_true(sum == factor * product_at(m, n, depth));
        }
    }
}

#define PLACES "mad.wide.u32 %d30, %t, 128, %in; mad.wide.u32 %d31, %t, 32, %out;"
#define LOAD_WORDS                                                                                 \
    PLACES "ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%d30]; ld.global.v2.b32 {%r4, %r5}, "          \
           "[%d30+64];"
#define STORE_SUMS                                                                                 \
    "st.global.v4.f32 [%d31], {%f0, %f1, %f2, %f3}; st.global.v4.f32 [%d31+16], {%f4, %f5, %f6, "  \
    "%f7};"

static void mma_multiplies_in_every_shape(void **state)
{
    (void)state;
    for (Element type = F16; type <= TF32; type++) {
        for (int bytes = 16; bytes <= 32; bytes *= 2) {
            int depth = bytes / sizes[type];
            put_fragments(type, 16, depth);
            const char *mma = text(
                "mma.sync.aligned.m16n8k%d.row.col.f32.%s.%s.f32 {%%f0, %%f1, %%f2, %%f3}, %s,",
                depth, names[type], names[type],
                bytes == 16 ? "{%r0, %r1}, {%r4}" : "{%r0, %r1, %r2, %r3}, {%r4, %r5}");
            assert_ok(run(text("%s %s {0, 0, 0, 0}; %s %s", LOAD_WORDS, mma, mma,
                               "{%f0, %f1, %f2, %f3};" STORE_SUMS)));
            check_sums(false, 4, depth, 2);
        }
    }
}

/* The sum plus 16 equal products, each 1 times the f16 whose bits are `half`. */
static float add_sixteen(float sum, uint16_t half)
{
    in->u16[0] = in->u16[1] = half;
    in->f32[1] = sum;
    assert_ok(run(PLACES "ld.global.b32 %r0, [%in]; ld.global.f32 %f0, [%in+4];"
                         "mov.b32 %r1, 0x3c003c00;"
                         "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3}, "
                         "{%r0, %r0, %r0, %r0}, {%r1, %r1}, {%f0, %f0, %f0, %f0};" STORE_SUMS));
    return out->f32[0];
}

static void mma_truncates_its_terms_and_its_sum(void **state)
{
    (void)state;
    enum { QUARTER = 0x3400, SEVEN_EIGHTHS = 0x3b00, INFINITE = 0x7c00 };
    assert_true(add_sixteen(0x1p24F, SEVEN_EIGHTHS) == 0x1p24F + 8); /* each counts as a half */
    assert_true(add_sixteen(0x1p24F - 1, QUARTER) == 0x1p24F + 2);
    assert_true(add_sixteen(1, INFINITE) == INFINITY);
}

static void mma_multiplies_doubles(void **state)
{
    (void)state;
    const char *load = PLACES "ld.global.v2.f64 {%d0, %d1}, [%d30]; ld.global.v2.f64 {%d2, %d3}, "
                              "[%d30+16]; ld.global.v2.f64 {%d4, %d5}, [%d30+64];";
    const char *store =
        "st.global.v2.f64 [%d31], {%d6, %d7}; st.global.v2.f64 [%d31+16], {%d8, %d9};";
    put_fragments(F64, 8, 4);
    assert_ok(run(
        text("%s %s %s", load,
             "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%d6, %d7}, {%d0}, {%d4}, {0, 0};",
             store)));
    check_sums(true, 2, 4, 1);
    put_fragments(F64, 16, 8);
    assert_ok(run(text("%s %s %s", load,
                       "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%d6, %d7, %d8, %d9}, "
                       "{%d0, %d1, %d2, %d3}, {%d4, %d5}, {0, 0, 0, 0};",
                       store)));
    check_sums(true, 4, 8, 1);
}

static void matrix_moves_transpose(void **state)
{
    (void)state;
    assert_ok(run(
        "mad.wide.u32 %d0, %t, 4, %in; ld.global.b32 %r0, [%d0]; ld.global.b32 %r1, [%d0+128];"
        "mad.lo.u32 %r9, %t, 16, %s; stmatrix.sync.aligned.m8n8.x2.shared.b16 [%r9], {%r0, %r1};"
        "bar.warp.sync -1; ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r2, %r3}, [%r9];"
        "movmatrix.sync.aligned.m8n8.trans.b16 %r2, %r2;"
        "st.global.b32 [%mine], %r2; st.global.b32 [%mine+128], %r3;"));
    for (int i = 0; i < 64; i++) {
        assert_int_equal(out->u16[i], i);
        assert_int_equal(out->u16[64 + i], 64 + i % 8 * 8 + i / 8);
    }
}

enum { TILES_IN_INPUT = 16384, SHARED_START = 1024, B_TILE = 8192, LEADING = 2048, STRIDE = 1024 };

typedef struct {
    Element type;
    int width; /* of the swizzle, or 0 */
    bool mn_major;
} Layout;

/* Lays out A or B where COPY_TILES finds it, and returns its descriptor. */
static unsigned long long put_tile(Layout l, int start, int rows, int (*value)(int, int))
{
    int e = sizes[l.type], w = l.width, leading = w || l.mn_major ? LEADING : 128;
    for (int r = 0; r < rows; r++) {
        for (int k = 0; k < 32 / e; k++) {
            int at = start;
            if (!l.mn_major)
                at += r / 8 * STRIDE +
                      (w ? r % 8 * w + k * e : r % 8 * 16 + k * e / 16 * leading + k * e % 16);
            else if (w)
                at += r * e / w * leading + r * e % w + k / 8 * STRIDE + k % 8 * w;
            else
                at += r * e / 16 * 128 + r * e % 16 + k / 8 * leading + k % 8 * 16;
            put(TILES_IN_INPUT + (w ? at ^ (at >> 7 & (w / 16 - 1)) << 4 : at), l.type,
                value(r, k));
        }
    }
    unsigned long long mode = w == 128  ? 1
                              : w == 64 ? 2
                              : w == 32 ? 3
                                        : 0,
                       stride = l.mn_major && !w ? 128 : STRIDE;
    return mode << 62 | stride >> 4 << 32 |
           (unsigned)(leading >> 4 << 16 | (SHARED_START + start) >> 4);
}

#define COPY_TILES                                                                                 \
    LOAD_WORDS                                                                                     \
    "mad.lo.u32 %r9, %t, 128, %s; mov.u32 %r8, 8;"                                                 \
    "copy: ld.global.v2.b64 {%d0, %d1}, [%d30+16384]; st.shared.v2.b64 [%r9], {%d0, %d1};"         \
    "add.u64 %d30, %d30, 16; add.u32 %r9, %r9, 16; sub.u32 %r8, %r8, 1; setp.ne.u32 %p0, "         \
    "%r8, 0; @%p0 bra copy;"
#define FENCE "fence.proxy.async;"
#define WAIT  "wgmma.wait_group.sync.aligned 0;"

static CUresult run_product(Element type, const char *operands, const char *fence, const char *wait)
{
    setup.threads = 128;
    return run(text("%s %s bar.sync 0; wgmma.fence.sync.aligned; "
                    "wgmma.mma_async.sync.aligned.m64n16k%d.f32.%s.%s %s %s;"
                    "wgmma.commit_group.sync.aligned; %s %s",
                    COPY_TILES, fence, 32 / sizes[type], names[type], names[type],
                    "{%f0, %f1, %f2, %f3, %f4, %f5, %f6, %f7},", operands, wait, STORE_SUMS));
}

static const char *shared_operands(Layout l, int b_start)
{
    const char *transposes = l.type == TF32 ? "" : l.mn_major ? ", 1, 1" : ", 0, 0";
    return text("0x%llx, 0x%llx, 0, 1, 1%s", put_tile(l, 0, 64, a_at),
                put_tile(l, b_start, 16, b_at), transposes);
}

static void wgmma_reads_every_layout(void **state)
{
    (void)state;
    static const int widths[] = {0, 32, 64, 128};
    for (Element type = F16; type <= TF32; type++) {
        for (size_t i = 0; i < COUNT_OF(widths) * (type == TF32 ? 1 : 2); i++) {
            Layout layout = {type, widths[i % COUNT_OF(widths)], i >= COUNT_OF(widths)};
            assert_ok(run_product(type, shared_operands(layout, B_TILE), FENCE, WAIT));
            check_sums(false, 8, 32 / sizes[type], 1);
        }
    }
}

static void a_descriptor_may_start_at_any_row(void **state)
{
    (void)state;
    assert_ok(run_product(F16, shared_operands((Layout){F16, 128}, B_TILE + 3 * 128), FENCE, WAIT));
    check_sums(false, 8, 16, 1);
}

static void wgmma_takes_a_from_registers_and_negates(void **state)
{
    (void)state;
    setup.threads = 128;
    put_fragments(BF16, 16, 16);
    unsigned long long b = put_tile((Layout){BF16, 64}, B_TILE, 16, b_at);
    assert_ok(
        run_product(BF16, text("{%%r0, %%r1, %%r2, %%r3}, 0x%llx, 0, -1, 1, 0", b), FENCE, WAIT));
    check_sums(false, 8, 16, -1);
}

static void wgmma_needs_its_wait_its_fence_and_its_memory(void **state)
{
    (void)state;
    Layout layout = {F16, 128};
    assert_ok(run_product(F16, shared_operands(layout, B_TILE), FENCE,
                          "wgmma.wait_group.sync.aligned 1;"));
    assert_int_equal(out->u32[0], UINT32_MAX);
    assert_result(run_product(F16, shared_operands(layout, B_TILE), "", WAIT),
                  CUDA_ERROR_LAUNCH_FAILED, "fence.proxy.async");
    assert_result(run_product(F16, "0x40, 0x3fff, 0, 1, 1, 0, 0", FENCE, WAIT),
                  CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SIM_TEST(mma_multiplies_in_every_shape),
        SIM_TEST(mma_truncates_its_terms_and_its_sum),
        SIM_TEST(mma_multiplies_doubles),
        SIM_TEST(matrix_moves_transpose),
        SIM_TEST(wgmma_reads_every_layout),
        SIM_TEST(a_descriptor_may_start_at_any_row),
        SIM_TEST(wgmma_takes_a_from_registers_and_negates),
        SIM_TEST(wgmma_needs_its_wait_its_fence_and_its_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
