/* The tuning file: its format, as released and as people save it, and how it is written. */
#include "driver/tuning_file.h"
#include "driver/tunings.h"
#include "ops/conv/profile.h"
#include "planner/rigged.h"
#include "support/scratch.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATH    "tuning.txt"
#define HEADING "ptxgen tuning 1\n"
#define GPU     "ptxgen simulator, sm_90, 132 SMs"
#define PROBLEM "conv pass=fwd n=1 c=2 in=4x5 k=2 filter=3x3 dtype=f32 layout=nchw"
#define THIRD   "rigged b4b99f50ffeafc1c specialized"
#define ENTRY   GPU " | " PROBLEM " | " THIRD

static void write_bytes(const char *bytes, size_t size)
{
    FILE *file = fopen(PATH, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    fclose(file);
}

static void write_text(const char *text)
{
    write_bytes(text, strlen(text));
}

static int choice_under(const char *path)
{
    ptx_handle *handle = rigged_handle(path, RIGGED_FAVOURITE);
    ptx_conv_desc desc = rigged_problem();
    int choice = rigged_choice(handle, &desc);
    ptx_handle_destroy(handle);
    return choice;
}

static ptx_status open_with(const char *path)
{
    ptx_handle_options options = test_options();
    options.tuning_file = path;
    ptx_handle *handle;
    ptx_status status = ptx_handle_create(&options, &handle);
    ptx_handle_destroy(handle);
    return status;
}

static ptx_status tune_on(ptx_handle *handle)
{
    ptx_conv_desc desc = rigged_problem();
    ptx_status status = rigged_tune(handle, &desc, NULL);
    ptx_handle_destroy(handle);
    return status;
}

static void a_result_outlives_its_handle(void **state)
{
    (void)state;
    assert_ok(tune_on(rigged_handle("new/folder/" PATH, RIGGED_THIRD)));
    assert_int_equal(choice_under("new/folder/" PATH), RIGGED_THIRD);
    assert_memory_equal(file_contents("new/folder/" PATH), HEADING ENTRY " | ",
                        strlen(HEADING ENTRY " | "));
}

static void the_variable_names_the_file_unless_the_option_does(void **state)
{
    (void)state;
    write_text(HEADING ENTRY);
    setenv("PTXGEN_TUNING", PATH, true);
    int by_variable = choice_under(NULL), by_option = choice_under("");
    unsetenv("PTXGEN_TUNING");
    assert_int_equal(by_variable, RIGGED_THIRD);
    assert_int_equal(by_option, RIGGED_FAVOURITE);
}

/* A problem that uses every word which version 1 has for a convolution. */
static ptx_conv_desc wordy_problem(bool is_transposed)
{
    ptx_conv_desc desc = problem(3, 4, ptx_dims2(9, 10), 6, 3);
    desc.flags = PTX_CONV_SCALE | PTX_CONV_BIAS | PTX_CONV_RESIDUAL | PTX_CONV_RESIDUAL_LAST |
                 PTX_CONV_STRICT | (is_transposed ? PTX_CONV_TRANSPOSED : 0);
    desc.groups = 2;
    desc.stride = ptx_dims2(2, 1);
    desc.dilation = ptx_dims_all(2);
    desc.pad_lo = ptx_dims2(1, -1);
    desc.pad_hi = ptx_dims_all(2);
    desc.output_padding = ptx_dims_all(is_transposed);
    desc.pad_mode = is_transposed ? PTX_PAD_ZEROS : PTX_PAD_REFLECT;
    desc.activation = PTX_ACT_GELU;
    desc.dtype = PTX_F16;
    desc.out_dtype = PTX_F32;
    desc.layout = PTX_NHWC;
    desc.alignment = 4;
    desc.x_strides = (ptx_strides){4, {720, 1, 80, 8}};
    desc.algorithm = PTX_CONV_DIRECT;
    desc.engine = "general";
    desc.workspace_limit = 4096;
    return desc;
}

static void a_file_of_version_1_still_speaks_of_the_same_problems(void **state)
{
    (void)state;
    assert_int_equal(choice_under(FIXTURES "/version1.txt"), RIGGED_THIRD);
    ptx_handle *handle = rigged_handle(FIXTURES "/version1.txt", RIGGED_FAVOURITE);
    for (int is_transposed = 0; is_transposed < 2; is_transposed++) {
        ptx_conv_desc desc = wordy_problem(is_transposed);
        struct any_request request;
        struct profile profile = {0};
        char choice[8];
        assert_ok(conv_operator.read(ptx_handle_target(handle), &desc, &request));
        conv_operator.profile(&request, &profile);
        if (!tunings_find(handle_tunings(handle), profile.key, choice, sizeof choice))
            fail_msg("the file lacks %s", profile.key);
    }
    ptx_handle_destroy(handle);
}

static void it_reads_as_editors_save_it(void **state)
{
    (void)state;
    const char *const texts[] = {
        "\xef\xbb\xbfptxgen tuning 1\r\n" ENTRY "\r\n\r\n",
        "ptxgen tuning 1\r" ENTRY "\r",
        HEADING GPU "\xc2\xa0|\xc2\xa0" PROBLEM " | " THIRD "\xc2\xa0\n",
        "\n# mine\n  ptxgen  tuning\t1 \n\t" GPU "|" PROBLEM "\t|  " THIRD "  \n \n",
        HEADING GPU " | " PROBLEM " | gone 0 specialized\n\xef\xbb\xbf" HEADING ENTRY " | a | b\n",
    };
    for (int i = 0; i < COUNT_OF(texts); i++) {
        write_text(texts[i]);
        assert_int_equal(choice_under(PATH), RIGGED_THIRD);
    }
    write_text("");
    assert_int_equal(choice_under(PATH), RIGGED_FAVOURITE);
}

static void another_gpus_result_is_not_used(void **state)
{
    (void)state;
    write_text(HEADING "ptxgen simulator, sm_90, 114 SMs | " PROBLEM " | " THIRD "\n");
    assert_int_equal(choice_under(PATH), RIGGED_FAVOURITE);
}

static void a_stale_result_is_ignored_with_a_log_line(void **state)
{
    (void)state;
    const char *const texts[] = {HEADING GPU " | " PROBLEM " | gone 0123456789abcdef specialized",
                                 HEADING GPU " | " PROBLEM " | rigged 0123456789abcdef specialized",
                                 HEADING ENTRY " in some later way"};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        write_text(texts[i]);
        FILE *usual = stderr;
        stderr = fopen("log", "w");
        setenv("PTXGEN_LOG", "1", true);
        int choice = choice_under(PATH);
        unsetenv("PTXGEN_LOG");
        fclose(stderr);
        stderr = usual;
        assert_int_equal(choice, RIGGED_FAVOURITE);
        assert_non_null(strstr(file_contents("log"), "it is stale"));
    }
}

static void damage_is_named_by_its_line_and_never_overwritten(void **state)
{
    (void)state;
    static const struct {
        const char *text, *message;
    } cases[] = {
        {HEADING ENTRY "\r\n\r\n" GPU " | conv pa", "line 4: expected \"GPU | problem | choice\""},
        {HEADING GPU " |  | " THIRD, "line 2: expected \"GPU"},
        {"name\tn\tc\n", "line 1: expected \"ptxgen tuning 1\""},
        {"ptxgen tuning 2\n", "line 1: this release reads only version 1"},
        {HEADING "\x01\x02\n", "line 2: a control character"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text(HEADING);
        ptx_handle *opened_earlier = rigged_handle(PATH, RIGGED_THIRD);
        write_text(cases[i].text);
        assert_fails(open_with(PATH), PTX_ERROR_INVALID, cases[i].message);
        assert_fails(tune_on(opened_earlier), PTX_ERROR_INVALID, cases[i].message);
        assert_string_equal(file_contents(PATH), cases[i].text);
    }
}

static void what_is_too_large_or_no_file_is_refused(void **state)
{
    (void)state;
    char line[4097];
    write_bytes(memset(line, '#', sizeof line), sizeof line);
    assert_fails(open_with(PATH), PTX_ERROR_INVALID, "line 1: it is longer than 4096 bytes");
    assert_int_equal(truncate(PATH, (16 << 20) + 1), 0);
    assert_fails(open_with(PATH), PTX_ERROR_INVALID, "larger than 16 MiB");
    assert_fails(open_with("."), PTX_ERROR_INVALID, "not a regular file");
    assert_int_equal(mkfifo("pipe", S_IRUSR | S_IWUSR), 0);
    assert_fails(open_with("pipe"), PTX_ERROR_INVALID, "not a regular file");
}

#define FOREIGN                                                                                    \
    "# kept by hand\n" HEADING "Another GPU | " PROBLEM " | " THIRD "\n" GPU                       \
    " | pool n=1 |  of a later release | 1 | 2\n"

static void saving_replaces_one_entry_and_keeps_all_else(void **state)
{
    (void)state;
    ptx_handle *handle = rigged_handle("link", RIGGED_THIRD);
    write_text(FOREIGN GPU " | " PROBLEM " | gone 0 specialized\n");
    assert_int_equal(chmod(PATH, 0640) || symlink(PATH, "link"), 0);
    assert_ok(tune_on(handle));
    assert_memory_equal(file_contents(PATH), FOREIGN ENTRY, strlen(FOREIGN ENTRY));
    struct stat facts;
    assert_int_equal(stat(PATH, &facts), 0);
    assert_int_equal(facts.st_mode & ACCESSPERMS, 0640);
}

enum { WRITERS = 4, ENTRIES_EACH = 15 };

static _Noreturn void save_entries(int writer)
{
    for (int i = 0; i < ENTRIES_EACH; i++) {
        char problem[16];
        snprintf(problem, sizeof problem, "%d.%d", writer, i);
        if (tuning_file_merge(PATH, &(struct tuning_entry){"gpu", problem, "choice"}, "") != PTX_OK)
            _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
}

static ptx_status count_entry(void *user, const struct tuning_entry *entry)
{
    (void)entry;
    ++*(int *)user;
    return PTX_OK;
}

static void processes_that_share_a_file_lose_nothing(void **state)
{
    (void)state;
    for (int writer = 0; writer < WRITERS; writer++)
        if (fork() == 0)
            save_entries(writer);
    for (int status; wait(&status) > 0;)
        assert_int_equal(status, 0);
    int count = 0;
    assert_ok(tuning_file_read(PATH, count_entry, &count));
    assert_int_equal(count, WRITERS * ENTRIES_EACH);
}

/* A limit on the size of files stops the writer half way: it kills it, or fails its write. */
static void a_save_that_is_cut_short_leaves_the_old_file_whole(void **state)
{
    (void)state;
    write_text(FOREIGN);
    for (int is_killed = 0; is_killed < 2; is_killed++) {
        if (fork() == 0) {
            signal(SIGXFSZ, is_killed ? SIG_DFL : SIG_IGN);
            setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){40, 40});
            save_entries(0);
        }
        int status;
        wait(&status);
        assert_true(is_killed ? WIFSIGNALED(status) : WEXITSTATUS(status) == EXIT_FAILURE);
        assert_string_equal(file_contents(PATH), FOREIGN);
    }
    assert_ok(tune_on(rigged_handle(PATH, RIGGED_THIRD)));
    assert_int_equal(choice_under(PATH), RIGGED_THIRD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_result_outlives_its_handle),
        scratch_test(the_variable_names_the_file_unless_the_option_does),
        cmocka_unit_test(a_file_of_version_1_still_speaks_of_the_same_problems),
        scratch_test(it_reads_as_editors_save_it),
        scratch_test(another_gpus_result_is_not_used),
        scratch_test(a_stale_result_is_ignored_with_a_log_line),
        scratch_test(damage_is_named_by_its_line_and_never_overwritten),
        scratch_test(what_is_too_large_or_no_file_is_refused),
        scratch_test(saving_replaces_one_entry_and_keeps_all_else),
        scratch_test(processes_that_share_a_file_lose_nothing),
        scratch_test(a_save_that_is_cut_short_leaves_the_old_file_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
