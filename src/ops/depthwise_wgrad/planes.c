/* The frame's side of a kernel: a block's walk over its tiles, and the totals of its warps. */
#include "ops/depthwise_wgrad/planes.h"

#include "base/util.h"

const char *const planes_divisors[AXES] = {[AXIS_D] = "tiles_d", "tiles_h", "tiles_w"};

struct walk {
    struct planes_thread k;
    struct planes_multiplier multiplier;
    const struct signature *args;
    struct stream x, dy;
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
    w->own_job = ptx_warp_index(b);
    k->share = split_by(b, &w->own_job, s->shape.shares);
    locate_job(b, s, ptx_add(b, w->first_job, w->own_job), k->job);
    k->job[AXIS_D] = ptx_min(b, k->job[AXIS_D], ptx_int(s->pieces[AXIS_D] - 1));
}

static void locate_tile(const struct walk *w, ptx_val tile, ptx_val origin[AXES])
{
    ptx_builder *b = w->k.b;
    const int32_t *extent = w->k.s->dy.box.extent;
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        origin[axis] = ptx_mul(b, split_by_arg(b, &tile, w->args, planes_divisors[axis]),
                               ptx_int(extent[axis]));
    origin[AXIS_N] = ptx_mul(b, tile, ptx_int(extent[AXIS_N]));
    origin[AXIS_C] = w->k.first_channel;
}

/* `side` is 0 or 1, and picks the buffer of an operand that has two. */
static ptx_val buffer_of(ptx_builder *b, const struct operand *operand, ptx_val side)
{
    return ptx_mul(b, side, ptx_int(operand->second));
}

static void fetch(const struct walk *w, ptx_val tile, ptx_val side)
{
    ptx_builder *b = w->k.b;
    const struct planes *s = w->k.s;
    ptx_val origin[AXES], corner[AXES];
    locate_tile(w, tile, origin);
    for (int axis = 0; axis < AXES; axis++)
        corner[axis] =
            ptx_mad(b, origin[axis], ptx_int(s->window.stride[axis]),
                    ptx_int(s->x.lead[axis] - s->window.pad[axis] - planes_cell(s, axis, 0, 0)));
    corner[AXIS_C] = ptx_div31(b, corner[AXIS_C], ptx_int(s->multiplier));
    stream_fetch(&w->x, corner, buffer_of(b, &s->x, side));
    stream_fetch(&w->dy, origin, buffer_of(b, &s->dy, side));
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
    static const int inner_first[] = {AXIS_W, AXIS_H, AXIS_D, AXIS_N};
    ptx_builder *b = k->b;
    const struct planes *s = k->s;
    struct plane_patch patch;
    int left = planes_patches(&s->shape);
    ptx_val out[AXES] = {[AXIS_C] = ptx_add(b, k->job[AXIS_C], ptx_int(channel))};
    ptx_val in[AXES] = {[AXIS_C] = input_channel(k, out[AXIS_C])};
    for (int i = 0; i < COUNT_OF(inner_first); i++) {
        int axis = inner_first[i];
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

static void walk_tiles(struct walk *w)
{
    struct planes_thread *k = &w->k;
    ptx_builder *b = k->b;
    ptx_val tiles = arg_value(b, w->args, "tiles"), parts = arg_value(b, w->args, "parts"), tile;
    ptx_var side = ptx_var_new(b, ptx_u32(0));
    fetch(w, w->part, ptx_u32(0));
    ptx_for(b, &tile, w->part, tiles, parts);
    ptx_section(b, "take a tile, and ask for the next");
    k->x_buffer = buffer_of(b, &k->s->x, ptx_get(b, side));
    k->dy_buffer = buffer_of(b, &k->s->dy, ptx_get(b, side));
    stream_land(&w->x, k->x_buffer);
    stream_land(&w->dy, k->dy_buffer);
    ptx_barrier(b);
    ptx_set(b, side, ptx_xor(b, ptx_get(b, side), ptx_int(1)));
    ptx_if(b, ptx_lt(b, ptx_add(b, tile, parts), tiles));
    fetch(w, ptx_add(b, tile, parts), ptx_get(b, side));
    ptx_end_if(b);

    ptx_section(b, "multiply its patches");
    multiply_tile(w, tile);
    if (!k->s->x.second || !k->s->dy.second)
        ptx_barrier(b);
    ptx_end_for(b);
}

/* The slots take the boxes' place. Then a thread owns a weight, and its neighbours the next taps.
 */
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
    struct walk w = {{b, s, arg_tensor(b, args, "y")}, multiplier, args};
    ptx_launch_bounds(b, planes_threads(&s->shape), s->shape.resident);
    take_job(&w);
    struct box x = planes_copied(&s->x), dy = planes_copied(&s->dy);
    stream_open(&w.x, b, &x, arg_tensor(b, args, "x"));
    w.x.pad_modes = s->pad_modes;
    stream_open(&w.dy, b, &dy, w.k.dy);
    for (int i = 0; i < multiplier.sums; i++)
        w.k.sums[i] = ptx_var_new(b, ptx_zero(sum_type(s->math)));
    clear_shared(b, s->box_bytes, planes_threads(&s->shape));
    ptx_barrier(b);

    await_inputs(b);
    walk_tiles(&w);
    ptx_section(b, "add the block's sums");
    add_slots(&w);
}
