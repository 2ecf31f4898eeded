/* The part of an epilogue that is no part of a spec: the caller's tensors and function, and the way
 * back from an engine's coordinates to the caller's.
 *
 * On its way to a kernel, a result may be narrowed to every so many outputs, then have its pixels
 * merged into one row, and then be cut into chunks. Whoever does so to the view says so here. */
#ifndef PTXGEN_OPS_CONV_FUSION_H
#define PTXGEN_OPS_CONV_FUSION_H

#include "ops/conv/epilogue.h"

enum {
    FUSION_FLAGS = PTX_CONV_BIAS | PTX_CONV_SCALE | PTX_CONV_RESIDUAL | PTX_CONV_RESIDUAL_LAST,
};

/* What a kernel's W counts: a row, all pixels of an image, or all those of the problem. */
enum merging { MERGES_NOTHING, MERGES_IMAGE, MERGES_BATCH };

struct fusion {
    struct view residual; /* has the extents of the caller's result, even if there is none */
    ptx_epilogue_fn custom;
    void *user;

    struct progression taken[AXES];
    enum merging merging;
    struct chunking {
        bool is_cut;
        int axis;               /* N, or a merged W */
        int64_t first, advance; /* for each repeat of the step */
    } chunk;
};

static inline void fusion_merge(struct fusion *fusion, enum merging merging)
{
    fusion->merging = merging > fusion->merging ? merging : fusion->merging;
}

struct conv_problem;

/* Validates the descriptor's epilogue, for a problem that has its views. */
ptx_status conv_read_epilogue(const ptx_conv_desc *desc, struct conv_problem *p);

/* The bytes of the scale, the bias and the residual. */
double epilogue_bytes(const struct conv_problem *p);

/* Where the part of the twin starts that matches the problem's result. */
struct place twin_place(const struct conv_problem *p);

/* Hands the epilogue's arguments to the step that writes the result. This is what calls the
 * caller's function. */
void step_epilogue(struct step *step, const struct conv_problem *p);

/* ---- For the emitter ---- */

/* The caller's coordinates of an output, or of one that exists if it does not. */
struct site {
    ptx_val at[AXES];
};

struct site locate_site(ptx_builder *b, const struct signature *args, const ptx_val at[AXES]);
ptx_val apply_custom(ptx_builder *b, const struct signature *args, struct site site, ptx_val value);

#endif
