/* Asking the engines of a problem's pass for their configs. */
#ifndef PTXGEN_OPS_CONV_SEARCH_H
#define PTXGEN_OPS_CONV_SEARCH_H

#include "ops/dgrad/phases.h"

/* What holds for a whole plan, and then a problem to choose for. */
struct search {
    const struct conv_engine *const *engines; /* the forward ones */
    const ptx_target *target;
    struct memo *memo;
    bool specialize;
    uint64_t workspace_limit;
    const struct conv_problem *p;
    struct phases phases; /* of a data gradient */
};

struct search search_for(struct search s, const struct conv_problem *p);

/* Counts through the engines of the problem's pass, then gives NULL. */
const struct conv_engine *engine_at(const struct search *s, int index);

/* Whether it is a forward engine, and the problem a data gradient. */
bool serves_by_phases(const struct conv_engine *engine, const struct conv_problem *p);

/* Empties the list, and asks for this many configs. */
void open_choices(const struct search *s, int wanted, struct choices *choices);

/* The engine's `list`, if the problem's options admit the engine. */
const char *list_engine(const struct search *s, const struct conv_engine *engine,
                        struct choices *choices);

/* No engine means that none applies. */
struct pick {
    const struct conv_engine *engine;
    struct choice choice;
};

/* The engines to pick from. All zeros is every one. */
struct field {
    const struct conv_engine *engine;
    ptx_conv_algorithm algorithm;
    const struct conv_engine *except;
    bool is_tuned; /* without the general engine */
};

bool is_in_field(struct field field, const struct conv_engine *engine);

/* The engine's best config, if it is below `to_beat` (0: any). `only` is as in struct choices. */
struct pick best_of(const struct search *s, const struct conv_engine *engine, const void *only,
                    double to_beat);

struct pick lowest_estimate(const struct search *s, struct field field, double to_beat);

#endif
