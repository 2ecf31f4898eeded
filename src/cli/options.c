/* Parses the command line: a verb, then a problem or a table, then settings that fit the verb. */
#include "cli/options.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const verb_names[VERB_COUNT] = {"emit",  "explain", "check",
                                                   "bench", "tune",    "info"};

/* The options that are not fields of a case. */
enum setting {
    HELP,
    VERSION,
    SM,
    LANG,
    CASES,
    SELECT,
    SHARD,
    DIR,
    ALL,
    ALL_CONFIGS,
    INTEGERS,
    SEED,
    IN_PLACE,
    NO_GUARDS,
    SETTING_COUNT,
};

enum {
    FOR_RUNS = 1 << VERB_CHECK | 1 << VERB_BENCH,
    FOR_CASES = 1 << VERB_EMIT | 1 << VERB_EXPLAIN | 1 << VERB_TUNE | FOR_RUNS,
    FOR_ALL = FOR_CASES | 1 << VERB_INFO,
    FIRST_CODE = 256, /* getopt_long returns this plus a setting, or plus SETTING_COUNT + a field */
};

static const struct {
    const char *name;
    int argument;
    unsigned verbs;
} settings[SETTING_COUNT] = {
    [HELP] = {"help", no_argument, FOR_ALL},
    [VERSION] = {"version", no_argument, FOR_ALL},
    [SM] = {"sm", required_argument, FOR_CASES},
    [LANG] = {"lang", required_argument, 1 << VERB_EMIT | 1 << VERB_EXPLAIN},
    [CASES] = {"cases", required_argument, FOR_CASES},
    [SELECT] = {"select", required_argument, FOR_CASES},
    [SHARD] = {"shard", required_argument, FOR_CASES},
    [DIR] = {"dir", required_argument, 1 << VERB_EMIT},
    [ALL] = {"all", no_argument, FOR_RUNS | 1 << VERB_TUNE},
    [ALL_CONFIGS] = {"all-configs", no_argument, FOR_RUNS},
    [INTEGERS] = {"integers", no_argument, 1 << VERB_CHECK},
    [SEED] = {"seed", required_argument, FOR_RUNS},
    [IN_PLACE] = {"in-place", no_argument, FOR_RUNS},
    [NO_GUARDS] = {"no-guards", no_argument, 1 << VERB_CHECK},
};

static bool set_seed(struct options *options, const char *text)
{
    int64_t seed;
    if (!parse_integer(text, 0, INT64_MAX, &seed))
        return complain(command_line, "--seed is \"%s\"; expected a whole number, 0 or more", text);
    options->check.seed = (uint64_t)seed;
    return true;
}

static bool set_sm(struct options *options, const char *text)
{
    return parse_integer(text, 1, INT32_MAX, &options->sm) ||
           complain(command_line, "--sm is \"%s\"; expected a number such as 90, for sm_90", text);
}

static bool set_shard(struct options *options, const char *text)
{
    char *slash;
    options->shard = strtoll(text, &slash, 10);
    if (slash != text && *slash == '/' && options->shard >= 0 && options->shard < INT32_MAX &&
        parse_integer(slash + 1, options->shard + 1, INT32_MAX, &options->shards))
        return true;
    return complain(command_line, "--shard is \"%s\"; expected I/N, with I from 0 to N - 1", text);
}

static bool set_language(struct options *options, const char *text)
{
    for (const char *name; (name = ptx_language_name((int)options->language)); options->language++)
        if (strcasecmp(text, name) == 0)
            return true;
    return complain(command_line,
                    "--lang is \"%s\"; expected ptx, cuda, hip, opencl, wgsl or metal", text);
}

static bool add_selection(struct options *options, const char *text)
{
    size_t length = strcspn(text, "=");
    int field = field_find(text, length);
    if (text[length] != '=')
        return complain(command_line, "--select is \"%s\"; expected COLUMN=VALUE[,VALUE]", text);
    if (field < 0)
        return complain(command_line, "--select names the unknown column \"%.*s\"", (int)length,
                        text);
    if (options->selection_count == MOST_SELECTIONS)
        return complain(command_line, "--select is given more than %d times", MOST_SELECTIONS);
    options->selections[options->selection_count++] = (struct selection){field, text + length + 1};
    return true;
}

/* `given` holds each setting's argument, "1" for one that takes none, or NULL. */
static bool apply_settings(struct options *options, const char *const given[])
{
    options->cases = given[CASES];
    options->dir = given[DIR];
    options->coverage = given[ALL_CONFIGS] ? COVER_CONFIGS
                        : given[ALL]       ? COVER_ENGINES
                                           : COVER_CHOSEN;
    if (!options->cases && (given[SELECT] || given[SHARD]))
        return complain(command_line, "--select and --shard pick rows, so they need --cases");
    options->check = (struct check_options){
        .data = given[INTEGERS] ? CHECK_SMALL_INTEGERS : CHECK_NORMAL,
        .in_place = given[IN_PLACE] != NULL,
        .no_guards = given[NO_GUARDS] != NULL,
    };
    return (!given[SEED] || set_seed(options, given[SEED])) &&
           (!given[SM] || set_sm(options, given[SM])) &&
           (!given[LANG] || set_language(options, given[LANG])) &&
           (!given[SHARD] || set_shard(options, given[SHARD]));
}

static void list_options(struct option list[])
{
    for (int i = 0; i < SETTING_COUNT; i++)
        list[i] = (struct option){settings[i].name, settings[i].argument, NULL, FIRST_CODE + i};
    for (int i = 0; i < FIELD_COUNT; i++)
        list[SETTING_COUNT + i] =
            (struct option){field_name(i), field_is_flag(i) ? no_argument : required_argument, NULL,
                            FIRST_CODE + SETTING_COUNT + i};
}

/* getopt_long takes any unique prefix, which an option added later could make ambiguous. */
static bool require_full_name(char **argv, const char *name)
{
    const char *typed = argv[optind - (optarg == argv[optind - 1] ? 2 : 1)];
    int length = (int)strcspn(typed, "=");
    return length == (int)(strlen("--") + strlen(name)) ||
           complain(command_line, "there is no option %.*s; did you mean --%s?", length, typed,
                    name);
}

static bool scan_options(struct options *options, const char *given[], int argc, char **argv)
{
    struct option list[SETTING_COUNT + FIELD_COUNT + 1] = {0};
    list_options(list);
    argv[0] = (char *)"ptxgen"; /* it opens getopt_long's messages */
    for (int code; (code = getopt_long(argc, argv, "h", list, NULL)) != -1;) {
        int index = code == 'h' ? HELP : code - FIRST_CODE;
        const char *text = optarg ? optarg : "1";
        if (index < 0)
            return complain(command_line, "see ptxgen --help");
        if (code != 'h' && !require_full_name(argv, list[index].name))
            return false;
        if (index == CASES && given[CASES])
            return complain(command_line, "--cases is given twice; a run reads one table");
        if (index == SELECT && !add_selection(options, text))
            return false;
        if (index < SETTING_COUNT)
            given[index] = text;
        else
            options->fields[index - SETTING_COUNT] = text;
    }
    return true;
}

static enum verb find_verb(const char *word)
{
    int verb = 0;
    while (verb < VERB_COUNT && strcmp(word, verb_names[verb]) != 0)
        verb++;
    return verb;
}

static bool require_fit_for_verb(const struct options *options, const char *const given[])
{
    const char *verb = verb_names[options->verb];
    for (int i = 0; i < SETTING_COUNT; i++)
        if (given[i] && !(settings[i].verbs >> options->verb & 1))
            return complain(command_line, "%s takes no --%s", verb, settings[i].name);
    for (int i = 0; i < FIELD_COUNT; i++)
        if (options->fields[i] && options->verb == VERB_INFO)
            return complain(command_line, "%s takes no --%s", verb, field_name(i));
    return true;
}

static enum operator_kind find_operator(const char *word)
{
    int kind = 0;
    while (kind < OPERATOR_COUNT && strcmp(word, operator_names[kind]) != 0)
        kind++;
    return kind;
}

/* The words that follow the verb. */
static bool read_operator(struct options *options, int count, char **words)
{
    int most = options->verb == VERB_INFO ? 0 : 1;
    if (count > most)
        return complain(command_line, "unexpected argument \"%s\"", words[most]);
    options->kind = count ? find_operator(words[0]) : OPERATOR_COUNT;
    if (count && options->kind == OPERATOR_COUNT)
        return complain(command_line, "the operator is \"%s\"; expected conv or resize", words[0]);
    if (count < most && !options->cases)
        return complain(command_line, "name an operator (conv or resize), or a table with --cases");
    return true;
}

bool options_parse(struct options *options, int argc, char **argv)
{
    *options = (struct options){.shards = 1};
    const char *given[SETTING_COUNT] = {0};
    if (!scan_options(options, given, argc, argv))
        return false;
    options->verb = optind < argc ? find_verb(argv[optind]) : VERB_COUNT;
    options->help = given[HELP] != NULL;
    options->version = given[VERSION] != NULL;
    if (options->help || options->version || optind == argc)
        return true;
    if (options->verb == VERB_COUNT)
        return complain(command_line,
                        "the verb is \"%s\"; expected emit, explain, check, bench, tune or info",
                        argv[optind]);
    return require_fit_for_verb(options, given) && apply_settings(options, given) &&
           read_operator(options, argc - optind - 1, argv + optind + 1);
}
