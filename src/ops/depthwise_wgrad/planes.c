/* The frame's side of a kernel: a block's walk over its tiles, and the totals of its warps. */
#include "ops/depthwise_wgrad/planes.h"

#include "base/util.h"

#include <ptxgen/tensor_core.h>

struct walk {
    struct planes_thread k;
    struct planes_multiplier multiplier;
    const struct signature *args;
    struct box x_box, dy_box; /* as far as they are fetched */
    struct stream x, dy;
    ptx_val tiles, parts, warp;
    ptx_val part, first_job, own_job; /* the last counts within the block */
};

/* Jobs go through the channels first. Those past the last start past the filter's last slice. */
static void locate_job(ptx_builder *b, const struct planes *s, ptx_val job, ptx_val at[AXES])
{
    static const int inner_first[] = {AXIS_C, AXIS_W, AXIS_H};
    for (int i = 0; i < COUNT_OF(inner_first); i++) {
        int axis = inner_first[i];
        at[axis] = ptx_mul(b, split_by(b, &job, s->pieces[axis]), ptx_int(s->shape.piece[axis]));
    }
    at[AXIS_D] = job;
}

/* Neighbouring blocks have the same pixels, so that they share sectors and lines in L2. */
static void take_job(struct walk *w)
{
    struct planes_thread *k = &w->k;
    ptx_builder *b = k->b;
    const struct planes *s = k->s;
    w->part = ptx_block_id(b, 0);
    w->first_job = ptx_mul(b, split_by(b, &w->part, s->crew), ptx_int(s->shape.jobs));
    k->first_channel =
        ptx_mul(b, split_by(b, &w->part, s->channel_tiles), ptx_int(s->shape.patches[AXIS_C]));
    k->lane = ptx_lane_id(b);
    w->own_job = w->warp = ptx_warp_index(b);
    k->share = split_by(b, &w->own_job, s->shape.shares);
    locate_job(b, s, ptx_add(b, w->first_job, w->own_job), k->job);
    k->job[AXIS_D] = ptx_min(b, k->job[AXIS_D], ptx_int(s->pieces[AXIS_D] - 1));
}

static void locate_tile(const struct walk *w, ptx_val tile, ptx_val origin[AXES])
{
    ptx_builder *b = w->k.b;
    const int32_t *extent = w->k.s->dy.box.extent;
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        origin[axis] =
            ptx_mul(b, split_by_arg(b, &tile, w->args, tile_counts[axis]), ptx_int(extent[axis]));
    origin[AXIS_N] = ptx_mul(b, tile, ptx_int(extent[AXIS_N]));
    origin[AXIS_C] = w->k.first_channel;
}

/* `side` is 0 or 1, and picks the buffer of an operand that has two. */
static ptx_val buffer_of(ptx_builder *b, const struct operand *operand, ptx_val side)
{
    return ptx_mul(b, side, ptx_int(operand->second));
}

/* The first cells of a tile that are fetched. */
struct corners {
    ptx_val x[AXES], dy[AXES];
};

static struct corners corners_of(const struct walk *w, ptx_val tile)
{
    ptx_builder *b = w->k.b;
    const struct planes *s = w->k.s;
    struct corners at;
    locate_tile(w, tile, at.dy);
    for (int axis = 0; axis < AXES; axis++)
        at.x[axis] =
            ptx_mad(b, at.dy[axis], ptx_int(s->window.stride[axis]),
                    ptx_int(s->x.lead[axis] - s->window.pad[axis] - planes_cell(s, axis, 0, 0)));
    at.x[AXIS_C] = ptx_div31(b, at.x[AXIS_C], ptx_int(s->multiplier));
    return at;
}

/* The channel of the box of x that one of the tile's channels reads. */
static ptx_val input_channel(const struct planes_thread *k, ptx_val channel)
{
    ptx_builder *b = k->b;
    ptx_val multiplier = ptx_int(k->s->multiplier);
    return ptx_div31(b, ptx_add(b, ptx_rem(b, k->first_channel, multiplier), channel), multiplier);
}

struct plane_patch plane_patch_at(const struct planes_thread *k, int channel, ptx_val index)
{
    ptx_builder *b = k->b;
    const struct planes *s = k->s;
    struct plane_patch patch;
    int left = planes_patches(&s->shape);
    ptx_val out[AXES] = {[AXIS_C] = ptx_add(b, k->job[AXIS_C], ptx_int(channel))};
    ptx_val in[AXES] = {[AXIS_C] = input_channel(k, out[AXIS_C])};
    for (int i = 0; i < COUNT_OF(pixel_axes); i++) {
        int axis = pixel_axes[i];
        ptx_val tap = axis == AXIS_N ? ptx_u32(0) : k->job[axis];
        int count = s->shape.patches[axis];
        ptx_val along = count > 1 && count == left ? index : split_by(b, &index, count);
        left /= count;
        out[axis] = ptx_mul(b, along, ptx_int(s->shape.patch[axis]));
        in[axis] = ptx_mad(b, out[axis], ptx_int(s->window.stride[axis]),
                           ptx_mul(b, tap, ptx_int(s->window.dilation[axis])));
    }
    for (int axis = 0; axis < AXES; axis++)
        patch.at[axis] = ptx_add(b, k->origin[axis], out[axis]);
    patch.x = ptx_at(b, box_at(b, &s->x.box, in), k->x_buffer);
    patch.dy = ptx_at(b, box_at(b, &s->dy.box, out), k->dy_buffer);
    return patch;
}

static void multiply_tile(struct walk *w, ptx_val tile)
{
    ptx_builder *b = w->k.b;
    const struct planes_shape *shape = &w->k.s->shape;
    int group = w->multiplier.group, patches = planes_patches(shape);
    bool loops = patches > group || shape->shares > 1;
    ptx_val first = ptx_u32(0);
    locate_tile(w, tile, w->k.origin);
    if (loops)
        ptx_for(b, &first, ptx_mul(b, w->k.share, ptx_int(group)), ptx_int(patches),
                ptx_int((int64_t)group * shape->shares));
    w->multiplier.multiply(&w->k, first);
    if (loops)
        ptx_end_for(b);
}

/* ---- Fetching by the threads ---- */

static void fetch_streams(const struct walk *w, ptx_val tile, ptx_val side)
{
    struct corners at = corners_of(w, tile);
    stream_fetch(&w->x, at.x, buffer_of(w->k.b, &w->k.s->x, side));
    stream_fetch(&w->dy, at.dy, buffer_of(w->k.b, &w->k.s->dy, side));
}

static void start_streams(struct walk *w)
{
    ptx_builder *b = w->k.b;
    stream_open(&w->x, b, &w->x_box, arg_tensor(b, w->args, "x"));
    stream_open(&w->dy, b, &w->dy_box, w->k.dy);
    w->x.pad_modes = w->k.s->pad_modes;
    ptx_barrier(b);
    await_inputs(b);
    fetch_streams(w, w->part, ptx_u32(0));
}

static void take_streams(struct walk *w, ptx_val tile, ptx_val turn)
{
    struct planes_thread *k = &w->k;
    ptx_builder *b = k->b;
    ptx_val side = split_by(b, &turn, 2), next = ptx_add(b, tile, w->parts);
    k->x_buffer = buffer_of(b, &k->s->x, side);
    k->dy_buffer = buffer_of(b, &k->s->dy, side);
    stream_land(&w->x, k->x_buffer);
    stream_land(&w->dy, k->dy_buffer);
    ptx_barrier(b);
    ptx_if(b, ptx_lt(b, next, w->tiles));
    fetch_streams(w, next, ptx_xor(b, side, ptx_int(1)));
    ptx_end_if(b);
}

/* ---- Fetching by the TMA unit ---- */

static ptx_ptr transit_buffer(const struct walk *w, const struct operand *operand, ptx_val side)
{
    const struct planes *s = w->k.s;
    return ptx_at(w->k.b, shared_bytes(w->k.b, s->box_bytes + operand->transit),
                  ptx_mul(w->k.b, side, ptx_int(s->transit_bytes)));
}

static ptx_ptr transit_barrier(const struct walk *w, ptx_val side)
{
    const struct planes *s = w->k.s;
    ptx_ptr first = shared_bytes(w->k.b, s->box_bytes + s->shape.transits * s->transit_bytes);
    return ptx_at(w->k.b, ptx_as(first, PTX_U64), side);
}

/* Asks for the tile that is so many turns after this one, if there is one. */
static void fetch_transit(const struct walk *w, ptx_val tile, int turns, ptx_val side)
{
    ptx_builder *b = w->k.b;
    const struct planes *s = w->k.s;
    tile = ptx_mad(b, w->parts, ptx_int(turns), tile);
    ptx_if(b, ptx_and(b, is_first_thread(b), ptx_lt(b, tile, w->tiles)));
    struct corners at = corners_of(w, tile);
    ptx_ptr barrier = transit_barrier(w, side);
    ptx_mbarrier_expect(b, barrier, ptx_int(transit_bytes(&w->x_box) + transit_bytes(&w->dy_box)));
    transit_fetch(b, arg_value(b, w->args, "x_map"), at.x, transit_buffer(w, &s->x, side), barrier);
    transit_fetch(b, arg_value(b, w->args, "y_map"), at.dy, transit_buffer(w, &s->dy, side),
                  barrier);
    ptx_end_if(b);
}

static void start_transits(struct walk *w)
{
    ptx_builder *b = w->k.b;
    int transits = w->k.s->shape.transits;
    w->k.x_buffer = w->k.dy_buffer = ptx_u32(0);
    ptx_if(b, is_first_thread(b));
    ptx_tensor_map_prefetch(b, arg_value(b, w->args, "x_map"));
    ptx_tensor_map_prefetch(b, arg_value(b, w->args, "y_map"));
    for (int side = 0; side < transits; side++)
        ptx_mbarrier_init(b, transit_barrier(w, ptx_int(side)), 1);
    ptx_mbarrier_init_fence(b);
    ptx_end_if(b);
    await_inputs(b);
    for (int side = 0; side < transits; side++)
        fetch_transit(w, w->part, side, ptx_u32(side));
}

static void take_transit(const struct walk *w, ptx_val tile, ptx_val turn)
{
    ptx_builder *b = w->k.b;
    const struct planes *s = w->k.s;
    int warps = s->shape.jobs * s->shape.shares;
    ptx_val side = split_by(b, &turn, s->shape.transits);
    ptx_mbarrier_wait(b, transit_barrier(w, side), ptx_and(b, turn, ptx_int(1)));
    transit_transpose(b, &w->x_box, transit_buffer(w, &s->x, side), w->warp, warps);
    transit_transpose(b, &w->dy_box, transit_buffer(w, &s->dy, side), w->warp, warps);
    ptx_barrier(b);
    fetch_transit(w, tile, s->shape.transits, side);
}

/* ---- The walk ---- */

/* Padding that no fetch touches is cleared once, while the TMA unit is already at work. */
static void start_walk(struct walk *w)
{
    const struct planes *s = w->k.s;
    if (s->shape.transits)
        start_transits(w);
    clear_shared(w->k.b, s->box_bytes, planes_threads(&s->shape));
    if (s->shape.transits)
        ptx_barrier(w->k.b);
    else
        start_streams(w);
}

static void walk_tiles(struct walk *w)
{
    ptx_builder *b = w->k.b;
    const struct planes *s = w->k.s;
    ptx_var turn = ptx_var_new(b, ptx_u32(0));
    ptx_val tile;
    ptx_for(b, &tile, w->part, w->tiles, w->parts);
    ptx_section(b, "take a tile, and ask for another");
    if (s->shape.transits)
        take_transit(w, tile, ptx_get(b, turn));
    else
        take_streams(w, tile, ptx_get(b, turn));
    ptx_set(b, turn, ptx_add(b, ptx_get(b, turn), ptx_int(1)));

    ptx_section(b, "multiply its patches");
    multiply_tile(w, tile);
    if (!s->x.second || !s->dy.second)
        ptx_barrier(b);
    ptx_end_for(b);
}

/* The slots take the boxes' place. A thread owns a weight, and its neighbours the next taps. */
static void add_slots(const struct walk *w)
{
    ptx_builder *b = w->k.b;
    const struct planes *s = w->k.s;
    int weights = piece_weights(&s->shape), pitch = planes_slot_pitch(&s->shape);
    ptx_ptr slots = ptx_shared_dynamic(b, sum_type(s->math));
    ptx_val own = ptx_mad(b, w->own_job, ptx_int((int64_t)weights * pitch),
                          ptx_mul(b, w->k.share, ptx_int(PLANES_SLOTS)));
    ptx_barrier(b);
    w->multiplier.hand_in(&w->k, ptx_at(b, slots, own));
    ptx_barrier(b);

    ptx_val index, at[AXES];
    ptx_for(b, &index, ptx_thread_id(b, 0), ptx_int((int64_t)weights * s->shape.jobs),
            ptx_int(planes_threads(&s->shape)));
    ptx_val total = add_cells(b, ptx_at(b, slots, ptx_mul(b, index, ptx_int(pitch))), pitch - 1, 1);
    locate_job(b, s, ptx_add(b, w->first_job, ptx_div31(b, index, ptx_int(weights))), at);
    for (int axis = AXIS_W; axis >= AXIS_C; axis--)
        at[axis] = ptx_add(b, at[axis], split_by(b, &index, s->shape.piece[axis]));
    at[AXIS_N] = ptx_add(b, w->k.first_channel, at[AXIS_C]);
    at[AXIS_C] = ptx_u32(0);
    store_total(b, w->args, &s->epilogue, w->part, at, total);
    ptx_end_for(b);
}

void generate_planes(ptx_builder *b, const struct planes *s, const struct signature *args,
                     struct planes_multiplier multiplier)
{
    struct walk w = {{b, s, arg_tensor(b, args, "y")},
                     multiplier,
                     args,
                     planes_copied(&s->x),
                     planes_copied(&s->dy)};
    w.tiles = arg_value(b, args, "tiles");
    w.parts = arg_value(b, args, "parts");
    ptx_launch_bounds(b, planes_threads(&s->shape), s->shape.resident);
    take_job(&w);
    for (int i = 0; i < multiplier.sums; i++)
        w.k.sums[i] = ptx_var_new(b, ptx_zero(sum_type(s->math)));
    start_walk(&w);
    walk_tiles(&w);
    ptx_section(b, "add the block's sums");
    add_slots(&w);
}
