/* What the two shared-memory depthwise weight gradients have in common.
 *
 * A block owns a few channels, and walks over tiles of the output's gradient, dy. It holds a tile,
 * and the inputs under it, as aligned and zero-padded planes, whatever the tensors' layout; the
 * next tile is on its way meanwhile. A warp has one job throughout: a piece of the filter, for one
 * or more channels, whose sums stay in its registers. Where jobs are fewer than warps, several
 * share one and deal its patches; where they are more, a crew of blocks walks over the same tiles.
 */
#ifndef PTXGEN_OPS_DEPTHWISE_WGRAD_PLANES_H
#define PTXGEN_OPS_DEPTHWISE_WGRAD_PLANES_H

#include "ops/depthwise_wgrad/totals.h"
#include "ops/stage/stream.h"
#include "ops/stage/transit.h"

enum {
    PLANES_MAX_SUMS = 128, /* registers of a thread */
    PLANES_MAX_ROWS = 16,  /* of a patch */
    PLANES_SLOTS = 8,      /* a warp hands in this many sums for each weight */
    PLANES_ALIGNMENT = 8,  /* a piece that is shorter than a filter row has a multiple of this */
};

struct planes_shape {
    int32_t patch[AXES];   /* pixels of dy that are multiplied together; 1 but for H and W */
    int32_t patches[AXES]; /* in a tile, whose C counts channels */
    int32_t piece[AXES];   /* channels and taps of a job; 1 for N and D */
    int32_t jobs, shares;  /* a block's warps are these multiplied */
    int32_t vector;        /* the most elements in one load of x */
    int32_t transits;      /* buffers that the TMA unit fills in turn; 0 if the threads fetch */
    /* If one tile covers the spatial axis D + i, the longest x and dy that it is for; else 0. */
    int16_t longest_x[3], longest_dy[3];
    int32_t resident; /* blocks on one SM */
};

/* A tensor's tile in shared memory. */
struct operand {
    struct box box;
    int32_t lead[AXES], span[AXES]; /* the cells that are fetched; the rest stay zero */
    int32_t transit;                /* bytes from the start of a transit buffer */
    int32_t second; /* elements to a second buffer; 0 if the next tile waits in registers */
};

/* A spec. */
struct planes {
    struct planes_shape shape;
    struct window window;
    struct epilogue epilogue;
    struct operand x, dy;
    ptx_pad_mode pad_modes[AXES];
    ptx_type math;
    int32_t multiplier, strict;
    int32_t shift;         /* the column of x under a tile's first tap */
    int32_t transit_bytes; /* of one such buffer. They follow the boxes, and their barriers them. */
    int32_t box_bytes;     /* of all the boxes */
    int32_t pieces[AXES], crew, channel_tiles; /* pieces[C] counts within a tile */
};

static inline struct box planes_copied(const struct operand *operand)
{
    struct box box = operand->box;
    for (int axis = 0; axis < AXES; axis++) {
        box.offset += operand->lead[axis] * box.pitch[axis] * ptx_type_size(box.type);
        box.extent[axis] = operand->span[axis];
    }
    return box;
}

static inline int planes_threads(const struct planes_shape *shape)
{
    return WARP * shape->jobs * shape->shares;
}

static inline int planes_patches(const struct planes_shape *shape)
{
    const int32_t *patches = shape->patches;
    return patches[AXIS_N] * patches[AXIS_D] * patches[AXIS_H] * patches[AXIS_W];
}

static inline int piece_weights(const struct planes_shape *shape)
{
    return shape->piece[AXIS_C] * shape->piece[AXIS_H] * shape->piece[AXIS_W];
}

/* From one weight's slots to the next one's. It is odd, to spread over the banks. */
static inline int planes_slot_pitch(const struct planes_shape *shape)
{
    return shape->shares * PLANES_SLOTS + 1;
}

/* The row or column of x, from a patch's start, under one of its outputs and a piece's tap. */
static inline int planes_cell(const struct planes *s, int axis, int output, int tap)
{
    return (axis == AXIS_W ? s->shift : 0) + output * s->window.stride[axis] +
           tap * s->window.dilation[axis];
}

/* How many of those a patch reaches over. */
static inline int planes_reach(const struct planes *s, int axis)
{
    return planes_cell(s, axis, s->shape.patch[axis] - 1, s->shape.piece[axis] - 1) + 1;
}

/* The piece's row by which a row of dy sees a row of x, or -1. */
static inline int planes_tap_between(const struct planes *s, int output, int row)
{
    return tap_lying_at(row - planes_cell(s, AXIS_H, output, 0), s->window.dilation[AXIS_H],
                        s->shape.piece[AXIS_H]);
}

/* ---- For engines ---- */

/* What a warp's group of patches costs for one channel, in instructions or clocks of the unit. */
struct planes_work {
    double issued, shared, arithmetic;
    int registers; /* beside the sums; 0 if the shape will not do */
};

/* How an engine fills in the frame. */
struct planes_kernel {
    const char *family;
    generator_fn *generate;
    int group;        /* patches that a warp takes at once */
    int overread;     /* a patch reads whole multiples of this many columns of x */
    int terms_in_row; /* that one sum gains from a row of each, at most */
    int most_sums;    /* registers */
    bool uses_tensor_cores;

    /* Registers for one channel's sums. It needs only the patch, the piece and the shift. */
    int (*sum_registers)(const struct planes *s);
    struct planes_work (*work)(const struct planes *s);
};

/* Offers tiles of patches that are `width` wide, or says what it needs. */
const char *planes_list(const struct conv_problem *p, const struct planes_kernel *kernel, int width,
                        struct choices *choices);
void planes_describe(const void *config, char *text, size_t size);
void planes_append(const struct conv_problem *p, const struct planes_kernel *kernel,
                   const void *config, struct recipe *recipe);

/* ---- For generators ---- */

struct planes_thread {
    ptx_builder *b;
    const struct planes *s;
    struct tensor dy;
    ptx_val lane, share;
    ptx_val first_channel; /* of the block */
    ptx_val job[AXES];     /* its first channel in the tile, and its first tap */
    ptx_val origin[AXES];  /* of the current tile */
    ptx_val x_buffer, dy_buffer;
    ptx_var sums[PLANES_MAX_SUMS];
};

/* Where a patch starts in each box, for one of the job's channels and its first tap. */
struct plane_patch {
    ptx_ptr x, dy;
    ptx_val at[AXES]; /* in dy itself */
};
struct plane_patch plane_patch_at(const struct planes_thread *k, int channel, ptx_val index);

struct planes_multiplier {
    int sums; /* of a thread */
    int group;

    /* Adds the group of patches from `first` on, which may reach past the tile's last. */
    void (*multiply)(const struct planes_thread *k, ptx_val first);

    /* Fills the warp's slots. The piece's weights follow each other with W innermost. */
    void (*hand_in)(const struct planes_thread *k, ptx_ptr slots);
};

void generate_planes(ptx_builder *b, const struct planes *s, const struct signature *args,
                     struct planes_multiplier multiplier);

#endif
