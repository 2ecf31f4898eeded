/* A thread's patch of a channels-last output and the inputs under it, addressed straight in global
 * memory. The register-window kernels of the forward pass and the weight gradient share it. */
#ifndef PTXGEN_OPS_DEPTHWISE_LATTICE_H
#define PTXGEN_OPS_DEPTHWISE_LATTICE_H

#include "ops/conv/problem.h"

enum { LATTICE_MAX_ROW = 40 }; /* pixels in one row of a patch's input */

/* Along one axis, a patch's outputs lie `gap` apart, so that all of them read one lattice of
 * inputs, `dilation` apart. Output o and tap t then meet lattice point o * step + t. */
struct lattice {
    int32_t outputs, gap, step, points;
    int32_t ragged;             /* some patches reach past the output */
    int32_t safe_from, safe_to; /* these points are inside the input for every patch */
    ptx_pad_mode pad_mode;
};

/* ---- For engines ---- */

/* Without its borders. */
struct lattice lattice_of(const struct window *window, int axis, int outputs);

/* Whether a generator can visit every point. A long stride leaves many that no tap reads. */
bool lattice_is_compact(const struct window *window, const int32_t tile[AXES]);

int64_t patches_along(const struct conv_problem *p, int axis, const struct lattice *lattice);

/* In pixels: a patch's outputs, the inputs that it loads, and one row of its lattice. */
struct patch_size {
    int64_t outputs, loads, row;
    int64_t patches; /* of the whole output, for each set of channels */
};
struct patch_size measure_patch(const struct conv_problem *p, const int32_t tile[AXES]);

/* The outputs along an axis that lie under the filter at once, as a patch's inputs go by. */
int64_t live_outputs(const struct window *window, int axis, int outputs);

/* Fills in the lattices of the spatial axes, for patches of `tile` outputs. */
void lay_out_lattices(const struct conv_problem *p, const int32_t tile[AXES], bool specialize,
                      struct lattice lattice[AXES]);

/* Hands a step what locate_patch divides by. */
void step_lattices(struct step *step, const struct conv_problem *p,
                   const struct lattice lattice[AXES]);

/* ---- For generators ---- */

/* The kernel sets the channel of `out` and `in`, and locate_patch the rest. */
struct patch_walk {
    ptx_builder *b;
    const struct signature *args;
    const struct window *window;
    const struct lattice *lattice;
    struct tensor x, y;
    ptx_val out[AXES], in[AXES]; /* the patch's first output and first lattice point */
    ptx_ptr first_out, first_in;
};

struct patch_walk start_patch_walk(ptx_builder *b, const struct signature *args,
                                   const struct window *window, const struct lattice lattice[AXES]);

void locate_patch(struct patch_walk *k, ptx_val patch);

/* The parts of locate_patch, for a kernel that numbers its patches in another order: the first
 * output of a patch along a spatial axis, taking such a patch off an index, the first input under
 * an output, and the addresses that follow from all of `out`. */
ptx_val first_output(const struct patch_walk *k, int axis, ptx_val patch);
ptx_val split_patch(const struct patch_walk *k, int axis, ptx_val *index);
ptx_val first_input(const struct patch_walk *k, int axis, ptx_val output);
void address_patch(struct patch_walk *k);

/* A pixel of a tensor, and whether it is inside. */
struct pixel_cursor {
    ptx_ptr at;
    ptx_val inside;
};

struct pixel_cursor patch_output(const struct patch_walk *k, int d, int h, int w);

/* Loads vectors of `channels` from a row of the lattice. `index` counts rows through all slices. */
void load_lattice_row(const struct patch_walk *k, int index, int channels, ptx_val *pixels);

/* The filter's row by which a row of outputs sees such a row, or -1. It too counts through slices.
 */
int filter_row_between(const struct patch_walk *k, int d, int h, int index);

#endif
