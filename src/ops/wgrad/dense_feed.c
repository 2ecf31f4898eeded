/* A step's operands: their tensor maps, their loads, and the descriptors that read them.
 *
 * With channels last, a pixel is a line of shared memory and the reduction runs across lines, eight
 * at a time. A descriptor may start at any line, and may put any distance between two such eights
 * and between two boxes. So in a patch, the taps of a filter row are the boxes of one wgmma, a
 * pixel apart, and the ends of image rows cost nothing. An eight must lie within a row of the
 * block. Interleaving images sees to that at any width, and with eight images at any stride.
 *
 * With channels first, a channel is a line and the reduction runs along it. */
#include "base/util.h"
#include "ops/gemm/flat_pixels.h"
#include "ops/wgrad/dense.h"

enum { EIGHT = 8, SLICE_PIXELS = 16 };

/* The axes of a patch's tensor map, after the channels. */
static const int block_axes[] = {AXIS_N, AXIS_W, AXIS_H, AXIS_D};
static const char *const block_counts[AXES] = {
    [AXIS_D] = "blocks_d", [AXIS_H] = "blocks_h", [AXIS_W] = "blocks_w"};

static int block_extent(struct pixel_block block, int axis)
{
    const int extents[AXES] = {block.images, 1, 1, block.height, block.width};
    return extents[axis];
}

static int filter_rows(const struct dense_spec *s)
{
    return s->tile.abreast ? s->tile.consumers : 1;
}

/* Of a pixel of x, with channels last. */
static int pixel_bytes(const struct dense_spec *s)
{
    return s->feed.chunk * ptx_type_size(s->math);
}

/* Of some channels, for all the pixels of a step. */
static int box_bytes(const struct dense_spec *s, int channels)
{
    return channels * step_pixels(&s->feed) * ptx_type_size(s->math);
}

struct pixel_block patch_under(const struct window *window, struct pixel_block block, int rows)
{
    int64_t unused = (int64_t)(window->taps[AXIS_H] - rows) * window->dilation[AXIS_H];
    return (struct pixel_block){block.images, (int32_t)window_span(window, AXIS_W, block.width),
                                (int32_t)(window_span(window, AXIS_H, block.height) - unused)};
}

static struct pixel_block patch_of(const struct dense_spec *s)
{
    return patch_under(&s->operands.window, s->feed.block, filter_rows(s));
}

struct step_bytes step_bytes_of(const struct dense_spec *s)
{
    struct step_bytes bytes = {box_bytes(s, tile_rows(&s->tile)),
                               box_bytes(s, tile_columns(&s->tile))};
    if (s->feed.kind == FEED_PATCH) {
        struct pixel_block patch = patch_of(s);
        bytes.x = patch.images * patch.width * patch.height * pixel_bytes(s);
    }
    return bytes;
}

int64_t count_steps(const struct conv_problem *p, const struct feed *feed)
{
    const struct view *y = &p->y;
    if (feed->kind == FEED_GATHER)
        return ceil_div(y->extent[AXIS_N] * view_image_pixels(y), feed->block.width);
    if (has_planar_dy(feed))
        return y->extent[AXIS_N] * ceil_div(view_image_pixels(y), feed->block.width);
    int64_t steps = 1;
    for (int i = 0; i < COUNT_OF(block_axes); i++)
        steps *= ceil_div(y->extent[block_axes[i]], block_extent(feed->block, block_axes[i]));
    return steps;
}

/* ---- Tensor maps ---- */

static ptx_tensor_map_desc plane_map(const struct dense_spec *s, const struct view *view,
                                     int channels)
{
    ptx_tensor_map_desc map = map_over(s->math, 3, LINE_BYTES);
    map_axis(&map, 0, view_image_pixels(view), 1, s->feed.block.width);
    map_axis(&map, 1, view->extent[AXIS_C], view->stride[AXIS_C], channels);
    map_axis(&map, 2, view->extent[AXIS_N], view->stride[AXIS_N], 1);
    return map;
}

static ptx_tensor_map_desc run_map(const struct dense_spec *s, const struct view *view)
{
    ptx_tensor_map_desc map = map_over(s->math, 2, LINE_BYTES);
    map_axis(&map, 0, view->extent[AXIS_C], 1, BLOCK_ROWS);
    map_axis(&map, 1, view->extent[AXIS_N] * view_image_pixels(view),
             view_flat_stride(view, AXIS_N), s->feed.block.width);
    return map;
}

static ptx_tensor_map_desc block_map(const struct view *view, int channels,
                                     struct pixel_block block)
{
    ptx_tensor_map_desc map =
        map_over(view->type, view->rank + 2, channels * ptx_type_size(view->type));
    map_axis(&map, 0, view->extent[AXIS_C], 1, channels);
    for (int i = 0; i <= view->rank; i++) {
        int axis = block_axes[i];
        map_axis(&map, i + 1, view->extent[axis], view->stride[axis], block_extent(block, axis));
    }
    return map;
}

static void step_x(struct step *step, const struct conv_problem *p, const struct dense_spec *s)
{
    if (s->feed.kind == FEED_GATHER || s->feed.kind == FEED_MIXED) {
        struct flat_pixels flat = flat_pixels_of(&p->y);
        struct wgmma_tile box = {
            .columns = s->feed.block.width, .channels_on_rows = true, .row_bytes = pixel_bytes(s)};
        step_tma_pixels(step, p, &box);
        step_flat_pixels(step, &flat, &p->y);
        return;
    }
    ptx_tensor_map_desc map = s->feed.kind == FEED_PLANES
                                  ? plane_map(s, &p->x, s->feed.chunk)
                                  : block_map(&p->x, s->feed.chunk, patch_of(s));
    step_tensor_map(step, "x", &map, p->x.place);
}

void step_feed(struct step *step, const struct conv_problem *p, const struct dense_spec *s)
{
    const struct view *y = &p->y;
    const struct feed *feed = &s->feed;
    ptx_tensor_map_desc map = has_planar_dy(feed)        ? plane_map(s, y, BLOCK_ROWS)
                              : feed->kind == FEED_PATCH ? block_map(y, BLOCK_ROWS, feed->block)
                                                         : run_map(s, y);
    step_tensor_map(step, "dy", &map, y->place);
    step_x(step, p, s);
    step_size(step, "steps", PTX_U32, count_steps(p, feed));
    if (has_planar_dy(feed)) {
        step_size(step, "plane", PTX_U32, view_image_pixels(y));
        step_divisor(step, "runs", ceil_div(view_image_pixels(y), feed->block.width));
    }
    for (int axis = AXIS_D; feed->kind == FEED_PATCH && axis < AXES; axis++)
        step_axis_divisor(step, block_counts[axis], y->rank, axis,
                          ceil_div(y->extent[axis], block_extent(feed->block, axis)));
}

/* ---- Loads ---- */

static struct reduction_step locate_box(const struct dense_kernel *k, int index)
{
    return locate_step(k->b, &k->s->operands.window, k->s->feed.chunk,
                       ptx_add(k->b, k->origin.box, ptx_int(index)));
}

static ptx_val input_channel(const struct dense_kernel *k, struct reduction_step box)
{
    return ptx_mad(k->b, k->origin.bundle, ptx_int(k->s->operands.group_inputs), box.channel);
}

static int x_offset(const struct dense_spec *s, int box)
{
    return step_bytes_of(s).dy + box * box_bytes(s, s->feed.chunk);
}

static void load_box(const struct dense_kernel *k, ptx_tma_box box, const struct ring_slot *slot,
                     int offset)
{
    box.evict_first = k->s->spares_parts;
    ptx_tma_load(k->b, ptx_at(k->b, slot->bytes, ptx_int(offset)), &box, slot->full);
}

/* `box` lacks its map and its channel. */
static void load_dy(const struct dense_kernel *k, ptx_tma_box box, const struct ring_slot *slot)
{
    ptx_builder *b = k->b;
    const struct dense_spec *s = k->s;
    ptx_val first = ptx_mad(b, k->origin.bundle, ptx_int((int64_t)s->bundled * s->group_outputs),
                            k->origin.row);
    box.map = arg_value(b, k->args, "dy");
    for (int row = 0; row < tile_rows(&s->tile); row += BLOCK_ROWS) {
        box.at[has_planar_dy(&s->feed)] = ptx_add(b, first, ptx_int(row));
        load_box(k, box, slot, box_bytes(s, row));
    }
}

static void gather_x(const struct dense_kernel *k, ptx_val pixel, const struct ring_slot *slot)
{
    const struct tma_operands *operands = &k->s->operands;
    ptx_tma_box first =
        first_pixel_box(k->b, k->args, operands, &(struct tile_origin){pixel, k->origin.bundle});
    for (int i = 0; i < tile_boxes(k->s); i++) {
        ptx_tma_box box = pixel_box_at(k->b, operands, first, locate_box(k, i));
        load_box(k, box, slot, x_offset(k->s, i));
    }
}

static void load_run(const struct dense_kernel *k, ptx_val step, const struct ring_slot *slot)
{
    ptx_val pixel = ptx_mul(k->b, step, ptx_int(k->s->feed.block.width));
    load_dy(k, (ptx_tma_box){.rank = 2, .at[1] = pixel}, slot);
    gather_x(k, pixel, slot);
}

static void load_planes(const struct dense_kernel *k, ptx_val step, const struct ring_slot *slot)
{
    ptx_builder *b = k->b;
    ptx_val image = step, run = split_by_arg(b, &image, k->args, "runs");
    ptx_val pixel = ptx_mul(b, run, ptx_int(k->s->feed.block.width));
    ptx_tma_box box = {arg_value(b, k->args, "x"), 3, .at = {[0] = pixel, [2] = image}};
    load_dy(k, box, slot);
    if (k->s->feed.kind == FEED_MIXED) {
        gather_x(k, ptx_mad(b, image, arg_value(b, k->args, "plane"), pixel), slot);
        return;
    }
    box.at[1] = input_channel(k, locate_box(k, 0));
    load_box(k, box, slot, x_offset(k->s, 0));
}

static void load_patch(const struct dense_kernel *k, ptx_val step, const struct ring_slot *slot)
{
    ptx_builder *b = k->b;
    const struct window *window = &k->s->operands.window;
    int rank = k->s->operands.im2col_rank;
    struct reduction_step first = locate_box(k, 0);
    ptx_tma_box outputs = {.rank = rank + 2};
    ptx_tma_box inputs = {arg_value(b, k->args, "x"), rank + 2, .at = {input_channel(k, first)}};
    for (int i = 0, axis = AXIS_W; i < rank; i++, axis--) {
        ptx_val at = ptx_mul(b, split_by_arg(b, &step, k->args, block_counts[axis]),
                             ptx_int(block_extent(k->s->feed.block, axis)));
        ptx_val shift = ptx_mad(b, split_by(b, &first.tap, window->taps[axis]),
                                ptx_int(window->dilation[axis]), ptx_int(-window->pad[axis]));
        outputs.at[i + 2] = at;
        inputs.at[i + 2] = ptx_mad(b, at, ptx_int(window->stride[axis]), shift);
    }
    outputs.at[1] = inputs.at[1] = ptx_mul(b, step, ptx_int(k->s->feed.block.images));
    load_dy(k, outputs, slot);
    load_box(k, inputs, slot, x_offset(k->s, 0));
}

void load_step(const struct dense_kernel *k, ptx_val step, const struct ring_slot *slot)
{
    struct step_bytes bytes = step_bytes_of(k->s);
    ptx_mbarrier_expect(k->b, slot->full, ptx_int(bytes.dy + bytes.x));
    if (k->s->feed.kind == FEED_GATHER)
        load_run(k, step, slot);
    else if (k->s->feed.kind == FEED_PATCH)
        load_patch(k, step, slot);
    else
        load_planes(k, step, slot);
}

/* ---- Products ---- */

/* Where one wgmma finds an operand. Distances are in bytes. */
struct slice {
    int start, swizzle, between_boxes, between_eights;
};

static struct slice planar_slice(int index)
{
    return (struct slice){index * SLICE_BYTES, LINE_BYTES, 0, EIGHT * LINE_BYTES};
}

static struct slice run_slice(const struct dense_spec *s, int channels, int index)
{
    int line = channels * ptx_type_size(s->math);
    return (struct slice){index * SLICE_PIXELS * line, line, box_bytes(s, channels), EIGHT * line};
}

/* The line of the patch that the first tap pairs with a line of dy. */
static int patch_line(const struct dense_spec *s, int line)
{
    const struct window *window = &s->operands.window;
    struct pixel_block block = s->feed.block;
    int column = line / block.images % block.width, row = line / block.images / block.width;
    return (row * window->stride[AXIS_H] * patch_of(s).width + column * window->stride[AXIS_W]) *
           block.images;
}

static struct slice x_slice(const struct dense_spec *s, int index)
{
    if (s->feed.kind == FEED_PLANES)
        return planar_slice(index);
    if (s->feed.kind != FEED_PATCH)
        return run_slice(s, s->feed.chunk, index);
    int line = pixel_bytes(s), first = patch_line(s, index * SLICE_PIXELS);
    int tap = s->operands.window.dilation[AXIS_W] * s->feed.block.images;
    return (struct slice){first * line, line, tap * line,
                          (patch_line(s, index * SLICE_PIXELS + EIGHT) - first) * line};
}

/* Consumers abreast are a row of the filter apart in their patch. */
static int bytes_abreast(const struct dense_spec *s)
{
    if (!s->tile.abreast)
        return 0;
    return s->operands.window.dilation[AXIS_H] * patch_of(s).width * s->feed.block.images *
           pixel_bytes(s);
}

/* All slices share the part that is computed, and add a constant to it. */
static ptx_val describe(ptx_builder *b, ptx_ptr operand, struct slice slice)
{
    enum { UNIT = 16, STRIDE_FIELD = 32 };
    ptx_val shared = ptx_wgmma_descriptor(b, operand, slice.swizzle, slice.between_boxes, 0);
    int64_t stride = (int64_t)(slice.between_eights / UNIT) << STRIDE_FIELD;
    return ptx_add(b, shared, ptx_int(stride + slice.start / UNIT));
}

void multiply_step(const struct dense_kernel *k, struct products *products,
                   const struct ring_slot *slot)
{
    ptx_builder *b = k->b;
    const struct dense_spec *s = k->s;
    ptx_wgmma_shape shape = {s->math, s->tile.columns, !has_planar_dy(&s->feed),
                             s->feed.kind != FEED_PLANES};
    ptx_ptr dy = ptx_at(b, slot->bytes, ptx_mul(b, k->me.first_row, ptx_int(box_bytes(s, 1))));
    ptx_ptr x = ptx_at(b, slot->bytes,
                       ptx_mad(b, k->me.index, ptx_int(bytes_abreast(s)), ptx_int(x_offset(s, 0))));
    ptx_wgmma_fence(b);
    for (int i = 0; i < box_bytes(s, 1) / SLICE_BYTES; i++) {
        struct slice rows = shape.transpose_a ? run_slice(s, BLOCK_ROWS, i) : planar_slice(i);
        ptx_wgmma(b, shape, products->sums, describe(b, dy, rows), describe(b, x, x_slice(s, i)),
                  ptx_bool(true));
    }
    products_commit(products, slot);
}
