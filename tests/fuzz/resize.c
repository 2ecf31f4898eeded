/* A resize's descriptor is refused, or else it plans, and so does each of its candidates. */
#include "fuzz/descriptor.h"

enum { CANDIDATES = 256 };

static ptx_resize_desc take_problem(struct bytes *in)
{
    ptx_resize_desc desc = ptx_resize_defaults();
    int64_t rank = (take_byte(in) + 1) % 3 + 1;
    desc.pass = take_choice(in, PTX_RESIZE_GRADIENT + 1);
    desc.flags = take_choice(in, 2 * PTX_RESIZE_SPECIALIZE);
    desc.mode = take_choice(in, PTX_RESIZE_CUBIC + 1);
    desc.coordinates = take_choice(in, PTX_RESIZE_ALIGN_CORNERS + 1);
    desc.rounding = take_choice(in, PTX_RESIZE_ROUND_PREFER_CEIL + 1);
    desc.dtype = take_type(in);
    desc.layout = take_choice(in, PTX_NHWC + 1);
    desc.batch = take_number(in, 2);
    desc.channels = take_number(in, 8);
    desc.out_batch = take_number(in, -1);
    desc.out_channels = take_number(in, -1);
    desc.in = take_dims(in, rank, 32);
    desc.in.rank = rank;
    for (int i = 0; i < 3; i++)
        desc.scales[i] = take_real(in, 0);
    desc.out = take_dims(in, rank, desc.scales[0] ? -1 : 64);
    desc.cubic_a = take_real(in, desc.cubic_a);
    desc.alignment = (uint32_t)take_number(in, desc.alignment);
    desc.x_strides = take_strides(in, rank);
    desc.y_strides = take_strides(in, rank);
    return desc;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static ptx_candidate candidates[CANDIDATES];
    struct bytes in = {data, data + size};
    int wanted = take_byte(&in), count;
    ptx_resize_desc desc = take_problem(&in);
    ptx_target target = take_target(&in);
    ptx_status status =
        ptx_resize_candidates(&target, &desc, candidates, sizeof *candidates, CANDIDATES, &count);
    if (status != PTX_OK) {
        PROMISE(status == PTX_ERROR_INVALID || status == PTX_ERROR_UNSUPPORTED);
        return 0;
    }
    if (wanted && count) {
        desc.engine = candidates[wanted % count].engine;
        desc.config = candidates[wanted % count].config;
    }
    ptx_plan *plan;
    status = ptx_resize_plan_for(&target, &desc, &plan);
    PROMISE(status == PTX_OK || (status == PTX_ERROR_UNSUPPORTED && target.language));
    if (status == PTX_OK)
        judge_and_destroy(plan, &target);
    return 0;
}
