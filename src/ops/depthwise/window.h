/* The register-window depthwise kernel, between its generators and its engines. */
#ifndef PTXGEN_OPS_DEPTHWISE_WINDOW_H
#define PTXGEN_OPS_DEPTHWISE_WINDOW_H

#include "ops/depthwise/lattice.h"

enum {
    WINDOW_THREADS = 128,
    WINDOW_MAX_WEIGHTS = 128, /* in one thread */
    WINDOW_MAX_SUMS = 256,
    WINDOW_EARLY_ROWS = 2,
    STAGED_MAX_THREADS = 256,
    STAGED_INPUT_OFFSET = 16, /* in shared memory, after two barriers */
};

struct window_spec {
    struct window window;
    struct epilogue epilogue;
    struct lattice lattice[AXES];
    ptx_type sum;
    int32_t channels, multiplier, channel_tiles;
    int32_t weight_vector; /* elements in a load of a dense filter; 0 for any other */
    int32_t loads_early;   /* the order of the loads is not left to the assembler */
    int32_t looped;        /* a thread takes several patches */
};

struct staged_spec {
    struct window_spec patches;
    int32_t order[AXES]; /* of the tensors' axes in memory, innermost first */
    int32_t cut; /* a tile has all of the axes before this one, and one index of those after */
};

generator_fn generate_window, generate_staged;

/* ---- For engines. A `patch` holds the outputs of one thread along each axis. ---- */

/* NULL if a thread can hold this problem's filter, else what it needs. */
const char *window_needs(const struct conv_problem *p);

/* Whether a patch's inputs are a vector, if its outputs are one of this many channels. */
bool window_takes_channels(const struct conv_problem *p, int channels);

/* The work of one patch, and how many there are for each set of channels. */
struct patch_counts {
    int64_t patches, sums, loads, row, weights;
    int64_t inputs, load_words; /* the channels of one load, and their registers */
    int registers;              /* 0 if the patch is too large */
    double issued;              /* instructions */
};
struct patch_counts count_patch(const struct conv_problem *p, const int32_t patch[AXES]);

struct window_spec window_spec_of(const struct conv_problem *p, const int32_t patch[AXES],
                                  bool specialize);

/* Hands over the tensors and the lattices. */
void step_patches(struct step *step, const struct conv_problem *p, const struct window_spec *spec);

/* ---- For generators ---- */

struct window_kernel {
    ptx_builder *b;
    const struct window_spec *s;
    const struct signature *args;
    struct patch_walk walk;
    ptx_val weights[WINDOW_MAX_WEIGHTS];
    struct channel_terms terms[8];
    ptx_val sums[WINDOW_MAX_SUMS], twins[WINDOW_MAX_SUMS];
    bool twin_is_staged; /* it has been copied to where the outputs go */
};

/* The first needs the walk's output channel, and the second all its addresses. */
void window_load_filter(struct window_kernel *k);
void window_compute_patch(struct window_kernel *k);

#endif
