/* What happens to finished sums: scale, bias, residual, activation, the caller's own function, and
 * rounding. Every engine uses this one emitter, once for each output, in its last step. */
#ifndef PTXGEN_OPS_CONV_EPILOGUE_H
#define PTXGEN_OPS_CONV_EPILOGUE_H

#include "ops/conv/activation.h"
#include "ops/plan/view.h"

enum residual {
    RESIDUAL_NONE,
    RESIDUAL_TWIN,    /* it has the result's strides, and may be the result: engines fetch it */
    RESIDUAL_STRIDED, /* it has others: the emitter finds it by coordinates */
};

/* Part of a spec. With only its type set, it just rounds. */
struct epilogue {
    ptx_type type;       /* of the result */
    ptx_type terms_type; /* of scale and bias */
    uint32_t has_scale, has_bias;
    uint32_t term_period; /* if not 0, the view's channels are those of several pixels */
    uint32_t residual, residual_last;
    uint32_t is_custom;
    struct activation activation;
};

static inline bool has_twin(const struct epilogue *epilogue)
{
    return epilogue->residual == RESIDUAL_TWIN;
}

static inline bool needs_coordinates(const struct epilogue *epilogue)
{
    return epilogue->residual == RESIDUAL_STRIDED || epilogue->is_custom;
}

/* All that depends on the output channel alone, in the sums' type. A kernel loads it once for each
 * channel that a thread owns, early enough to hide the latency. */
struct channel_terms {
    ptx_val scale, bias;
};

static inline int channel_term_count(const struct epilogue *epilogue)
{
    return (int)(epilogue->has_scale + epilogue->has_bias);
}

/* `channel` is a u32; where `valid` fails, memory is not touched. */
struct channel_terms epilogue_channel(ptx_builder *b, const struct signature *args,
                                      const struct epilogue *epilogue, ptx_val channel,
                                      ptx_val valid);

/* The terms of a tile's channels in dynamic shared memory, where each costs one short load. */
struct term_table {
    int offset; /* a multiple of 16 bytes */
    int channels;
    int threads;   /* the block's first so many fill it */
    ptx_val first; /* the channel of its first entry */
};

int term_table_bytes(const struct epilogue *epilogue, int channels);

/* Filling comes in two halves, so that a kernel can work while the loads are under way. Where
 * `wanted` fails, nothing is loaded. A barrier must follow the second half. */
struct channel_terms fetch_terms(ptx_builder *b, const struct signature *args,
                                 const struct epilogue *epilogue, struct term_table table,
                                 ptx_val wanted);
void fill_term_table(ptx_builder *b, const struct signature *args, const struct epilogue *epilogue,
                     struct term_table table, struct channel_terms fetched);

/* Reads `count` entries, a power of two that divides `index`. */
void read_term_table(ptx_builder *b, const struct epilogue *epilogue, struct term_table table,
                     ptx_val index, int count, struct channel_terms *terms);

enum { MAX_OUTPUTS = 8 };

/* One, two, four or eight neighbours along an axis of the result. */
struct outputs {
    int count, axis;
    ptx_val at[AXES]; /* of the first, in the engine's view; they may be past its end */
    const struct channel_terms *terms; /* one for each along C, and otherwise one for all */
    ptx_val twin;                      /* a vector of the result's type, if there is a twin */
    ptx_val sums[MAX_OUTPUTS];
};

/* For the weight and bias gradients, whose epilogue has at most a twin and needs no coordinates. */
struct outputs outputs_of(const ptx_val *sums, int count);

/* The sums are left to fill in. */
static inline struct outputs outputs_at(const ptx_val at[AXES], int axis, int count,
                                        const struct channel_terms *terms)
{
    return (struct outputs){count, axis, {at[0], at[1], at[2], at[3], at[4]}, terms};
}

static inline void move_outputs(ptx_builder *b, struct outputs *outputs, int axis, int64_t count)
{
    outputs->at[axis] = ptx_add(b, outputs->at[axis], ptx_int(count));
}

/* The place in the twin that matches one in the result, whose argument is conv_result's place. An
 * output's twin must be read before that output is written, and the assembler moves no such load
 * ahead of any store to the result. */
ptx_ptr twin_of(ptx_builder *b, const struct signature *args, ptx_ptr result);

/* The twin of `count` outputs that are a vector in memory; no value if there is none. */
ptx_val epilogue_twin(ptx_builder *b, const struct signature *args, const struct epilogue *epilogue,
                      ptx_ptr result, ptx_val exists, int count);

/* The outputs, rounded once, as a vector of the result's type. */
ptx_val epilogue_finish(ptx_builder *b, const struct signature *args,
                        const struct epilogue *epilogue, const struct outputs *outputs);

/* Fetches the twin, finishes the outputs and stores them. The load's latency is in full view. */
void epilogue_store(ptx_builder *b, const struct signature *args, const struct epilogue *epilogue,
                    struct outputs outputs, ptx_ptr result, ptx_val exists);

#endif
