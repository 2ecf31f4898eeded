#include "ops/conv/epilogue.h"

#include "base/util.h"
#include "ops/conv/problem.h"
#include "ptxgen/formula.h"

static ptx_type working_type(const struct epilogue *epilogue)
{
    return sum_type(epilogue->type);
}

/* The terms as memory holds them. Widening them is what waits for the loads. */
static struct channel_terms load_terms(ptx_builder *b, const struct signature *args,
                                       const struct epilogue *epilogue, ptx_val channel,
                                       ptx_val valid)
{
    struct channel_terms terms = {0};
    ptx_val zero = ptx_zero(epilogue->terms_type);
    if (epilogue->term_period)
        channel = ptx_rem(b, channel, ptx_int(epilogue->term_period));
    if (epilogue->has_scale)
        terms.scale = ptx_load_or(b, valid, ptx_at(b, arg_buffer(b, args, "scale"), channel), zero);
    if (epilogue->has_bias)
        terms.bias = ptx_load_or(b, valid, ptx_at(b, arg_buffer(b, args, "bias"), channel), zero);
    return terms;
}

static struct channel_terms widen_terms(ptx_builder *b, const struct epilogue *epilogue,
                                        struct channel_terms terms)
{
    if (epilogue->has_scale)
        terms.scale = ptx_convert(b, terms.scale, working_type(epilogue));
    if (epilogue->has_bias)
        terms.bias = ptx_convert(b, terms.bias, working_type(epilogue));
    return terms;
}

struct channel_terms epilogue_channel(ptx_builder *b, const struct signature *args,
                                      const struct epilogue *epilogue, ptx_val channel,
                                      ptx_val valid)
{
    return widen_terms(b, epilogue, load_terms(b, args, epilogue, channel, valid));
}

int term_table_bytes(const struct epilogue *epilogue, int channels)
{
    int bytes = channels * channel_term_count(epilogue) * ptx_type_size(working_type(epilogue));
    return (int)round_up(bytes, VECTOR_BYTES);
}

static ptx_ptr table_entry(ptx_builder *b, const struct epilogue *epilogue, struct term_table table,
                           ptx_val index)
{
    return ptx_at(b, ptx_as(shared_bytes(b, table.offset), working_type(epilogue)),
                  ptx_mul(b, index, ptx_int(channel_term_count(epilogue))));
}

static ptx_val is_channel(ptx_builder *b, const struct signature *args, ptx_val channel)
{
    return ptx_lt(b, channel, arg_value(b, args, "term_channels"));
}

struct channel_terms fetch_terms(ptx_builder *b, const struct signature *args,
                                 const struct epilogue *epilogue, struct term_table table,
                                 ptx_val wanted)
{
    if (!channel_term_count(epilogue))
        return (struct channel_terms){0};
    ptx_val thread = ptx_thread_id(b, 0), channel = ptx_add(b, table.first, thread);
    wanted = ptx_and(b, wanted, ptx_lt(b, thread, ptx_int(table.channels)));
    return load_terms(b, args, epilogue, channel, ptx_and(b, wanted, is_channel(b, args, channel)));
}

static void store_entry(ptx_builder *b, const struct epilogue *epilogue, struct term_table table,
                        ptx_val index, struct channel_terms terms)
{
    ptx_val entry[] = {epilogue->has_scale ? terms.scale : terms.bias, terms.bias};
    ptx_store_if(b, ptx_lt(b, index, ptx_int(table.channels)),
                 table_entry(b, epilogue, table, index),
                 ptx_pack(b, entry, channel_term_count(epilogue)));
}

/* Each thread has fetched one entry. Any beyond those are loaded now. */
void fill_term_table(ptx_builder *b, const struct signature *args, const struct epilogue *epilogue,
                     struct term_table table, struct channel_terms fetched)
{
    if (!channel_term_count(epilogue))
        return;
    ptx_val index = ptx_thread_id(b, 0), threads = ptx_int(table.threads);
    store_entry(b, epilogue, table, index, widen_terms(b, epilogue, fetched));
    if (table.channels <= table.threads)
        return;
    ptx_for(b, &index, ptx_add(b, index, threads), ptx_int(table.channels), threads);
    ptx_val channel = ptx_add(b, table.first, index);
    store_entry(b, epilogue, table, index,
                epilogue_channel(b, args, epilogue, channel, is_channel(b, args, channel)));
    ptx_end_for(b);
}

void read_term_table(ptx_builder *b, const struct epilogue *epilogue, struct term_table table,
                     ptx_val index, int count, struct channel_terms *terms)
{
    int each = channel_term_count(epilogue);
    int lanes =
        (int)min64((int64_t)count * each, VECTOR_BYTES / ptx_type_size(working_type(epilogue)));
    for (int i = 0; i < count * each; i++) {
        ptx_ptr from = ptx_at(b, table_entry(b, epilogue, table, index), ptx_int(i - i % lanes));
        struct channel_terms *own = &terms[i / each];
        *(epilogue->has_scale && i % each == 0 ? &own->scale : &own->bias) =
            ptx_lane(b, ptx_load_vec(b, from, lanes), i % lanes);
    }
}

struct outputs outputs_of(const ptx_val *sums, int count)
{
    struct outputs outputs = {count};
    for (int i = 0; i < count; i++)
        outputs.sums[i] = sums[i];
    return outputs;
}

ptx_ptr twin_of(ptx_builder *b, const struct signature *args, ptx_ptr result)
{
    return same_steps_from(b, result, arg_buffer(b, args, "twin"));
}

ptx_val epilogue_twin(ptx_builder *b, const struct signature *args, const struct epilogue *epilogue,
                      ptx_ptr result, ptx_val exists, int count)
{
    if (!has_twin(epilogue))
        return (ptx_val){0};
    return ptx_load_or(b, exists, twin_of(b, args, result),
                       ptx_zero(ptx_vec(epilogue->type, count)));
}

static ptx_val apply_terms(ptx_builder *b, const struct epilogue *epilogue,
                           const struct outputs *outputs, int i)
{
    ptx_val sum = outputs->sums[i];
    if (!channel_term_count(epilogue))
        return sum;
    const struct channel_terms *terms = &outputs->terms[outputs->axis == AXIS_C ? i : 0];
    if (!epilogue->has_scale)
        return ptx_add(b, sum, terms->bias);
    return epilogue->has_bias ? ptx_fma(b, sum, terms->scale, terms->bias)
                              : ptx_mul(b, sum, terms->scale);
}

static struct site site_of(ptx_builder *b, const struct signature *args,
                           const struct outputs *outputs, int i)
{
    ptx_val at[AXES];
    for (int axis = 0; axis < AXES; axis++)
        at[axis] = ptx_add(b, outputs->at[axis], ptx_int(axis == outputs->axis ? i : 0));
    return locate_site(b, args, at);
}

static ptx_val residual_of(ptx_builder *b, const struct signature *args,
                           const struct epilogue *epilogue, const struct outputs *outputs, int i)
{
    if (has_twin(epilogue))
        return ptx_convert(b, ptx_lane(b, outputs->twin, i), working_type(epilogue));
    struct tensor residual = arg_tensor(b, args, "residual");
    ptx_ptr own = tensor_at(b, &residual, site_of(b, args, outputs, i).at);
    return ptx_convert(b, ptx_load(b, own), working_type(epilogue));
}

static bool ends_with_activation(const struct epilogue *epilogue)
{
    return !epilogue->residual_last && !epilogue->is_custom;
}

ptx_val epilogue_finish(ptx_builder *b, const struct signature *args,
                        const struct epilogue *epilogue, const struct outputs *outputs)
{
    ptx_val values[MAX_OUTPUTS];
    for (int i = 0; i < outputs->count; i++) {
        values[i] = apply_terms(b, epilogue, outputs, i);
        if (epilogue->residual && !epilogue->residual_last)
            values[i] = ptx_add(b, values[i], residual_of(b, args, epilogue, outputs, i));
        if (!ends_with_activation(epilogue))
            values[i] = activate(b, &epilogue->activation, values[i], epilogue->type);
        if (epilogue->residual_last)
            values[i] = ptx_add(b, values[i], residual_of(b, args, epilogue, outputs, i));
        if (epilogue->is_custom)
            values[i] = apply_custom(b, args, site_of(b, args, outputs, i), values[i]);
    }
    struct activation last = epilogue->activation;
    last.kind = ends_with_activation(epilogue) ? last.kind : PTX_ACT_NONE;
    return activate_and_round(b, &last, values, outputs->count, epilogue->type);
}

void epilogue_store(ptx_builder *b, const struct signature *args, const struct epilogue *epilogue,
                    struct outputs outputs, ptx_ptr result, ptx_val exists)
{
    outputs.twin = epilogue_twin(b, args, epilogue, result, exists, outputs.count);
    ptx_store_if(b, exists, result, epilogue_finish(b, args, epilogue, &outputs));
}
