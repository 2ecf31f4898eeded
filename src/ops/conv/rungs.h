/* The classes of sizes that make up the ladder, and the problems that stand for them. */
#ifndef PTXGEN_OPS_CONV_RUNGS_H
#define PTXGEN_OPS_CONV_RUNGS_H

#include "ops/conv/problem.h"

enum { MAX_RUNGS = 4, TRIALS = 5 };

/* A class of sizes. */
struct rung {
    int64_t extent[AXES]; /* of an image of the output */
    int64_t pixels;       /* the most in the whole batch */
    bool is_large;        /* it stands for all larger images too */
};

/* Unless images are tiny, rows are told apart by only three alignments: 16 bytes, 4 bytes, and
 * less. x and y share the lower of theirs, except that x keeps 16 bytes, since a stride often
 * leaves y ragged. */
void coarsen_rows(struct conv_problem *p);

/* Networks halve 224 or 256 pixels, so a short side is rounded up to 7 or 8 times a power of two,
 * and a long one to a power of two. */
int64_t side_class(int64_t side);

/* How much longer the input is than the output, in strides, rounded up. Sizes hardly change it. */
int64_t surplus_inputs(const struct conv_problem *p, int axis);

/* Whether an image is so small that how its tiles fit counts for more than sharing them. */
bool has_tiny_images(const struct conv_problem *p);

/* The most general first. Gives how many there are. */
int rungs_of(const struct conv_problem *p, const ptx_target *target, struct rung rungs[MAX_RUNGS]);

/* The layer at one of several sizes within a rung. False if its padding leaves no input. */
bool rung_problem(const struct conv_problem *p, const struct rung *rung, int trial,
                  struct conv_problem *problem);

/* A hash of all that an engine's `list` may read. */
uint64_t problem_hash(const struct conv_problem *p);

#endif
