/* Where a thread is, and how threads work together. */
#include "base/util.h"
#include "ptxgen/graph.h"

#include <ptxgen/tensor_core.h>

#include <stdio.h>

static ptx_val special(ptx_builder *b, const char *name)
{
    return add_node(b, (struct node){.op = OP_SPECIAL, .type = PTX_U32, .text = name}, NULL, 0);
}

static ptx_val along(ptx_builder *b, const char *function, const char *name, int axis)
{
    if (!EXPECT(b, axis >= 0 && axis < 3, "%s: axis is %d, not 0, 1 or 2", function, axis))
        return NO_VALUE;
    char full[16];
    snprintf(full, sizeof full, "%s.%c", name, 'x' + axis);
    return special(b, full);
}

ptx_val ptx_thread_id(ptx_builder *b, int axis)
{
    return along(b, __func__, "tid", axis);
}

ptx_val ptx_block_id(ptx_builder *b, int axis)
{
    return along(b, __func__, "ctaid", axis);
}

ptx_val ptx_block_size(ptx_builder *b, int axis)
{
    return along(b, __func__, "ntid", axis);
}

ptx_val ptx_grid_size(ptx_builder *b, int axis)
{
    return along(b, __func__, "nctaid", axis);
}

ptx_val ptx_global_id(ptx_builder *b, int axis)
{
    return ptx_mad(b, ptx_block_id(b, axis), ptx_block_size(b, axis), ptx_thread_id(b, axis));
}

ptx_val ptx_grid_threads(ptx_builder *b, int axis)
{
    return ptx_mul(b, ptx_grid_size(b, axis), ptx_block_size(b, axis));
}

ptx_val ptx_lane_id(ptx_builder *b)
{
    return special(b, "laneid");
}

ptx_val ptx_warp_index(ptx_builder *b)
{
    ptx_val own = ptx_shr(b, ptx_thread_id(b, 0), ptx_int(5));
    return ptx_shuffle(b, PTX_SHUFFLE_INDEX, own, ptx_int(0));
}

ptx_val ptx_warpgroup_index(ptx_builder *b)
{
    return ptx_shr(b, ptx_warp_index(b), ptx_int(2));
}

void ptx_barrier(ptx_builder *b)
{
    add_node(b, (struct node){.op = OP_BARRIER}, NULL, 0);
}

void ptx_named_barrier(ptx_builder *b, ptx_val id, int threads)
{
    if (check_type(b, __func__, &id, PTX_U32) &&
        EXPECT(b, !is_immediate(id) || (id.bits >= 1 && id.bits <= 15),
               "ptx_named_barrier: the id is %u, not 1 to 15", (unsigned)id.bits) &&
        EXPECT(b, threads >= 32 && threads <= 1024 && threads % 32 == 0,
               "ptx_named_barrier: %d threads are not 1 to 32 whole warps", threads))
        add_text(b, OP_TEXT_EFFECT, PTX_NO_TYPE, &id, 1, "bar.sync $0, %d;", threads);
}

void ptx_warp_barrier(ptx_builder *b)
{
    add_text(b, OP_WARP_BARRIER, PTX_NO_TYPE, NULL, 0, "bar.warp.sync 0xffffffff;");
}

ptx_val ptx_shuffle(ptx_builder *b, ptx_shuffle_mode mode, ptx_val value, ptx_val n)
{
    static const char *const modes[] = {"idx", "up", "down", "bfly"};
    if (!unify(b, __func__, &value, 1, PTX_U32) || !check_type(b, __func__, &n, PTX_U32) ||
        !EXPECT(b, (unsigned)mode < COUNT_OF(modes) && ptx_type_size(value.type) >= 4,
                "ptx_shuffle: mode %d does not take %s", (int)mode, TYPE_TEXT(value.type)))
        return NO_VALUE;
    ptx_type bits = ptx_vec(PTX_U32, ptx_type_size(value.type) / 4);
    ptx_val words[MAX_WORDS] = {0}, own = ptx_bitcast(b, value, bits);
    for (int i = 0; i < ptx_lanes(bits); i++) {
        ptx_val args[] = {word_of(b, own, i), n};
        words[i] = add_text(b, OP_TEXT_PINNED, PTX_U32, args, 2,
                            "shfl.sync.%s.b32 $0, $1, $2, %d, 0xffffffff;", modes[mode],
                            mode == PTX_SHUFFLE_UP ? 0 : 31);
    }
    return ptx_bitcast(b, join_words(b, bits, words), value.type);
}

ptx_val ptx_elect(ptx_builder *b)
{
    if (!check_target(b, __func__, 90, 80))
        return NO_VALUE;
    return add_text(b, OP_TEXT_PINNED, PTX_PRED, NULL, 0, "elect.sync _|$0, 0xffffffff;");
}

ptx_val ptx_cluster_rank(ptx_builder *b)
{
    return check_target(b, __func__, 90, 78) ? special(b, "cluster_ctarank") : NO_VALUE;
}

void ptx_cluster_barrier(ptx_builder *b)
{
    add_plain(b, __func__, 90, 78, "barrier.cluster.arrive;");
    add_plain(b, __func__, 90, 78, "barrier.cluster.wait;");
}

/* The base of `p` in another block's shared memory. */
static ptx_val cluster_address(ptx_builder *b, const char *function, ptx_ptr p, ptx_val rank)
{
    if (!check_target(b, function, 90, 78) || !check_shared(b, function, p) ||
        !check_type(b, function, &rank, PTX_U32))
        return NO_VALUE;
    return add_text(b, OP_TEXT_PURE, PTX_U32, ARGS(p.base, rank),
                    "mapa.shared::cluster.u32 $0, $1, $2;");
}

ptx_val ptx_cluster_load(ptx_builder *b, ptx_ptr p, int lanes, ptx_val rank)
{
    ptx_type type = ptx_vec(p.element, lanes);
    ptx_val address = cluster_address(b, __func__, p, rank);
    if (!check_access(b, __func__, p, type))
        return NO_VALUE;
    return add_text(b, OP_TEXT_PINNED, type, &address, 1, "ld.shared::cluster%s $0, [$1+%d];",
                    access_suffix(type).text, p.displacement);
}

void ptx_grid_dependency_wait(ptx_builder *b)
{
    if (check_target(b, __func__, 90, 78))
        add_text(b, OP_GRID_WAIT, PTX_NO_TYPE, NULL, 0, "griddepcontrol.wait;");
}

void ptx_grid_launch_dependents(ptx_builder *b)
{
    if (check_target(b, __func__, 90, 78))
        add_text(b, OP_GRID_RELEASE, PTX_NO_TYPE, NULL, 0, "griddepcontrol.launch_dependents;");
}
