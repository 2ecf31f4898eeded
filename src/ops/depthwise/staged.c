/* The register window, between two runs of shared memory: for planes and pixels of awkward sizes.
 *
 * A block's tile is whole along the tensors' inner axes and cut along one, so that its input and
 * its output are each contiguous. They move as bulk copies, which care nothing for where rows
 * start, and the threads do the narrow and misaligned accesses in shared memory instead. A thread
 * owns one patch, and threads follow the tensors' own order.
 */
#include "ops/depthwise/window.h"
#include "ops/stage/run.h"

struct staged_kernel {
    struct window_kernel window;
    const struct staged_spec *s;
    ptx_val origin[AXES]; /* the tile's first output */
    ptx_val outputs;      /* of the tile, along the axis that is cut */
    ptx_val has_patch;
};

static int cut_axis(const struct staged_kernel *k)
{
    return k->s->order[k->s->cut];
}

static void locate_tile(struct staged_kernel *k)
{
    ptx_builder *b = k->window.b;
    ptx_val block = ptx_block_id(b, 0);
    for (int level = 0; level < AXES - 1; level++) {
        int axis = k->s->order[level];
        k->origin[axis] = level < k->s->cut
                              ? ptx_u32(0)
                              : split_by_arg(b, &block, k->window.args, tile_counts[axis]);
    }
    k->origin[AXIS_N] = block;
    k->origin[cut_axis(k)] = ptx_mul(b, k->origin[cut_axis(k)], k->outputs);
}

/* The thread's first output along an axis, counted from the tile's. */
static ptx_val own_output(const struct staged_kernel *k, int level, ptx_val *thread)
{
    ptx_builder *b = k->window.b;
    const struct window_spec *s = &k->s->patches;
    int axis = k->s->order[level];
    bool is_last = level == k->s->cut;
    if (level > k->s->cut)
        return ptx_u32(0);
    if (axis == AXIS_N)
        return *thread;
    if (axis == AXIS_C)
        return ptx_mul(b, is_last ? *thread : split_by(b, thread, s->channel_tiles),
                       ptx_int(s->channels));
    return is_last ? first_output(&k->window.walk, axis, *thread)
                   : split_patch(&k->window.walk, axis, thread);
}

static ptx_val input_under(const struct staged_kernel *k, int axis, ptx_val output)
{
    return axis == AXIS_C ? ptx_div31(k->window.b, output, ptx_int(k->s->patches.multiplier))
                          : first_input(&k->window.walk, axis, output);
}

/* Threads past the end of the tile or the tensor read a filter like the rest, and do no more. */
static void locate_thread(struct staged_kernel *k)
{
    ptx_builder *b = k->window.b;
    struct patch_walk *walk = &k->window.walk;
    ptx_val thread = ptx_thread_id(b, 0);
    for (int level = 0; level < AXES; level++) {
        int axis = k->s->order[level];
        walk->out[axis] = ptx_add(b, k->origin[axis], own_output(k, level, &thread));
    }
    int axis = cut_axis(k);
    ptx_val end = ptx_min(b, ptx_add(b, k->origin[axis], k->outputs), walk->y.extent[axis]);
    k->has_patch = ptx_lt(b, walk->out[axis], end);
    walk->out[axis] = ptx_select(b, k->has_patch, walk->out[axis], k->origin[axis]);
    walk->in[AXIS_C] = input_under(k, AXIS_C, walk->out[AXIS_C]);
}

/* The part of a tensor from `from` to `to` along the axis that is cut, and at `outer` beyond it. */
struct slab {
    const struct tensor *tensor;
    ptx_val outer[AXES];
    ptx_val from, to;
};

static struct run run_at(const struct staged_kernel *k, struct slab slab, ptx_ptr room)
{
    ptx_builder *b = k->window.b;
    int axis = cut_axis(k);
    ptx_val extent = ptx_convert(b, slab.tensor->extent[axis], PTX_S32),
            ends[] = {slab.from, slab.to};
    for (int i = 0; i < 2; i++) {
        ptx_val clamped =
            ptx_max(b, ptx_min(b, ptx_convert(b, ends[i], PTX_S32), extent), ptx_int(0));
        ends[i] = ptx_convert(b, clamped, PTX_U32);
    }
    ptx_val length = ptx_sub(b, ends[1], ends[0]);
    for (int level = 0; level < k->s->cut; level++)
        length = ptx_mul(b, length, slab.tensor->extent[k->s->order[level]]);
    slab.outer[axis] = ends[0];
    return run_of(b, slab.tensor, slab.outer, length, room);
}

static struct run input_run(const struct staged_kernel *k)
{
    ptx_builder *b = k->window.b;
    const struct window_spec *s = &k->s->patches;
    int axis = cut_axis(k);
    ptx_val last = ptx_sub(b, ptx_add(b, k->origin[axis], k->outputs), ptx_int(1));
    struct slab slab = {
        &k->window.walk.x, .from = input_under(k, axis, k->origin[axis]),
        .to = ptx_add(b, input_under(k, axis, last), ptx_int(window_span(&s->window, axis, 1)))};
    for (int other = 0; other < AXES; other++)
        slab.outer[other] = other > AXIS_C ? ptx_u32(0) : input_under(k, other, k->origin[other]);
    return run_at(k, slab, shared_bytes(b, STAGED_INPUT_OFFSET));
}

static struct run output_run(const struct staged_kernel *k)
{
    ptx_builder *b = k->window.b;
    int axis = cut_axis(k);
    struct slab slab = {&k->window.walk.y, .from = k->origin[axis],
                        .to = ptx_add(b, k->origin[axis], k->outputs)};
    for (int other = 0; other < AXES; other++)
        slab.outer[other] = k->origin[other];
    return run_at(k, slab,
                  ptx_at(b, shared_bytes(b, 0), arg_value(b, k->window.args, "output_offset")));
}

void generate_staged(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct staged_spec *s = spec;
    struct staged_kernel k = {{b, &s->patches, args}, s, .outputs = arg_value(b, args, "tile")};
    k.window.walk = start_patch_walk(b, args, &s->patches.window, s->patches.lattice);
    ptx_launch_bounds(b, STAGED_MAX_THREADS, 1);
    locate_tile(&k);
    locate_thread(&k);
    struct run in = input_run(&k), out = output_run(&k);
    ptx_ptr barrier = ptx_as(shared_bytes(b, 0), PTX_U64);
    await_inputs(b);

    ptx_section(b, "load the tile and the filter");
    run_load(b, &in, barrier);
    struct run twin = out;
    k.window.twin_is_staged = has_twin(&s->patches.epilogue);
    if (k.window.twin_is_staged) {
        twin.global = twin_of(b, args, out.global);
        run_load(b, &twin, ptx_at(b, barrier, ptx_int(1)));
    }
    window_load_filter(&k.window);
    run_await(b, &in, barrier);
    if (k.window.twin_is_staged)
        run_await(b, &twin, ptx_at(b, barrier, ptx_int(1)));

    ptx_section(b, "slide the filter over the patch");
    k.window.walk.x.base = in.base;
    k.window.walk.y.base = out.base;
    ptx_if(b, k.has_patch);
    address_patch(&k.window.walk);
    window_compute_patch(&k.window);
    ptx_end_if(b);

    ptx_section(b, "store the tile");
    run_store(b, &out);
}
