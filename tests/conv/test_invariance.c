/* PTX_CONV_BATCH_INVARIANT: the images of a batch, run again in other company, keep their bits. */
#include "check/element.h"
#include "check/memory.h"
#include "check/pattern.h"
#include "conv/draw.h"
#include "conv/networks.h"
#include "ops/conv/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CASES = 4, MAX_DRAWS = 100000, BATCH = 5 };

struct trial {
    ptx_handle *handle;
    ptx_target target;
    ptx_conv_desc desc;
};

/* Images `first` on of one endless batch. */
struct images {
    int64_t first, count;
};

static int64_t product_of(ptx_dims dims)
{
    int64_t product = 1;
    for (int axis = 0; axis < dims.rank; axis++)
        product *= dims.at[axis];
    return product;
}

/* The elements from one image to the next, in the buffer x or in y. */
static int64_t image_elements(const ptx_conv_desc *desc, bool of_y)
{
    const ptx_strides *strides = of_y ? &desc->y_strides : &desc->x_strides;
    ptx_dims out;
    assert_ok(ptx_conv_output_size(desc, &out));
    if (strides->count)
        return strides->at[0];
    return of_y == (desc->pass == PTX_CONV_FORWARD) ? desc->out_channels * product_of(out)
                                                    : desc->in_channels * product_of(desc->in);
}

static ptx_type input_type(const ptx_conv_desc *desc)
{
    return desc->dtype == PTX_TF32 ? PTX_F32 : desc->dtype;
}

static size_t result_bytes(const ptx_conv_desc *desc, int64_t images)
{
    ptx_type type = desc->out_dtype ? desc->out_dtype : input_type(desc);
    return (size_t)(images * image_elements(desc, true) * ptx_type_size(type));
}

/* Values of many magnitudes, so that the order of a sum shows in its bits. */
static struct check_buffer random_buffer(const struct trial *t, int64_t first, int64_t count)
{
    ptx_type type = input_type(&t->desc);
    size_t bytes = (size_t)(count * ptx_type_size(type));
    void *host = check_resize(NULL, bytes);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = check_random(1, (uint64_t)(first + i));
        check_store(type, host, i, (double)(int32_t)bits / 0x1.7p31 / (1 << (bits >> 61)));
    }
    struct check_buffer buffer;
    assert_ok(check_buffer_create(&buffer, t->handle, bytes, 0, true));
    assert_ok(ptx_device_upload(t->handle, buffer.data, host, bytes, NULL));
    free(host);
    return buffer;
}

/* The caller frees the result. `pick` chooses among the configs that the batch allows. */
static char *run_images(const struct trial *t, struct images images, int pick)
{
    ptx_conv_desc d = t->desc;
    d.batch = images.count;
    d.config = pick % (int)max64(count_candidates(&t->target, &d), 1);
    ptx_plan *plan;
    assert_ok(conv_plan_among(conv_engines, t->handle, &t->target, &d, &plan));
    int64_t elements = image_elements(&d, false);
    struct check_buffer held[4] = {
        random_buffer(t, images.first * elements, images.count * elements),
        random_buffer(t, INT32_MAX,
                      d.in_channels * d.out_channels / d.groups * product_of(d.filter))};
    assert_ok(check_buffer_create(&held[2], t->handle, result_bytes(&d, d.batch), 0, true));
    assert_ok(check_buffer_create(&held[3], t->handle, info_of(plan).workspace_bytes, 0, true));
    ptx_buffers buffers = ptx_buffers_defaults();
    buffers.x = held[0].data;
    buffers.w = held[1].data;
    buffers.y = held[2].data;
    buffers.workspace = held[3].data;
    buffers.workspace_bytes = held[3].bytes;
    assert_ok(ptx_plan_run(plan, &buffers, NULL));
    char *result = check_resize(NULL, held[2].bytes);
    assert_ok(ptx_device_download(t->handle, result, buffers.y, held[2].bytes, NULL));
    for (int i = 0; i < COUNT_OF(held); i++)
        check_buffer_destroy(&held[i]);
    ptx_plan_destroy(plan);
    return result;
}

static bool keeps_its_bits(const struct trial *t, struct dice *dice)
{
    const struct images parts[] = {{t->desc.batch - 1, 1}, {1, 2}};
    char *whole = run_images(t, (struct images){0, t->desc.batch}, 0);
    bool same = check_poisoned_prefix((unsigned char *)whole, result_bytes(&t->desc, 1)) <
                result_bytes(&t->desc, 1);
    for (int i = 0; i < COUNT_OF(parts); i++) {
        char *part = run_images(t, parts[i], dice ? (int)roll(dice, 0, MAX_CHOICES) : 0);
        same &= !memcmp(part, whole + result_bytes(&t->desc, parts[i].first),
                        result_bytes(&t->desc, parts[i].count));
        free(part);
    }
    free(whole);
    return same;
}

/* Whether the engine takes the problem, which is then small enough to simulate. */
static bool suits(const struct trial *t)
{
    enum { PRODUCTS = 400000, TENSOR_CORE_PRODUCTS = 4000000, BYTES = 200000, ON_A_GPU = 200 };
    ptx_plan *plan;
    if (ptx_conv_plan_for(&t->target, &t->desc, &plan) != PTX_OK)
        return false;
    ptx_plan_info info = info_of(plan);
    bool is_fast = kernel_of(plan, info.kernel_count - 1).uses_tensor_cores && info.gemm_n > 1;
    ptx_plan_destroy(plan);
    double scale = test_on_gpu() ? ON_A_GPU : 1;
    return info.flops <= 2 * scale * (is_fast ? TENSOR_CORE_PRODUCTS : PRODUCTS) &&
           info.least_bytes <= scale * BYTES && (double)info.workspace_bytes <= 2 * scale * BYTES;
}

/* Sums are kept in f32 where they can be, since rounding them to 16 bits hides most differences. */
static bool draw_trial(struct dice *dice, const struct table_row *row, struct trial *t)
{
    bool is_gradient = row->pass == PTX_CONV_DATA_GRADIENT || roll(dice, 0, 3) == 0;
    ptx_conv_desc *d = &t->desc;
    *d = draw_for_pass(dice, 1, is_gradient ? PTX_CONV_DATA_GRADIENT : PTX_CONV_FORWARD);
    d->flags = (d->flags & PTX_CONV_TRANSPOSED) | PTX_CONV_BATCH_INVARIANT;
    d->activation = PTX_ACT_NONE;
    d->bias_dtype = PTX_NO_TYPE;
    d->epilogue = NULL;
    d->x_strides = d->w_strides = d->y_strides = d->residual_strides = (ptx_strides){0};
    d->out_dtype = ptx_type_size(d->dtype) == 2 && roll(dice, 0, 3) ? PTX_F32 : PTX_NO_TYPE;
    d->batch = BATCH;
    d->engine = row->engine;
    d->workspace_limit = row->pass == PTX_CONV_FORWARD ? 300000 : UINT64_MAX;
    t->target.sm_count = (int32_t)PICK(dice, 1, 3, 132);
    return suits(t);
}

static const struct conv_engine *engine_of(const struct table_row *row)
{
    const struct conv_engine *const *e =
        row->pass == PTX_CONV_FORWARD ? conv_engines : dgrad_engines;
    while (*e && strcmp((*e)->name, row->engine) != 0)
        e++;
    return *e;
}

static void an_engine_keeps_an_images_bits(void **state)
{
    const struct table_row *row = *state;
    if (!engine_of(row) || engine_of(row)->invariance == NOT_INVARIANT)
        skip();
    struct trial t = {test_handle_for(90), target_of(90)};
    if (!t.handle)
        skip();
    struct dice dice = dice_for((uint64_t)setting("PTXGEN_SWEEP_SEED", 0), row->engine, 0);
    for (int number = 0; number < CASES * setting("PTXGEN_SWEEP_COUNT", 1); number++) {
        for (int draws = 0; !draw_trial(&dice, row, &t); draws++)
            assert_true(draws < MAX_DRAWS);
        t.desc.flags |= number % 2 ? PTX_CONV_SPECIALIZE : 0;
        if (!keeps_its_bits(&t, &dice)) {
            print_command("explain", &t.desc, t.target.sm);
            fail_msg("\nthe bits differ, with %d SMs", t.target.sm_count);
        }
    }
    ptx_handle_destroy(t.handle);
}

/* The FFT lets two images ride in one complex tile. */
static void only_the_flag_keeps_images_from_rounding_each_other(void **state)
{
    struct trial t = {*state, *ptx_handle_target(*state),
                      same_problem(BATCH, 1, ptx_dims1(7), 1, 3)};
    t.desc.filter = ptx_dims1(3);
    t.desc.engine = "fft_depthwise";
    assert_false(keeps_its_bits(&t, NULL));
    t.desc.flags = PTX_CONV_BATCH_INVARIANT;
    assert_true(keeps_its_bits(&t, NULL));
}

/* Alone, an image could be loaded in wider vectors, which changes how a stem pairs its terms. */
static void a_lone_image_sums_as_one_of_a_misaligned_batch(void **state)
{
    enum { SIDE = 16, PLANE = SIDE * SIDE };
    struct trial t = {*state, *ptx_handle_target(*state),
                      problem(BATCH, 3, ptx_dims2(SIDE, SIDE), 16, 6)};
    if (t.target.sm < 80)
        skip();
    t.desc.stride = ptx_dims2(2, 2);
    t.desc.filter = ptx_dims2(6, 6);
    t.desc.pad_lo = ptx_dims2(1, 1);
    t.desc.dtype = PTX_F16;
    t.desc.out_dtype = PTX_F32;
    t.desc.x_strides = (ptx_strides){4, {3 * PLANE + 1, PLANE, SIDE, 1}};
    t.desc.flags = PTX_CONV_BATCH_INVARIANT;
    t.desc.engine = "thin_gather";
    assert_true(keeps_its_bits(&t, NULL));
}

static ptx_plan_info info_for_batch(ptx_conv_desc desc, int64_t batch)
{
    ptx_target target = target_of(90);
    ptx_plan *plan;
    desc.batch = batch;
    desc.flags = PTX_CONV_BATCH_INVARIANT;
    assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
    ptx_plan_info info = info_of(plan);
    ptx_plan_destroy(plan);
    return info;
}

static void a_layer_has_one_tuned_engine_and_one_workspace_in_every_batch(void **state)
{
    static const int64_t batches[] = {1, 37, 4096};
    static struct layers layers;
    (void)state;
    add_resnexts(&layers);
    for (int i = 0; i < layers.count; i++) {
        ptx_conv_desc desc = problem_of(&layers.at[i], 1);
        desc.dtype = i % 3 ? PTX_F16 : PTX_F32;
        desc.layout = i % 2 ? PTX_NHWC : PTX_NCHW;
        ptx_plan_info first = info_for_batch(desc, 2);
        assert_string_not_equal(first.engine, "general");
        for (int j = 0; j < COUNT_OF(batches); j++) {
            ptx_plan_info info = info_for_batch(desc, batches[j]);
            assert_string_equal(info.engine, first.engine);
            assert_int_equal(info.workspace_bytes, first.workspace_bytes);
        }
    }
}

static void what_cannot_be_invariant_is_refused(void **state)
{
    ptx_target target = target_of(90);
    ptx_conv_desc desc = same_problem(2, 8, ptx_dims2(8, 8), 8, 3);
    ptx_plan *plan;
    (void)state;
    desc.flags = PTX_CONV_BATCH_INVARIANT;
    for (desc.pass = PTX_CONV_WEIGHT_GRADIENT; desc.pass <= PTX_CONV_BIAS_GRADIENT; desc.pass++)
        assert_fails(ptx_conv_plan_for(&target, &desc, &plan), PTX_ERROR_INVALID,
                     "sums over the batch");
    desc.pass = PTX_CONV_FORWARD;
    desc.engine = "im2col";
    assert_fails(ptx_conv_plan_for(&target, &desc, &plan), PTX_ERROR_UNSUPPORTED,
                 "depend on its batch");
    desc.engine = NULL;
    desc.batch = INT32_MAX;
    assert_fails(ptx_conv_plan_for(&target, &desc, &plan), PTX_ERROR_UNSUPPORTED,
                 "batch is too large");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(only_the_flag_keeps_images_from_rounding_each_other),
        device_test(a_lone_image_sums_as_one_of_a_misaligned_batch),
        cmocka_unit_test(a_layer_has_one_tuned_engine_and_one_workspace_in_every_batch),
        cmocka_unit_test(what_cannot_be_invariant_is_refused),
    };
    const char *shard = argc > 1 ? argv[1] : NULL;
    ptx_handle *keeps_the_context = test_handle();
    int failed = run_shard(tests, COUNT_OF(tests), shard);
    failed += run_for_each_engine(an_engine_keeps_an_images_bits, shard);
    ptx_handle_destroy(keeps_the_context);
    return failed;
}
