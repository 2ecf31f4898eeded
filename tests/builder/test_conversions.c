/* Conversions between every two types, and the lanes and bits of vectors. */
#include "builder/harness.h"
#include "check/element.h"

#include <math.h>
#include <string.h>

enum { TYPES = PTX_F64 - PTX_U8 + 1 };

/* Ties, the ends of ranges, and numbers just past a tie of bf16 that f32 would round onto it. */
static const double edges[] = {
    0,
    1,
    -1,
    0.5,
    2.5,
    -3.75,
    127,
    128,
    -129,
    255,
    257,
    259,
    2049,
    32768,
    -32769,
    65520,
    1e-7,
    0x1p31,
    -0x1p31,
    0x1p32,
    0x1p63,
    -0x1p63,
    0x1.01000100p24,
    -0x1.02ffffp24,
    0x1.0100000001p40,
    1e300,
    INFINITY,
    NAN,
};
enum { EDGES = COUNT_OF(edges) };

static bool is_float(ptx_type type)
{
    return type >= PTX_F16;
}

static bool is_signed(ptx_type type)
{
    return !is_float(type) && (type - PTX_U8) % 2;
}

/* An integer's bits, extended by its own sign. */
static uint64_t extend(ptx_type type, uint64_t bits)
{
    uint64_t sign = UINT64_C(1) << (8 * ptx_type_size(type) - 1), low = bits & (2 * sign - 1);
    return is_signed(type) ? (low ^ sign) - sign : low;
}

static double decode(ptx_type type, uint64_t bits)
{
    if (is_float(type))
        return check_load(type, &bits, 0);
    return is_signed(type) ? (double)(int64_t)extend(type, bits) : (double)extend(type, bits);
}

/* Floats round to nearest; integers go towards zero and saturate. */
static uint64_t encode(ptx_type type, double value)
{
    uint64_t bits = 0, most = UINT64_MAX >> (64 - 8 * ptx_type_size(type) + is_signed(type));
    if (is_float(type)) {
        check_store(type, &bits, 0, value);
        return bits;
    }
    if (isnan(value) || value >= (double)most)
        return most;
    if (!is_signed(type))
        return value > 0 ? (uint64_t)value : 0;
    return value <= -(double)most - 1 ? ~most : (uint64_t)(int64_t)value;
}

static void build_conversions(ptx_builder *b, const void *user)
{
    ptx_val x = ptx_load(b, ptx_as(own(b, input(b, PTX_U64), 0), *(const ptx_type *)user));
    for (int i = 0; i < TYPES; i++)
        ptx_store(b, ptx_as(own(b, output(b, PTX_U64), i), PTX_U8 + i),
                  ptx_convert(b, x, PTX_U8 + i));
}

static bool is_converted(ptx_type from, ptx_type to, uint64_t in, uint64_t out)
{
    double value = decode(from, in);
    if (isnan(value))
        return !is_float(to) || isnan(decode(to, out));
    if (is_float(to))
        return decode(to, out) == check_round(to, value);
    return extend(to, out) == extend(to, is_float(from) ? encode(to, value) : extend(from, in));
}

static void assert_conversions(ptx_handle *handle, ptx_type from)
{
    uint64_t in[EDGES], out[TYPES][EDGES] = {0};
    for (int i = 0; i < EDGES; i++)
        in[i] = encode(from, edges[i]);
    run_job(handle,
            (struct job){build_conversions, &from, .threads = EDGES, READS(in), WRITES(out)});
    for (ptx_type to = PTX_U8; to <= PTX_F64; to++)
        for (int i = 0; i < EDGES; i++)
            if (!is_converted(from, to, in[i], out[to - PTX_U8][i]))
                fail_msg("%s %.17g becomes %s %.17g", ptx_type_name(from), decode(from, in[i]),
                         ptx_type_name(to), decode(to, out[to - PTX_U8][i]));
}

static void every_type_converts_to_every_other_with_one_rounding(void **state)
{
    for (ptx_type from = PTX_U8; from <= PTX_F64; from++)
        assert_conversions(*state, from);
}

static void bf16_converts_alike_on_a_gpu_without_it(void **state)
{
    (void)state;
    ptx_handle *handle = handle_or_skip(70);
    for (ptx_type from = PTX_S64; from <= PTX_F64; from++)
        assert_conversions(handle, from);
    ptx_handle_destroy(handle);
}

/* Four f32 go to each narrower type as a vector, and back. */
static void build_round_trips(ptx_builder *b, const void *user)
{
    const ptx_type *types = user;
    ptx_val at = ptx_mul(b, ptx_thread_id(b, 0), ptx_int(4));
    ptx_val x = ptx_load_vec(b, ptx_at(b, input(b, PTX_F32), at), 4);
    for (int i = 0; types[i]; i++)
        ptx_store(b, ptx_at(b, output(b, PTX_F32), ptx_add(b, at, ptx_int(i * EDGES))),
                  ptx_convert(b, ptx_convert(b, x, types[i]), PTX_F32));
}

static void vectors_convert_lane_by_lane(void **state)
{
    (void)state;
    static const ptx_type types[] = {PTX_F16, PTX_BF16, PTX_F64, PTX_NO_TYPE};
    for (int sm = 70; sm <= 80; sm += 10) {
        ptx_handle *handle = handle_or_skip(sm);
        float in[EDGES], out[3 * EDGES] = {0};
        for (int i = 0; i < EDGES; i++)
            in[i] = isnan(edges[i]) ? 7 : (float)check_round(PTX_F32, edges[i]);
        run_job(handle, (struct job){build_round_trips, types, .threads = EDGES / 4, READS(in),
                                     WRITES(out)});
        for (int i = 0; i < COUNT_OF(out); i++)
            assert_true(out[i] == check_round(types[i / EDGES], in[i % EDGES]));
        ptx_handle_destroy(handle);
    }
}

static void build_tf32(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val x = ptx_load(b, own(b, input(b, PTX_F32), 0));
    ptx_store(b, own(b, output(b, PTX_F32), 0), ptx_convert(b, x, PTX_TF32));
}

static void tf32_keeps_ten_fraction_bits(void **state)
{
    (void)state;
    ptx_handle *handle = handle_or_skip(80);
    float in[] = {0x1.004p0f, 0x1.001p0f, -0x1.003p0f}, out[3] = {0};
    run_job(handle, (struct job){build_tf32, .threads = 3, READS(in), WRITES(out)});
    assert_memory_equal(out, ((float[]){0x1.004p0f, 1, -0x1.004p0f}), sizeof out);
    ptx_handle_destroy(handle);
}

static const ptx_type scalars[] = {PTX_S16, PTX_F16, PTX_BF16, PTX_U32, PTX_F32, PTX_S64, PTX_F64};
enum { SCALARS = COUNT_OF(scalars), MOST_BYTES = 32 };

enum source { LOADED, CONSTANT, MIXED, SOURCES };

struct recast {
    int bytes;
    enum source source;
};

static const uint64_t SPLAT = 0xc123b456a789cabc;

static bool is_vector(ptx_type scalar, int bytes)
{
    return bytes >= ptx_type_size(scalar) && bytes <= 8 * ptx_type_size(scalar);
}

static bool lane_is_constant(enum source source, int lane)
{
    return source == CONSTANT || (source == MIXED && lane % 4 != 2);
}

static ptx_val gather(ptx_builder *b, const struct recast *r, ptx_type scalar)
{
    int lanes = r->bytes / ptx_type_size(scalar);
    if (r->source == LOADED && r->bytes <= 16)
        return ptx_load_vec(b, input(b, scalar), lanes);
    ptx_val parts[8];
    for (int i = 0; i < lanes; i++)
        parts[i] = lane_is_constant(r->source, i)
                       ? ptx_const(scalar, SPLAT)
                       : ptx_load(b, ptx_at(b, input(b, scalar), ptx_int(i)));
    return ptx_pack(b, parts, lanes);
}

/* Each vector is cast to every other of its size, and stored: whole, if it can be, then by lane. */
static void build_recasts(ptx_builder *b, const void *user)
{
    const struct recast *r = user;
    for (int i = 0; i < SCALARS * SCALARS; i++) {
        ptx_type from = scalars[i / SCALARS], to = scalars[i % SCALARS];
        if (!is_vector(from, r->bytes) || !is_vector(to, r->bytes))
            continue;
        int lanes = r->bytes / ptx_type_size(to);
        ptx_val cast = ptx_bitcast(b, gather(b, r, from), ptx_vec(to, lanes));
        ptx_ptr out = ptx_as(ptx_at(b, output(b, PTX_U8), ptx_int(2 * MOST_BYTES * i)), to);
        if (r->bytes <= 16)
            ptx_store(b, out, cast);
        for (int lane = 0; lane < lanes; lane++)
            ptx_store(b, ptx_at(b, out, ptx_int(lanes + lane)), ptx_lane(b, cast, lane));
    }
}

static void assert_recasts(ptx_handle *handle, struct recast r)
{
    uint8_t in[MOST_BYTES], out[SCALARS * SCALARS][2 * MOST_BYTES] = {0};
    for (int i = 0; i < MOST_BYTES; i++)
        in[i] = (uint8_t)(0x81 + 3 * i);
    run_job(handle, (struct job){build_recasts, &r, .threads = 1, READS(in), WRITES(out)});
    for (int i = 0; i < SCALARS * SCALARS; i++) {
        ptx_type from = scalars[i / SCALARS], to = scalars[i % SCALARS];
        if (!is_vector(from, r.bytes) || !is_vector(to, r.bytes))
            continue;
        uint8_t want[MOST_BYTES];
        int size = ptx_type_size(from);
        for (int at = 0; at < r.bytes; at += size)
            memcpy(want + at,
                   lane_is_constant(r.source, at / size) ? (const void *)&SPLAT : in + at,
                   (size_t)size);
        if (r.bytes <= 16)
            assert_memory_equal(out[i], want, r.bytes);
        assert_memory_equal(out[i] + r.bytes, want, r.bytes);
    }
}

static void casts_packs_and_lanes_keep_every_bit_in_place(void **state)
{
    for (int bytes = 2; bytes <= MOST_BYTES; bytes *= 2)
        for (int source = 0; source < SOURCES; source++)
            assert_recasts(*state, (struct recast){bytes, source});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(every_type_converts_to_every_other_with_one_rounding),
        device_test(bf16_converts_alike_on_a_gpu_without_it),
        device_test(vectors_convert_lane_by_lane),
        device_test(tf32_keeps_ten_fraction_bits),
        device_test(casts_packs_and_lanes_keep_every_bit_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
