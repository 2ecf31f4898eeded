#include "ops/cooperative/layout.h"

#include "base/types.h"
#include "base/util.h"

static bool has_tensor_cores(ptx_type math, int sm)
{
    return sm >= (math == PTX_F16 ? 75 : math == PTX_F64 ? 90 : 80);
}

const char *product_needs(const struct conv_problem *p, bool on_tensor_cores,
                          const ptx_target *target)
{
    enum { MOST_TAPS_IN_32_BITS = 1024 }; /* of a term's bounds */
    bool is_wide = p->math == PTX_F32 || p->math == PTX_F64;
    if (on_tensor_cores && !has_tensor_cores(p->math, target->sm))
        return "f16 from sm_75, bf16, tf32 or f32 from sm_80, or f64 from sm_90";
    if (on_tensor_cores && p->math == PTX_F32 && split_needs(p))
        return split_needs(p);
    if (!on_tensor_cores && !is_wide && !target->language && has_tensor_cores(p->math, target->sm))
        return "f32, f64, or a type that the tensor cores lack";
    if (window_taps(&p->window) > MOST_TAPS_IN_32_BITS &&
        !language_facts(target->language)->has_long_integers)
        return "64-bit integers, or at most 1024 taps";
    return matrices_need(p);
}

static bool suits_multiplier(const struct product *product)
{
    const struct multiplier *multiplier = multiplier_of(product);
    for (int side = 0; side < SIDES; side++)
        if (product->warp_lines[side] < multiplier->line_unit[side] ||
            product->warp_lines[side] > multiplier->most_lines[side])
            return false;
    int sums = product->warp_lines[ROWS] * product->warp_lines[COLUMNS] / WARP;
    /* See ptx_mma: f64 products into the same sums must be a few apart. */
    bool too_few = product->math == PTX_F64 && product->on_tensor_cores && sums < 16;
    return sums <= MAX_THREAD_SUMS && !too_few;
}

bool arrange_warps(struct product *product, enum side pixel_side, int warps, int pixels,
                   int channels)
{
    enum side channel_side = other_side(pixel_side);
    int unit = multiplier_of(product)->line_unit[channel_side];
    struct product trial = *product;
    bool found = false;
    for (int across = 1; across <= warps; across *= 2) {
        trial.warps[channel_side] = across;
        trial.warps[pixel_side] = warps / across;
        trial.warp_lines[channel_side] = (int32_t)round_up(ceil_div(channels, across), unit);
        trial.warp_lines[pixel_side] = pixels * across / warps;
        if (suits_multiplier(&trial) &&
            (!found || product_reads(&trial) < product_reads(product))) {
            *product = trial;
            found = true;
        }
    }
    return found;
}

/* Shared memory holds the two rings and the table of terms, and later the writer's tile. Registers
 * hold one step, so a ring that is filled from them has no use for more than two slots. */
void lay_out_rings(struct cooperative_spec *s, int stages, int resident)
{
    int used = 0;
    for (int operand = 0; operand < OPERANDS; operand++) {
        struct loader_spec *loader = &s->loaders[operand];
        loader->slots = (int32_t)min64(loader->async ? stages : 2, s->steps);
        loader->ahead = !loader->async ? 1 : s->steps <= stages ? s->steps : stages - 1;
        loader->offset = used;
        used += (int)round_up(loader->slots * shared_tile_bytes(&loader->tile), BANK_ROW_BYTES);
    }
    s->loaders[PIXELS].table_offset = used;
    if (loader_has_table(&s->loaders[PIXELS]))
        used += s->loaders[PIXELS].tile.depth * TERM_TABLE_ENTRY_BYTES;
    s->writer.terms_offset = (int32_t)round_up(max64(used, writer_bytes(&s->writer)), 16);
    s->shared_bytes =
        s->writer.terms_offset + term_table_bytes(&s->writer.epilogue, writer_channels(&s->writer));
    s->resident = resident;
}
