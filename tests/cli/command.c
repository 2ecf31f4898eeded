/* Runs the real ptxgen binary in a scratch directory, and captures what it prints. */
#include "cli/command.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_WORDS = 64 };

static char *last_out, *last_err;

static int spawn_and_wait(char *const words[])
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "stdout", flags, S_IRWXU);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "stderr", flags, S_IRWXU);
    pid_t child;
    int status;
    assert_int_equal(posix_spawn(&child, COMMAND_PATH, &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

struct run run_command(const char *arguments)
{
    char line[1024], *words[MOST_WORDS] = {0}, *rest;
    snprintf(line, sizeof line, "ptxgen %s", arguments);
    words[0] = strtok_r(line, " ", &rest);
    for (int i = 1; i < MOST_WORDS - 1; i++)
        words[i] = strtok_r(NULL, " ", &rest);
    int status = spawn_and_wait(words);
    free(last_out);
    free(last_err);
    last_out = read_file("stdout");
    last_err = read_file("stderr");
    return (struct run){status, last_out, last_err};
}

const char *output_of(const char *arguments)
{
    struct run run = run_command(arguments);
    if (run.status != 0)
        fail_msg("ptxgen %s exited with %d:\n%s%s", arguments, run.status, run.out, run.err);
    return run.out;
}

void expect_refusal(const char *arguments, const char *part)
{
    struct run run = run_command(arguments);
    expect_part(run.err, part);
    assert_string_equal(run.out, "");
    assert_int_equal(run.status, 2);
}

void expect_part(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in:\n%.2000s", part, text);
}

int count_parts(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}
