#include "ops/depthwise_wgrad/totals.h"

#include "base/util.h"

int32_t fitted_length(int64_t size, int32_t length)
{
    int32_t shorter = length / 8 * 7;
    return shorter && round_up(size, shorter) <= round_up(size, length) ? shorter : length;
}

int64_t count_parts(const struct conv_problem *p, const struct choices *choices, struct deal deal,
                    int blocks)
{
    int64_t fewest = ceil_div(deal.turns, LONGEST_SUM / deal.terms);
    int64_t most =
        min64(max64(most_parts(p, choices->workspace_limit), 1), INT32_MAX / deal.blocks_in_part);
    int64_t filling = (int64_t)blocks * choices->target->sm_count / deal.blocks_in_part;
    if (fewest > most)
        return 0;
    return even_part(deal.turns, max64(min64(filling, most), fewest));
}

/* The parts are small, so their step takes little more than two trips to L2. */
double parts_us(const struct conv_problem *p, const ptx_target *target, int64_t parts)
{
    const double step_us = 1.4, traffic = 2.6; /* times the parts' bytes */
    double bytes = (double)(parts * view_elements(&p->w) * ptx_type_size(sum_type(p->math)));
    return parts > 1 ? step_us + memory_us(target, traffic * bytes) : 0;
}

int evenly_spread(const ptx_target *target, int64_t blocks, int shared_bytes)
{
    int64_t due = ceil_div(blocks, target->sm_count);
    if (target->sm < 90 || due == 1)
        return shared_bytes;
    int64_t crowding = min64(target->shared_per_sm / (due + 1), target->shared_per_block);
    return (int)max64(shared_bytes, crowding);
}

ptx_val add_product(ptx_builder *b, ptx_val sum, ptx_val x, ptx_val dy, ptx_val counts)
{
    ptx_type type = ptx_type_of(sum);
    return ptx_select(b, counts, ptx_fma(b, ptx_convert(b, x, type), ptx_convert(b, dy, type), sum),
                      sum);
}

ptx_val add_cells(ptx_builder *b, ptx_ptr first, int count, int apart)
{
    if (count == 1)
        return ptx_load(b, first);
    int half = count / 2;
    ptx_val low = add_cells(b, first, half, apart);
    return ptx_add(
        b, low,
        add_cells(b, ptx_at(b, first, ptx_int((int64_t)half * apart)), count - half, apart));
}

void store_total(ptx_builder *b, const struct signature *args, const struct epilogue *epilogue,
                 ptx_val part, const ptx_val at[AXES], ptx_val total)
{
    struct tensor w = arg_gradient(b, args, part);
    ptx_val exists = ptx_bool(true);
    for (int axis = 0; axis < AXES; axis++)
        exists = ptx_and(b, exists, tensor_holds(b, &w, axis, at[axis]));
    epilogue_store(b, args, epilogue, outputs_of(&total, 1), tensor_at(b, &w, at), exists);
}
