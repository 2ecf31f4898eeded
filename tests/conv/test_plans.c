/* What planning promises: the same plan every time, and a kernel's name that determines its text.
 */
#include "conv/draw.h"

#include <stdlib.h>
#include <string.h>

enum { DRAWS = 100 };

static ptx_handle_info counts_of(ptx_handle *handle)
{
    ptx_handle_info info;
    assert_ok(ptx_handle_get_info(handle, &info, sizeof info));
    return info;
}

static uint64_t hash_of_text(const ptx_plan *plan, int index)
{
    char *text;
    assert_ok(ptx_plan_get_ptx(plan, index, &text));
    uint64_t hash = hash_bytes(HASH_START, text, strlen(text));
    free(text);
    return hash;
}

/* Destroys both. */
static void assert_same_plans(ptx_plan *first, ptx_plan *second)
{
    assert_string_equal(info_of(first).engine, info_of(second).engine);
    assert_string_equal(info_of(first).config, info_of(second).config);
    assert_int_equal(info_of(first).workspace_bytes, info_of(second).workspace_bytes);
    assert_int_equal(info_of(first).kernel_count, info_of(second).kernel_count);
    for (int i = 0; i < info_of(first).kernel_count; i++) {
        ptx_plan_kernel_info a = kernel_of(first, i), b = kernel_of(second, i);
        assert_string_equal(a.name, b.name);
        assert_string_equal(a.arguments, b.arguments);
        assert_memory_equal(a.launch, b.launch, offsetof(ptx_launch, flags));
        assert_int_equal(hash_of_text(first, i), hash_of_text(second, i));
    }
    ptx_plan_destroy(first);
    ptx_plan_destroy(second);
}

static void a_second_plan_generates_and_compiles_nothing(void **state)
{
    ptx_conv_desc desc = same_problem(2, 16, ptx_dims2(9, 9), 16, 3);
    struct ways ways = ways_of(*state, &desc);
    for (int i = 0; i < ways.count; i++) {
        ptx_plan *first, *second;
        uint64_t cold = counts_of(*state).cache_misses;
        assert_ok(ptx_conv_plan(*state, &ways.at[i], &first));
        ptx_handle_info warm = counts_of(*state);
        assert_true(warm.cache_misses > cold || i > 0);
        assert_ok(ptx_conv_plan(*state, &ways.at[i], &second));
        assert_int_equal(counts_of(*state).cache_misses, warm.cache_misses);
        assert_int_equal(counts_of(*state).cache_hits,
                         warm.cache_hits + info_of(first).kernel_count);
        assert_same_plans(first, second);
    }
}

static void a_plan_for_the_handles_target_is_the_handles_plan(void **state)
{
    struct dice dice = dice_for(0, __func__, 0);
    for (int i = 0; i < 8; i++) {
        ptx_conv_desc desc = draw_problem(&dice, 1);
        ptx_plan *loaded, *planned;
        assert_ok(ptx_conv_plan(*state, &desc, &loaded));
        assert_ok(ptx_conv_plan_for(ptx_handle_target(*state), &desc, &planned));
        assert_same_plans(loaded, planned);
    }
}

/* Another plan in between leaves other garbage on the stack, which padding in a spec would show. */
static void equal_targets_give_equal_plans(void **state)
{
    (void)state;
    struct dice dice = dice_for(0, __func__, 0);
    for (int i = 0; i < DRAWS; i++) {
        ptx_target target = target_of((int)PICK(&dice, 70, 80, 90, 90, 120)), copy = target;
        ptx_conv_desc desc = draw_problem(&dice, 8), other = draw_problem(&dice, 1);
        ptx_plan *first, *between, *second;
        assert_ok(ptx_conv_plan_for(&target, &desc, &first));
        assert_ok(ptx_conv_plan_for(&target, &other, &between));
        hash_of_text(between, 0);
        ptx_plan_destroy(between);
        assert_ok(ptx_conv_plan_for(&copy, &desc, &second));
        assert_same_plans(first, second);
    }
}

static void assert_first_candidate_is_taken(const ptx_target *target, ptx_conv_desc desc)
{
    ptx_candidate best;
    ptx_plan *chosen, *forced;
    int count;
    assert_ok(ptx_conv_candidates(target, &desc, &best, sizeof best, 1, &count));
    assert_ok(ptx_conv_plan_for(target, &desc, &chosen));
    desc.engine = best.engine;
    desc.config = best.config;
    assert_ok(ptx_conv_plan_for(target, &desc, &forced));
    assert_same_plans(chosen, forced);
}

static void a_plan_takes_the_first_candidate(void **state)
{
    (void)state;
    struct dice dice = dice_for(0, __func__, 0);
    for (int i = 0; i < DRAWS / 2; i++) {
        ptx_target target = target_of((int)PICK(&dice, 75, 80, 90, 90));
        ptx_conv_pass pass = (ptx_conv_pass)PICK(&dice, PTX_CONV_FORWARD, PTX_CONV_FORWARD,
                                                 PTX_CONV_DATA_GRADIENT, PTX_CONV_WEIGHT_GRADIENT);
        assert_first_candidate_is_taken(&target, draw_for_pass(&dice, 8, pass));
    }
}

/* The limit rules out the winner of all engines, but not the chosen engine's own. */
static void a_plan_takes_the_first_candidate_under_a_workspace_limit(void **state)
{
    (void)state;
    ptx_target target = target_of(90);
    ptx_conv_desc desc = same_problem(3, 256, ptx_dims2(21, 248), 128, 7);
    desc.dtype = PTX_BF16;
    desc.layout = PTX_NCHW;
    desc.pass = PTX_CONV_WEIGHT_GRADIENT;
    desc.workspace_limit = 3000000;
    assert_first_candidate_is_taken(&target, desc);
}

static void every_problem_plans_within_any_workspace_limit(void **state)
{
    (void)state;
    struct dice dice = dice_for(0, __func__, 0);
    for (int i = 0; i < 5 * DRAWS; i++) {
        ptx_target target = target_of((int)PICK(&dice, 70, 80, 90, 90));
        ptx_conv_desc desc = draw_problem(&dice, PICK(&dice, 1, 8));
        desc.workspace_limit = (uint64_t)PICK(&dice, 0, 0, 1 << 12, 1 << 16, 1 << 20);
        ptx_plan *plan;
        assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
        assert_in_range(info_of(plan).workspace_bytes, 0, desc.workspace_limit);
        ptx_plan_destroy(plan);
    }
}

/* The kernels seen so far, by hashes of their names and of their text. */
struct census {
    int count;
    struct {
        uint64_t name, text;
    } seen[2048];
};

static void count_kernels(struct census *census, const ptx_conv_desc *desc)
{
    ptx_target target = target_of(90);
    ptx_plan *plan;
    assert_ok(ptx_conv_plan_for(&target, desc, &plan));
    for (int i = 0; i < info_of(plan).kernel_count; i++) {
        const char *name = kernel_of(plan, i).name;
        assert_true(census->count < COUNT_OF(census->seen));
        census->seen[census->count].name = hash_bytes(HASH_START, name, strlen(name));
        census->seen[census->count].text = hash_of_text(plan, i);
        int first = 0;
        while (census->seen[first].name != census->seen[census->count].name)
            first++;
        if (census->seen[first].text != census->seen[census->count].text)
            fail_msg("%s names two texts", name);
        census->count += first == census->count;
    }
    ptx_plan_destroy(plan);
}

static void many_sizes_share_few_run_time_kernels(void **state)
{
    (void)state;
    enum { SIZES = 60 };
    for (int i = 0; i < 8; i++) {
        struct census census = {0};
        for (int size = 0; size < SIZES; size++) {
            ptx_dims in = ptx_dims2(200 + 3 * size, 240 + 8 * size);
            ptx_conv_desc desc = same_problem(4 + size % 3, 64, in, 64, 3);
            desc.groups = i & 1 ? 64 : 1;
            desc.layout = i & 2 ? PTX_NHWC : PTX_NCHW;
            desc.dtype = i & 4 ? PTX_F16 : PTX_F32;
            count_kernels(&census, &desc);
        }
        assert_in_range(census.count, 1, SIZES / 2);
    }
}

/* Its rows are whole at some widths, and cut into strips at others. */
static void a_patch_kernel_serves_every_width(void **state)
{
    (void)state;
    ptx_target target = target_of(90);
    struct census census = {0};
    int cut = 0, sizes = 0;
    for (int width = 66; width < 600; width += 38, sizes++) {
        ptx_conv_desc desc = same_problem(64, 128, ptx_dims2(200, width), 128, 3);
        desc.dtype = PTX_F16;
        desc.layout = PTX_NHWC;
        desc.engine = "patch_wgmma";
        count_kernels(&census, &desc);
        ptx_plan *plan;
        assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
        cut += !strstr(info_of(plan).config, "strip 0");
        ptx_plan_destroy(plan);
    }
    assert_in_range(cut, 1, sizes - 1);
    assert_int_equal(census.count, 1);
}

/* Around these sizes a rung's winner needs a second wave. */
static void a_shared_kernel_is_never_far_behind_the_best_candidate(void **state)
{
    (void)state;
    ptx_target target = target_of(90);
    for (int height = 24; height < 40; height++) {
        ptx_conv_desc desc = same_problem(8, 128, ptx_dims2(height, 34), 128, 3);
        desc.dtype = PTX_BF16;
        desc.layout = PTX_NHWC;
        ptx_candidate best[2];
        int count;
        assert_ok(ptx_conv_candidates(&target, &desc, best, sizeof *best, 2, &count));
        assert_true(best[0].estimate_us < 1.35 * best[1].estimate_us);
    }
}

static void an_aligned_input_keeps_its_wide_loads_beside_a_ragged_output(void **state)
{
    (void)state;
    ptx_target target = target_of(90);
    ptx_conv_desc desc = same_problem(64, 64, ptx_dims2(200, 200), 64, 3);
    desc.pad_hi = ptx_dims2(0, 0);
    desc.groups = 64;
    desc.dtype = PTX_F16;
    desc.layout = PTX_NCHW;
    desc.engine = "depthwise_tiled";
    ptx_plan *plan;
    assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
    assert_null(strstr(info_of(plan).config, "vector 1"));
    ptx_plan_destroy(plan);
}

/* Odd rows start at every phase of a vector, and the stores of a shared kernel follow it. */
static void shared_kernels_store_odd_signals_at_any_phase(void **state)
{
    if (ptx_handle_target(*state)->sm < 80)
        skip();
    for (int length = 1101; length < 1133; length += 2) {
        ptx_conv_desc desc = same_problem(2, 2, ptx_dims1(length), 10, 3);
        desc.dtype = PTX_F16;
        desc.layout = PTX_NCHW;
        desc.engine = length < 1117 ? "thin_gather" : "thin_matrix";
        assert_right(*state, &desc, CHECK_SMALL_INTEGERS);
    }
}

enum { CHANGES = 32 };

static ptx_conv_desc change_field(ptx_conv_desc d, int field)
{
    /* clang-format off */
    switch (field) {
    case 1:  d.batch = 3; break;
    case 2:  d.in_channels = 32; break;
    case 3:  d.out_channels = 32; break;
    case 4:  d.groups = 2; break;
    case 5:  d.in = ptx_dims2(7, 8); break;
    case 6:  d.filter = ptx_dims2(3, 2); break;
    case 7:  d.stride = ptx_dims2(1, 2); break;
    case 8:  d.dilation = ptx_dims2(2, 1); break;
    case 9:  d.pad_lo = ptx_dims2(1, 0); break;
    case 10: d.pad_hi = ptx_dims2(2, 1); break;
    case 11: d.dtype = PTX_BF16; break;
    case 12: d.out_dtype = PTX_F32; break;
    case 13: d.alignment = 2; break;
    case 14: d.flags |= PTX_CONV_BIAS; break;
    case 15: d.x_strides = (ptx_strides){4, {2048, 1, 256, 24}}; break;
    case 16: d.w_strides = (ptx_strides){4, {144, 9, 1, 3}}; break;
    case 17: d.y_strides = (ptx_strides){4, {2048, 1, 256, 24}}; break;
    case 18: d.layout = PTX_NCHW + PTX_NHWC - d.layout; break;
    case 19: d.pass = PTX_CONV_DATA_GRADIENT; break;
    case 20: d.pass = PTX_CONV_WEIGHT_GRADIENT; break;
    case 21: d.pad_mode = PTX_PAD_REFLECT; break;
    case 22: d.pad_mode = PTX_PAD_CIRCULAR; break;
    case 23: d.flags |= PTX_CONV_TRANSPOSED; break;
    case 24: d.flags |= PTX_CONV_SCALE; break;
    case 25: d.flags |= PTX_CONV_SCALE; d.bias_dtype = PTX_F32; break;
    case 26: d.activation = PTX_ACT_LEAKY_RELU; break;
    case 27: d.activation = PTX_ACT_LEAKY_RELU; d.negative_slope = 0.5; break;
    case 28: d.activation = PTX_ACT_RELU; d.flags |= PTX_CONV_RESIDUAL; break;
    case 29: d.activation = PTX_ACT_RELU;
             d.flags |= PTX_CONV_RESIDUAL | PTX_CONV_RESIDUAL_LAST; break;
    case 30: d.activation = PTX_ACT_RELU; d.flags |= PTX_CONV_RESIDUAL;
             d.residual_strides = (ptx_strides){4, {16, 1, 0, 0}}; break;
    case 31: d.epilogue = check_custom_epilogue; break;
    default: break;
    }
    /* clang-format on */
    return d;
}

static ptx_conv_desc base_problem(int64_t groups)
{
    ptx_conv_desc desc = same_problem(2, 16, ptx_dims2(6, 8), 16, 3);
    desc.groups = groups;
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    return desc;
}

static void after_a_change_of_any_field_a_warm_cache_gives_the_right_result(void **state)
{
    for (int i = 0; i < 2 * CHANGES; i++) {
        ptx_conv_desc desc = change_field(base_problem(i % 2 ? 16 : 1), i / 2);
        assert_right(*state, &desc, CHECK_SMALL_INTEGERS);
    }
}

static void after_a_change_of_any_field_equal_names_mean_equal_text(void **state)
{
    ptx_target target = target_of(90);
    struct census census = {0};
    for (int groups = 1; groups <= 16; groups *= 4) {
        ptx_conv_desc desc = base_problem(groups);
        struct ways ways = ways_of(*state, &desc);
        for (int i = 0; i < ways.count * CHANGES; i++) {
            desc = change_field(ways.at[i / CHANGES], i % CHANGES);
            if (desc.pass == PTX_CONV_WEIGHT_GRADIENT)
                desc.engine = NULL; /* it has other engines */
            ptx_dims out;
            if (ptx_conv_output_size(&desc, &out) == PTX_OK && count_candidates(&target, &desc))
                count_kernels(&census, &desc);
        }
    }
    assert_true(census.count > CHANGES);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(a_second_plan_generates_and_compiles_nothing),
        device_test(after_a_change_of_any_field_a_warm_cache_gives_the_right_result),
        device_test(a_plan_for_the_handles_target_is_the_handles_plan),
        cmocka_unit_test(equal_targets_give_equal_plans),
        cmocka_unit_test(a_plan_takes_the_first_candidate),
        cmocka_unit_test(a_plan_takes_the_first_candidate_under_a_workspace_limit),
        cmocka_unit_test(every_problem_plans_within_any_workspace_limit),
        cmocka_unit_test(many_sizes_share_few_run_time_kernels),
        cmocka_unit_test(a_patch_kernel_serves_every_width),
        cmocka_unit_test(a_shared_kernel_is_never_far_behind_the_best_candidate),
        cmocka_unit_test(an_aligned_input_keeps_its_wide_loads_beside_a_ragged_output),
        device_test(shared_kernels_store_odd_signals_at_any_phase),
        device_test(after_a_change_of_any_field_equal_names_mean_equal_text),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
