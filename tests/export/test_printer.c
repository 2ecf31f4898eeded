/* What ptx_builder_export prints, and what it refuses. None of it needs a language's tools. */
#include "builder/harness.h"

#include <string.h>

static ptx_builder *start(void)
{
    ptx_builder *b = ptx_builder_create("kernel", 90);
    input(b, PTX_U8);
    output(b, PTX_U8);
    return b;
}

static void assert_exports(ptx_builder *b, ptx_language language, const char *part)
{
    const char *text;
    ptx_launch launch = ptx_launch_1d(1, 64);
    assert_ok(ptx_builder_export(b, language, &launch, &text));
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in:\n%s", part, text);
    ptx_builder_destroy(b);
}

static void assert_launch_refused(ptx_builder *b, ptx_language language, ptx_launch launch,
                                  const char *part)
{
    const char *text;
    assert_fails(ptx_builder_export(b, language, &launch, &text), PTX_ERROR_COMPILE, part);
    assert_null(text);
    ptx_builder_destroy(b);
}

static void assert_refused(ptx_builder *b, ptx_language language, const char *part)
{
    assert_launch_refused(b, language, ptx_launch_1d(1, 64), part);
}

static ptx_val first(ptx_builder *b, ptx_type type)
{
    return ptx_load(b, input(b, type));
}

static ptx_builder *storing(ptx_builder *b, ptx_val value)
{
    ptx_store(b, output(b, ptx_type_of(value)), value);
    return b;
}

static void values_that_are_used_once_become_expressions(void **state)
{
    (void)state;
    ptx_builder *b = ptx_builder_create("axpy", 70);
    ptx_ptr x = ptx_param_in(b, 0, "x", PTX_F32), y = ptx_param_ptr(b, 1, "y", PTX_F32);
    ptx_val i, a = ptx_param(b, 2, "a", PTX_F32);
    ptx_var sum = ptx_var_new(b, ptx_f32(0.1f)), never_read = ptx_var_new(b, a);
    ptx_for(b, &i, ptx_s32(0), ptx_int(8), ptx_int(2));
    ptx_val term = ptx_mul(b, a, ptx_add(b, ptx_load(b, ptx_at(b, x, i)), ptx_f32(1)));
    ptx_set(b, never_read, term);
    ptx_set(b, sum, ptx_sub(b, ptx_get(b, sum), term));
    ptx_end_for(b);
    ptx_store(b, ptx_at(b, y, ptx_int(3)), ptx_get(b, sum));
    assert_exports(b, PTX_LANGUAGE_WGSL,
                   "    var v0: f32 = 0.1f;\n"
                   "    for (var i0: i32 = 0; i0 < 8; i0 += 2) {\n"
                   "        let t0 = in_x[i0];\n"
                   "        v0 = v0 - given.arg_a * (t0 + 1.0f);\n"
                   "    }\n"
                   "    out_y[3] = v0;\n");
}

static void an_instruction_or_type_that_is_not_portable_is_named(void **state)
{
    (void)state;
    ptx_builder *b = start();
    ptx_section(b, "exchange");
    storing(b, ptx_shuffle(b, PTX_SHUFFLE_XOR, first(b, PTX_U32), ptx_int(1)));
    assert_refused(b, PTX_LANGUAGE_HIP,
                   "shfl.sync.bfly.b32 cannot be exported as hip (after section \"exchange\")");
    b = start();
    ptx_atomic(b, PTX_ATOMIC_ADD, output(b, PTX_U32), ptx_int(1), NULL);
    assert_refused(b, PTX_LANGUAGE_CUDA, "atom.global.add.u32");
    b = start();
    assert_refused(storing(b, ptx_lane_id(b)), PTX_LANGUAGE_OPENCL, "%laneid");
    b = start();
    assert_refused(storing(b, first(b, PTX_F64)), PTX_LANGUAGE_METAL, "the type f64");
    b = start();
    assert_refused(storing(b, ptx_neg(b, first(b, PTX_F16))), PTX_LANGUAGE_CUDA, "ptx_neg on f16");
    b = start();
    assert_refused(storing(b, ptx_address(b, input(b, PTX_U8))), PTX_LANGUAGE_CUDA, "ptx_address");
    b = start();
    ptx_val wide = ptx_convert(b, first(b, PTX_U32), PTX_U64);
    assert_refused(storing(b, ptx_convert(b, ptx_div(b, wide, ptx_int(3)), PTX_U32)),
                   PTX_LANGUAGE_WGSL, "ptx_div on u64");
}

static ptx_builder *with_raw_text(const char *text)
{
    ptx_builder *b = start();
    return storing(b, ptx_raw_pure(b, PTX_F32, text, (ptx_val[]){first(b, PTX_F32)}, 1));
}

static void only_cuda_takes_raw_ptx_and_only_what_fits_a_string(void **state)
{
    (void)state;
    assert_exports(with_raw_text("tanh.approx.f32 $0, $1;"), PTX_LANGUAGE_CUDA,
                   "asm(\"tanh.approx.f32 %0, %1;\" : \"=f\"(t1) : \"f\"(t0));");
    assert_refused(with_raw_text("tanh.approx.f32 $0, $1;"), PTX_LANGUAGE_HIP, "tanh.approx.f32");
    assert_refused(with_raw_text("mov.f32 $0, $1; // \""), PTX_LANGUAGE_CUDA, "mov.f32");
}

enum parting { BRANCH, RETURN, BREAK, LIMIT, VARIABLE, PARTINGS };

/* A barrier in a loop, and one way for threads to part where `who` differs between them. */
static ptx_builder *with_barrier(enum parting parting, ptx_val (*who)(ptx_builder *, int))
{
    ptx_builder *b = start();
    ptx_val turn, parts = ptx_lt(b, who(b, 0), ptx_int(3));
    ptx_var flag = ptx_var_new(b, ptx_bool(true));
    ptx_for(b, &turn, ptx_int(0), parting == LIMIT ? who(b, 0) : ptx_u32(4), ptx_int(1));
    ptx_if(b, parting == BRANCH ? parts : ptx_get(b, flag));
    ptx_barrier(b);
    ptx_end_if(b);
    ptx_return_if(b, parting == RETURN ? parts : ptx_bool(false));
    ptx_if(b, parts);
    ptx_break_if(b, ptx_bool(parting == BREAK));
    if (parting == VARIABLE)
        ptx_set(b, flag, ptx_bool(false));
    ptx_end_if(b);
    ptx_end_for(b);
    return b;
}

static void a_barrier_must_be_in_uniform_control_flow(void **state)
{
    (void)state;
    for (int parting = 0; parting < PARTINGS; parting++) {
        assert_refused(with_barrier(parting, ptx_thread_id), PTX_LANGUAGE_WGSL, "a barrier that");
        assert_exports(with_barrier(parting, ptx_block_id), PTX_LANGUAGE_WGSL, "workgroupBarrier");
    }
}

static void a_warp_barrier_waits_for_the_block_outside_cuda(void **state)
{
    (void)state;
    ptx_builder *b = start();
    ptx_warp_barrier(b);
    assert_exports(b, PTX_LANGUAGE_HIP, "__syncthreads();");
}

static void a_barrier_orders_global_memory_if_the_kernel_reads_what_it_writes(void **state)
{
    (void)state;
    ptx_builder *b = start();
    storing(b, ptx_thread_id(b, 0));
    ptx_barrier(b);
    assert_exports(storing(b, ptx_load(b, output(b, PTX_U32))), PTX_LANGUAGE_OPENCL,
                   "CLK_GLOBAL_MEM_FENCE");
}

static void a_launch_past_the_limits_of_its_api_is_refused(void **state)
{
    (void)state;
    assert_launch_refused(start(), PTX_LANGUAGE_WGSL, ptx_launch_1d(1, 257), "wgsl allows 256");
    assert_launch_refused(start(), PTX_LANGUAGE_CUDA, ptx_launch_1d(1, 0), "no threads");
    ptx_launch launch = ptx_launch_1d(70000, 1);
    launch.grid[1] = 2;
    assert_launch_refused(start(), PTX_LANGUAGE_WGSL, launch, "70000 blocks along an axis");
    ptx_builder *b = start();
    ptx_shared(b, "tile", PTX_F32, 8193);
    assert_refused(b, PTX_LANGUAGE_METAL, "bytes of shared memory, and metal allows 32768");
    b = start();
    for (int slot = 2; slot < 9; slot++)
        ptx_param_in(b, slot, (char[]){(char)('a' + slot), '\0'}, PTX_F32);
    assert_refused(b, PTX_LANGUAGE_WGSL, "9 buffers");
}

static void bad_arguments_are_refused_and_a_builder_prints_once(void **state)
{
    (void)state;
    const char *text;
    ptx_launch launch = ptx_launch_1d(1, 1);
    ptx_builder *b = start();
    assert_fails(ptx_builder_export(b, PTX_LANGUAGE_PTX, &launch, &text), PTX_ERROR_INVALID,
                 "is 0");
    assert_fails(ptx_builder_export(b, 9, &launch, &text), PTX_ERROR_INVALID, "language is 9");
    assert_fails(ptx_builder_export(b, PTX_LANGUAGE_HIP, NULL, &text), PTX_ERROR_INVALID, "null");
    assert_fails(ptx_builder_export(NULL, PTX_LANGUAGE_HIP, &launch, &text), PTX_ERROR_NO_MEMORY,
                 "");
    assert_ok(ptx_builder_export(b, PTX_LANGUAGE_HIP, &launch, &text));
    assert_fails(ptx_builder_export(b, PTX_LANGUAGE_WGSL, &launch, &text), PTX_ERROR_INVALID,
                 "already");
    assert_fails(ptx_builder_finish(b, &text), PTX_ERROR_INVALID, "exported");
    ptx_builder_destroy(b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_that_are_used_once_become_expressions),
        cmocka_unit_test(an_instruction_or_type_that_is_not_portable_is_named),
        cmocka_unit_test(only_cuda_takes_raw_ptx_and_only_what_fits_a_string),
        cmocka_unit_test(a_barrier_must_be_in_uniform_control_flow),
        cmocka_unit_test(a_warp_barrier_waits_for_the_block_outside_cuda),
        cmocka_unit_test(a_barrier_orders_global_memory_if_the_kernel_reads_what_it_writes),
        cmocka_unit_test(a_launch_past_the_limits_of_its_api_is_refused),
        cmocka_unit_test(bad_arguments_are_refused_and_a_builder_prints_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
