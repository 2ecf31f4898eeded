#include "ops/gemm/filter_ring.h"

#include "base/util.h"
#include "ops/gemm/tma_operands.h"

struct filter_ring filter_ring_of(const struct conv_problem *p, const struct wgmma_tile *tile)
{
    int32_t chunk_inputs = tile->row_bytes / ptx_type_size(p->math);
    return (struct filter_ring){
        .ring.slot_bytes = tile_channels(tile) * tile->row_bytes,
        .steps = (int32_t)(ceil_div(p->w.extent[AXIS_C], chunk_inputs) * window_taps(&p->window)),
        .chunk_inputs = chunk_inputs,
        .group_outputs = (int32_t)conv_group_outputs(p),
    };
}

int64_t grid_for_kept_filter(const struct tiling *tiling, int64_t blocks)
{
    int64_t grid = round_down(blocks, tiles_across(tiling));
    return 16 * grid >= 15 * blocks ? grid : 0;
}

void load_filter(ptx_builder *b, const struct signature *args, const struct filter_ring *filter,
                 const struct window *window, const struct ring_cursor *cursor,
                 const struct tile_origin *origin)
{
    ptx_val output = ptx_mad(b, origin->group, ptx_int(filter->group_outputs), origin->channel),
            step;
    struct ring_slot slot;
    ptx_for(b, &step, ptx_int(0), ptx_int(filter->steps), ptx_int(1));
    ptx_tma_box box =
        filter_box(b, args, output, locate_step(b, window, filter->chunk_inputs, step));
    ring_acquire(b, cursor, &slot);
    ptx_mbarrier_expect(b, slot.full, ptx_int(filter->ring.slot_bytes));
    ptx_tma_load(b, slot.bytes, &box, slot.full);
    ptx_end_for(b);
}
