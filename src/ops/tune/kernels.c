/* In both kernels, thread t of T owns the elements t, t + T, t + 2T and so on. */
#include "ops/tune/kernels.h"

#include "base/error.h"
#include "base/util.h"
#include "driver/builtin.h"
#include "ops/plan/machine.h"

#include <ptxgen/builder.h>

#include <stdio.h>

enum { THREADS = 256, BLOCKS_PER_SM = 8, LEAST_PER_THREAD = 8 };

static void for_each_element(ptx_builder *b, ptx_val *index)
{
    ptx_for(b, index, ptx_convert(b, ptx_global_id(b, 0), PTX_U64),
            ptx_param(b, 0, "count", PTX_U64), ptx_convert(b, ptx_grid_threads(b, 0), PTX_U64));
}

static ptx_val scramble(ptx_builder *b, ptx_val word)
{
    const ptx_val odd = ptx_u32(0x9e3779b1);
    for (int round = 0; round < 3; round++)
        word = ptx_mul(b, ptx_xor(b, word, ptx_shr(b, word, ptx_int(15))), odd);
    return word;
}

static void build_fill(ptx_builder *b, const void *user)
{
    ptx_type type = *(const ptx_type *)user;
    ptx_ptr data = ptx_param_ptr(b, 1, "data", type);
    ptx_val start = scramble(b, ptx_param(b, 2, "seed", PTX_U32)), index;
    for_each_element(b, &index);
    ptx_val word = scramble(b, ptx_add(b, start, ptx_convert(b, index, PTX_U32)));
    ptx_val whole = ptx_convert(b, ptx_bitcast(b, word, PTX_S32), PTX_F32);
    ptx_store(b, ptx_at(b, data, index),
              ptx_convert(b, ptx_mul(b, whole, ptx_f32(0x1p-31f)), type));
    ptx_end_for(b);
}

/* Floats that are not negative have the order of their bits, with NaN last. */
static ptx_val rank_of(ptx_builder *b, ptx_val magnitude)
{
    return ptx_and(b, ptx_bitcast(b, magnitude, PTX_U32), ptx_u32(INT32_MAX));
}

static void raise_to(ptx_builder *b, ptx_var extreme, ptx_val is_counted, ptx_val magnitude)
{
    ptx_val rank = ptx_select(b, is_counted, rank_of(b, magnitude), ptx_u32(0));
    ptx_set(b, extreme, ptx_max(b, ptx_get(b, extreme), rank));
}

/* Sums that are nearly equal may round to neighbours. Gaps in a tensor are NaN on both sides. */
static void compare(ptx_builder *b, ptx_val got, ptx_val expected, ptx_var error, ptx_var size)
{
    ptx_type type = ptx_type_of(got), wide = type == PTX_F64 ? PTX_F64 : PTX_F32;
    float step = type == PTX_F16 ? 0x1p-10f : type == PTX_BF16 ? 0x1p-7f : 0;
    got = ptx_convert(b, got, wide);
    expected = ptx_convert(b, expected, wide);
    ptx_val magnitude = ptx_abs(b, ptx_convert(b, expected, PTX_F32));
    ptx_val distance = ptx_abs(b, ptx_convert(b, ptx_sub(b, got, expected), PTX_F32));
    ptx_val excess = ptx_fma(b, magnitude, ptx_f32(-step), distance);
    ptx_val is_number = ptx_eq(b, expected, expected);
    ptx_val is_close = ptx_or(b, ptx_eq(b, got, expected), ptx_lt(b, excess, ptx_f32(0)));
    ptx_val is_gap = ptx_not(b, ptx_or(b, is_number, ptx_eq(b, got, got)));
    raise_to(b, error, ptx_not(b, ptx_or(b, is_close, is_gap)), excess);
    raise_to(b, size, is_number, magnitude);
}

static void publish(ptx_builder *b, ptx_ptr extreme, ptx_val rank)
{
    for (int apart = WARP / 2; apart; apart /= 2)
        rank = ptx_max(b, rank, ptx_shuffle(b, PTX_SHUFFLE_XOR, rank, ptx_int(apart)));
    ptx_if(b, ptx_eq(b, ptx_lane_id(b), ptx_int(0)));
    ptx_atomic(b, PTX_ATOMIC_MAX, extreme, rank, NULL);
    ptx_end_if(b);
}

static void build_extremes(ptx_builder *b, const void *user)
{
    ptx_type type = *(const ptx_type *)user;
    ptx_ptr got = ptx_param_in(b, 1, "got", type), expected = ptx_param_in(b, 2, "expected", type);
    ptx_ptr extremes = ptx_param_ptr(b, 3, "extremes", PTX_U32);
    ptx_var error = ptx_var_new(b, ptx_u32(0));
    ptx_var size = ptx_var_new(b, ptx_u32(0));
    ptx_val index;
    for_each_element(b, &index);
    compare(b, ptx_load(b, ptx_at(b, got, index)), ptx_load(b, ptx_at(b, expected, index)), error,
            size);
    ptx_end_for(b);
    publish(b, extremes, ptx_get(b, error));
    publish(b, ptx_at(b, extremes, ptx_int(1)), ptx_get(b, size));
}

struct call {
    const char *name;
    ptx_build_fn build;
    const ptx_arg *args;
    int arg_count;
};

static ptx_status launch_over(ptx_handle *handle, struct elements elements, struct call call,
                              void *stream)
{
    char name[PTX_NAME_SIZE];
    snprintf(name, sizeof name, "tuner_%s_%s", call.name, ptx_type_name(elements.type));
    struct source source = {name, NULL, call.build, &elements.type, ROUTE_LINKER};
    ptx_kernel *kernel;
    TRY(builtin_kernel_get(handle, &source, &kernel));
    int64_t blocks = min64(ceil_div(elements.count, (int64_t)THREADS * LEAST_PER_THREAD),
                           (int64_t)ptx_handle_target(handle)->sm_count * BLOCKS_PER_SM);
    ptx_launch launch = ptx_launch_1d((uint32_t)blocks, THREADS);
    ptx_status status = ptx_kernel_launch(kernel, &launch, call.args, call.arg_count, stream);
    ptx_kernel_release(kernel);
    return status;
}

ptx_status fill_randomly(ptx_handle *handle, struct elements elements, uint32_t seed, void *stream)
{
    ptx_arg args[] = {{PTX_U64, &elements.count}, {PTX_U64, &elements.data}, {PTX_U32, &seed}};
    return launch_over(handle, elements, (struct call){"fill", build_fill, args, COUNT_OF(args)},
                       stream);
}

ptx_status find_extremes(ptx_handle *handle, struct elements got, const void *expected,
                         void *extremes, void *stream)
{
    ptx_arg args[] = {
        {PTX_U64, &got.count}, {PTX_U64, &got.data}, {PTX_U64, &expected}, {PTX_U64, &extremes}};
    return launch_over(handle, got, (struct call){"extremes", build_extremes, args, COUNT_OF(args)},
                       stream);
}
