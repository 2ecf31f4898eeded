/* A block loads a box of channels by pixels in the tensor's order, and stores it in the other. */
#include "ops/stage/repack.h"

#include "base/util.h"
#include "ops/stage/box.h"

#include <stdio.h>

enum { THREADS = 128, CHANNEL_BYTES = 128, BOX_BYTES = 8192 };

struct repack_spec {
    struct box from, to; /* the same cells */
};

static int64_t padded_channels(const struct view *view)
{
    return round_up(view->extent[AXIS_C], VECTOR_BYTES / ptx_type_size(view->type));
}

struct view repacked(const struct view *view)
{
    struct view copy = *view;
    copy.alignment = WORKSPACE_ALIGNMENT;
    copy.extent[AXIS_C] = padded_channels(view);
    view_make_dense(&copy, PTX_NHWC);
    copy.extent[AXIS_C] = view->extent[AXIS_C];
    return copy;
}

int64_t repacked_bytes(const struct view *view)
{
    return round_up(view_bytes(view) / view->extent[AXIS_C] * padded_channels(view),
                    WORKSPACE_ALIGNMENT);
}

/* The kernel that follows starts meanwhile, which hides part of the launch. */
double repack_us(const ptx_target *target, const struct view *view)
{
    return 0.8 * LAUNCH_US + memory_us(target, (double)(view_bytes(view) + repacked_bytes(view)));
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct repack_spec *s = spec;
    struct tensor from = arg_tensor(b, args, "from"), to = arg_tensor(b, args, "to");
    ptx_val block = ptx_block_id(b, 0), origin[AXES];
    ptx_launch_bounds(b, THREADS, 1);
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(&s->to, level);
        ptx_val tile = axis == AXIS_N ? block : split_by_arg(b, &block, args, tile_counts[axis]);
        origin[axis] = ptx_mul(b, tile, ptx_int(s->to.extent[axis]));
    }
    box_load(b, &s->from, &from, origin);
    box_await(b, &s->from);
    ptx_barrier(b);
    box_store(b, &s->to, &to, origin);
}

/* Both copies must agree on where a cell is, so the load takes the store's skew. */
static struct repack_spec lay_out(const struct view *from, const struct view *to)
{
    int size = ptx_type_size(from->type);
    int32_t extent[AXES] = {1, (int32_t)min64(to->extent[AXIS_C], CHANNEL_BYTES / size), 1, 1, 1};
    int64_t pixels = BOX_BYTES / CHANNEL_BYTES * (extent[AXIS_C] * size <= 32 ? 4 : 1);
    while (extent[AXIS_W] < min64(pixels, max64(from->extent[AXIS_W], 8)))
        extent[AXIS_W] *= 2;
    extent[AXIS_N] = (int32_t)min64(pixels / extent[AXIS_W], 2);
    struct repack_spec s = {box_of(from, extent, view_vector(from, box_vector_axis(from))),
                            box_of(to, extent, view_vector(to, AXIS_C))};
    s.from.skew = s.to.skew;
    s.from.skew_every = s.to.skew_every;
    box_assign_threads(&s.from, extent, THREADS);
    box_assign_threads(&s.to, extent, THREADS);
    return s;
}

/* The padding channels get whatever the box held. Nothing reads them. */
void append_repack(struct recipe *recipe, struct view *view)
{
    struct view from = *view;
    *view = repacked(&from);
    view->place = recipe_reserve(recipe, repacked_bytes(&from));
    struct view to = *view;
    to.extent[AXIS_C] = padded_channels(view);
    if (view_flat_stride(&from, AXIS_D) && view_elements(&to) / to.extent[AXIS_N] <= 1 << 30) {
        from = view_as_one_row(from);
        to = view_as_one_row(to);
    }
    struct repack_spec spec = lay_out(&from, &to);
    char name[32];
    snprintf(name, sizeof name, "repack_%s", ptx_type_name(from.type));
    struct step *step = recipe_add(recipe, generate, &spec, sizeof spec, name);
    int64_t overhang[AXES], blocks = 1;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t tiles = ceil_div(to.extent[axis], spec.to.extent[axis]);
        overhang[axis] = 2 * (int64_t)spec.to.extent[axis];
        blocks *= tiles;
        if (axis != AXIS_N)
            step_axis_divisor(step, tile_counts[axis], to.rank, axis, tiles);
    }
    step->prepares_filter = from.place.role == ROLE_W;
    step_tensor(step, "from", &from, false, overhang);
    step_tensor(step, "to", &to, true, overhang);
    step_launch(step, blocks, THREADS, box_bytes(&spec.to));
}
