/* The kernel builder: calls record a typed graph, and ptx_builder_finish prints it as PTX.
 *
 * Effects and values. A call with an effect (a store, an assignment, a barrier, control flow)
 * returns void. A call that returns a value only records it, so such calls nest freely, and the
 * text does not depend on the order in which C evaluates arguments. Keep to that in helpers too:
 * one that has an effect hands its result back through a pointer.
 *
 * Types. There are no implicit conversions. Operands have equal types, except that ptx_int
 * adopts the integer type that its place calls for.
 *
 * Errors. The first one stays, and later calls do nothing. Check once, at ptx_builder_finish.
 * A NULL builder acts as one that ran out of memory. A builder serves one thread at a time.
 */
#ifndef PTXGEN_BUILDER_H
#define PTXGEN_BUILDER_H

#include <ptxgen/types.h>

#include <stdbool.h>

typedef struct ptx_builder ptx_builder;
typedef struct ptx_launch ptx_launch;

/* The fields of these three are private, but for a pointer's `element`. All-zero is invalid. */

/* An immutable value. It can be used until the block that computed it ends. */
typedef struct ptx_val {
    uint64_t bits;
    uint32_t owner;
    ptx_type type;
} ptx_val;

/* The place of an element in global or shared memory. */
typedef struct ptx_ptr {
    ptx_val base;
    int32_t displacement;
    ptx_type element;
} ptx_ptr;

/* A mutable register, which carries values out of blocks and round loops. */
typedef struct ptx_var {
    ptx_val slot;
} ptx_var;

/* ---- Life cycle ---- */

/* Starts a kernel, named by a C identifier, for an SM version of 70 or later. The result needs no
 * check: ptx_builder_finish reports a bad argument or a lack of memory. */
PTX_API ptx_builder *ptx_builder_create(const char *name, int sm);

/* NULL is ignored. */
PTX_API void ptx_builder_destroy(ptx_builder *b);

/* Prints the kernel, with the lowest .version that works. The text lives as long as the builder,
 * which takes no further calls. */
PTX_API ptx_status ptx_builder_finish(ptx_builder *b, const char **text);

/* The same as C-like source, for a launch whose block and shared_bytes are compiled in. The entry
 * point is "<name>_<language>", such as blur_wgsl. A row of more blocks than the language allows is
 * folded into two axes, in `launch` too. It fails, and names the cause, if the kernel is not
 * portable; docs/export.md says what is. */
PTX_API ptx_status ptx_builder_export(ptx_builder *b, ptx_language language, ptx_launch *launch,
                                      const char **text);

PTX_API int ptx_builder_sm(const ptx_builder *b);

/* Reports a generator's own error through the builder, as PTX_ERROR_COMPILE. */
PTX_API void ptx_fail(ptx_builder *b, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints a comment, and names the place in later error messages. */
PTX_API void ptx_section(ptx_builder *b, const char *title);

/* Promises at most `threads` in a block, and asks that `blocks` of them fit one SM. */
PTX_API void ptx_launch_bounds(ptx_builder *b, int threads, int blocks);

/* ---- Constants, which need no builder ---- */

/* `bits` in every lane of `type`. */
PTX_API ptx_val ptx_const(ptx_type type, uint64_t bits);
PTX_API ptx_val ptx_int(int64_t value);
PTX_API ptx_val ptx_f32(float value);
PTX_API ptx_val ptx_f64(double value);

static inline ptx_val ptx_zero(ptx_type type)
{
    return ptx_const(type, 0);
}

static inline ptx_val ptx_bool(bool value)
{
    return ptx_const(PTX_PRED, value);
}

static inline ptx_val ptx_u32(uint32_t value)
{
    return ptx_const(PTX_U32, value);
}

static inline ptx_val ptx_s32(int32_t value)
{
    return ptx_const(PTX_S32, (uint64_t)value);
}

PTX_API ptx_type ptx_type_of(ptx_val value);

/* Whether an integer or predicate has folded to a constant; if so, it goes to `constant`, which
 * may be NULL. */
PTX_API bool ptx_is_const(ptx_val value, int64_t *constant);

/* ---- Parameters and shared memory ---- */

/* Slots count from 0 without gaps. Asking again for a slot, by the same name and type, is fine. */
PTX_API ptx_val ptx_param(ptx_builder *b, int slot, const char *name, ptx_type type);
PTX_API ptx_ptr ptx_param_ptr(ptx_builder *b, int slot, const char *name, ptx_type element);

/* Memory that nothing writes while the kernel runs, which lets loads be hoisted and cached. */
PTX_API ptx_ptr ptx_param_in(ptx_builder *b, int slot, const char *name, ptx_type element);

/* A static array, aligned to 16 bytes. Together they hold at most 48 KiB. */
PTX_API ptx_ptr ptx_shared(ptx_builder *b, const char *name, ptx_type element, int count);

/* The launch's dynamic shared memory. It is aligned to 1024 bytes. */
PTX_API ptx_ptr ptx_shared_dynamic(ptx_builder *b, ptx_type element);

/* ---- Where a thread is. All are u32; `axis` is 0 to 2 for x to z. ---- */

PTX_API ptx_val ptx_thread_id(ptx_builder *b, int axis);
PTX_API ptx_val ptx_block_id(ptx_builder *b, int axis);
PTX_API ptx_val ptx_block_size(ptx_builder *b, int axis);
PTX_API ptx_val ptx_grid_size(ptx_builder *b, int axis);
PTX_API ptx_val ptx_lane_id(ptx_builder *b);

/* The thread's place among all those of the grid, and their number. */
PTX_API ptx_val ptx_global_id(ptx_builder *b, int axis);
PTX_API ptx_val ptx_grid_threads(ptx_builder *b, int axis);

/* For one-dimensional blocks. The whole warp must get here: the index is broadcast from lane 0,
 * so that the assembler knows it to be uniform. */
PTX_API ptx_val ptx_warp_index(ptx_builder *b);
PTX_API ptx_val ptx_warpgroup_index(ptx_builder *b);

/* ---- Arithmetic ----
 * On integers of 16 bits and up, which wrap; on floats, which round to nearest and are never
 * fused or reordered; and on pairs of f16 or bf16. */

PTX_API ptx_val ptx_add(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_sub(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_mul(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_neg(ptx_builder *b, ptx_val x);
PTX_API ptx_val ptx_abs(ptx_builder *b, ptx_val x);

/* Of a NaN and a number, these give the number. */
PTX_API ptx_val ptx_min(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_max(ptx_builder *b, ptx_val x, ptx_val y);

/* x * y + z: ptx_mad for integers, ptx_fma for floats. */
PTX_API ptx_val ptx_mad(ptx_builder *b, ptx_val x, ptx_val y, ptx_val z);
PTX_API ptx_val ptx_fma(ptx_builder *b, ptx_val x, ptx_val y, ptx_val z);

/* The upper half of a product of 32-bit integers. */
PTX_API ptx_val ptx_mul_hi(ptx_builder *b, ptx_val x, ptx_val y);

/* A u32 divided by a constant costs a multiplication and shifts, and less yet through ptx_div31,
 * whose caller promises that x < 2^31. ptx_div also takes f32 and f64. */
PTX_API ptx_val ptx_div(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_rem(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_div31(ptx_builder *b, ptx_val x, ptx_val y);

/* Division by a size known only at launch: the host calls ptx_divisor_of (1 <= divisor <= 2^31)
 * and passes both fields as u32 parameters to ptx_div_by, again for x < 2^31. */
typedef struct ptx_divisor {
    uint32_t multiplier, shift;
} ptx_divisor;
PTX_API ptx_divisor ptx_divisor_of(uint32_t divisor);
PTX_API ptx_val ptx_div_by(ptx_builder *b, ptx_val x, ptx_val multiplier, ptx_val shift);

/* On integers and predicates. */
PTX_API ptx_val ptx_and(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_or(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_xor(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_not(ptx_builder *b, ptx_val x);

/* The count is a u32; past the width, all bits go. Signed types shift right arithmetically. */
PTX_API ptx_val ptx_shl(ptx_builder *b, ptx_val x, ptx_val count);
PTX_API ptx_val ptx_shr(ptx_builder *b, ptx_val x, ptx_val count);

/* On u32: hex digit i of the selector, 0 to 7, is the byte of high:low that becomes byte i. */
PTX_API ptx_val ptx_permute(ptx_builder *b, ptx_val low, ptx_val high, ptx_val selector);

/* Correctly rounded, on f32 and f64. */
PTX_API ptx_val ptx_sqrt(ptx_builder *b, ptx_val x);

/* On f32, from the hardware's approximations: the error is about 1e-6 of the result (of 1, for
 * a logarithm near 1), and for exp grows to |x| * 2^-23. */
PTX_API ptx_val ptx_rsqrt(ptx_builder *b, ptx_val x);
PTX_API ptx_val ptx_rcp(ptx_builder *b, ptx_val x);
PTX_API ptx_val ptx_exp(ptx_builder *b, ptx_val x);
PTX_API ptx_val ptx_log(ptx_builder *b, ptx_val x);
PTX_API ptx_val ptx_tanh(ptx_builder *b, ptx_val x);
PTX_API ptx_val ptx_erf(ptx_builder *b, ptx_val x);

/* ---- Comparisons, as in C: with a NaN, only ptx_ne holds ---- */

PTX_API ptx_val ptx_eq(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_ne(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_lt(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_le(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_gt(ptx_builder *b, ptx_val x, ptx_val y);
PTX_API ptx_val ptx_ge(ptx_builder *b, ptx_val x, ptx_val y);

/* 0 <= x < limit, in one unsigned comparison. */
PTX_API ptx_val ptx_below(ptx_builder *b, ptx_val x, ptx_val limit);

PTX_API ptx_val ptx_select(ptx_builder *b, ptx_val condition, ptx_val yes, ptx_val no);

/* ---- Conversions and vectors ----
 * A vector has 2, 4 or 8 lanes of 16 bits or more, and at most 32 bytes. */

/* Converts each lane to a scalar type: floats round to nearest, or towards zero and saturating
 * on their way to an integer; integers extend by their own sign, or truncate. PTX_TF32 rounds
 * an f32 to that precision. */
PTX_API ptx_val ptx_convert(ptx_builder *b, ptx_val x, ptx_type scalar);

/* The same bits as another type of equal size. */
PTX_API ptx_val ptx_bitcast(ptx_builder *b, ptx_val x, ptx_type type);

PTX_API ptx_val ptx_lane(ptx_builder *b, ptx_val vector, int index);

/* Joins scalars or vectors of one type, the first in the lowest lanes. */
PTX_API ptx_val ptx_pack(ptx_builder *b, const ptx_val *parts, int count);

/* ---- Memory ----
 * An access moves at most 16 bytes, and must be aligned to its size. */

/* `index` elements further on. It is any integer of 32 or 64 bits, and a constant is free. */
PTX_API ptx_ptr ptx_at(ptx_builder *b, ptx_ptr p, ptx_val index);

/* The same place, holding elements of another scalar type. */
PTX_API ptx_ptr ptx_as(ptx_ptr p, ptx_type element);

/* The same place, without the promise of ptx_param_in, so that loads stay on their side of a
 * barrier. The assembler otherwise feels free to delay them. */
PTX_API ptx_ptr ptx_ordered(ptx_builder *b, ptx_ptr p);

PTX_API ptx_val ptx_load(ptx_builder *b, ptx_ptr p);
PTX_API ptx_val ptx_load_vec(ptx_builder *b, ptx_ptr p, int lanes);

/* Loads as many lanes as `otherwise` has. Where the condition fails, memory is not touched. */
PTX_API ptx_val ptx_load_or(ptx_builder *b, ptx_val condition, ptx_ptr p, ptx_val otherwise);

PTX_API void ptx_store(ptx_builder *b, ptx_ptr p, ptx_val value);
PTX_API void ptx_store_if(ptx_builder *b, ptx_val condition, ptx_ptr p, ptx_val value);

/* Asks L2 for the line around a place in global memory. */
PTX_API void ptx_prefetch(ptx_builder *b, ptx_ptr p);

typedef enum ptx_atomic_op {
    PTX_ATOMIC_ADD = 0, /* also on f32 and f64; the rest on 32- and 64-bit integers */
    PTX_ATOMIC_MIN = 1,
    PTX_ATOMIC_MAX = 2,
    PTX_ATOMIC_AND = 3,
    PTX_ATOMIC_OR = 4,
    PTX_ATOMIC_XOR = 5,
    PTX_ATOMIC_EXCHANGE = 6,
} ptx_atomic_op;

/* Relaxed. `old`, which may be NULL, receives what the memory held. */
PTX_API void ptx_atomic(ptx_builder *b, ptx_atomic_op op, ptx_ptr p, ptx_val value, ptx_val *old);

/* Orders this thread's memory accesses as the whole device sees them. */
PTX_API void ptx_fence(ptx_builder *b);

/* ---- Variables and control flow ----
 * A C loop unrolls; these loop on the GPU, and the assembler is told to leave them rolled. */

PTX_API ptx_var ptx_var_new(ptx_builder *b, ptx_val initial);
PTX_API ptx_val ptx_get(ptx_builder *b, ptx_var var);
PTX_API void ptx_set(ptx_builder *b, ptx_var var, ptx_val value);

PTX_API void ptx_if(ptx_builder *b, ptx_val condition);
PTX_API void ptx_else(ptx_builder *b);
PTX_API void ptx_end_if(ptx_builder *b);

/* for (*index = first; *index < limit; *index += step). With three ptx_int, the index is u32. */
PTX_API void ptx_for(ptx_builder *b, ptx_val *index, ptx_val first, ptx_val limit, ptx_val step);
PTX_API void ptx_end_for(ptx_builder *b);

PTX_API void ptx_loop(ptx_builder *b);
PTX_API void ptx_end_loop(ptx_builder *b);

/* Leaves the innermost ptx_for or ptx_loop. */
PTX_API void ptx_break_if(ptx_builder *b, ptx_val condition);
PTX_API void ptx_return_if(ptx_builder *b, ptx_val condition);

/* ---- Threads working together ---- */

/* Waits for the whole block. */
PTX_API void ptx_barrier(ptx_builder *b);

/* Waits at one of the barriers 1 to 15, for `threads` threads in whole warps. */
PTX_API void ptx_named_barrier(ptx_builder *b, ptx_val id, int threads);

/* Waits for the whole warp. */
PTX_API void ptx_warp_barrier(ptx_builder *b);

typedef enum ptx_shuffle_mode {
    PTX_SHUFFLE_INDEX = 0, /* from lane n */
    PTX_SHUFFLE_UP = 1,    /* from n lanes below, or this one if there is none */
    PTX_SHUFFLE_DOWN = 2,  /* from n lanes above, or this one if there is none */
    PTX_SHUFFLE_XOR = 3,   /* from this lane's number xor n */
} ptx_shuffle_mode;

/* Another lane's value, of 4 bytes or a multiple. The whole warp must get here. */
PTX_API ptx_val ptx_shuffle(ptx_builder *b, ptx_shuffle_mode mode, ptx_val value, ptx_val n);

/* ---- Raw PTX ----
 * In the text, $0, $1, ... stand for the outputs and then the inputs; a vector prints in braces.
 * Text of several lines gets a scope of its own, and may declare registers and labels. */

/* One output, and no effect: it may be merged with its like, or dropped. */
PTX_API ptx_val ptx_raw_pure(ptx_builder *b, ptx_type type, const char *text, const ptx_val *inputs,
                             int input_count);

/* An effect, which may read and write the variables in `outputs`. */
PTX_API void ptx_raw(ptx_builder *b, const char *text, const ptx_var *outputs, int output_count,
                     const ptx_val *inputs, int input_count);

/* A u64 in the global state space, or a u32 in the shared one. */
PTX_API ptx_val ptx_address(ptx_builder *b, ptx_ptr p);

/* States what raw text needs: (80, 70) is sm_80 and PTX 7.0. */
PTX_API void ptx_require(ptx_builder *b, int sm, int ptx_version);

#endif
