#include "export/runner.h"

#include "support/ptxas.h"
#include "support/scratch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    ptx_language language;
    ptx_handle *handle;
    void *folder;
    pid_t child;
    FILE *requests, *answers;
    char answer[4096];
} runner;

static bool answers_ok(void)
{
    if (!fgets(runner.answer, sizeof runner.answer, runner.answers))
        strcpy(runner.answer, "the runner has ended\n");
    return strcmp(runner.answer, "ok\n") == 0;
}

/* PoCL keeps what it compiles in the scratch folder. */
static void spawn(const char *language)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    setenv("XDG_CACHE_HOME", runner.folder, true);
    setenv("XDG_RUNTIME_DIR", runner.folder, true);
    runner.child = fork();
    if (runner.child == 0) {
        dup2(ends[1], STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        execlp(PYTHON_PATH, PYTHON_PATH, "-B", RUNNER_PATH, language, NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    runner.requests = fdopen(ends[0], "w");
    runner.answers = fdopen(dup(ends[0]), "r");
}

ptx_language runner_start(const char *language)
{
    while (strcmp(ptx_language_name(runner.language), language) != 0)
        runner.language++;
    runner.handle = test_handle();
    assert_int_equal(enter_scratch(&runner.folder), 0);
    spawn(language);
    if (answers_ok())
        return runner.language;
    printf("cannot test %s: %s", language, runner.answer);
    runner_stop();
    exit(getenv("PTXGEN_REQUIRE_TOOLS") ? EXIT_FAILURE : TEST_SKIPPED);
}

void runner_stop(void)
{
    fclose(runner.requests);
    fclose(runner.answers);
    waitpid(runner.child, NULL, 0);
    remove_scratch(&runner.folder);
    ptx_handle_destroy(runner.handle);
}

ptx_handle *runner_handle(void)
{
    return runner.handle;
}

struct file_name {
    char text[24];
};

static struct file_name buffer_file(int index)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "argument%d", index);
    return name;
}

static void send_argument(const struct check_argument *argument, size_t bytes, int index)
{
    if (!argument->buffer) {
        fprintf(runner.requests, " %d=%" PRIu64, ptx_type_size(argument->type), argument->bits);
        return;
    }
    void *host = malloc(bytes);
    assert_ok(ptx_device_download(runner.handle, host, argument->buffer, bytes, NULL));
    write_file(buffer_file(index).text, host, bytes);
    free(host);
    fprintf(runner.requests, " %s", buffer_file(index).text);
}

static void receive_buffers(const struct exported_launch *job)
{
    for (int i = 0; i < job->arguments.count; i++) {
        void *buffer = (void *)job->arguments.at[i].buffer;
        if (!buffer)
            continue;
        char *host = read_file(buffer_file(i).text);
        assert_ok(ptx_device_upload(runner.handle, buffer, host, job->bytes[i], NULL));
        free(host);
    }
}

static void run_compiled_cuda(const struct exported_launch *job)
{
    char *ptx = read_file("ptx");
    ptx_kernel *kernel;
    assert_true(!ptxas_is_installed() || ptxas_accepts(ptx));
    assert_ok(ptx_kernel_get_text(runner.handle, job->entry, ptx, &kernel));
    assert_ok(check_launch(kernel, &job->launch, &job->arguments, NULL));
    assert_ok(ptx_stream_synchronize(runner.handle, NULL));
    ptx_kernel_release(kernel);
    free(ptx);
}

void runner_launch(const struct exported_launch *job)
{
    const uint32_t *grid = job->launch.grid, *block = job->launch.block;
    write_file("source", job->source, strlen(job->source));
    fprintf(runner.requests, "%s %u %u %u %u %u %u", job->entry, grid[0], grid[1], grid[2],
            block[0], block[1], block[2]);
    for (int i = 0; i < job->arguments.count; i++)
        send_argument(&job->arguments.at[i], job->bytes[i], i);
    fputc('\n', runner.requests);
    fflush(runner.requests);
    if (!answers_ok()) {
        fputs(runner.answer, stderr);
        fail_msg("%s did not compile or run", job->entry);
    }
    if (runner.language == PTX_LANGUAGE_CUDA)
        run_compiled_cuda(job);
    else
        receive_buffers(job);
}

bool runner_runs(void)
{
    return runner.language != PTX_LANGUAGE_HIP;
}
