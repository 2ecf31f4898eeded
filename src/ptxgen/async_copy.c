/* Asynchronous copies, by cp.async and by the TMA unit, and the barriers that they complete on. */
#include "ptxgen/graph.h"

#include <ptxgen/tensor_core.h>

#include <stdio.h>
#include <string.h>

#define EFFECT_TEXT(b, ...) add_text(b, OP_TEXT_EFFECT, PTX_NO_TYPE, __VA_ARGS__)

bool check_pending(ptx_builder *b, const char *function, int pending)
{
    return EXPECT(b, pending >= 0 && pending < 64, "%s: pending is %d, not 0 to 63", function,
                  pending);
}

void ptx_copy_async(ptx_builder *b, ptx_ptr to, ptx_ptr from, int bytes, ptx_val valid)
{
    if (!check_target(b, __func__, 80, 70) || !check_shared(b, __func__, to) ||
        !check_global(b, __func__, from) || !check_type(b, __func__, &valid, PTX_PRED) ||
        !EXPECT(b, bytes == 4 || bytes == 8 || bytes == 16,
                "ptx_copy_async: %d bytes; it takes 4, 8 or 16", bytes))
        return;
    ptx_val read = ptx_select(b, valid, ptx_int(bytes), ptx_int(0));
    add_text(b, OP_COPY_ASYNC, PTX_NO_TYPE, ARGS(PLACE(to), PLACE(from), ptx_s32(bytes), read),
             "cp.async.%s.shared.global [$0+$1], [$2+$3], $4, $5;", bytes == 16 ? "cg" : "ca");
}

void ptx_copy_commit(ptx_builder *b)
{
    if (check_target(b, __func__, 80, 70))
        add_text(b, OP_COPY_COMMIT, PTX_NO_TYPE, NULL, 0, "cp.async.commit_group;");
}

void ptx_copy_wait(ptx_builder *b, int pending)
{
    if (check_target(b, __func__, 80, 70) && check_pending(b, __func__, pending))
        add_text(b, OP_COPY_WAIT, PTX_NO_TYPE, ARGS(ptx_s32(pending)), "cp.async.wait_group $0;");
}

/* Every instruction below came with PTX 8.0 for sm_90, and names a place in shared memory. */
static bool check_bulk(ptx_builder *b, const char *function, ptx_ptr shared)
{
    return check_target(b, function, 90, 80) && check_shared(b, function, shared);
}

void ptx_mbarrier_init(ptx_builder *b, ptx_ptr barrier, int arrivals)
{
    if (check_bulk(b, __func__, barrier) &&
        EXPECT(b, arrivals >= 1 && arrivals < 1 << 20,
               "ptx_mbarrier_init: %d arrivals; it takes 1 to 2^20 - 1", arrivals))
        EFFECT_TEXT(b, &barrier.base, 1, "mbarrier.init.shared.b64 [$0+%d], %d;",
                    barrier.displacement, arrivals);
}

void ptx_mbarrier_init_fence(ptx_builder *b)
{
    add_plain(b, __func__, 90, 80, "fence.mbarrier_init.release.cluster;");
}

void ptx_mbarrier_arrive(ptx_builder *b, ptx_ptr barrier)
{
    if (check_bulk(b, __func__, barrier))
        EFFECT_TEXT(b, &barrier.base, 1, "mbarrier.arrive.shared.b64 _, [$0+%d];",
                    barrier.displacement);
}

void ptx_mbarrier_expect(ptx_builder *b, ptx_ptr barrier, ptx_val bytes)
{
    if (check_bulk(b, __func__, barrier) && check_type(b, __func__, &bytes, PTX_U32))
        EFFECT_TEXT(b, ARGS(barrier.base, bytes),
                    "mbarrier.arrive.expect_tx.shared.b64 _, [$0+%d], $1;", barrier.displacement);
}

void ptx_mbarrier_wait(ptx_builder *b, ptx_ptr barrier, ptx_val parity)
{
    if (check_bulk(b, __func__, barrier) && check_type(b, __func__, &parity, PTX_U32))
        EFFECT_TEXT(b, ARGS(barrier.base, parity),
                    ".reg .pred %%done;\n"
                    "$wait:\n"
                    "mbarrier.try_wait.parity.shared.b64 %%done, [$0+%d], $1;\n"
                    "@!%%done bra $wait;",
                    barrier.displacement);
}

ptx_val ptx_param_tensor_map(ptx_builder *b, int slot, const char *name)
{
    if (!check_target(b, __func__, 90, 80))
        return NO_VALUE;
    return declare_param(b, __func__, slot, (struct param){PARAM_TENSOR_MAP, PTX_U8, name});
}

static bool check_map(ptx_builder *b, const char *function, ptx_val map)
{
    if (!check_value(b, function, map))
        return false;
    const struct node *param = node_if(b, map, OP_PARAM);
    return EXPECT(b, param && b->params[param->detail].kind == PARAM_TENSOR_MAP,
                  "%s: the map does not come from ptx_param_tensor_map", function);
}

void ptx_tensor_map_prefetch(ptx_builder *b, ptx_val map)
{
    if (check_map(b, __func__, map))
        EFFECT_TEXT(b, &map, 1, "prefetch.tensormap [$0];");
}

/* The operands of a tensor copy: the tile, the map, then coordinates and what else there is. */
struct box_operands {
    ptx_val args[2 + 5 + 1 + 3 + 1];
    int count;
};

struct list_text {
    char text[40];
};

/* Appends values as this type, and gives their names in braces. */
static struct list_text take_list(ptx_builder *b, struct box_operands *operands,
                                  const ptx_val *values, int count, ptx_type type)
{
    struct list_text list = {"{"};
    size_t length = 1;
    for (int i = 0; i < count; i++) {
        length += (size_t)snprintf(list.text + length, sizeof list.text - length, "$%d%s",
                                   operands->count, i + 1 < count ? ", " : "}");
        operands->args[operands->count++] = ptx_convert(b, values[i], type);
    }
    return list;
}

static bool check_box(ptx_builder *b, const char *function, const ptx_tma_box *box, ptx_ptr tile)
{
    static const ptx_tma_box unused;
    return check_bulk(b, function, tile) && EXPECT(b, box, "%s: the box is null", function) &&
           check_map(b, function, box->map) &&
           EXPECT(b, memcmp(box->reserved, unused.reserved, sizeof unused.reserved) == 0,
                  "%s: the box sets a reserved field", function) &&
           EXPECT(b, box->rank >= (box->offset[0].type ? 3 : 1) && box->rank <= 5,
                  "%s: the rank is %d, not 1 to 5 (3 to 5 for im2col)", function, box->rank);
}

void ptx_tma_load(ptx_builder *b, ptx_ptr to, const ptx_tma_box *box, ptx_ptr barrier)
{
    if (!check_box(b, __func__, box, to) || !check_shared(b, __func__, barrier))
        return;
    bool im2col = box->offset[0].type != PTX_NO_TYPE;
    struct box_operands operands = {{to.base, box->map, barrier.base}, 3};
    struct list_text at = take_list(b, &operands, box->at, box->rank, PTX_S32);
    char tail[64] = "";
    int length = 0;
    if (im2col)
        length = snprintf(tail, sizeof tail, ", %s",
                          take_list(b, &operands, box->offset, box->rank - 2, PTX_U16).text);
    if (box->evict_first) {
        snprintf(tail + length, sizeof tail - (size_t)length, ", $%d", operands.count);
        operands.args[operands.count++] = add_text(
            b, OP_TEXT_PURE, PTX_U64, NULL, 0, "createpolicy.fractional.L2::evict_first.b64 $0;");
    }
    EFFECT_TEXT(b, operands.args, operands.count,
                "cp.async.bulk.tensor.%dd.shared::cluster.global%s.mbarrier::complete_tx::bytes"
                "%s [$0+%d], [$1, %s], [$2+%d]%s;",
                box->rank, im2col ? ".im2col" : "", box->evict_first ? ".L2::cache_hint" : "",
                to.displacement, at.text, barrier.displacement, tail);
}

void ptx_tma_store(ptx_builder *b, const ptx_tma_box *box, ptx_ptr from)
{
    if (!check_box(b, __func__, box, from))
        return;
    struct box_operands operands = {{from.base, box->map}, 2};
    struct list_text at = take_list(b, &operands, box->at, box->rank, PTX_S32);
    EFFECT_TEXT(b, operands.args, operands.count,
                "cp.async.bulk.tensor.%dd.global.shared::cta.bulk_group [$1, %s], [$0+%d];",
                box->rank, at.text, from.displacement);
}

void ptx_bulk_load(ptx_builder *b, ptx_ptr to, ptx_ptr from, ptx_val bytes, ptx_ptr barrier)
{
    if (check_bulk(b, __func__, to) && check_global(b, __func__, from) &&
        check_type(b, __func__, &bytes, PTX_U32) && check_shared(b, __func__, barrier))
        EFFECT_TEXT(b, ARGS(to.base, from.base, bytes, barrier.base),
                    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                    "[$0+%d], [$1+%d], $2, [$3+%d];",
                    to.displacement, from.displacement, barrier.displacement);
}

void ptx_bulk_store(ptx_builder *b, ptx_ptr to, ptx_ptr from, ptx_val bytes)
{
    if (check_bulk(b, __func__, from) && check_global(b, __func__, to) &&
        check_writable(b, __func__, to) && check_type(b, __func__, &bytes, PTX_U32))
        EFFECT_TEXT(b, ARGS(to.base, from.base, bytes),
                    "cp.async.bulk.global.shared::cta.bulk_group [$0+%d], [$1+%d], $2;",
                    to.displacement, from.displacement);
}

void ptx_bulk_commit(ptx_builder *b)
{
    add_plain(b, __func__, 90, 80, "cp.async.bulk.commit_group;");
}

void ptx_bulk_wait_read(ptx_builder *b, int pending)
{
    if (check_target(b, __func__, 90, 80) && check_pending(b, __func__, pending))
        EFFECT_TEXT(b, NULL, 0, "cp.async.bulk.wait_group.read %d;", pending);
}

void ptx_async_fence(ptx_builder *b)
{
    add_plain(b, __func__, 90, 80, "fence.proxy.async.shared::cta;");
}
