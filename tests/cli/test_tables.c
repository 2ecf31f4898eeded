/* Case tables: the forms that read as the clean one does, and the faults that are named. */
#include "cli/command.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPLAIN "explain --sm 90 --cases table"
#define HEADER  "name,c,in,k,filter,pad_lo\n"
#define FIRST   "first,4,8x8,6,3x3,1x0\n"
#define SECOND  "second,2,50,2,5,-1\n"

static void write_table(const char *text)
{
    write_file("table", text, strlen(text));
}

static void expect_bad_table(const char *text, const char *part)
{
    write_table(text);
    expect_refusal(EXPLAIN, part);
}

static void tables_as_people_save_them_read_as_the_clean_one(void **state)
{
    (void)state;
    static const char *const forms[] = {
        (HEADER FIRST SECOND),
        "name;c;in;k;filter;pad_lo\nfirst;4;8x8;6;3x3;1x0\nsecond;2;50;2;5;-1",
        "name,c,in,k,filter,pad_lo\r\nfirst,4,8x8,6,3x3,1x0\r\nsecond,2,50,2,5,-1\r\n",
        "name,c,in,k,filter,pad_lo\rfirst,4,8x8,6,3x3,1x0\rsecond,2,50,2,5,-1\r",
        ("\xef\xbb\xbf" HEADER FIRST SECOND),
        ("\n,,,,,\n" HEADER "\n" FIRST "  \n,,,,,\n" SECOND "\n\n"),
        (" Name , C,IN,K,Filter,Pad Lo\n first , 4, 8 X 8 ,6,3x3,1x0\n" SECOND),
        ("\"name\",\"c\",in,k,filter,pad-lo\n\"first\", \"4\" ,8x8,6,3x3,\"1x0\"\n" SECOND),
        ",pad_lo,name,c,in,k,filter,\n,1x0,first,4,8x8,6,3x3,\n,-1,second,2,50,2,5,\n",
    };
    write_table("name\tc\tin\tk\tfilter\tpad_lo\nfirst\t4\t8x8\t6\t3x3\t1x0\n"
                "second\t2\t50\t2\t5\t-1\n");
    char *clean = strdup(output_of(EXPLAIN));
    expect_part(clean, "conv --c 4 --in 8x8 --k 6 --filter 3x3 --pad-lo 1x0\n");
    expect_part(clean, "conv --c 2 --in 50 --k 2 --filter 5 --pad-lo -1\n");
    for (size_t i = 0; i < sizeof forms / sizeof forms[0]; i++) {
        write_table(forms[i]);
        assert_string_equal(output_of(EXPLAIN), clean);
    }
    free(clean);
}

static void labels_stay_text_on_one_line(void **state)
{
    (void)state;
    write_table(HEADER "007,1,3,1,1,0\n%s%n,1,3,1,1,0\n\"a,\"\"b\"\"\tc\nd\",1,3,1,1,0\n");
    const char *out = output_of(EXPLAIN);
    expect_part(out, "case: 007 f32");
    expect_part(out, "case: %s%n f32");
    expect_part(out, "case: a,\"b\" c d f32");
}

static void options_supply_only_the_columns_that_the_table_lacks(void **state)
{
    (void)state;
    write_table("c,in,k,bias\n4,8x8,6,TRUE\n4,9x9,6,0\n");
    struct run run = run_command(EXPLAIN " --filter 3 --dtype f16 --k 99 --bias");
    expect_part(run.out, "--in 8x8 --k 6 --filter 3 --bias --dtype f16\n");
    expect_part(run.out, "--in 9x9 --k 6 --filter 3 --dtype f16\n");
    expect_part(run.err, "--k has no effect");
    expect_refusal(EXPLAIN, "line 2: --filter is missing");
}

static void an_option_and_a_column_combine_as_two_options_would(void **state)
{
    (void)state;
    write_table("c,in,k,filter,pad\n1,8,1,3,2\n");
    expect_part(output_of(EXPLAIN " --pad-lo 1"), "--pad-lo 1 --pad-hi 2\n");
    expect_refusal(EXPLAIN " --stride x", "ptxgen: stride is \"x\"");
    write_table("c,in\n1,8x8\n");
    expect_refusal(EXPLAIN " --scale 2x2x2", "line 2: scale is");
    write_table("c,in,scale\n1,8 x 8,1.5 x 2\n");
    expect_part(output_of(EXPLAIN), "output size: 12x16\n");
}

static void a_fault_gets_its_line_and_cause_before_anything_runs(void **state)
{
    (void)state;
    expect_bad_table("", "the table is empty");
    expect_bad_table(HEADER, "the table has no rows");
    expect_bad_table("\nname,channels\n", "line 2: unknown column \"channels\"");
    expect_bad_table("c,in,C\n", "line 1: the column \"C\" appears twice");
    expect_bad_table(HEADER FIRST "short,1\n", "line 3: the row has 2 cells, but the header has 6");
    expect_bad_table(HEADER FIRST "\r\nx,1.024,8,1,1,0\n", "line 4: c is \"1.024\"");
    expect_bad_table(HEADER "\"a\nb\",1,8,1,1,0\nx,,8,1,1,0\n", "line 4: c is \"\"");
    expect_bad_table(HEADER FIRST "\"open,1,8,1,1,0\n", "line 3: a quote is never closed");
    expect_bad_table(HEADER "\"a\"b,1,8,1,1,0\n", "line 2: text follows a closing quote");
    expect_bad_table("c,in,k,filter,\n1,8,1,1,note\n", "line 2: column 5 holds \"note\"");
    expect_bad_table(HEADER FIRST "wide,1,8,1,9,0\n", "line 3: ");
}

static void a_file_that_is_no_table_is_refused(void **state)
{
    (void)state;
    expect_refusal("explain --cases absent", "absent: No such file");
    expect_refusal("explain --cases .", "Is a directory");
    write_file("table", "\xff\xfen\0,\0k\0", 8);
    expect_refusal(EXPLAIN, "line 1: a zero byte: the file is UTF-16");
    assert_int_equal(truncate("table", 17 << 20), 0);
    expect_refusal(EXPLAIN, "larger than 16 MiB");
    char text[5000] = HEADER;
    memset(text + strlen(HEADER), 'a', 4500);
    expect_bad_table(text, "line 2: the line is longer than");
    memset(text + 1, ',', 100);
    expect_bad_table(text, "line 1: more than 64 columns");
}

static void short_rows_cannot_fill_memory(void **state)
{
    (void)state;
    enum { ROWS = 1 << 20 };
    static char text[2 * ROWS];
    for (int i = 0; i < 2 * ROWS; i++)
        text[i] = "1\n"[i % 2];
    text[0] = 'n';
    write_file("table", text, sizeof text);
    expect_refusal(EXPLAIN " --c 1 --k 1 --in 1 --filter 1",
                   "line 100002: the table has more than 100000 rows");
}

static void selections_and_shards_pick_rows(void **state)
{
    (void)state;
    write_table("name,pass,c,in,k,filter\na,fwd,1,8,1,1\nab,wgrad,0,8,1,1\nc,fwd,2,8,1,1\n"
                "d,fwd,1,8,1,1\n");
    expect_refusal(EXPLAIN, "line 3: in_channels is 0");
    assert_int_equal(count_parts(output_of(EXPLAIN " --select pass=fwd"), "case: "), 3);
    const char *out = output_of(EXPLAIN " --select name=a,c --select c=1");
    assert_int_equal(count_parts(out, "case: "), 1);
    expect_part(out, "case: a ");
    out = output_of(EXPLAIN " --select pass=fwd --shard 1/2");
    assert_int_equal(count_parts(out, "case: "), 1);
    expect_part(out, "case: c ");
    assert_int_equal(count_parts(output_of(EXPLAIN " --select pass=fwd --shard 0/2"), "case: "), 2);
    expect_refusal(EXPLAIN " --shard 2/2", "I from 0 to N - 1");
    expect_refusal(EXPLAIN " --select name=z", "no row matches");
    expect_refusal(EXPLAIN " --select dtype=f16", "which the table lacks");
    expect_refusal(EXPLAIN " --select colour=red", "unknown column \"colour\"");
}

static void every_forward_row_of_the_benchmark_plans(void **state)
{
    (void)state;
    char *table = read_file(SOURCE_DIR "/bench/conv_speed.tsv");
    write_table(table);
    assert_int_equal(count_parts(output_of(EXPLAIN " --select pass=fwd"), "algorithm: "),
                     count_parts(table, "\tfwd\t"));
    free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_as_people_save_them_read_as_the_clean_one),
        cmocka_unit_test(labels_stay_text_on_one_line),
        cmocka_unit_test(options_supply_only_the_columns_that_the_table_lacks),
        cmocka_unit_test(an_option_and_a_column_combine_as_two_options_would),
        cmocka_unit_test(a_fault_gets_its_line_and_cause_before_anything_runs),
        cmocka_unit_test(a_file_that_is_no_table_is_refused),
        cmocka_unit_test(short_rows_cannot_fill_memory),
        cmocka_unit_test(selections_and_shards_pick_rows),
        cmocka_unit_test(every_forward_row_of_the_benchmark_plans),
    };
    return cmocka_run_group_tests(tests, enter_scratch, remove_scratch);
}
