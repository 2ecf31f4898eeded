/* The command on resizes. */
#include "cli/command.h"

#include <stdlib.h>
#include <string.h>

#define SMALL "resize --c 3 --in 6x8"

static void explain_repeats_the_problem_and_gives_its_size(void **state)
{
    (void)state;
    const char *out = output_of("explain " SMALL " --scale 1.5x0.3 --mode cubic --cubic-a -0.5");
    expect_part(out, "algorithm: cubic\n");
    expect_part(out, "problem: " SMALL " --scale 1.5x0.3 --mode cubic --cubic-a -0.5\n");
    expect_part(out, "output size: 9x2\n");
    expect_part(output_of("explain " SMALL " --scale 2"), "output size: 12x16\n");
}

static void emit_prints_the_kernel(void **state)
{
    (void)state;
    expect_part(output_of("emit " SMALL " --out 12"), ".entry resize_nearest_f32_");
}

static void a_table_with_a_resize_column_holds_resizes(void **state)
{
    (void)state;
    const char table[] = "mode,c,in,out,pass\nlinear,2,5x5,9x9,fwd\nnearest,2,7,3,dgrad\n";
    write_file("cases.csv", table, strlen(table));
    expect_part(output_of("check --cases cases.csv"), "\n2 passed, 0 failed\n");
    expect_refusal("check conv --cases cases.csv", "conv takes no --out");
}

static void bad_options_are_explained(void **state)
{
    (void)state;
    expect_refusal("explain " SMALL, "neither a size");
    expect_refusal("explain " SMALL " --out 9 --filter 3", "resize takes no --filter");
    expect_refusal("explain " SMALL " --out 9 --mode area", "one of nearest linear cubic");
    expect_refusal("explain " SMALL " --out 9 --pass wgrad", "only fwd and dgrad");
    expect_refusal("explain " SMALL " --scale 2x2x2", "one for each axis");
    expect_refusal("explain " SMALL " --scale 2x", "one for each axis");
    expect_refusal("explain " SMALL " --out 9 --cubic-a soft", "expected a number");
}

int main(void)
{
    setenv("PTXGEN_DRIVER", test_options().driver, 1);
    ptx_handle_destroy(test_handle()); /* skips if the GPU is absent */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(explain_repeats_the_problem_and_gives_its_size),
        cmocka_unit_test(emit_prints_the_kernel),
        cmocka_unit_test(a_table_with_a_resize_column_holds_resizes),
        cmocka_unit_test(bad_options_are_explained),
    };
    return cmocka_run_group_tests(tests, enter_scratch, remove_scratch);
}
