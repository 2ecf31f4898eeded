#include "ops/cooperative/tile.h"

#include "base/util.h"

/* The swizzle permutes pieces within 128 bytes and repeats every few rows, so whole periods of a
 * constant go into the address's displacement. */
ptx_ptr shared_tile_at(ptx_builder *b, const struct shared_tile *tile, ptx_ptr start,
                       struct coordinate line, struct coordinate term)
{
    struct coordinate row = tile->lines_inner ? term : line;
    struct coordinate column = tile->lines_inner ? line : term;
    int size = ptx_type_size(tile->type);
    int pitch = (tile->lines_inner ? tile->lines : tile->depth) * size;
    int span = (int)min64(pitch, BANK_ROW_BYTES);
    int row_period = tile->swizzle ? BANK_ROW_BYTES / tile->swizzle : 1;
    int near_rows = row.more % row_period;
    int near_bytes = tile->swizzle ? column.more * size % span : 0;

    ptx_val own_row = ptx_add(b, row.own, ptx_int(near_rows));
    ptx_val byte = ptx_mad(b, column.own, ptx_int(size), ptx_int(near_bytes));
    if (tile->swizzle) {
        ptx_val turn = ptx_shr(b, own_row, ptx_int(floor_log2((uint64_t)(BANK_ROW_BYTES / span))));
        ptx_val piece = ptx_mul(b, turn, ptx_int(tile->swizzle));
        byte = ptx_xor(b, byte, ptx_and(b, piece, ptx_int(span - 1)));
    }
    ptx_ptr at = ptx_at(b, ptx_as(start, PTX_U8), ptx_mad(b, own_row, ptx_int(pitch), byte));
    int far_bytes = (row.more - near_rows) * pitch + column.more * size - near_bytes;
    return ptx_as(ptx_at(b, at, ptx_int(far_bytes)), tile->type);
}
