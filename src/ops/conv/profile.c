#include "ops/conv/profile.h"

#include "base/error.h"
#include "base/util.h"
#include "ops/conv/selection.h"

#include <inttypes.h>

_Static_assert(sizeof(struct conv_request) <= sizeof(struct any_request), "a request must fit");

enum { NO_USUAL = 0 };

static void list_tensors(const struct conv_problem *p, struct view tensors[ROLE_COUNT])
{
    const struct epilogue *e = &p->epilogue;
    tensors[p->x.place.role] = p->x;
    tensors[p->y.place.role] = p->y;
    tensors[p->w.place.role] = p->w;
    struct view terms = {.type = e->terms_type,
                         .extent = {1, conv_result(p)->extent[AXIS_C], 1, 1, 1},
                         .stride = {[AXIS_C] = 1}};
    if (e->has_scale)
        tensors[ROLE_SCALE] = terms;
    if (e->has_bias)
        tensors[ROLE_BIAS] = terms;
    if (e->residual)
        tensors[ROLE_RESIDUAL] = p->fusion.residual;
}

static void add_geometry(struct profile *profile, const ptx_conv_desc *desc, ptx_pad_mode pad_mode)
{
    int rank = (int)desc->in.rank;
    profile_add(profile, " n=%" PRId64 " c=%" PRId64, desc->batch, desc->in_channels);
    profile_add_dims(profile, "in", desc->in, rank, NO_USUAL);
    profile_add(profile, " k=%" PRId64, desc->out_channels);
    profile_add_dims(profile, "filter", desc->filter, rank, NO_USUAL);
    profile_add_dims(profile, "stride", desc->stride, rank, 1);
    profile_add_dims(profile, "dilation", desc->dilation, rank, 1);
    profile_add_dims(profile, "pad_lo", desc->pad_lo, rank, 0);
    profile_add_dims(profile, "pad_hi", desc->pad_hi, rank, 0);
    profile_add_dims(profile, "output_padding", desc->output_padding, rank, 0);
    if (pad_mode != PTX_PAD_ZEROS)
        profile_add(profile, " pad_mode=%s", ptx_pad_mode_name((int)pad_mode));
    if (desc->groups != 1)
        profile_add(profile, " groups=%" PRId64, desc->groups);
}

static void add_flags(struct profile *profile, uint32_t flags)
{
    static const struct {
        uint32_t flag;
        const char *word;
    } words[] = {{PTX_CONV_TRANSPOSED, "transposed"},
                 {PTX_CONV_SCALE, "channel_scale"},
                 {PTX_CONV_BIAS, "bias"},
                 {PTX_CONV_RESIDUAL, "residual"},
                 {PTX_CONV_RESIDUAL_LAST, "residual_last"}};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (flags & words[i].flag)
            profile_add(profile, " %s", words[i].word);
}

static void add_types(struct profile *profile, const ptx_conv_desc *desc)
{
    ptx_type result = profile->tensors[ROLE_Y].type;
    profile_add(profile, " dtype=%s", ptx_type_name(desc->dtype));
    if (result != profile->tensors[ROLE_X].type)
        profile_add(profile, " out_dtype=%s", ptx_type_name(result));
}

static void add_limits(struct profile *profile, const ptx_conv_desc *desc)
{
    if (desc->flags & PTX_CONV_STRICT)
        profile_add(profile, " strict");
    if (desc->algorithm)
        profile_add(profile, " algo=%s", ptx_conv_algorithm_name((int)desc->algorithm));
    if (desc->engine)
        profile_add(profile, " engine=%.64s", desc->engine);
    if (desc->workspace_limit != UINT64_MAX)
        profile_add(profile, " workspace_limit=%" PRIu64, desc->workspace_limit);
}

/* Winners differ from batch to batch, and so would the bits of a batch-invariant problem. */
void conv_profile(const void *any_request, struct profile *profile)
{
    const struct conv_request *request = any_request;
    const ptx_conv_desc *desc = &request->desc;
    profile->is_tunable =
        desc->batch && desc->config == -1 && !(desc->flags & PTX_CONV_BATCH_INVARIANT);
    profile->math = request->problem.math;
    list_tensors(&request->problem, profile->tensors);
    profile_add(profile, "conv pass=%s", ptx_conv_pass_name((int)desc->pass));
    add_geometry(profile, desc, request->problem.pad_mode);
    add_flags(profile, desc->flags);
    if (desc->activation)
        profile_add(profile, " act=%s", ptx_activation_name((int)desc->activation));
    add_types(profile, desc);
    profile_add_storage(profile);
    add_limits(profile, desc);
}

static void hand_to_referee(ptx_conv_desc *desc, ptx_conv_pass pass)
{
    static const char *const referees[] = {"general", "dgrad_general", "wgrad_general", "bgrad"};
    desc->engine = referees[pass];
    desc->algorithm = PTX_CONV_AUTO;
    desc->workspace_limit = UINT64_MAX;
}

ptx_status conv_vary(const void *any_request, struct variation variation, void *any_varied)
{
    struct conv_request *varied = any_varied;
    *varied = *(const struct conv_request *)any_request;
    ptx_conv_desc *desc = &varied->desc;
    desc->flags &= ~(uint32_t)PTX_CONV_SPECIALIZE;
    desc->flags |= variation.specialize ? PTX_CONV_SPECIALIZE : 0;
    desc->engine = desc->engine ? desc->engine : variation.engine;
    if (variation.purpose != FOR_CALLER)
        desc->epilogue = NULL;
    if (variation.purpose == FOR_REFEREE)
        hand_to_referee(desc, varied->problem.pass);
    return conv_lower_request(varied);
}
