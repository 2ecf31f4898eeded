/* A few kernels' text, byte for byte: a change shows in review, and every C compiler and locale
 * must print the same. After an intended change, regenerate the files and read their diff:
 *
 *     PTXGEN_UPDATE_GOLDEN=1 build/tests/golden_text
 */
#include "conv/problems.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static void assert_file_holds(const char *path, const char *text)
{
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    int line = 1, c;
    for (; (c = getc(file)) == *text && c; text++)
        line += c == '\n';
    fclose(file);
    if (c != EOF || *text)
        fail_msg("%s differs from line %d on; PTXGEN_UPDATE_GOLDEN=1 rewrites it", path, line);
}

static void assert_golden(const char *name, const char *text)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.ptx", GOLDEN_DIR, name);
    if (getenv("PTXGEN_UPDATE_GOLDEN"))
        write_file(path, text);
    assert_file_holds(path, text);
}

static void assert_engine_golden(const char *engine, ptx_conv_desc desc, int sm)
{
    ptx_target target = target_of(sm);
    ptx_plan *plan;
    char *text;
    desc.engine = engine;
    assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
    assert_ok(ptx_plan_get_ptx(plan, 0, &text));
    assert_golden(engine, text);
    free(text);
    ptx_plan_destroy(plan);
}

static ptx_conv_desc tuned_layer(ptx_dims in, int64_t channels, int64_t groups)
{
    ptx_conv_desc desc = same_problem(1, channels, in, channels, 3);
    desc.groups = groups;
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    desc.flags = PTX_CONV_SPECIALIZE;
    return desc;
}

static void the_general_kernel_is_unchanged(void **state)
{
    (void)state;
    ptx_conv_desc desc = same_problem(2, 2, ptx_dims2(9, 9), 1, 3);
    desc.flags = PTX_CONV_BIAS;
    assert_engine_golden("general", desc, 70);
}

static void the_window_kernel_is_unchanged(void **state)
{
    (void)state;
    assert_engine_golden("depthwise_window", tuned_layer(ptx_dims1(16), 2, 2), 80);
}

static void the_implicit_gemm_kernel_is_unchanged(void **state)
{
    (void)state;
    assert_engine_golden("implicit_wgmma", tuned_layer(ptx_dims2(8, 8), 16, 1), 90);
}

/* One warp scales a row by the reciprocal of its sum. */
static void build_normalise(ptx_builder *b)
{
    ptx_val length = ptx_param(b, 0, "length", PTX_U32), i;
    ptx_ptr row = ptx_at(b, ptx_param_ptr(b, 1, "rows", PTX_F16),
                         ptx_mul(b, ptx_div(b, ptx_block_id(b, 0), ptx_int(7)), length));
    ptx_var sum = ptx_var_new(b, ptx_f32(1.5e-3f));
    ptx_section(b, "sum");
    ptx_for(b, &i, ptx_lane_id(b), length, ptx_int(32));
    ptx_val term = ptx_convert(b, ptx_load(b, ptx_at(b, row, i)), PTX_F32);
    ptx_set(b, sum, ptx_add(b, ptx_get(b, sum), term));
    ptx_end_for(b);
    ptx_val total = ptx_get(b, sum);
    for (int distance = 16; distance; distance /= 2)
        total = ptx_add(b, total, ptx_shuffle(b, PTX_SHUFFLE_XOR, total, ptx_int(distance)));
    ptx_section(b, "scale");
    ptx_for(b, &i, ptx_lane_id(b), length, ptx_int(32));
    ptx_val scaled = ptx_mul(b, ptx_load(b, ptx_at(b, row, i)),
                             ptx_convert(b, ptx_div(b, ptx_f32(0.5f), total), PTX_F16));
    ptx_store(b, ptx_at(b, row, i), scaled);
    ptx_end_for(b);
}

static void a_builder_kernel_is_unchanged(void **state)
{
    (void)state;
    ptx_builder *b = ptx_builder_create("normalise", 75);
    const char *text;
    build_normalise(b);
    assert_ok(ptx_builder_finish(b, &text));
    assert_golden("normalise", text);
    ptx_builder_destroy(b);
}

static void a_decimal_comma_changes_no_text(void **state)
{
    setenv("LOCPATH", LOCALE_DIR, 1);
    if (!setlocale(LC_NUMERIC, "de_DE"))
        skip();
    assert_string_equal(localeconv()->decimal_point, ",");
    a_builder_kernel_is_unchanged(state);
    the_general_kernel_is_unchanged(state);
    the_window_kernel_is_unchanged(state);
    the_implicit_gemm_kernel_is_unchanged(state);
    setlocale(LC_NUMERIC, "C");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_general_kernel_is_unchanged),
        cmocka_unit_test(the_window_kernel_is_unchanged),
        cmocka_unit_test(the_implicit_gemm_kernel_is_unchanged),
        cmocka_unit_test(a_builder_kernel_is_unchanged),
        cmocka_unit_test(a_decimal_comma_changes_no_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
