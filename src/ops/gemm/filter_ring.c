#include "ops/gemm/filter_ring.h"

#include "base/util.h"

struct filter_ring filter_ring_of(const struct conv_problem *p, const struct wgmma_tile *tile)
{
    int32_t chunk_inputs = tile->row_bytes / ptx_type_size(p->math);
    bool turned = filter_is_turned(p);
    int32_t outputs = (int32_t)round_up(tile_channels(tile), turned ? PLANAR_BOX : 1);
    return (struct filter_ring){
        .ring.slot_bytes = outputs * tile->row_bytes,
        .steps = (int32_t)(ceil_div(p->w.extent[AXIS_C], chunk_inputs) * window_taps(&p->window)),
        .chunk_inputs = chunk_inputs,
        .group_outputs = (int32_t)conv_group_outputs(p),
        .turned_rank = turned ? p->w.rank : 0,
    };
}

int64_t grid_for_kept_filter(const struct tiling *tiling, int64_t blocks)
{
    int64_t grid = round_down(blocks, tiles_across(tiling));
    return 16 * grid >= 15 * blocks ? grid : 0;
}

void load_filter_piece(ptx_builder *b, const struct signature *args,
                       const struct filter_ring *filter, const struct window *window,
                       struct filter_piece piece, const struct ring_slot *slot)
{
    ptx_tma_box box = filter_box(b, args, piece.output, piece.step);
    if (!filter->turned_rank) {
        ptx_tma_load(b, slot->bytes, &box, slot->full);
        return;
    }
    box.rank = filter->turned_rank + 2;
    box.at[1] = piece.step.channel;
    for (int i = 0, axis = AXIS_W; i < filter->turned_rank; i++, axis--)
        box.at[i + 2] = ptx_sub(b, ptx_int(window->taps[axis] - 1),
                                split_by(b, &piece.step.tap, window->taps[axis]));
    int box_bytes = filter->chunk_inputs * PLANAR_LINE_BYTES;
    for (int64_t i = 0; i < filter->ring.slot_bytes / box_bytes; i++) {
        box.at[0] = ptx_add(b, piece.output, ptx_int(i * PLANAR_BOX));
        ptx_tma_load(b, ptx_at(b, slot->bytes, ptx_int(i * box_bytes)), &box, slot->full);
    }
}

void load_filter(ptx_builder *b, const struct signature *args, const struct filter_ring *filter,
                 const struct window *window, const struct ring_cursor *cursor,
                 const struct tile_origin *origin)
{
    ptx_val output = ptx_mad(b, origin->group, ptx_int(filter->group_outputs), origin->channel),
            step;
    struct ring_slot slot;
    ptx_for(b, &step, ptx_int(0), ptx_int(filter->steps), ptx_int(1));
    struct filter_piece piece = {output, locate_step(b, window, filter->chunk_inputs, step)};
    ring_acquire(b, cursor, &slot);
    ptx_mbarrier_expect(b, slot.full, ptx_int(filter->ring.slot_bytes));
    load_filter_piece(b, args, filter, window, piece, &slot);
    ptx_end_for(b);
}
