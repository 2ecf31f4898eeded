/* The ptxgen command. It uses the library's public API only. */
#include "cli/help.h"
#include "cli/job.h"

#include <stdlib.h>

static enum outcome (*const verbs[VERB_COUNT])(struct job *) = {
    [VERB_EMIT] = verb_emit,   [VERB_EXPLAIN] = verb_explain, [VERB_CHECK] = verb_check,
    [VERB_BENCH] = verb_bench, [VERB_TUNE] = verb_tune,       [VERB_INFO] = verb_info,
};

static enum outcome run_verb(const struct options *options)
{
    struct cases cases = {0};
    const char *tuning_file = getenv("PTXGEN_TUNING");
    struct job job = {options, &cases, .tuning_file = tuning_file ? tuning_file : ""};
    enum outcome outcome = OUTCOME_BAD_INPUT;
    if (options->verb == VERB_INFO || cases_load(&cases, options))
        outcome = verbs[options->verb](&job);
    job_close(&job);
    cases_free(&cases);
    return outcome;
}

static enum outcome run(const struct options *options)
{
    if (options->help) {
        print_help(stdout);
        return OUTCOME_DONE;
    }
    if (options->version) {
        printf("ptxgen %s\n", ptx_version());
        return OUTCOME_DONE;
    }
    if (options->verb == VERB_COUNT) {
        print_help(stderr);
        return OUTCOME_BAD_INPUT;
    }
    return run_verb(options);
}

int main(int argc, char **argv)
{
    /* A run that is cut short keeps the lines that it has finished. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct options options;
    enum outcome outcome = options_parse(&options, argc, argv) ? run(&options) : OUTCOME_BAD_INPUT;
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain(command_line, "the output could not be written");
        return OUTCOME_FAILED;
    }
    return (int)outcome;
}
