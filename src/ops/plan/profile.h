/* What tuning knows of a problem: the words under which its result is saved, and its tensors.
 *
 * Saved files outlive releases, so a problem's words must never change. A field that descriptors
 * gain later is to be left out while it has its default. */
#ifndef PTXGEN_OPS_PLAN_PROFILE_H
#define PTXGEN_OPS_PLAN_PROFILE_H

#include "ops/plan/view.h"

struct profile {
    char key[1024];
    size_t problem_length; /* what follows in the key only narrows the choice of an engine */
    bool is_tunable;
    struct view tensors[ROLE_COUNT]; /* with no type where a buffer is not used */
    ptx_type math;
};

/* Each appends to the key. */
void profile_add(struct profile *profile, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Leaves out what is `usual` along every axis. */
void profile_add_dims(struct profile *profile, const char *name, ptx_dims dims, int rank,
                      int64_t usual);

/* Ends the problem's words with the layout or else the strides of its tensors, and their
 * alignment. */
void profile_add_storage(struct profile *profile);

#endif
