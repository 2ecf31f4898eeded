/* The frame's side of a kernel: loading a tile, finding its patches, and storing it. */
#include "ops/depthwise/frame.h"

#include "base/util.h"

enum { TAP_BATCH = 8 }; /* loads of the filter that a thread has in flight */

/* Neighbouring blocks take neighbouring memory, so that they share halos and sectors in L2. */
static void locate_tile(struct frame_state *k)
{
    ptx_builder *b = k->b;
    const struct box *out = &k->f->out;
    ptx_val block = ptx_block_id(b, 0);
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(out, level);
        ptx_val tile = axis == AXIS_N ? block : split_by_arg(b, &block, k->args, tile_counts[axis]);
        k->origin[axis] = ptx_mul(b, tile, ptx_int(out->extent[axis]));
    }
}

static ptx_ptr table_start(const struct frame_state *k)
{
    return ptx_as(shared_bytes(k->b, k->f->table.offset), k->f->table.type);
}

/* One weight on its way to the table. */
struct tap {
    ptx_val value, exists;
    ptx_ptr cell;
};

static struct tap fetch_tap(const struct frame_state *k, const struct tensor *w, ptx_val index)
{
    ptx_builder *b = k->b;
    const struct frame *f = k->f;
    ptx_val at[AXES] = {[AXIS_C] = ptx_u32(0)};
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        at[axis] = split_by(b, &index, f->window.taps[axis]);
    at[AXIS_N] = ptx_add(b, k->origin[AXIS_C], index);
    ptx_val exists = ptx_and(b, ptx_lt(b, index, ptx_int(f->out.extent[AXIS_C])),
                             tensor_holds(b, w, AXIS_N, at[AXIS_N]));
    ptx_val row = ptx_mad(b, at[AXIS_D], ptx_int(f->window.taps[AXIS_H]), at[AXIS_H]);
    ptx_val cell = ptx_mad(b, at[AXIS_W], ptx_int(f->table.tap), ptx_int(f->table.first));
    cell =
        ptx_mad(b, index, ptx_int(f->table.channel), ptx_mad(b, row, ptx_int(f->table.row), cell));
    return (struct tap){
        ptx_load_or(b, exists, ptx_ordered(b, tensor_at(b, w, at)), ptx_zero(w->base.element)),
        exists, ptx_at(b, table_start(k), cell)};
}

static void fetch_taps(const struct frame_state *k, ptx_val first, struct tap *taps, int count)
{
    struct tensor w = arg_tensor(k->b, k->args, "w");
    for (int i = 0; i < count; i++)
        taps[i] =
            fetch_tap(k, &w, ptx_add(k->b, first, ptx_int((int64_t)i * k->f->config.threads)));
}

static void place_taps(const struct frame_state *k, const struct tap *taps, int count)
{
    ptx_builder *b = k->b;
    for (int i = 0; i < count; i++)
        for (int back = 0; back <= k->f->table.doubled; back++)
            ptx_store_if(b, taps[i].exists, ptx_at(b, taps[i].cell, ptx_int(-back)),
                         ptx_convert(b, taps[i].value, k->f->table.type));
}

static void load_input(const struct frame_state *k)
{
    ptx_builder *b = k->b;
    const struct frame *f = k->f;
    struct tensor x = arg_tensor(b, k->args, "x");
    ptx_val corner[AXES];
    for (int axis = 0; axis < AXES; axis++)
        corner[axis] = ptx_mad(b, k->origin[axis], ptx_int(f->window.stride[axis]),
                               ptx_int(-f->window.pad[axis] - f->shift[axis]));
    corner[AXIS_C] = ptx_div31(b, corner[AXIS_C], ptx_int(f->multiplier));
    box_load(b, &f->in, &x, corner);
    struct tensor y = arg_tensor(b, k->args, "y");
    struct box_border border = {&x, corner, f->pad_modes, f->window.pad};
    for (int axis = AXIS_D; axis < AXES; axis++)
        border.end[axis] = ptx_mad(b, y.extent[axis], ptx_int(f->window.stride[axis]),
                                   ptx_int(window_span(&f->window, axis, 0) - f->window.pad[axis]));
    box_load_border(b, &f->in, &border, f->config.threads);
}

static void load_twin(const struct frame_state *k)
{
    struct tensor twin = arg_tensor(k->b, k->args, "y");
    twin.base = twin_of(k->b, k->args, twin.base);
    box_load(k->b, &k->f->out, &twin, k->origin);
}

static struct term_table term_table(const struct frame_state *k)
{
    const struct frame *f = k->f;
    return (struct term_table){f->terms_offset, f->out.extent[AXIS_C], f->config.threads,
                               k->origin[AXIS_C]};
}

/* The first weights are asked for ahead of the input, so that the two latencies overlap. */
void frame_load(struct frame_state *k)
{
    ptx_builder *b = k->b;
    const struct frame *f = k->f;
    int threads = f->config.threads, weights = f->out.extent[AXIS_C] * (int)window_taps(&f->window);
    int batch = (int)min64(ceil_div(weights, threads), TAP_BATCH);
    struct tap taps[TAP_BATCH];
    ptx_val thread = ptx_thread_id(b, 0), next;
    locate_tile(k);
    ptx_section(b, "clear the input box and the filter table");
    clear_shared(b, f->out.offset, threads);
    await_inputs(b);
    fetch_taps(k, thread, taps, batch);
    struct channel_terms terms =
        fetch_terms(b, k->args, &f->epilogue, term_table(k), ptx_bool(true));
    ptx_barrier(b);

    ptx_section(b, "load them");
    load_input(k);
    if (has_twin(&f->epilogue))
        load_twin(k);
    place_taps(k, taps, batch);
    if (weights > batch * threads) {
        ptx_val step = ptx_int((int64_t)batch * threads);
        ptx_for(b, &next, ptx_add(b, thread, step), ptx_int(weights), step);
        fetch_taps(k, next, taps, batch);
        place_taps(k, taps, batch);
        ptx_end_for(b);
    }
    fill_term_table(b, k->args, &f->epilogue, term_table(k), terms);
    box_await(b, &f->in);
    if (has_twin(&f->epilogue))
        box_await(b, &f->out);
    ptx_barrier(b);
}

void frame_store(const struct frame_state *k)
{
    struct tensor y = arg_tensor(k->b, k->args, "y");
    ptx_barrier(k->b);
    ptx_section(k->b, "store the tile");
    box_store(k->b, &k->f->out, &y, k->origin);
}

struct patch patch_at(const struct frame_state *k, ptx_val channel, ptx_val index)
{
    ptx_builder *b = k->b;
    const struct frame *f = k->f;
    ptx_val out[AXES] = {[AXIS_C] = channel};
    ptx_val in[AXES] = {[AXIS_C] = ptx_div31(b, channel, ptx_int(f->multiplier))};
    for (int i = 0; i < COUNT_OF(pixel_axes); i++) {
        int axis = pixel_axes[i];
        out[axis] = ptx_mul(b, split_by(b, &index, f->config.patches[axis]),
                            ptx_int(f->config.patch[axis]));
        in[axis] = ptx_mul(b, out[axis], ptx_int(f->window.stride[axis]));
    }
    return (struct patch){box_at(b, &f->in, in),
                          box_at(b, &f->out, out),
                          ptx_at(b, table_start(k), ptx_mul(b, channel, ptx_int(f->table.channel))),
                          {out[AXIS_N], channel, out[AXIS_D], out[AXIS_H], out[AXIS_W]}};
}

struct channel_terms frame_channel_terms(const struct frame_state *k, ptx_val channel)
{
    struct channel_terms terms = {0};
    read_term_table(k->b, &k->f->epilogue, term_table(k), channel, 1, &terms);
    return terms;
}

void frame_write(const struct frame_state *k, const struct patch *patch, struct cell cell,
                 struct outputs outputs, ptx_val exists)
{
    ptx_builder *b = k->b;
    const struct frame *f = k->f;
    ptx_ptr place = ptx_at(b, patch->out, ptx_int(cell.row * f->out.pitch[AXIS_H] + cell.column));
    outputs.axis = AXIS_W;
    for (int axis = 0; axis < AXES; axis++)
        outputs.at[axis] = ptx_add(b, k->origin[axis], patch->cell[axis]);
    move_outputs(b, &outputs, AXIS_H, cell.row);
    move_outputs(b, &outputs, AXIS_W, cell.column);
    if (has_twin(&f->epilogue))
        outputs.twin = ptx_load_or(b, exists, place, ptx_zero(ptx_vec(f->out.type, outputs.count)));
    ptx_store_if(b, exists, place, epilogue_finish(b, k->args, &f->epilogue, &outputs));
}

static struct patch past_taps(const struct frame_state *k, struct patch patch, int axis,
                              ptx_val taps)
{
    ptx_builder *b = k->b;
    const struct frame *f = k->f;
    int64_t rows = axis == AXIS_D ? f->window.taps[AXIS_H] : 1;
    int64_t cells = (int64_t)f->window.dilation[axis] * f->in.pitch[axis];
    patch.in = ptx_at(b, patch.in, ptx_mul(b, taps, ptx_int(cells)));
    patch.filter = ptx_at(b, patch.filter, ptx_mul(b, taps, ptx_int(rows * f->table.row)));
    return patch;
}

void for_each_turn(const struct frame_state *k, struct patch patch, turn_fn *turn, void *kernel)
{
    ptx_builder *b = k->b;
    int slices = k->f->window.taps[AXIS_D], rows = k->f->window.taps[AXIS_H];
    int in_turn = k->f->config.rows_in_turn, in_full_turns = rows - rows % in_turn;
    ptx_val slice, row = ptx_int(0);
    if (slices > 1) {
        ptx_for(b, &slice, ptx_int(0), ptx_int(slices), ptx_int(1));
        patch = past_taps(k, patch, AXIS_D, slice);
    }
    if (in_full_turns > in_turn)
        ptx_for(b, &row, ptx_int(0), ptx_int(in_full_turns), ptx_int(in_turn));
    turn(kernel, past_taps(k, patch, AXIS_H, row), in_turn);
    if (in_full_turns > in_turn)
        ptx_end_for(b);
    if (rows > in_full_turns)
        turn(kernel, past_taps(k, patch, AXIS_H, ptx_int(in_full_turns)), rows - in_full_turns);
    if (slices > 1)
        ptx_end_for(b);
}
