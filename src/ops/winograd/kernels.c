/* A thread owns one tile of one channel, or one pair of channels of the filter, and transforms it
 * in registers. Neighbouring threads go the way that the transformed tensor is contiguous, which is
 * the image's own: along channels, or along tiles, whose overlap L1 then serves.
 */
#include "ops/winograd/kernels.h"

#include "ops/conv/padding.h"

#include <stdlib.h>
#include <string.h>

enum { THREADS = 128 };

struct transform_spec {
    struct winograd_form form;
    struct epilogue epilogue;
    int32_t pad[AXES];
    ptx_pad_mode pad_modes[AXES];
    int32_t channels, channels_inner;
    int32_t vector; /* neighbours in an image's row that move together */
};

struct tile {
    ptx_builder *b;
    const struct transform_spec *s;
    struct tensor image, transformed;
    ptx_val corner[AXES];
    ptx_ptr first_pixel, first_point;
};

/* Threads past the chunk leave. The last chunk may have tiles past the last image. */
static void start_tile(ptx_builder *b, const struct transform_spec *s, const struct signature *args,
                       struct tile *t)
{
    ptx_launch_bounds(b, THREADS, 1);
    *t = (struct tile){b, s, arg_tensor(b, args, "image"), arg_tensor(b, args, "points")};
    ptx_val slow = ptx_global_id(b, 0);
    ptx_val fast =
        s->channels_inner ? split_by(b, &slow, s->channels) : split_by_arg(b, &slow, args, "chunk");
    ptx_val channel = s->channels_inner ? fast : slow, tile = s->channels_inner ? slow : fast;
    ptx_val limit = s->channels_inner ? arg_value(b, args, "chunk") : ptx_int(s->channels);
    ptx_return_if(b, ptx_ge(b, slow, limit));

    ptx_val index = ptx_add(b, arg_value(b, args, "first"), tile);
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        t->corner[axis] = ptx_mad(b, split_by_arg(b, &index, args, tile_counts[axis]),
                                  ptx_int(form_outputs(&s->form, axis)), ptx_int(-s->pad[axis]));
    t->corner[AXIS_N] = index;
    t->corner[AXIS_C] = channel;
    t->first_pixel = tensor_at(b, &t->image, t->corner);
    ptx_ptr line = tensor_step(b, &t->transformed, t->transformed.base, AXIS_W, tile);
    t->first_point = tensor_step(b, &t->transformed, line, AXIS_C, channel);
    await_inputs(b);
}

/* Where the image has what lies `more` past the tile's corner. */
static ptx_val coordinate_of(const struct tile *t, int axis, int more)
{
    return pad_coordinate(t->b, t->s->pad_modes[axis],
                          ptx_add(t->b, t->corner[axis], ptx_int(more)), t->image.extent[axis]);
}

static ptx_ptr pixel_at(const struct tile *t, int row, int column)
{
    const int more[AXES] = {[AXIS_H] = row, [AXIS_W] = column};
    ptx_ptr pixel = t->first_pixel;
    for (int axis = AXIS_D; axis < AXES; axis++)
        pixel =
            tensor_step(t->b, &t->image, pixel, axis,
                        t->s->pad_modes[axis] == PTX_PAD_ZEROS
                            ? ptx_int(more[axis])
                            : ptx_sub(t->b, coordinate_of(t, axis, more[axis]), t->corner[axis]));
    return pixel;
}

static ptx_val has_pixel(const struct tile *t, int row, int column)
{
    ptx_builder *b = t->b;
    const int more[AXES] = {[AXIS_H] = row, [AXIS_W] = column};
    ptx_val inside = tensor_holds(b, &t->image, AXIS_N, t->corner[AXIS_N]);
    for (int axis = AXIS_D; axis < AXES; axis++)
        inside = ptx_and(b, inside,
                         tensor_holds(b, &t->image, axis, coordinate_of(t, axis, more[axis])));
    return inside;
}

static ptx_ptr point_at(const struct tile *t, int row, int column)
{
    int64_t point = row * t->s->form.points[AXIS_W] + column;
    return tensor_step(t->b, &t->transformed, t->first_point, AXIS_C,
                       ptx_int(point * t->s->channels));
}

/* Takes the widest aligned vectors that lie within the row. */
static void load_row(const struct tile *t, int row, ptx_val *values)
{
    int length = t->s->form.points[AXIS_W];
    for (int column = 0, count = 0; column < length; column += count) {
        count = (int)lowest_bit(t->s->vector | (column - (int64_t)t->s->pad[AXIS_W]));
        while (column + count > length)
            count /= 2;
        ptx_val vector = ptx_load_or(t->b, has_pixel(t, row, column), pixel_at(t, row, column),
                                     ptx_zero(ptx_vec(t->image.base.element, count)));
        for (int i = 0; i < count; i++)
            values[column + i] = ptx_lane(t->b, vector, i);
    }
}

static void generate_input(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile t;
    start_tile(b, spec, args, &t);
    const struct winograd_form *form = &t.s->form;
    struct patch patch;
    for (int row = 0; row < form->points[AXIS_H]; row++)
        load_row(&t, row, patch.at[row]);
    transform_patch(b, form, INPUT_TRANSFORM, &patch);
    for (int row = 0; row < form->points[AXIS_H]; row++)
        for (int column = 0; column < form->points[AXIS_W]; column++)
            ptx_store(b, point_at(&t, row, column), patch.at[row][column]);
}

static void fetch_twins(const struct tile *t, const struct signature *args, struct patch *twins)
{
    const struct transform_spec *s = t->s;
    for (int row = 0; row < form_outputs(&s->form, AXIS_H); row++)
        for (int column = 0; column < form_outputs(&s->form, AXIS_W); column += s->vector)
            twins->at[row][column] =
                epilogue_twin(t->b, args, &s->epilogue, pixel_at(t, row, column),
                              has_pixel(t, row, column), s->vector);
}

static void store_outputs(const struct tile *t, const struct signature *args,
                          const struct patch *sums, const struct patch *twins)
{
    ptx_builder *b = t->b;
    const struct transform_spec *s = t->s;
    struct channel_terms terms =
        epilogue_channel(b, args, &s->epilogue, t->corner[AXIS_C], ptx_bool(true));
    for (int row = 0; row < form_outputs(&s->form, AXIS_H); row++)
        for (int column = 0; column < form_outputs(&s->form, AXIS_W); column += s->vector) {
            struct outputs outputs = outputs_at(t->corner, AXIS_W, s->vector, &terms);
            move_outputs(b, &outputs, AXIS_H, row);
            move_outputs(b, &outputs, AXIS_W, column);
            outputs.twin = twins->at[row][column];
            memcpy(outputs.sums, &sums->at[row][column], (size_t)s->vector * sizeof(ptx_val));
            ptx_store_if(b, has_pixel(t, row, column), pixel_at(t, row, column),
                         epilogue_finish(b, args, &s->epilogue, &outputs));
        }
}

static void generate_output(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile t;
    start_tile(b, spec, args, &t);
    const struct winograd_form *form = &t.s->form;
    struct patch patch, twins;
    fetch_twins(&t, args, &twins);
    for (int row = 0; row < form->points[AXIS_H]; row++)
        for (int column = 0; column < form->points[AXIS_W]; column++)
            patch.at[row][column] = ptx_load(b, point_at(&t, row, column));
    transform_patch(b, form, OUTPUT_TRANSFORM, &patch);
    store_outputs(&t, args, &patch, &twins);
}

static void generate_filter(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct transform_spec *s = spec;
    struct tile t = {b, s, arg_tensor(b, args, "w")};
    struct tensor to = arg_tensor(b, args, "points");
    struct patch patch;
    ptx_launch_bounds(b, THREADS, 1);
    ptx_val output = ptx_global_id(b, 0), input = split_by(b, &output, s->channels);
    ptx_val at[AXES] = {output, input, ptx_u32(0), ptx_u32(0), ptx_u32(0)};
    ptx_return_if(b, ptx_ge(b, output, t.image.extent[AXIS_N]));
    t.first_pixel = tensor_at(b, &t.image, at);
    for (int row = 0; row < s->form.taps[AXIS_H]; row++)
        for (int column = 0; column < s->form.taps[AXIS_W]; column++)
            patch.at[row][column] = ptx_convert(b, ptx_load(b, pixel_at(&t, row, column)), PTX_F64);
    transform_patch(b, &s->form, FILTER_TRANSFORM, &patch);
    for (int point = 0, across = s->form.points[AXIS_W]; point < form_points(&s->form); point++) {
        ptx_val line = ptx_mul(b, t.image.extent[AXIS_N], ptx_int(point));
        ptx_store(b, tensor_step(b, &to, tensor_at(b, &to, at), AXIS_N, line),
                  ptx_convert(b, patch.at[point / across][point % across], to.base.element));
    }
}

/* ---- The steps ---- */

void append_filter_transform(struct recipe *recipe, const struct conv_problem *p,
                             const struct winograd_form *form, const struct view *transformed)
{
    struct transform_spec s = {*form, .channels = (int32_t)p->w.extent[AXIS_C]};
    struct step *step =
        recipe_add(recipe, generate_filter, &s, sizeof s, conv_name(p, "winograd_filter").text);
    step->prepares_filter = true;
    step_fixed_tensor(step, "w", &p->w, false);
    step_fixed_tensor(step, "points", transformed, true);
    step_launch(step, ceil_div(p->w.extent[AXIS_N] * s.channels, THREADS), THREADS, 0);
}

static struct transform_spec spec_for(const struct winograd_form *form, const struct view *image,
                                      const struct view *transformed)
{
    return (struct transform_spec){
        .form = *form,
        .channels = (int32_t)image->extent[AXIS_C],
        .channels_inner = transformed->stride[AXIS_W] != 1,
        .vector = row_vector(form, image),
    };
}

/* Tiles past the last image are addressed, but never touched. */
static void step_tiles(struct step *step, const struct conv_problem *p,
                       const struct transform_spec *s, const struct view *transformed,
                       bool writes_image)
{
    int64_t chunk = transformed->extent[AXIS_W], overhang[AXES] = {0}, image_tiles = 1;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        overhang[axis] = llabs(s->pad[axis]) + MOST_POINTS +
                         (writes_image ? 0 : max64(p->y.extent[axis] - p->x.extent[axis], 0));
        image_tiles *= tiles_along(p, &s->form, axis);
        step_axis_divisor(step, tile_counts[axis], p->y.rank, axis, tiles_along(p, &s->form, axis));
    }
    overhang[AXIS_N] = ceil_div(chunk, image_tiles);
    step->awaits_inputs = true;
    step_tensor(step, "image", writes_image ? &p->y : &p->x, writes_image, overhang);
    step_tensor(step, "points", transformed, !writes_image, NULL);
    step_divisor(step, "chunk", chunk);
    step_counter(step, "first", PTX_U32, 0, chunk);
    step_launch(step, ceil_div(chunk * s->channels, THREADS), THREADS, 0);
}

struct step *append_input_transform(struct recipe *recipe, const struct conv_problem *p,
                                    const struct winograd_form *form,
                                    const struct view *transformed)
{
    struct transform_spec s = spec_for(form, &p->x, transformed);
    for (int axis = AXIS_D; axis < AXES; axis++)
        s.pad[axis] = p->window.pad[axis];
    list_pad_modes(p, s.pad_modes);
    s.vector = s.pad_modes[AXIS_W] == PTX_PAD_ZEROS ? s.vector : 1;
    struct step *step =
        recipe_add(recipe, generate_input, &s, sizeof s, conv_name(p, "winograd_input").text);
    step_tiles(step, p, &s, transformed, false);
    return step;
}

void append_output_transform(struct recipe *recipe, const struct conv_problem *p,
                             const struct winograd_form *form, const struct view *transformed)
{
    struct transform_spec s = spec_for(form, &p->y, transformed);
    s.epilogue = p->epilogue;
    struct step *step =
        recipe_add(recipe, generate_output, &s, sizeof s, conv_name(p, "winograd_output").text);
    step_tiles(step, p, &s, transformed, true);
    step_epilogue(step, p);
}
