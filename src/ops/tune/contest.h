/* One problem's candidates, from a short list to a winner. */
#ifndef PTXGEN_OPS_TUNE_CONTEST_H
#define PTXGEN_OPS_TUNE_CONTEST_H

#include "ops/plan/operator.h"

enum { MOST_ENTRANTS = 16 };

struct entrant {
    struct candidate candidate;
    uint32_t flags; /* those of a ptx_trial */
    double microseconds;
    char rejection[256]; /* empty while it is in the running */
};

struct contest {
    ptx_handle *handle;
    struct profile profile;
    int count;
    struct entrant entrants[MOST_ENTRANTS];
    ptx_plan *plans[MOST_ENTRANTS + 1]; /* each entrant's, or NULL; then the referee's */
    struct prefetch *prefetch;
};

/* Enters the likeliest candidates, and starts to compile them. The contest starts zeroed but for
 * its handle, and must be closed even after a failure. */
ptx_status contest_open(struct contest *contest, const struct operator_def *op,
                        const void *request);

/* Leaves it ready to be opened again. */
void contest_close(struct contest *contest);

/* Checks and times the entrants. It gives no winner if all are rejected. */
ptx_status contest_judge(struct contest *contest, const struct entrant **winner);

/* Rejects an entrant for a failure that is its own fault, and passes on any other. */
ptx_status entrant_excuse(struct entrant *entrant, ptx_status status);

#endif
