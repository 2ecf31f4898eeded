/* ptxgen emit --lang. */
#include "cli/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LAYER "conv --c 64 --k 64 --in 28x28 --filter 3 --bias --act relu"

static void source_opens_with_its_launch(void **state)
{
    (void)state;
    const char *text = output_of("emit " LAYER " --lang wgsl");
    const char *parts[] = {"// kernel: implicit_gemm_conv_3x3_f32_nchw_",
                           "//   grid: ",
                           "//   block: ",
                           "bytes, declared in the source",
                           "//   bound by: compute",
                           "//   argument: bias f32* bias+0",
                           "@compute @workgroup_size("};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        expect_part(text, parts[i]);
    expect_part(output_of("emit " LAYER " --lang cuda --sm 80"), "compile for: sm_80 or later");
    expect_part(output_of("explain " LAYER " --lang metal"), "language: metal");
}

static void each_language_has_its_own_extension(void **state)
{
    (void)state;
    static const char *const rows[][3] = {
        {"cuda", "_cuda.cu\n", "__global__"},        {"hip", "_hip.hip\n", "hip_runtime.h"},
        {"opencl", "_opencl.cl\n", "__kernel"},      {"wgsl", "_wgsl.wgsl\n", "@compute"},
        {"metal", "_metal.metal\n", "metal_stdlib"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        char line[256];
        snprintf(line, sizeof line, "emit resize --c 3 --in 8x8 --out 5x5 --dir out --lang %s",
                 rows[i][0]);
        snprintf(line, sizeof line, "%s", output_of(line));
        expect_part(line, rows[i][1]);
        char *source = read_file(strtok(line, "\n"));
        expect_part(source, rows[i][2]);
        free(source);
    }
}

static void a_language_that_does_not_fit_is_bad_input(void **state)
{
    (void)state;
    expect_refusal("emit " LAYER " --lang glsl", "expected ptx, cuda, hip, opencl, wgsl or metal");
    expect_refusal("emit " LAYER " --lang metal --dtype f64", "f64, which metal lacks");
    expect_refusal("check " LAYER " --lang cuda", "check takes no --lang");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(source_opens_with_its_launch),
        cmocka_unit_test(each_language_has_its_own_extension),
        cmocka_unit_test(a_language_that_does_not_fit_is_bad_input),
    };
    return cmocka_run_group_tests(tests, enter_scratch, remove_scratch);
}
