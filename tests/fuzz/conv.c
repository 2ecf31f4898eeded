/* A convolution's descriptor is refused as invalid, or else it plans. With PTXGEN_LOG set, each is
 * printed. */
#include "conv/problems.h"
#include "fuzz/descriptor.h"
#include "ops/conv/engine.h"

#include <stdio.h>
#include <stdlib.h>

static void take_shape(struct bytes *in, ptx_conv_desc *desc)
{
    int64_t rank = (take_byte(in) + 1) % 3 + 1;
    desc->batch = take_number(in, 2);
    desc->groups = take_number(in, 1);
    uint64_t times = take_byte(in) < 240 ? (uint64_t)desc->groups : 1;
    int64_t channels = desc->groups > 1 ? 1 : 64;
    desc->in_channels = (int64_t)(times * (uint64_t)take_number(in, channels));
    desc->out_channels = (int64_t)(times * (uint64_t)take_number(in, channels));
    desc->in = take_dims(in, rank, 32);
    desc->in.rank = rank;
    desc->filter = take_dims(in, rank, 3);
    desc->stride = take_dims(in, rank, 1);
    desc->dilation = take_dims(in, rank, 1);
    desc->pad_lo = take_dims(in, rank, 0);
    desc->pad_hi = take_dims(in, rank, 0);
    desc->output_padding = take_dims(in, rank, 0);
    desc->x_strides = take_strides(in, rank);
    desc->w_strides = take_strides(in, rank);
    desc->y_strides = take_strides(in, rank);
    desc->residual_strides = take_strides(in, rank);
}

static ptx_conv_desc take_problem(struct bytes *in)
{
    ptx_conv_desc desc = ptx_conv_defaults();
    desc.pass = take_choice(in, PTX_CONV_BIAS_GRADIENT + 1);
    desc.flags = take_byte(in);
    desc.dtype = take_type(in);
    desc.layout = take_choice(in, PTX_NHWC + 1);
    desc.pad_mode = take_choice(in, PTX_PAD_CIRCULAR + 1);
    take_shape(in, &desc);
    desc.out_dtype = take_choice(in, 2) * PTX_F32;
    desc.bias_dtype = take_choice(in, 2) * PTX_F32;
    desc.alignment = (uint32_t)take_number(in, desc.alignment);
    desc.workspace_limit = (uint64_t)take_number(in, -1);
    desc.activation = take_choice(in, PTX_ACT_GELU_TANH + 1);
    desc.negative_slope = take_real(in, desc.negative_slope);
    desc.epilogue = take_byte(in) % 4 == 1 ? check_custom_epilogue : NULL;
    return desc;
}

/* Half of the time, forces an engine of the pass. Such plans are also the quickest to make. */
static void take_forcing(struct bytes *in, ptx_conv_desc *desc)
{
    const struct conv_engine *const *tables[] = {conv_engines, dgrad_engines, wgrad_engines,
                                                 bgrad_engines};
    const struct conv_engine *const *engines = tables[desc->pass % COUNT_OF(tables)];
    int way = take_byte(in) % 8, which = take_byte(in), config = take_byte(in), count = 1;
    if (way == 1 && desc->pass == PTX_CONV_DATA_GRADIENT)
        engines = conv_engines;
    while (engines[count])
        count++;
    desc->algorithm = way == 2 ? (uint32_t)which % 8 : PTX_CONV_AUTO;
    desc->engine = way % 2 ? engines[which % count]->name : NULL;
    desc->config = way % 2 && config > 128 ? config % 16 : -1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes in = {data, data + size};
    ptx_conv_desc desc = take_problem(&in);
    ptx_target target = take_target(&in);
    take_forcing(&in, &desc);
    if (getenv("PTXGEN_LOG")) {
        print_command("emit", &desc, target.sm);
        fprintf(stderr, "\n%d SMs, %d of %d shared bytes, %d GB/s, language %u\n", target.sm_count,
                target.shared_per_block, target.shared_per_sm, target.gigabytes_per_s,
                target.language);
    }
    ptx_plan *plan;
    ptx_status status = ptx_conv_plan_for(&target, &desc, &plan);
    if (status == PTX_OK) {
        PROMISE(info_of(plan).workspace_bytes <= desc.workspace_limit);
        judge_and_destroy(plan, &target);
    } else if (status != PTX_ERROR_INVALID) {
        PROMISE(status == PTX_ERROR_UNSUPPORTED);
        PROMISE(target.language || desc.engine || desc.algorithm ||
                desc.flags & PTX_CONV_BATCH_INVARIANT);
    }
    return 0;
}
