#include "support/ptxas.h"

#include "support/device.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

bool ptxas_is_installed(void)
{
    return access(PTXAS, X_OK) == 0;
}

void ptxas_require(void)
{
    if (ptxas_is_installed())
        return;
    fputs("skipped: there is no ptxas\n", stderr);
    exit(TEST_SKIPPED);
}

/* Toolkits from 13 on still read PTX for sm_70, but only assemble it for later GPUs. */
static void name_architecture(const char *text, char option[32])
{
    const char *target = strstr(text, ".target ");
    assert_non_null(target);
    target += strlen(".target ");
    if (!strncmp(target, "sm_70", strlen("sm_70")))
        target = "sm_75";
    snprintf(option, 32, "-arch=%.*s", (int)strcspn(target, "\n"), target);
}

static bool spawn(char *architecture, FILE *input, FILE *output)
{
    char *argv[] = {PTXAS, "-v", architecture, "-o", "/dev/null", "/dev/stdin", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDERR_FILENO);
    pid_t child;
    int status = -1;
    if (posix_spawn(&child, PTXAS, &actions, NULL, argv, environ) == 0)
        waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    return status == 0;
}

static bool assemble(const char *text, char *log, size_t size)
{
    char architecture[32];
    name_architecture(text, architecture);
    FILE *input = tmpfile(), *output = tmpfile();
    bool ran = input && output && fputs(text, input) >= 0 && fflush(input) == 0 &&
               spawn(architecture, input, output);
    ssize_t length = output ? pread(fileno(output), log, size - 1, 0) : 0;
    log[length > 0 ? length : 0] = '\0';
    if (input)
        fclose(input);
    if (output)
        fclose(output);
    return ran;
}

bool ptxas_accepts(const char *text)
{
    char log[8192];
    bool assembled = assemble(text, log, sizeof log);
    if (strstr(log, "is not defined for option 'gpu-name'")) {
        print_message("skipped: %s", log);
        return true;
    }
    bool clean = assembled && strstr(log, " 0 bytes spill stores, 0 bytes spill loads") &&
                 !strstr(log, "(C75") && !strstr(log, "warning");
    if (!clean)
        fputs(log, stderr);
    return clean;
}
