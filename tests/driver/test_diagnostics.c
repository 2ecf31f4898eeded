/* PTXGEN_DUMP and PTXGEN_LOG. Each test works in a temporary folder of its own. */
#include "driver/fixture.h"
#include "support/scratch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static ptx_status load_once(const ptx_handle_options *options, const char *ptx)
{
    ptx_handle *handle = test_handle_with(options);
    ptx_kernel *kernel;
    ptx_status status = ptx_kernel_get_text(handle, "store", ptx, &kernel);
    ptx_kernel_release(kernel);
    ptx_handle_destroy(handle);
    return status;
}

static void the_dump_variable_saves_the_text_in_a_new_folder(void **state)
{
    (void)state;
    setenv("PTXGEN_DUMP", "new/folder", true);
    ptx_handle_options options = test_options();
    assert_ok(load_once(&options, store_ptx));
    assert_string_equal(file_contents("new/folder/store.ptx"), store_ptx);
    unsetenv("PTXGEN_DUMP");
}

static void an_empty_dump_option_outranks_the_variable(void **state)
{
    (void)state;
    setenv("PTXGEN_DUMP", "unwanted", true);
    ptx_handle_options options = test_options();
    options.dump_dir = "";
    assert_ok(load_once(&options, store_ptx));
    assert_int_not_equal(access("unwanted", F_OK), 0);
    unsetenv("PTXGEN_DUMP");
}

static void text_that_does_not_compile_is_dumped_too(void **state)
{
    ptx_handle_options options = test_options();
    options.dump_dir = *state;
    assert_fails(load_once(&options, ".version nonsense"), PTX_ERROR_COMPILE, "compiling store");
    assert_string_equal(file_contents("store.ptx"), ".version nonsense");
}

static void a_dump_that_cannot_be_written_is_an_error(void **state)
{
    (void)state;
    close(creat("a_file", DEFFILEMODE));
    ptx_handle_options options = test_options();
    options.dump_dir = "a_file";
    assert_fails(load_once(&options, store_ptx), PTX_ERROR_IO, "a_file/store.ptx");
}

static const char *stderr_of_a_compile(int log_option)
{
    ptx_handle_options options = test_options();
    options.log = log_option;
    int saved = dup(STDERR_FILENO), file = creat("stderr", DEFFILEMODE);
    dup2(file, STDERR_FILENO);
    ptx_status status = load_once(&options, store_ptx);
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(file);
    assert_ok(status);
    return file_contents("stderr");
}

static void the_log_tells_of_a_compile_only_when_asked(void **state)
{
    (void)state;
    const char *line = "ptxgen: cache miss: store compiled in ";
    assert_string_equal(stderr_of_a_compile(-1), "");
    assert_non_null(strstr(stderr_of_a_compile(1), line));
    setenv("PTXGEN_LOG", "0", true);
    assert_string_equal(stderr_of_a_compile(-1), "");
    setenv("PTXGEN_LOG", "1", true);
    assert_non_null(strstr(stderr_of_a_compile(-1), line));
    assert_string_equal(stderr_of_a_compile(0), "");
    unsetenv("PTXGEN_LOG");
}

int main(void)
{
    ptx_handle_destroy(test_handle()); /* skips, if it must, before a folder is made */
    const struct CMUnitTest tests[] = {
        scratch_test(the_dump_variable_saves_the_text_in_a_new_folder),
        scratch_test(an_empty_dump_option_outranks_the_variable),
        scratch_test(text_that_does_not_compile_is_dumped_too),
        scratch_test(a_dump_that_cannot_be_written_is_an_error),
        scratch_test(the_log_tells_of_a_compile_only_when_asked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
