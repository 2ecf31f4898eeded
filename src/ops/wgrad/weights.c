#include "ops/wgrad/weights.h"

#include <string.h>

/* Fitted to timings of an sm_90 GPU. */
#define SET_UP_CLOCKS 280.0
#define STORE_CLOCKS  6.7

struct weight_map weight_map_of(const struct conv_problem *p, int64_t inputs, bool channels_inner)
{
    struct weight_map map = {
        .inputs = (int32_t)inputs,
        .channels_inner = channels_inner,
        .group_inputs = (int32_t)p->w.extent[AXIS_C],
        .group_outputs = (int32_t)conv_group_outputs(p),
    };
    memcpy(map.taps, p->window.taps, sizeof map.taps);
    return map;
}

struct partial_filters weight_parts(const struct conv_problem *p, bool channels_inner,
                                    int64_t count)
{
    return parts_in_layout(p, channels_inner ? PTX_NHWC : PTX_NCHW, count);
}

double weights_clocks(int sums)
{
    return SET_UP_CLOCKS + STORE_CLOCKS * sums / WARP;
}

void split_row(ptx_builder *b, const struct weight_map *map, ptx_val row, ptx_val at[AXES])
{
    at[AXIS_N] = ptx_u32(0);
    if (map->channels_inner)
        at[AXIS_C] = split_by(b, &row, map->inputs);
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        at[axis] = split_by(b, &row, map->taps[axis]);
    if (!map->channels_inner)
        at[AXIS_C] = split_by(b, &row, map->inputs);
}

struct writer {
    ptx_builder *b;
    const struct signature *args;
    const struct weight_map *map;
    const struct weight_place *place;
    const struct sums *sums;
    struct tensor w;
};

struct weight_row {
    ptx_ptr start;
    ptx_val group, exists;
};

static struct weight_row find_row(const struct writer *w, int index)
{
    ptx_builder *b = w->b;
    const struct spread *rows = &w->sums->spread[ROWS];
    ptx_val row =
        ptx_add(b, ptx_add(b, w->place->row, rows->first), ptx_int(spread_offset(rows, index)));
    ptx_val at[AXES];
    split_row(b, w->map, row, at);
    ptx_val group = ptx_add(b, w->place->channel[ROWS], at[AXIS_C]);
    ptx_val exists = ptx_and(b, ptx_lt(b, row, ptx_int(weight_rows(w->map))),
                             ptx_lt(b, group, w->place->end[ROWS]));
    exists = ptx_and(b, exists, tensor_holds(b, &w->w, AXIS_W, at[AXIS_W]));
    at[AXIS_C] = split_by(b, &group, w->map->group_inputs);
    return (struct weight_row){tensor_at(b, &w->w, at), group, exists};
}

static ptx_val has_column(const struct writer *w, struct weight_row row, ptx_val output)
{
    ptx_builder *b = w->b;
    ptx_val exists =
        w->map->whole_columns ? ptx_bool(true) : ptx_lt(b, output, w->place->end[COLUMNS]);
    ptx_val group = ptx_div31(b, output, ptx_int(w->map->group_outputs));
    return w->map->mixes_groups ? ptx_and(b, exists, ptx_eq(b, group, row.group)) : exists;
}

/* All of a row's residuals are asked for before its first store. */
static void write_row(const struct writer *w, int index)
{
    ptx_builder *b = w->b;
    const struct epilogue *epilogue = &w->map->epilogue;
    const struct spread *columns = &w->sums->spread[COLUMNS];
    struct weight_row row = find_row(w, index);
    ptx_val first = ptx_add(b, w->place->channel[COLUMNS], columns->first);
    ptx_val exists[MAX_THREAD_SUMS], values[MAX_THREAD_SUMS];
    ptx_ptr start = tensor_step(b, &w->w, row.start, AXIS_N, first), places[MAX_THREAD_SUMS];
    ptx_if(b, row.exists);
    for (int i = 0; i < columns->count; i++) {
        ptx_val ahead = ptx_int(spread_offset(columns, i));
        ptx_val sum = ptx_get(b, sum_at(w->sums, index, i));
        struct outputs outputs = outputs_of(&sum, 1);
        exists[i] = has_column(w, row, ptx_add(b, first, ahead));
        places[i] = tensor_step(b, &w->w, start, AXIS_N, ahead);
        outputs.twin = epilogue_twin(b, w->args, epilogue, places[i], exists[i], 1);
        values[i] = epilogue_finish(b, w->args, epilogue, &outputs);
    }
    for (int i = 0; i < columns->count; i++)
        ptx_store_if(b, exists[i], places[i], values[i]);
    ptx_end_if(b);
}

void write_weights(ptx_builder *b, const struct signature *args, const struct weight_map *map,
                   const struct weight_place *place, const struct sums *sums)
{
    struct writer w = {b, args, map, place, sums, arg_gradient(b, args, place->part)};
    ptx_section(b, "write weights");
    for (int row = 0; row < sums->spread[ROWS].count; row++)
        write_row(&w, row);
}
