/* The command line, parsed. Its strings are those of argv. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "check/check.h"
#include "cli/fields.h"

enum verb { VERB_EMIT, VERB_EXPLAIN, VERB_CHECK, VERB_BENCH, VERB_TUNE, VERB_INFO, VERB_COUNT };

enum coverage { COVER_CHOSEN, COVER_ENGINES, COVER_CONFIGS };

enum { MOST_SELECTIONS = 32 };

struct selection {
    int field;
    const char *values; /* with commas between them */
};

struct options {
    enum verb verb;          /* VERB_COUNT: none was given */
    enum operator_kind kind; /* OPERATOR_COUNT: none was named */
    bool help, version;
    const char *fields[FIELD_COUNT]; /* NULL where the option is absent */
    const char *cases;
    struct selection selections[MOST_SELECTIONS];
    int selection_count;
    int64_t shard, shards;
    int64_t sm; /* 0: the device's */
    ptx_language language;
    const char *dir;
    enum coverage coverage;
    struct check_options check;
};

/* Complains and returns false on bad input. */
bool options_parse(struct options *options, int argc, char **argv);

#endif
