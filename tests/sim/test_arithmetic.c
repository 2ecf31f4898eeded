/* Scalar instructions, one row each, on the values where an implementation tends to go wrong. */
#include "harness.h"

#include <string.h>

/* The code leaves its result in %d0, %r0 or %h0, whichever it mentions first in that order. */
typedef struct {
    const char *code;
    uint64_t expected;
} Case;

static void check_cases(const Case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *code = cases[i].code;
        const char *store = strstr(code, "%d0")   ? "b64 [%out], %d0"
                            : strstr(code, "%r0") ? "b32 [%out], %r0"
                                                  : "b16 [%out], %h0";
        out->u64[0] = 0;
        assert_ok(run(text("%s; st.global.%s;", code, store)));
        if (out->u64[0] != cases[i].expected)
            fail_msg("%s gave 0x%llx", code, (unsigned long long)out->u64[0]);
    }
}

static void integers_wrap_and_respect_their_sign(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"add.u16 %h0, 0xffff, 2", 1},
        {"sub.s64 %d0, 1, 2", UINT64_MAX},
        {"mad.lo.s32 %r0, -3, 5, 20", 5},
        {"mul.hi.u32 %r0, -1, -1", 0xfffffffe},
        {"mul.hi.s32 %r0, -1, 1", 0xffffffff},
        {"mul.hi.s64 %d0, -2, 0x7fffffffffffffff", UINT64_MAX},
        {"mad.hi.u64 %d0, -1, 16, 1", 16},
        {"mul.wide.s16 %r0, -2, 300", (uint32_t)-600},
        {"mad.wide.s32 %d0, -1, 4, 0x100000000", 0xfffffffc},
        {"div.s32 %r0, -7, 2", (uint32_t)-3},
        {"rem.s32 %r0, -7, 2", 0xffffffff},
        {"div.s64 %d0, 0x8000000000000000, -1", 0x8000000000000000},
        {"div.u32 %r0, 1, 0", 0xffffffff},
        {"min.s16 %h0, -1, 1", 0xffff},
        {"max.u32 %r0, -1, 1", 0xffffffff},
        {"abs.s32 %r1, -5; neg.s32 %r0, %r1", (uint32_t)-5},
    };
    check_cases(cases, COUNT_OF(cases));
}

static void bit_operations_clamp_their_counts(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"shl.b32 %r0, 1, 32", 0},
        {"shl.b64 %d0, 1, 40", UINT64_C(1) << 40},
        {"shr.s32 %r0, -8, 99", 0xffffffff},
        {"shr.u16 %h0, -1, 4", 0x0fff},
        {"shf.l.wrap.b32 %r0, 0xa0000000, 1, 36", 0x1a},
        {"shf.r.clamp.b32 %r0, 1, 7, 40", 7},
        {"bfe.u32 %r0, 0xabcd, 4, 8", 0xbc},
        {"bfe.s32 %r0, 0xabcd, 4, 8", 0xffffffbc},
        {"bfi.b32 %r0, 0x123, 0xabcd, 4, 8", 0xa23d},
        {"prmt.b32 %r0, 0x03020180, 0x07060504, 0x8751", 0xff070501},
        {"popc.b64 %r0, -1", 64},
        {"clz.b32 %r0, 0x10000", 15},
        {"brev.b32 %r0, 6", 0x60000000},
        {"not.b32 %r1, 1; and.b32 %r1, %r1, 7; or.b32 %r1, %r1, 8; xor.b32 %r0, %r1, 2", 12},
        {"mov.b32 %r1, {1, 2}; mov.b64 %d0, {%r1, 3}", 0x300020001},
        {"mov.b32 {_, %h0}, 0x12345678", 0x1234},
    };
    check_cases(cases, COUNT_OF(cases));
}

static void comparisons_follow_their_type(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"setp.lt.s32 %p0, -1, 0; selp.u32 %r0, 5, 6, %p0", 5},
        {"setp.lt.u32 %p0, -1, 0; selp.u32 %r0, 5, 6, %p0", 6},
        {"setp.ge.s64 %p1|%p0, -1, 0; selp.u64 %d0, 5, 6, %p0", 5},
        {"setp.ne.f32 %p0, 0f7fc00000, 0f00000000; selp.u32 %r0, 5, 6, %p0", 6},
        {"setp.neu.f32 %p0, 0f7fc00000, 0f00000000; selp.u32 %r0, 5, 6, %p0", 5},
        {"mov.pred %p1, 1; setp.eq.and.u16 %p0, 1, 1, !%p1; selp.u32 %r0, 5, 6, %p0", 6},
        {"mov.pred %p1, 0; not.pred %p2, %p1; xor.pred %p0, %p1, %p2; selp.u32 %r0, 5, 6, %p0", 5},
    };
    check_cases(cases, COUNT_OF(cases));
}

static void floats_round_once(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"fma.rn.f32 %r0, 0f3f800001, 0f3f800001, 0fbf800002", 0x28800000},
        {"mul.rn.f32 %r1, 0f3f800001, 0f3f800001; sub.f32 %r0, %r1, 0f3f800002", 0},
        {"fma.rn.f64 %d0, 0d4000000000000000, 0d4008000000000000, 0f3f800000", 0x401c000000000000},
        {"div.rn.f32 %r0, 0f3f800000, 0f40400000", 0x3eaaaaab},
        {"sqrt.rn.f64 %d0, 0d4000000000000000", 0x3ff6a09e667f3bcd},
        {"add.sat.f32 %r0, 0f3f800000, 0f3f800000", 0x3f800000},
        {"add.ftz.f32 %r0, 0f00000001, 0f00000001", 0},
        {"min.f32 %r0, 0f7fc00000, 0f3f800000", 0x3f800000},
        {"max.NaN.f32 %r0, 0f7fc00000, 0f3f800000", 0x7fffffff},
        {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000},
        {"copysign.f32 %r0, 0f80000000, 0f40000000", 0xc0000000},
        {"ex2.approx.f32 %r1, 0f40000000; rsqrt.approx.f32 %r0, %r1", 0x3f000000},
        {"lg2.approx.f32 %r1, 0f41800000; rcp.rn.f32 %r0, %r1", 0x3e800000},
        {"sin.approx.f32 %r1, 0f00000000; cos.approx.f32 %r0, %r1", 0x3f800000},
        {"tanh.approx.f32 %r0, 0fc2000000", 0xbf800000},
        {"mov.b32 %r1, 0x42004000; fma.rn.f16x2 %r0, %r1, %r1, %r1", 0x4a004600},
        {"mov.b32 %r1, 0xc0404000; mul.rn.bf16x2 %r0, %r1, %r1", 0x41104080},
        {"mov.b16 %h1, 0x7bff; add.f16 %h0, %h1, %h1", 0x7c00},
    };
    check_cases(cases, COUNT_OF(cases));
}

static void conversions_round_and_saturate(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"cvt.s32.s8 %r0, 0x80", 0xffffff80},
        {"cvt.u64.u32 %d0, -1", 0xffffffff},
        {"cvt.sat.u8.s32 %r0, -5", 0},
        {"cvt.sat.s16.u32 %h0, -5", 0x7fff},
        {"cvt.rni.s32.f32 %r0, 0f40200000", 2},
        {"cvt.rmi.s32.f32 %r0, 0fbf000000", 0xffffffff},
        {"cvt.rzi.u32.f32 %r0, 0f7f800000", 0xffffffff},
        {"cvt.rzi.s32.f32 %r0, 0f7fc00000", 0},
        {"cvt.rpi.f32.f32 %r0, 0f3f000000", 0x3f800000},
        {"cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5f000001},
        {"cvt.rz.f32.s32 %r0, -16777219", 0xcb800001},
        {"cvt.rn.f16.f32 %h0, 0f3f801000", 0x3c00},
        {"cvt.rn.f16.f32 %h0, 0f3f803000", 0x3c02},
        {"cvt.rn.f16.f32 %h0, 0f33000001", 1},
        {"cvt.rz.f16.f32 %h0, 0f7f000000", 0x7bff},
        {"cvt.rn.bf16x2.f32 %r0, 0f3f800000, 0f40000000", 0x3f804000},
        {"cvt.rn.relu.f16x2.f32 %r0, 0fbf800000, 0f3f800000", 0x3c00},
        {"cvt.rna.tf32.f32 %r0, 0f3f801000", 0x3f802000},
        {"mov.b16 %h1, 0x8001; cvt.f32.f16 %r0, %h1", 0xb3800000},
        {"cvt.f64.f32 %d0, 0f3f800000", 0x3ff0000000000000},
    };
    check_cases(cases, COUNT_OF(cases));
}

static void every_half_survives_a_round_trip(void **state)
{
    (void)state;
    setup.blocks = 65536 / setup.threads;
    assert_ok(run("mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 32, %t; cvt.u16.u32 %h0, %r0;"
                  "cvt.f32.f16 %f0, %h0; cvt.rn.f16.f32 %h1, %f0; setp.eq.b16 %p0, %h0, %h1;"
                  "setp.num.and.f32 %p0, %f0, %f0, %p0; @%p0 red.global.add.u32 [%out], 1;"));
    assert_int_equal(out->u32[0], 65536 - 2 * 1023); /* all but the NaNs */
}

/* .relu takes the general route and changes no positive value. The inputs are every tie of both
 * types, and their neighbours. */
static void both_routes_of_narrowing_agree(void **state)
{
    (void)state;
    static const char *const types[] = {"f16", "bf16"};
    setup.threads = 1024;
    setup.blocks = 1536;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        out->u32[0] = 0;
        assert_ok(run(text(
            "%s cvt.rn.%s.f32 %%h0, %%r0; cvt.rn.relu.%s.f32 %%h1, %%r0; %s",
            "mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 1024, %t; div.u32 %r1, %r0, 3; rem.u32 "
            "%r2, %r0, 3;"
            "mad.lo.u32 %r0, %r1, 4096, %r2; sub.u32 %r0, %r0, 1; max.s32 %r0, %r0, 0;",
            types[i], types[i], "setp.eq.b16 %p0, %h0, %h1; @%p0 red.global.add.u32 [%out], 1;")));
        assert_int_equal(out->u32[0], setup.blocks * setup.threads);
    }
}

static void loads_and_atomics_move_the_right_bytes(void **state)
{
    (void)state;
    static const Case cases[] = {
        {"ld.global.s8 %r0, [%in+256]", 0xffffff80},
        {"add.u64 %d1, %in, 32; ld.global.nc.L2::128B.v4.u16 {_, _, %h0, _}, [%d1+-16]", 10},
        {"st.shared.v2.b32 [smem+8], {1, 2}; ld.volatile.shared.b64 %d0, [%s+8]", 0x200000001},
        {"cvta.shared.u64 %d1, smem; st.u32 [%d1+4], 9; ld.shared.u32 %r0, [%s+4]", 9},
        {".shared .align 4 .b8 own[8]; st.shared.u32 [own], 3; st.shared.u32 [smem], 4;"
         "ld.shared.u32 %r0, [own]",
         3},
        {"st.shared.u32 [%s], 0; red.shared.add.f32 [%s], 0f3f800000; ld.shared.b32 %r0, [%s]",
         0x42000000},
        {"st.shared.u32 [%s], -9; atom.shared.max.s32 _, [%s], %t; ld.shared.b32 %r0, [%s]", 31},
        {"st.shared.u32 [%s], 7; atom.shared.cas.b32 _, [%s], 7, 8; atom.exch.shared.b32 %r0, "
         "[%s], 8",
         8},
    };
    check_cases(cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SIM_TEST(integers_wrap_and_respect_their_sign),
        SIM_TEST(bit_operations_clamp_their_counts),
        SIM_TEST(comparisons_follow_their_type),
        SIM_TEST(floats_round_once),
        SIM_TEST(conversions_round_and_saturate),
        SIM_TEST(every_half_survives_a_round_trip),
        SIM_TEST(both_routes_of_narrowing_agree),
        SIM_TEST(loads_and_atomics_move_the_right_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
