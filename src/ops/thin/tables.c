/* The two tables that a block fills once: the filter, in the order in which lanes want it, and the
 * place of each term in the input box. A warp takes one step of one job at a time, and each of its
 * threads looks up the terms that it will later hold. */
#include "ops/thin/kernel.h"

struct term {
    ptx_val at[AXES]; /* in the filter, but C counts within the bundle's chunk */
    ptx_val exists;
};

static struct term term_at(const struct thin_thread *k, ptx_val index)
{
    ptx_builder *b = k->b;
    const struct thin_terms *terms = &k->t->terms;
    ptx_val in_run = ptx_sub(b, split_by(b, &index, terms->padded_run), ptx_int(terms->lead));
    struct term term = {.exists = ptx_lt(b, in_run, ptx_int(terms->run))};
    index = ptx_mad(b, index, ptx_int(terms->run), ptx_select(b, term.exists, in_run, ptx_u32(0)));
    for (int level = 0; level < AXES - 1; level++) {
        int axis = axis_at_level(k->t->pitch[AXIS_C] == 1, level);
        term.at[axis] = split_by(b, &index, terms->extent[axis]);
    }
    term.exists = ptx_and(b, term.exists, ptx_eq(b, index, ptx_int(0)));
    return term;
}

/* In bytes from a position. Padding, whose weights are zero, reads the position's first cell. */
static ptx_val place_of(const struct thin_thread *k, const struct term *term)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    ptx_val cell = ptx_u32((uint32_t)t->shift * (uint32_t)t->in.pitch[AXIS_W]);
    for (int axis = AXIS_C; axis < AXES; axis++)
        cell = ptx_mad(b, term->at[axis],
                       ptx_int((int64_t)t->window.dilation[axis] * t->pitch[axis]), cell);
    return ptx_select(b, term->exists, ptx_mul(b, cell, ptx_int(ptx_type_size(t->in.type))),
                      ptx_u32(0));
}

static void store_places(const struct thin_thread *k, const struct term *terms, ptx_val step)
{
    ptx_builder *b = k->b;
    int count = thin_places(k->t), sharing = 2 * thin_terms_in_word(k->t) / count;
    ptx_val places[4];
    for (int i = 0; i < count; i++, terms += sharing)
        places[i] =
            sharing == 1
                ? place_of(k, terms)
                : ptx_and(b, ptx_max(b, place_of(k, terms), place_of(k, terms + 1)), ptx_u32(~3U));
    ptx_ptr table = ptx_as(shared_bytes(b, k->t->places_offset), PTX_U32);
    ptx_val entry = ptx_mul(b, ptx_mad(b, step, ptx_int(4), k->member), ptx_int(count));
    ptx_store(b, ptx_at(b, table, entry), ptx_pack(b, places, count));
}

/* Input channels from the start of an output channel's bundle to that of its group. */
static ptx_val group_start(const struct thin_thread *k, ptx_val output)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    if (t->bundle.inputs == t->group.inputs)
        return ptx_u32(0);
    ptx_val group =
        ptx_div31(b, split_by(b, &output, t->bundle.outputs), ptx_int(t->group.outputs));
    return ptx_mul(b, group, ptx_int(t->group.inputs));
}

/* The weights from a term on, for fragment `index` of a job whose thread starts at channel
 * `output`. */
static ptx_val load_weight(const struct thin_thread *k, struct term term, ptx_val output, int index)
{
    ptx_builder *b = k->b;
    struct tensor w = arg_tensor(b, k->args, "w");
    ptx_val row = ptx_int(index / k->t->config.blocks);
    ptx_val further = ptx_int((int64_t)index % k->t->config.blocks * THIN_BLOCK);
    term.at[AXIS_N] = output;
    output = ptx_add(b, output, further);
    term.at[AXIS_C] = ptx_sub(b, term.at[AXIS_C], group_start(k, output));
    ptx_val exists = ptx_and(b, term.exists, tensor_holds(b, &w, AXIS_C, term.at[AXIS_C]));
    ptx_ptr place = tensor_step(b, &w, tensor_at(b, &w, term.at), AXIS_N, further);
    ptx_val zero = ptx_zero(ptx_vec(w.base.element, k->t->weights_in_load));
    ptx_val weight = ptx_load_or(b, ptx_and(b, exists, tensor_holds(b, &w, AXIS_N, output)),
                                 tensor_step(b, &w, place, AXIS_H, row), zero);
    return ptx_convert(b, weight, k->t->math);
}

/* All the loads come before the first store, so that they are in flight together. */
static void store_fragments(const struct thin_thread *k, const struct term *terms, ptx_val output,
                            ptx_val entry)
{
    ptx_builder *b = k->b;
    int count = thin_job_fragments(k->t), held = 2 * thin_terms_in_word(k->t);
    int loads = held / k->t->weights_in_load;
    ptx_val weights[THIN_MAX_FRAGMENTS][4];
    for (int i = 0; i < count; i++)
        for (int j = 0; j < loads; j++)
            weights[i][j] = load_weight(k, terms[j * held / loads], output, i);
    ptx_ptr table = ptx_as(shared_bytes(b, k->t->filter_offset), k->t->in.type);
    ptx_val first = ptx_mad(b, entry, ptx_int((int64_t)WARP * count), k->lane);
    table = ptx_at(b, table, ptx_mul(b, first, ptx_int(held)));
    for (int i = 0; i < count; i++)
        ptx_store(b, ptx_at(b, table, ptx_int((int64_t)i * WARP * held)),
                  ptx_pack(b, weights[i], loads));
}

static void fill_entry(const struct thin_thread *k, ptx_val entry)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    int in_word = thin_terms_in_word(t);
    ptx_val chunk = entry, job = split_by(b, &chunk, t->config.positions[AXIS_C]);
    ptx_val step = split_by(b, &chunk, thin_steps(t));
    ptx_val first = ptx_mul(b, ptx_mad(b, step, ptx_int(8), k->member), ptx_int(in_word));
    struct term terms[4] = {0};
    for (int i = 0; i < 2 * in_word; i++)
        terms[i] = term_at(k, ptx_add(b, first, ptx_int(i / in_word * 4 * in_word + i % in_word)));
    ptx_if(b, ptx_eq(b, ptx_or(b, ptx_or(b, chunk, job), k->quad), ptx_int(0)));
    store_places(k, terms, step);
    ptx_end_if(b);

    for (int i = 0; i < 2 * in_word; i++)
        terms[i].at[AXIS_C] = ptx_mad(b, chunk, ptx_int(t->config.chunk), terms[i].at[AXIS_C]);
    ptx_val output = ptx_mad(b, job, ptx_int((int64_t)t->config.blocks * THIN_BLOCK), k->quad);
    store_fragments(k, terms, ptx_add(b, k->slab_start, output), entry);
}

void thin_fill_tables(const struct thin_thread *k)
{
    const struct thin *t = k->t;
    int entries = t->chunks * thin_steps(t) * t->config.positions[AXIS_C];
    ptx_val entry;
    ptx_section(k->b, "fill the tables");
    ptx_for(k->b, &entry, k->warp, ptx_int(entries), ptx_int(t->threads / WARP));
    fill_entry(k, entry);
    ptx_end_for(k->b);
}
