/* From a block's matrix product to weights. The product's rows are pairs of a tap and an input
 * channel, and its columns are output channels. Sums that pair different groups are dropped. */
#ifndef PTXGEN_OPS_WGRAD_WEIGHTS_H
#define PTXGEN_OPS_WGRAD_WEIGHTS_H

#include "ops/cooperative/tile.h"
#include "ops/wgrad/reduce.h"

/* Part of a spec. */
struct weight_map {
    struct epilogue epilogue;
    int32_t taps[AXES];     /* of the rows, which may have more along W than the filter */
    int32_t inputs;         /* that the rows have for each tap */
    int32_t channels_inner; /* rows count channels faster than taps */
    int32_t group_inputs, group_outputs;
    int32_t mixes_groups;  /* a warp's rows and columns are of several groups */
    int32_t whole_columns; /* all are below their end */
};

/* The epilogue and the last two fields are left to be set. */
struct weight_map weight_map_of(const struct conv_problem *p, int64_t inputs, bool channels_inner);

static inline int32_t weight_rows(const struct weight_map *map)
{
    return map->inputs * map->taps[AXIS_D] * map->taps[AXIS_H] * map->taps[AXIS_W];
}

/* Parts in which neighbouring rows are neighbours. */
struct partial_filters weight_parts(const struct conv_problem *p, bool channels_inner,
                                    int64_t count);

/* Clocks of an SM to set a block up, and to write so many sums. */
double weights_clocks(int sums);

/* Gives a row's channel and tap, by axis. Rows past the last wrap round. */
void split_row(ptx_builder *b, const struct weight_map *map, ptx_val row, ptx_val at[AXES]);

/* What the sums' rows and columns count from, and the channels that they must stay below. All are
 * u32, and channels are those of x and y. */
struct weight_place {
    ptx_val part, row;
    ptx_val channel[SIDES], end[SIDES];
};

/* Stores to the output of finish_gradient, straight from registers. */
void write_weights(ptx_builder *b, const struct signature *args, const struct weight_map *map,
                   const struct weight_place *place, const struct sums *sums);

#endif
