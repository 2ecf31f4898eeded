/* What the two shared-memory depthwise kernels have in common.
 *
 * A block owns a tile of the output. It loads the inputs under it into a box that has real cells
 * for the padding, and its channels' filters into a table. The kernel then computes the tile patch
 * by patch into a second box, which the block writes out. Either tensor may have any layout and
 * alignment. Blocks are small, so that the phases of those on one SM overlap.
 */
#ifndef PTXGEN_OPS_DEPTHWISE_FRAME_H
#define PTXGEN_OPS_DEPTHWISE_FRAME_H

#include "ops/conv/problem.h"
#include "ops/plan/choice.h"
#include "ops/stage/box.h"

struct frame_config {
    int32_t patch[AXES];   /* outputs that are computed together; 1 but for H and W */
    int32_t patches[AXES]; /* in a tile */
    int32_t threads;
    int32_t vector;       /* the most elements in one load of the input */
    int32_t rows_in_turn; /* filter rows that are unrolled */
    /* One patch covers this axis, so the box leaves its padding out, and the kernel knows which
     * cells those would have been. */
    int32_t whole[AXES];
};

/* Tap (d, h, w) of a tile's channel c is the cell c * channel + (d * H + h) * row + first +
 * w * tap of the table, and, if `doubled`, also the cell before that. Other cells are zero. */
struct filter_table {
    ptx_type type;
    int32_t offset; /* in dynamic shared memory, in bytes */
    int32_t channel, row, first, tap, doubled;
};

/* A spec. */
struct frame {
    struct frame_config config;
    struct window window;
    struct epilogue epilogue;
    struct box in, out;
    struct filter_table table;
    int32_t terms_offset;
    ptx_type math;
    int32_t multiplier;
    int32_t shift[AXES]; /* the cell of `in` under a tile's first output and first tap */
    ptx_pad_mode pad_modes[AXES];
};

/* ---- For engines ---- */

/* What a block's computing costs, in instructions of a warp or clocks of the unit. */
struct frame_work {
    double issued, shared, arithmetic;
    int registers;
};

/* How an engine fills in the frame. */
struct frame_kernel {
    const char *family;
    generator_fn *generate;
    int lanes_in_patch;  /* 1 if a thread has a patch, 2 if a warp has 16 */
    bool shares_channel; /* a warp's patches are all of one channel, and go to tensor cores */
    void (*lay_out_table)(struct frame *f);
    int (*input_bytes)(const struct frame *f); /* of one access to `in`, and to `out` */
    int (*output_bytes)(const struct frame *f);

    /* Given the conflicts of those accesses. No registers mean that the config will not do. */
    struct frame_work (*work)(const struct frame *f, double in_conflicts, double out_conflicts);
};

/* NULL if the frame can hold this problem, else what it needs. */
const char *frame_needs(const struct conv_problem *p);

/* Offers tiles made of the patch in `config`, which also has its rows_in_turn and vector. */
void frame_list(const struct conv_problem *p, const struct frame_kernel *kernel,
                struct frame_config config, struct choices *choices);

/* A size as a tile may depend on it: exactly, or by the rung of a ladder. */
int64_t known_size(int64_t size, int axis, bool specialize);

/* Whether a patch of this length wastes little of an axis of the output. */
bool patch_suits(const struct conv_problem *p, int axis, int length, bool specialize);

/* The most filter rows for a turn such that it and a shorter last one unroll `budget` at most. */
int32_t rows_in_turn(int filter_rows, int64_t budget);

/* The distinct cells that `outputs` neighbours read through `taps` taps, at most. */
double frame_cells_read(const struct frame *f, int axis, int outputs, int taps);

/* If `choices` asks for one config alone, considers that and returns true. */
bool frame_lists_only(const struct conv_problem *p, const struct frame_kernel *kernel,
                      struct choices *choices);

void frame_describe(const void *config, char *text, size_t size);
void frame_append(const struct conv_problem *p, const struct frame_kernel *kernel,
                  const struct frame_config *config, struct recipe *recipe);

static inline int frame_patches_in_channel(const struct frame *f)
{
    const int32_t *patches = f->config.patches;
    return patches[AXIS_N] * patches[AXIS_D] * patches[AXIS_H] * patches[AXIS_W];
}

/* ---- For generators ---- */

struct frame_state {
    ptx_builder *b;
    const struct frame *f;
    const struct signature *args;
    ptx_val origin[AXES]; /* of the block's tile */
};

/* Finds the block's tile, and fills the input box and the filter table. A twin goes into the output
 * box. */
void frame_load(struct frame_state *k);
void frame_store(const struct frame_state *k);

/* Where patch number `index` of a tile's channel starts in each box and in the table. */
struct patch {
    ptx_ptr in, out, filter;
    ptx_val cell[AXES]; /* of `out` */
};
struct patch patch_at(const struct frame_state *k, ptx_val channel, ptx_val index);

struct cell {
    int row, column;
};

struct channel_terms frame_channel_terms(const struct frame_state *k, ptx_val channel);

/* Puts outputs along W into the output box, at this row and column of a patch. A twin is already
 * there. The caller has filled in their count, terms and sums. */
void frame_write(const struct frame_state *k, const struct patch *patch, struct cell cell,
                 struct outputs outputs, ptx_val exists);

/* Row and column of `in`, from a patch's start, under an output and a tap. */
static inline int frame_cell(const struct frame *f, int axis, int output, int tap)
{
    return f->shift[axis] + output * f->window.stride[axis] + tap * f->window.dilation[axis];
}

/* Whether such a cell is padding that the box leaves out. */
static inline bool frame_omits(const struct frame *f, int axis, int cell)
{
    return f->config.whole[axis] && (cell < 0 || cell >= f->in.extent[axis]);
}

/* Runs `turn` over the filter, `rows_in_turn` rows at a time or fewer, in GPU loops where there are
 * several turns. Each gets the patch with `in` and `filter` moved to its first row. */
typedef void turn_fn(void *kernel, struct patch patch, int rows);
void for_each_turn(const struct frame_state *k, struct patch patch, turn_fn *turn, void *kernel);

#endif
