/* The verbs that run kernels. */
#include "cli/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEPTHWISE "conv --c 16 --in 9x9 --k 16 --groups 16 --filter 3 --dtype f16 --layout nhwc"

static int count_candidates(void)
{
    const char *out = output_of("explain " DEPTHWISE);
    const char *first = strstr(out, "\n* ");
    return count_parts(first, "\n") - count_parts(strstr(first, "\nkernel: "), "\n");
}

static void expect_totals(const char *out, int passed, int failed)
{
    char totals[64];
    size_t length = snprintf(totals, sizeof totals, "\n%d passed, %d failed\n", passed, failed);
    assert_true(strlen(out) >= length);
    assert_string_equal(out + strlen(out) - length, totals);
}

static void check_ends_with_the_totals(void **state)
{
    (void)state;
    const char *out = output_of("check " DEPTHWISE " --bias --name tiny");
    assert_memory_equal(out, "ok   tiny f16 nhwc: ", 20);
    expect_part(out, " over 784 outputs");
    expect_totals(out, 1, 0);
    expect_part(output_of("check " DEPTHWISE " --integers --no-guards"), "error 0.0e+00");
}

static void the_seed_alone_changes_the_data(void **state)
{
    (void)state;
    char *first = strdup(output_of("check " DEPTHWISE));
    assert_string_equal(output_of("check " DEPTHWISE), first);
    assert_string_not_equal(output_of("check " DEPTHWISE " --seed 1"), first);
    free(first);
}

static void all_covers_each_engine_and_all_configs_each_candidate(void **state)
{
    (void)state;
    const char *out = output_of("check " DEPTHWISE " --all");
    assert_int_equal(count_parts(out, ": general "), 1);
    assert_true(count_parts(out, "ok   ") >= 2);
    int candidates = count_candidates();
    expect_totals(output_of("check " DEPTHWISE " --all-configs"), candidates, 0);
}

static void a_row_that_cannot_be_planned_fails_but_the_rest_run(void **state)
{
    (void)state;
    const char table[] = "name,algo,workspace_limit\nmisfit,im2col_gemm,0\nfit,direct,0\n";
    write_file("table", table, strlen(table));
    struct run run = run_command("check " DEPTHWISE " --cases table");
    expect_part(run.err, "table, line 2: ");
    expect_totals(run.out, 1, 1);
    assert_int_equal(run.status, 2);
}

static void sm_chooses_the_code_that_runs(void **state)
{
    (void)state;
    setenv("PTXGEN_LOG", "1", 1);
    struct run run = run_command("check " DEPTHWISE " --sm 75");
    unsetenv("PTXGEN_LOG");
    expect_part(run.err, "_sm75_");
    expect_totals(run.out, 1, 0);
}

static void bench_prints_a_table_on_a_gpu_and_refuses_the_simulator(void **state)
{
    (void)state;
    if (!test_on_gpu()) {
        expect_refusal("bench " DEPTHWISE, "needs a GPU");
        return;
    }
    const char *out = output_of("bench " DEPTHWISE " --all --name =1+1");
    expect_part(out, "\t'=1+1\t");
    expect_part(out, "\testimate_us\ttime_us\t");
    assert_true(count_parts(out, "\n") >= 3);
    assert_int_equal(count_parts(out, "\t"), 12 * count_parts(out, "\n"));
    double floor_share = strtod(strrchr(out, '\t'), NULL);
    assert_true(floor_share > 0 && floor_share < 10);
}

int main(void)
{
    setenv("PTXGEN_DRIVER", test_options().driver, 1);
    ptx_handle_destroy(test_handle()); /* skips if the GPU is absent */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(check_ends_with_the_totals),
        cmocka_unit_test(the_seed_alone_changes_the_data),
        cmocka_unit_test(all_covers_each_engine_and_all_configs_each_candidate),
        cmocka_unit_test(a_row_that_cannot_be_planned_fails_but_the_rest_run),
        cmocka_unit_test(sm_chooses_the_code_that_runs),
        cmocka_unit_test(bench_prints_a_table_on_a_gpu_and_refuses_the_simulator),
    };
    return cmocka_run_group_tests(tests, enter_scratch, remove_scratch);
}
