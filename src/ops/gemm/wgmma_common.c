#include "ops/gemm/wgmma_common.h"

#include "base/util.h"
#include "ops/gemm/tma_operands.h"
#include "ops/stage/repack.h"

const char *wgmma_needs(const struct conv_problem *p, const ptx_target *target)
{
    if (target->sm != 90 || p->math == PTX_F32 || p->math == PTX_F64)
        return "sm_90, and f16, bf16 or tf32";
    if (!conv_has_modest_axes(p) || conv_terms(p) > 1 << 26 || conv_pixels(p) > 1 << 30)
        return "at most 2^30 pixels, and 2^26 terms in a sum";
    return NULL;
}

bool pack_operands(const struct conv_problem *p, bool input_too, const struct choices *choices,
                   struct packed_problem *packed)
{
    *packed = (struct packed_problem){*p};
    struct view *views[] = {tma_takes_filter(p) ? NULL : &packed->p.w,
                            !input_too || tma_takes(&p->x) ? NULL : &packed->p.x};
    if (views[1] && p->batch_invariant) /* a larger batch could outgrow the workspace */
        return false;
    int64_t bytes = 0;
    for (int i = 0; i < COUNT_OF(views); i++) {
        if (!views[i])
            continue;
        bytes += repacked_bytes(views[i]);
        packed->microseconds += repack_us(choices->target, views[i]);
        *views[i] = repacked(views[i]);
    }
    return bytes <= conv_fair_workspace(p, choices->workspace_limit);
}

struct conv_problem append_packing(const struct conv_problem *p, bool input_too,
                                   struct recipe *recipe)
{
    struct conv_problem packed = *p;
    if (!tma_takes_filter(p))
        append_repack(recipe, &packed.w);
    if (input_too && !tma_takes(&p->x))
        append_repack(recipe, &packed.x);
    return packed;
}

struct tiling tiling_of(const struct conv_problem *p, const struct wgmma_tile *tile)
{
    struct tiling tiling = {*tile, (int32_t)p->groups,
                            (int32_t)ceil_div(conv_group_outputs(p), tile_channels(tile))};
    tiling.tile.turned_filter = filter_is_turned(p);
    return tiling;
}

int64_t count_tiles(const struct tiling *tiling, int64_t positions)
{
    return ceil_div(positions, tile_pixels(&tiling->tile)) * tiling->groups * tiling->channel_tiles;
}

int32_t columns_for_waves(const struct conv_problem *p, struct wgmma_tile tile, int64_t positions,
                          int64_t blocks_at_once)
{
    struct tiling tiling = tiling_of(p, &tile);
    int64_t along =
        round_up(count_tiles(&tiling, positions), blocks_at_once) / count_tiles(&tiling, 1);
    return (int32_t)round_up(ceil_div(positions, along * (tile_columns(&tile) / tile.columns)), 8);
}

/* A wgmma takes about half a clock for each column. Narrow ones wait for shared memory instead. */
double multiply_clocks(const struct conv_problem *p, const struct wgmma_tile *tile)
{
    int64_t slices = ceil_div(p->w.extent[AXIS_C] * ptx_type_size(p->x.type), SLICE_BYTES);
    double each = overlapped(0.44 * tile->columns, 9.9 + 0.14 * tile->columns);
    return (double)(slices * window_taps(&p->window)) * tile->consumers * tile->blocks * each;
}
