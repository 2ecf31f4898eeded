/* Tensor maps: a copy through one moves the right box, and each broken rule is named. */
#include "base/util.h"
#include "driver/fixture.h"

enum { WIDTH = 16, HEIGHT = 6, BOX_WIDTH = 8, BOX_HEIGHT = 4, BOX = BOX_WIDTH * BOX_HEIGHT };
enum { LEFT = 12, TOP = 1 };

static int open_hopper(void **state)
{
    *state = test_handle_for(90);
    return 0;
}

static ptx_handle *hopper_or_skip(void **state)
{
    if (!*state)
        skip();
    return *state;
}

static ptx_tensor_map_desc tiled(void)
{
    ptx_tensor_map_desc desc;
    ptx_tensor_map_desc_init(&desc, sizeof desc);
    desc.type = PTX_U32;
    desc.rank = 2;
    desc.extent[0] = WIDTH;
    desc.extent[1] = HEIGHT;
    desc.pitch[1] = WIDTH * sizeof(uint32_t);
    desc.box[0] = BOX_WIDTH;
    desc.box[1] = BOX_HEIGHT;
    return desc;
}

static ptx_tensor_map_desc im2col(void)
{
    ptx_tensor_map_desc desc = tiled();
    desc.rank = 4;
    desc.extent[2] = desc.extent[3] = 1;
    desc.pitch[2] = desc.pitch[3] = HEIGHT * desc.pitch[1];
    desc.pixels = 32;
    return desc;
}

static void build_copy_box(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_tma_box box = {ptx_param_tensor_map(b, 0, "map"), 2, .at = {ptx_s32(LEFT), ptx_s32(TOP)}};
    ptx_ptr out = ptx_param_ptr(b, 1, "out", PTX_U32);
    ptx_ptr tile = ptx_shared_dynamic(b, PTX_U32);
    ptx_ptr barrier = ptx_as(ptx_at(b, tile, ptx_int(BOX)), PTX_U64);
    ptx_mbarrier_init(b, barrier, 1);
    ptx_mbarrier_init_fence(b);
    ptx_barrier(b);
    ptx_mbarrier_expect(b, barrier, ptx_u32(BOX * sizeof(uint32_t)));
    ptx_tma_load(b, tile, &box, barrier);
    ptx_mbarrier_wait(b, barrier, ptx_u32(0));
    for (int i = 0; i < BOX; i++)
        ptx_store(b, ptx_at(b, out, ptx_int(i)), ptx_load(b, ptx_at(b, tile, ptx_int(i))));
}

static void copy_box_in_place(ptx_handle *handle, void *tensor)
{
    ptx_tensor_map_desc desc = tiled();
    ptx_tensor_map map;
    ptx_kernel *kernel;
    ptx_launch launch = ptx_launch_1d(1, 1);
    launch.shared_bytes = BOX * sizeof(uint32_t) + sizeof(uint64_t);
    ptx_arg args[] = {{PTX_NO_TYPE, &map}, {PTX_U64, &tensor}};
    assert_ok(ptx_tensor_map_encode(handle, &desc, tensor, &map));
    assert_ok(ptx_kernel_get(handle, "copy_box", build_copy_box, NULL, &kernel));
    assert_ok(ptx_kernel_launch(kernel, &launch, args, COUNT_OF(args), NULL));
    ptx_kernel_release(kernel);
}

static void a_box_over_the_edge_is_filled_with_zeros(void **state)
{
    ptx_handle *handle = hopper_or_skip(state);
    uint32_t values[WIDTH * HEIGHT], box[BOX];
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = i;
    void *tensor;
    assert_ok(ptx_device_alloc(handle, sizeof values, &tensor));
    assert_ok(ptx_device_upload(handle, tensor, values, sizeof values, NULL));
    copy_box_in_place(handle, tensor);
    assert_ok(ptx_device_download(handle, box, tensor, sizeof box, NULL));
    for (int i = 0; i < BOX; i++) {
        int x = LEFT + i % BOX_WIDTH, y = TOP + i / BOX_WIDTH;
        assert_int_equal(box[i], x < WIDTH ? y * WIDTH + x : 0);
    }
    assert_ok(ptx_device_free(handle, tensor));
}

static ptx_status encode(ptx_handle *handle, const ptx_tensor_map_desc *desc, int offset)
{
    void *tensor;
    ptx_tensor_map map;
    assert_ok(ptx_device_alloc(handle, 4096, &tensor));
    ptx_status status = ptx_tensor_map_encode(handle, desc, (char *)tensor + offset, &map);
    assert_ok(ptx_device_free(handle, tensor));
    return status;
}

#define assert_refused(handle, start, field, value, part)                                          \
    do {                                                                                           \
        ptx_tensor_map_desc changed = start;                                                       \
        changed.field = value;                                                                     \
        assert_fails(encode(handle, &changed, 0), PTX_ERROR_INVALID, part);                        \
    } while (0)

static void a_tiled_map_names_the_broken_rule(void **state)
{
    ptx_handle *handle = hopper_or_skip(state);
    ptx_tensor_map_desc desc = tiled();
    desc.swizzle = 32;
    assert_ok(encode(handle, &desc, 16));
    assert_fails(encode(handle, &desc, 8), PTX_ERROR_INVALID, "aligned to 16");
    assert_refused(handle, desc, type, PTX_PRED, "type is 1");
    assert_refused(handle, desc, rank, 6, "rank is 6");
    assert_refused(handle, desc, swizzle, 16, "swizzle is 16");
    assert_refused(handle, desc, l2_line, 32, "l2_line is 32");
    assert_refused(handle, desc, extent[1], 0, "extent[1] is 0");
    assert_refused(handle, desc, pitch[1], 72, "pitch[1] is 72");
    assert_refused(handle, desc, pitch[1], UINT64_C(1) << 40, "pitch[1] is 1099511627776");
    assert_refused(handle, desc, box[1], 257, "box[1] is 257");
    assert_refused(handle, desc, box[0], 6, "box[0] spans 24 bytes");
    assert_refused(handle, desc, box[0], 16, "box[0] spans 64 bytes");
    assert_refused(handle, desc, step[1], 9, "step[1] is 9");
}

static void an_im2col_map_names_the_broken_rule(void **state)
{
    ptx_handle *handle = hopper_or_skip(state);
    ptx_tensor_map_desc desc = im2col();
    desc.lower[0] = -128;
    desc.upper[1] = 127;
    assert_ok(encode(handle, &desc, 0));
    assert_refused(handle, desc, rank, 2, "rank is 2; it must be 3 to 5");
    assert_refused(handle, desc, pixels, 1025, "pixels is 1025");
    assert_refused(handle, desc, lower[0], -129, "lower[0] is -129");
    assert_refused(handle, desc, upper[1], 128, "upper[1] is 128");
}

static void a_map_needs_sm_90(void **state)
{
    (void)state;
    ptx_handle *handle = test_handle_for(70);
    ptx_tensor_map_desc desc = tiled();
    assert_fails(encode(handle, &desc, 0), PTX_ERROR_UNSUPPORTED, "needs sm_90");
    ptx_handle_destroy(handle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_box_over_the_edge_is_filled_with_zeros),
        cmocka_unit_test(a_tiled_map_names_the_broken_rule),
        cmocka_unit_test(an_im2col_map_names_the_broken_rule),
        cmocka_unit_test(a_map_needs_sm_90),
    };
    return cmocka_run_group_tests(tests, open_hopper, close_handle);
}
