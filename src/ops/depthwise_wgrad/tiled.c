/* The weight gradient of a depthwise layer by multiply-adds from planes in shared memory: any
 * type, and strict.
 *
 * Every thread of a warp has a sum for each weight of the job, and takes a small patch of dy. It
 * reads the rows under the patch in vectors, and widens each input once. The lanes meet only at
 * the end.
 */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/depthwise_wgrad/planes.h"

enum {
    MAX_PRODUCTS = 1600, /* unrolled, which bounds the compile time */
};

static int vector_of(ptx_type type)
{
    return VECTOR_BYTES / ptx_type_size(type);
}

static int sum_words(const struct planes *s)
{
    return ptx_type_size(sum_type(s->math)) / 4;
}

static int sum_registers(const struct planes *s)
{
    return s->shape.piece[AXIS_H] * s->shape.piece[AXIS_W] * sum_words(s);
}

/* An element of a patch, from the aligned vector around it. Equal loads merge in the builder. */
static ptx_val element_of(ptx_builder *b, const struct box *box, ptx_ptr patch, int row, int column)
{
    int vector = vector_of(box->type), first = row * box->pitch[AXIS_H] + column - column % vector;
    return ptx_lane(b, ptx_load_vec(b, ptx_at(b, patch, ptx_int(first)), vector), column % vector);
}

/* A pixel past the end of dy is zero. That would still let an input's NaN into the sums. */
static ptx_val pixel_counts(const struct planes_thread *k, const struct plane_patch *patch, int row,
                            int column)
{
    ptx_builder *b = k->b;
    ptx_val counts = ptx_bool(true);
    int ahead[AXES] = {[AXIS_H] = row, column};
    for (int axis = AXIS_D; k->s->strict && axis < AXES; axis++)
        counts = ptx_and(
            b, counts,
            tensor_holds(b, &k->dy, axis, ptx_add(b, patch->at[axis], ptx_int(ahead[axis]))));
    return counts;
}

/* Adds one row of dy times the row of x under it to one row of the piece. */
static void multiply_rows(const struct planes_thread *k, const struct plane_patch *patch,
                          int output, int tap, const ptx_var *sums)
{
    ptx_builder *b = k->b;
    const struct planes *s = k->s;
    int row = planes_cell(s, AXIS_H, output, tap);
    for (int w = 0; w < s->shape.patch[AXIS_W]; w++) {
        ptx_val dy = element_of(b, &s->dy.box, patch->dy, output, w);
        ptx_val counts = pixel_counts(k, patch, output, w);
        for (int t = 0; t < s->shape.piece[AXIS_W]; t++) {
            ptx_val x = element_of(b, &s->x.box, patch->x, row, planes_cell(s, AXIS_W, w, t));
            ptx_set(b, sums[t], add_product(b, ptx_get(b, sums[t]), x, dy, counts));
        }
    }
}

/* Row by row of x, so that only one of them is alive at a time. */
static void multiply_patch(const struct planes_thread *k, struct plane_patch patch,
                           const ptx_var *sums)
{
    const struct planes *s = k->s;
    for (int row = 0; row < planes_reach(s, AXIS_H); row++)
        for (int output = 0; output < s->shape.patch[AXIS_H]; output++) {
            int tap = planes_tap_between(s, output, row);
            if (tap >= 0)
                multiply_rows(k, &patch, output, tap,
                              &sums[(ptrdiff_t)tap * s->shape.piece[AXIS_W]]);
        }
}

static void multiply(const struct planes_thread *k, ptx_val first)
{
    ptx_builder *b = k->b;
    const struct planes_shape *shape = &k->s->shape;
    ptrdiff_t taps = piece_weights(shape) / shape->piece[AXIS_C];
    ptx_val index = ptx_add(b, first, k->lane);
    ptx_if(b, ptx_lt(b, index, ptx_int(planes_patches(shape))));
    for (int channel = 0; channel < shape->piece[AXIS_C]; channel++)
        multiply_patch(k, plane_patch_at(k, channel, index), &k->sums[channel * taps]);
    ptx_end_if(b);
}

static void hand_in(const struct planes_thread *k, ptx_ptr slots)
{
    ptx_builder *b = k->b;
    const struct planes_shape *shape = &k->s->shape;
    ptx_val has_slot = ptx_lt(b, k->lane, ptx_int(PLANES_SLOTS));
    for (int i = 0; i < piece_weights(shape); i++) {
        ptx_val sum = ptx_get(b, k->sums[i]);
        for (int apart = PLANES_SLOTS; apart < WARP; apart *= 2)
            sum = ptx_add(b, sum, ptx_shuffle(b, PTX_SHUFFLE_XOR, sum, ptx_int(apart)));
        ptx_ptr weight = ptx_at(b, slots, ptx_int((int64_t)i * planes_slot_pitch(shape)));
        ptx_store_if(b, has_slot, ptx_at(b, weight, k->lane), sum);
    }
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct planes *s = spec;
    generate_planes(b, s, args,
                    (struct planes_multiplier){piece_weights(&s->shape), WARP, multiply, hand_in});
}

/* ---- The engine ---- */

/* Fitted to timings of an sm_90 GPU. Instructions are a warp's, and clocks an SM's. */
#define PRODUCT_INSTRUCTIONS 0.77 /* or to widen an element */
#define LOAD_INSTRUCTIONS    1.1
#define PATCH_INSTRUCTIONS   15.0
#define LOAD_CLOCKS          1.3
#define PRODUCT_CLOCKS       0.25

static struct planes_work count_work(const struct planes *s)
{
    const int32_t *patch = s->shape.patch, *piece = s->shape.piece;
    int outputs = patch[AXIS_H] * patch[AXIS_W], vector = patch[AXIS_W];
    int products = outputs * piece[AXIS_H] * piece[AXIS_W];
    int rows = (int)min64(planes_reach(s, AXIS_H), (int64_t)patch[AXIS_H] * piece[AXIS_H]);
    int columns = (int)min64(planes_reach(s, AXIS_W) - s->shift, (int64_t)vector * piece[AXIS_W]);
    double loads = rows * (double)min64(ceil_div(planes_reach(s, AXIS_W), vector), columns);
    double conflicts = (double)min64(lowest_bit(s->window.stride[AXIS_W]), 8);
    int widened = ptx_type_size(s->math) == 2 ? rows * columns + outputs : 0;
    int live = (int)min64(patch[AXIS_H], piece[AXIS_H]) * vector + columns + 2 * vector;
    return (struct planes_work){
        .issued = PRODUCT_INSTRUCTIONS * (products + widened) +
                  LOAD_INSTRUCTIONS * (loads + patch[AXIS_H]) + PATCH_INSTRUCTIONS,
        .shared = LOAD_CLOCKS * (loads * conflicts + patch[AXIS_H]),
        .arithmetic = PRODUCT_CLOCKS * products * sum_words(s),
        .registers = products * piece[AXIS_C] <= MAX_PRODUCTS ? live * sum_words(s) : 0,
    };
}

static const struct planes_kernel kernel = {
    .family = "depthwise_tiled_wgrad",
    .generate = generate,
    .group = WARP,
    .overread = 1,
    .terms_in_row = VECTOR_BYTES / 2,
    .most_sums = 100,
    .sum_registers = sum_registers,
    .work = count_work,
};

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    return planes_list(p, &kernel, vector_of(p->x.type), choices);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    planes_append(p, &kernel, config, recipe);
}

const struct conv_engine wgrad_tiled_engine = {
    .name = "wgrad_tiled",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = planes_describe,
    .append = append,
    .takes_pad_modes = true,
};
