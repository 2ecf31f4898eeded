/* ptxgen tune, and the other verbs under PTXGEN_TUNING. */
#include "cli/command.h"

#include <stdlib.h>
#include <string.h>

#define RESIZE "resize --c 8 --in 8x8 --out 12x12 --mode cubic --dtype bf16"

static void write_text(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

static void the_other_verbs_take_what_tune_has_saved(void **state)
{
    (void)state;
    unsetenv("PTXGEN_TUNING");
    struct run run = run_command("tune " RESIZE);
    assert_int_equal(run.status, 0);
    expect_part(run.err, "PTXGEN_TUNING=ptxgen-tuning.txt");
    expect_part(output_of("explain " RESIZE), "why: the lowest estimate");
    setenv("PTXGEN_TUNING", "ptxgen-tuning.txt", true);
    expect_part(output_of("explain " RESIZE), "why: the fastest when it was tuned");
    expect_part(output_of("check " RESIZE), "1 passed, 0 failed");
    char *saved = read_file("ptxgen-tuning.txt");
    expect_part(saved, "| resize pass=fwd n=1 c=8 in=8x8 out=12x12 mode=cubic dtype=bf16 "
                       "layout=nchw |");
    free(saved);
}

static void a_table_gets_a_row_for_each_problem_or_candidate(void **state)
{
    (void)state;
    setenv("PTXGEN_TUNING", "table.txt", true);
    write_text("layers.csv", "name,c\nnarrow,2\nwide,3\nagain,2\n");
    const char *arguments = "tune --cases layers.csv --in 5x5 --k 2 --filter 3 --engine general";
    struct run run = run_command(arguments);
    assert_int_equal(run.status, 0);
    assert_int_equal(count_parts(run.out, "\n"), 3);
    assert_int_equal(count_parts(run.out, "\t"), 3 * 13);
    expect_part(run.out, "\twide\tf32\tnchw\tgeneral\t");
    expect_part(run.err, "layers.csv, line 4: not tuned");
    expect_part(run.err, "2 of 3 tuned");
    const char *out = output_of("tune --all --cases layers.csv --in 5x5 --k 2 --filter 3");
    assert_int_equal(count_parts(out, "\twon\n"), 2);
    assert_true(count_parts(out, "\tlost\n") >= 2);
}

static void a_shard_with_no_rows_tunes_nothing(void **state)
{
    (void)state;
    setenv("PTXGEN_TUNING", "unused.txt", true);
    write_text("one.csv", "c,k,in,filter\n2,2,5,3\n");
    struct run run = run_command("tune --cases one.csv --shard 1/2");
    assert_int_equal(run.status, 0);
    expect_part(run.err, "0 of 0 tuned");
}

static void a_damaged_file_or_a_bad_row_is_refused_by_its_line(void **state)
{
    (void)state;
    setenv("PTXGEN_TUNING", "damaged.txt", true);
    write_text("damaged.txt", "ptxgen tuning 1\nhalf a line\n");
    expect_refusal("tune " RESIZE, "damaged.txt, line 2: ");
    expect_refusal("check " RESIZE, "damaged.txt, line 2: ");
    setenv("PTXGEN_TUNING", "unused.txt", true);
    write_text("forced.csv", "c,algo\n2,direct\n2,winograd\n");
    struct run run = run_command("tune --cases forced.csv --in 9x9 --k 2 --filter 3 --stride 2");
    assert_int_equal(run.status, 2);
    expect_part(run.err, "forced.csv, line 3: the forced algorithm winograd");
}

int main(void)
{
    setenv("PTXGEN_DRIVER", test_options().driver, true);
    ptx_handle_destroy(test_handle()); /* skips if the GPU is absent */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_other_verbs_take_what_tune_has_saved),
        cmocka_unit_test(a_table_gets_a_row_for_each_problem_or_candidate),
        cmocka_unit_test(a_shard_with_no_rows_tunes_nothing),
        cmocka_unit_test(a_damaged_file_or_a_bad_row_is_refused_by_its_line),
    };
    return cmocka_run_group_tests(tests, enter_scratch, remove_scratch);
}
