/* Overlap-save: the tiles that cover a problem, and how a kernel moves them to and from tensors.
 *
 * A tile of inputs, correlated cyclically with the filter, gives the outputs whose windows do not
 * wrap round. The filter is real, so two real tiles ride as the parts of one complex tile and come
 * back unmixed. Tiles are numbered along W, H and then N, and paired in that order.
 *
 * A problem here may have a window smaller than its filter. The filter is then cut into pieces of
 * that size, whose outputs add up.
 */
#ifndef PTXGEN_OPS_FFT_TILES_H
#define PTXGEN_OPS_FFT_TILES_H

#include "ops/conv/problem.h"
#include "ops/fft/transform.h"

/* The shortest tile that gives all outputs along an axis. Its windows may wrap round, as long as
 * they find zeros in place of zeros. */
int64_t whole_axis_length(const struct conv_problem *p, int axis);

int64_t filter_pieces(const struct conv_problem *p);
int64_t tile_pairs(const struct conv_problem *p, const struct transform *t);

/* The spec of every FFT kernel. */
struct tile_spec {
    struct transform transform;
    struct window window;
    struct epilogue epilogue;
    int32_t outputs[AXES]; /* of a tile */
    int32_t pieces[AXES];
    ptx_pad_mode pad_mode;
};

enum tile_use { READS_INPUT = 1, READS_FILTER = 2, WRITES_OUTPUT = 4 };

/* A kernel whose blocks each transform a few of the `channels` of one of `tiles` complex tiles. */
struct tile_job {
    const char *name;
    generator_fn *generate;
    unsigned uses;
    int64_t tiles, channels;
    int64_t trips;         /* that a block makes, one after another */
    bool interleaves;      /* a frequency's channels are adjacent, and frequencies far apart */
    double spectrum_bytes; /* to or from device memory */
};

/* Appends the step, with its tensors and its launch; the spectrum is left to the caller. */
struct step *append_tile_job(struct recipe *recipe, const struct conv_problem *p,
                             const struct transform *t, const struct tile_job *job);

/* ---- For generators ---- */

struct tile_kernel {
    ptx_builder *b;
    const struct tile_spec *s;
    const struct signature *args;
    ptx_val tile, channel;   /* the block's tile and first channel, within the job */
    ptx_val origin[2][AXES]; /* the first output of each real tile; C is not set */
    ptx_val piece;           /* of the filter; 0 at first */
};

static inline int spec_pieces(const struct tile_spec *s)
{
    return s->pieces[AXIS_H] * s->pieces[AXIS_W];
}

struct tile_kernel begin_tile_kernel(ptx_builder *b, const void *spec,
                                     const struct signature *args);

/* Sets the origins. */
void locate_pair(struct tile_kernel *k, ptx_val pair);

/* These serve the first pass. A tensor reads as its padding outside itself, and is not written
 * there. The output holds the sums of the earlier pieces, and the last piece finishes them. */
void read_input(const struct tile_kernel *k, struct butterfly *f, ptx_val channel);
void read_filter(const struct tile_kernel *k, struct butterfly *f, ptx_val output, ptx_val input);
void write_output(const struct tile_kernel *k, const struct butterfly *f, ptx_val channel);

#endif
