/* The options, and the verbs that need no driver. */
#include "cli/command.h"

#include <ptxgen/conv.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SMALL "conv --c 8 --in 9x9 --k 8 --filter 3"
#define DENSE "conv --n 8 --c 64 --in 28x28 --k 64 --filter 3 --pad 1 --dtype f16 --layout nhwc"

static void help_and_version_succeed_but_no_verb_does_not(void **state)
{
    (void)state;
    expect_part(output_of("--help"), "usage: ptxgen");
    expect_part(output_of("check --help"), "--all-configs");
    expect_part(output_of("--version"), ptx_version());
    expect_refusal("", "usage: ptxgen");
}

static void emit_prints_the_ptx_that_the_library_makes(void **state)
{
    (void)state;
    ptx_conv_desc desc = ptx_conv_defaults();
    desc.in_channels = desc.out_channels = 8;
    desc.in = ptx_dims2(9, 9);
    desc.filter = ptx_dims2(3, 3);
    desc.algorithm = PTX_CONV_DIRECT;
    ptx_target target;
    ptx_plan *plan;
    char *ptx;
    assert_int_equal(ptx_target_init(&target, sizeof target, 80), PTX_OK);
    assert_int_equal(ptx_conv_plan_for(&target, &desc, &plan), PTX_OK);
    assert_int_equal(ptx_plan_get_ptx(plan, 0, &ptx), PTX_OK);
    assert_string_equal(output_of("emit " SMALL " --sm 80 --algo direct"), ptx);
    free(ptx);
    ptx_plan_destroy(plan);
}

static void emit_writes_each_kernel_with_its_launch(void **state)
{
    (void)state;
    char path[256];
    assert_int_equal(sscanf(output_of("emit " SMALL " --dir kernels"), "%255s", path), 1);
    assert_memory_equal(path, "kernels/", 8);
    char *text = read_file(path);
    expect_part(text, "//   grid: ");
    expect_part(text, "//   argument: ");
    *strrchr(path, '.') = '\0';
    expect_part(strstr(text, ".entry"), path + 8);
    free(text);
    expect_part(output_of("emit " SMALL " --dir not/yet/there"), "not/yet/there/");
    write_file("plain", "", 0);
    expect_refusal("emit " SMALL " --dir plain/kernels", "cannot make the directory");
    expect_refusal("emit " SMALL " --dir plain", "cannot make the directory");
}

static void explain_opens_with_the_algorithm(void **state)
{
    (void)state;
    const char *out = output_of("explain " DENSE);
    assert_memory_equal(out, "algorithm: implicit_gemm\n", 25);
    expect_part(out, "output size: 28x28\n");
    expect_part(out, "m 6272, n 64, k 576\n");
    expect_part(out, "tensor cores: yes\n");
    expect_part(out, "\nworkspace: ");
    assert_memory_equal(output_of("explain " DENSE " --algo direct"), "algorithm: direct\n", 18);
}

static void every_option_reaches_the_descriptor(void **state)
{
    (void)state;
#define EVERYTHING                                                                                 \
    "conv --n 2 --c 6 --in 9x10x11 --k 4 --filter 1x2x3 --stride 2 --pad-lo 0x-1x2 --pad-hi 1 "    \
    "--dilation 1x1x2 --groups 2 --bias --dtype bf16 --out-dtype f32 --layout nhwc --alignment 4 " \
    "--algo direct --strict --specialize --workspace-limit 0"
    const char *out = output_of("explain " EVERYTHING " --sm=75");
    expect_part(out, "problem: " EVERYTHING "\n");
    expect_part(out, "output size: 5x5x5\n");
    expect_part(out, "target: sm_75");
}

static void the_target_is_the_device_unless_sm_is_given(void **state)
{
    (void)state;
    setenv("PTXGEN_SIM_SM", "86", 1);
    expect_part(output_of("explain " SMALL), "target: sm_86");
    expect_part(output_of("explain " SMALL " --sm 70"), "target: sm_70");
    expect_part(output_of("info"), "target: sm_86");
    unsetenv("PTXGEN_SIM_SM");
}

static void a_malformed_setting_of_the_simulator_is_named(void **state)
{
    (void)state;
    setenv("PTXGEN_SIM_TIMEOUT", "long", 1);
    struct run run = run_command("check " SMALL);
    unsetenv("PTXGEN_SIM_TIMEOUT");
    assert_int_not_equal(run.status, 0);
    expect_part(run.err, "PTXGEN_SIM_TIMEOUT must be a whole number");
}

static void a_bad_command_line_gets_its_cause(void **state)
{
    (void)state;
    expect_refusal("polish " SMALL, "the verb is \"polish\"");
    expect_refusal("emit", "name an operator");
    expect_refusal("emit pool", "the operator is \"pool\"");
    expect_refusal("emit " SMALL " extra", "unexpected argument \"extra\"");
    expect_refusal("emit " SMALL " --colour red", "--colour");
    expect_refusal("emit " SMALL " --spec", "no option --spec; did you mean --specialize?");
    expect_refusal("emit " SMALL " --dil 2", "no option --dil;");
    expect_refusal("emit " SMALL " --dil=2", "no option --dil;");
    expect_refusal("emit " SMALL " --name a\tb", "name holds a tab");
    expect_refusal("emit " SMALL " --sm sm_90", "a number such as 90");
    expect_refusal("emit " SMALL " --all", "emit takes no --all");
    expect_refusal("emit " SMALL " --select n=1", "need --cases");
    expect_refusal("emit conv --c 8 --in 9x9 --filter 3", "--k is missing");
    expect_refusal("emit " SMALL " --n 1.5", "n is \"1.5\"");
    expect_refusal("emit " SMALL " --n 99999999999999999999", "expected a whole number");
    expect_refusal("emit " SMALL " --stride 1x", "stride is \"1x\"");
    expect_refusal("emit " SMALL " --in 1x2x3x4", "one to three whole numbers");
    expect_refusal("emit " SMALL " --dtype u8", "one of f16 bf16 f32 f64 tf32");
    expect_refusal("emit " SMALL " --workspace-limit -1", "0 or more");
    expect_refusal("emit " SMALL " --pass back", "dgrad");
    expect_refusal("check " SMALL " --sm 12", "sm is 12");
}

static void a_problem_that_the_library_refuses_is_bad_input(void **state)
{
    (void)state;
    expect_refusal("check " SMALL " --stride 0", "stride");
    expect_refusal("check " SMALL " --groups 3", "groups");
    expect_refusal("explain " SMALL " --filter 11", "filter");
    expect_refusal("explain " SMALL " --engine no_such_engine", "no_such_engine");
}

int main(void)
{
    setenv("PTXGEN_DRIVER", "sim", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(help_and_version_succeed_but_no_verb_does_not),
        cmocka_unit_test(emit_prints_the_ptx_that_the_library_makes),
        cmocka_unit_test(emit_writes_each_kernel_with_its_launch),
        cmocka_unit_test(explain_opens_with_the_algorithm),
        cmocka_unit_test(every_option_reaches_the_descriptor),
        cmocka_unit_test(the_target_is_the_device_unless_sm_is_given),
        cmocka_unit_test(a_malformed_setting_of_the_simulator_is_named),
        cmocka_unit_test(a_bad_command_line_gets_its_cause),
        cmocka_unit_test(a_problem_that_the_library_refuses_is_bad_input),
    };
    return cmocka_run_group_tests(tests, enter_scratch, remove_scratch);
}
