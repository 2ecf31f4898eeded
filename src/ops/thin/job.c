/* A warp's job. Positions are the rows of each product and output channels its columns, so a thread
 * ends up with two neighbouring channels of each block, for two positions. */
#include "base/util.h"
#include "ops/thin/kernel.h"

#include <ptxgen/tensor_core.h>

enum { PRODUCTS_IN_TURN = 72 }; /* that a loop over steps unrolls */

/* ---- Where the job lies ---- */

/* The first pixel of a position's strip. Positions past the tile's last one repeat it. */
static void locate_position(const struct thin_thread *k, ptx_val index, ptx_val at[AXES])
{
    const struct thin_config *c = &k->t->config;
    index = ptx_min(k->b, index, ptx_int(thin_positions(c) - 1));
    for (int i = 0; i < COUNT_OF(pixel_axes); i++)
        at[pixel_axes[i]] = split_by(k->b, &index, c->positions[pixel_axes[i]]);
    at[AXIS_H] = ptx_mul(k->b, at[AXIS_H], ptx_int(k->t->strip_axis == AXIS_H ? c->rows : 1));
}

static ptx_ptr input_of(const struct thin_thread *k, ptx_val position, ptx_val channel)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    ptx_val at[AXES];
    locate_position(k, position, at);
    for (int axis = AXIS_D; axis < AXES; axis++)
        at[axis] = ptx_mul(b, at[axis], ptx_int(t->window.stride[axis]));
    at[AXIS_W] = ptx_mul(b, at[AXIS_W], ptx_int(t->merged));
    at[AXIS_C] = thin_bundle_start(k, channel);
    return box_at(b, &t->in, at);
}

/* A gathering thread reads its own positions. Otherwise it points ldmatrix at position lane % 16,
 * in the half step lane / 16. */
static void locate_positions(const struct thin_thread *k, struct thin_job *job, ptx_val first,
                             ptx_val channel)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    int count = thin_positions(&t->config);
    ptx_val half_step = k->lane, pointed = split_by(b, &half_step, THIN_POSITIONS);
    for (int half = 0; half < 2; half++) {
        ptx_val own = t->paired ? ptx_mad(b, k->quad, ptx_int(2), ptx_int(half))
                                : ptx_add(b, k->quad, ptx_int(half * THIN_POSITIONS / 2));
        ptx_val position = ptx_add(b, first, own);
        job->in[half] =
            input_of(k, t->config.gathers ? position : ptx_add(b, first, pointed), channel);
        job->cells[half][AXIS_C] = ptx_mad(b, k->member, ptx_int(2), channel);
        locate_position(k, position, job->cells[half]);
        job->out[half] = box_at(b, &t->out, job->cells[half]);
        job->exists[half] =
            count % THIN_POSITIONS ? ptx_lt(b, position, ptx_int(count)) : ptx_bool(true);
    }
    ptx_val place = t->config.gathers ? ptx_mul(b, k->member, ptx_int(thin_places(t))) : half_step;
    job->places = ptx_at(b, ptx_as(shared_bytes(b, t->places_offset), PTX_U32), place);
}

void thin_job_locate(const struct thin_thread *k, struct thin_job *job)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    struct tensor y = arg_tensor(b, k->args, "y");
    ptx_val down = k->warp, across = split_by(b, &down, t->config.positions[AXIS_C]);
    ptx_val channel = ptx_mul(b, across, ptx_int((int64_t)t->config.blocks * THIN_BLOCK));
    locate_positions(k, job, ptx_mul(b, down, ptx_int(THIN_POSITIONS)), channel);
    ptx_val slot = ptx_mad(b, across, ptx_int((int64_t)WARP * thin_job_fragments(t)), k->lane);
    job->filter = ptx_at(b, shared_bytes(b, t->filter_offset),
                         ptx_mul(b, slot, ptx_int(THIN_FRAGMENT_BYTES / WARP)));

    channel = ptx_mad(b, k->member, ptx_int(2), ptx_add(b, k->slab_start, channel));
    for (int i = 0; i < 2 * t->config.blocks; i++) {
        ptx_val own = ptx_add(b, channel, ptx_int(i / 2 * THIN_BLOCK + i % 2));
        job->terms[i / 2][i % 2] =
            epilogue_channel(b, k->args, &t->epilogue, own, tensor_holds(b, &y, AXIS_C, own));
    }
}

/* ---- Multiplying ---- */

/* One step, or half of one, as a thread sees it. */
struct operands {
    ptx_ptr in[2], filter, places;
    int halves;
};

static ptx_ptr term_of(const struct thin_thread *k, ptx_ptr position, ptx_val place, int cell)
{
    ptx_ptr term = ptx_as(ptx_at(k->b, ptx_as(position, PTX_U8), place), position.element);
    return ptx_at(k->b, term, ptx_int(cell));
}

static ptx_val gather(const struct thin_thread *k, const struct operands *o, ptx_val places,
                      int cell)
{
    ptx_builder *b = k->b;
    int loads = thin_places(k->t) / 2, lanes = thin_terms_in_word(k->t) / loads;
    ptx_val parts[8];
    for (int word = 0; word < 2 * o->halves; word++)
        for (int i = 0; i < loads; i++) {
            ptx_val place = ptx_lane(b, places, word / 2 * loads + i);
            parts[word * loads + i] =
                ptx_load_vec(b, term_of(k, o->in[word % 2], place, cell), lanes);
        }
    return ptx_pack(b, parts, 2 * o->halves * loads);
}

static ptx_val load_inputs(const struct thin_thread *k, const struct operands *o, ptx_val places,
                           int cell)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    ptx_val inputs = t->config.gathers ? gather(k, o, places, cell)
                                       : ptx_ldmatrix(b, term_of(k, o->in[0], places, cell),
                                                      2 * o->halves, false);
    ptx_type type = ptx_vec(t->in.type, 2 * o->halves * thin_terms_in_word(t));
    return ptx_convert(b, ptx_bitcast(b, inputs, type), t->math);
}

/* Each row of the input is loaded once, for all the rows of the strip that see it. */
static void multiply_step(const struct thin_thread *k, const struct thin_job *job,
                          const struct operands *o)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    int blocks = t->config.blocks, fragments = thin_job_fragments(t);
    ptx_val places = ptx_load_vec(b, o->places, t->config.gathers ? thin_places(t) : 1);
    ptx_val filter[THIN_MAX_FRAGMENTS];
    for (int i = 0; i < fragments; i++) {
        ptx_ptr fragment = ptx_at(b, o->filter, ptx_int((int64_t)i * THIN_FRAGMENT_BYTES));
        filter[i] = ptx_load_vec(b, ptx_as(fragment, PTX_U32), o->halves);
    }
    for (int cell = 0; cell >= 0; cell = thin_next_row_cell(t, cell)) {
        ptx_val inputs = load_inputs(k, o, places, cell);
        for (int row = 0; row < t->config.rows; row++)
            for (int i = 0; i < fragments; i++)
                if (thin_row_cell(t, row, i / blocks) == cell)
                    ptx_mma(b, t->math, job->sums[row * blocks + i % blocks], inputs, filter[i]);
    }
}

static int64_t step_filter_bytes(const struct thin *t)
{
    return (int64_t)t->config.positions[AXIS_C] * thin_job_fragments(t) * THIN_FRAGMENT_BYTES;
}

static struct operands past_steps(const struct thin_thread *k, struct operands o, ptx_val steps)
{
    ptx_builder *b = k->b;
    o.filter = ptx_at(b, o.filter, ptx_mul(b, steps, ptx_int(step_filter_bytes(k->t))));
    o.places = ptx_at(b, o.places, ptx_mul(b, steps, ptx_int((int64_t)4 * thin_places(k->t))));
    return o;
}

static void multiply_half_steps(const struct thin_thread *k, const struct thin_job *job,
                                struct operands o, int count)
{
    for (; count > 0; count -= 2, o = past_steps(k, o, ptx_int(1))) {
        o.halves = count > 1 ? 2 : 1;
        multiply_step(k, job, &o);
    }
}

void thin_job_clear(const struct thin_thread *k, struct thin_job *job)
{
    for (int i = 0; i < 4 * k->t->config.rows * k->t->config.blocks; i++)
        job->sums[i / 4][i % 4] = ptx_var_new(k->b, ptx_f32(0));
}

void thin_job_multiply(const struct thin_thread *k, const struct thin_job *job, ptx_val chunk,
                       ptx_val buffer)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    ptx_val skipped = ptx_mul(b, chunk, ptx_int(thin_steps(t) * step_filter_bytes(t))), step;
    struct operands o = {{ptx_at(b, job->in[0], buffer), ptx_at(b, job->in[1], buffer)},
                         ptx_at(b, job->filter, skipped),
                         job->places};
    int in_turn = (int)max64(PRODUCTS_IN_TURN / (t->config.rows * thin_job_fragments(t)), 1);
    int turns = t->terms.half_steps / (2 * in_turn), looped = turns > 1 ? turns * in_turn : 0;
    if (looped) {
        ptx_for(b, &step, ptx_int(0), ptx_int(looped), ptx_int(in_turn));
        multiply_half_steps(k, job, past_steps(k, o, step), 2 * in_turn);
        ptx_end_for(b);
    }
    multiply_half_steps(k, job, past_steps(k, o, ptx_int(looped)),
                        t->terms.half_steps - 2 * looped);
}

/* ---- Writing ---- */

/* Sum i of a product, and `count` from there. The sums and the twin are left to fill in. */
static struct outputs outputs_in(const struct thin_thread *k, const struct thin_job *job,
                                 int product, int i, int count)
{
    const struct thin *t = k->t;
    int row = product / t->config.blocks, block = product % t->config.blocks;
    struct outputs outputs = outputs_at(job->origin, thin_partner(t) == 1 ? AXIS_C : AXIS_W, count,
                                        &job->terms[block][i % 2]);
    for (int axis = 0; axis < AXES; axis++)
        outputs.at[axis] = ptx_add(k->b, outputs.at[axis], job->cells[i / 2][axis]);
    move_outputs(k->b, &outputs, t->strip_axis, (int64_t)row * thin_row_step(t));
    move_outputs(k->b, &outputs, AXIS_C, block * THIN_BLOCK + i % 2);
    return outputs;
}

static ptx_val fetch_twin(const struct thin_thread *k, const struct thin_job *job, int product,
                          int i)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    struct tensor y = arg_tensor(b, k->args, "y");
    struct outputs first = outputs_in(k, job, 0, i & 2, 1), own = outputs_in(k, job, product, i, 1);
    ptx_val exists = job->exists[i / 2];
    for (int axis = 0; axis < AXES; axis++)
        exists = ptx_and(b, exists, tensor_holds(b, &y, axis, own.at[axis]));
    ptx_ptr row = tensor_step(b, &y, tensor_at(b, &y, first.at), t->strip_axis,
                              ptx_int((int64_t)product / t->config.blocks * thin_row_step(t)));
    ptx_ptr at =
        tensor_step(b, &y, row, AXIS_C, ptx_int(product % t->config.blocks * THIN_BLOCK + i % 2));
    return epilogue_twin(b, k->args, &t->epilogue, at, exists, t->twin_partner ? 2 : 1);
}

/* They come straight to the registers that need them, while the tile is multiplied. */
void thin_job_fetch_twins(const struct thin_thread *k, struct thin_job *job)
{
    const struct thin *t = k->t;
    for (int product = 0; has_twin(&t->epilogue) && product < t->config.rows * t->config.blocks;
         product++)
        for (int i = 0; i < 4; i++)
            if (!(i & t->twin_partner))
                job->twins[product][i] = fetch_twin(k, job, product, i);
}

/* Sums that are neighbours in the output box go there together. */
static void write_neighbours(const struct thin_thread *k, const struct thin_job *job, int product,
                             int i, ptx_val shift)
{
    ptx_builder *b = k->b;
    const struct thin *t = k->t;
    int partner = thin_partner(t), row = product / t->config.blocks;
    const ptx_val *twins = job->twins[product];
    struct outputs outputs = outputs_in(k, job, product, i, partner ? 2 : 1);
    outputs.sums[0] = ptx_get(b, job->sums[product][i]);
    outputs.sums[1] = ptx_get(b, job->sums[product][i | partner]);
    if (has_twin(&t->epilogue))
        outputs.twin = partner == t->twin_partner
                           ? twins[i]
                           : ptx_pack(b, (ptx_val[]){twins[i], twins[i | partner]}, 2);
    int cell = row * thin_row_step(t) * t->out.pitch[t->strip_axis] +
               (product % t->config.blocks * THIN_BLOCK + i % 2) * t->out.pitch[AXIS_C];
    ptx_store_if(b, job->exists[i / 2], ptx_at(b, ptx_at(b, job->out[i / 2], shift), ptx_int(cell)),
                 epilogue_finish(b, k->args, &t->epilogue, &outputs));
}

void thin_job_write(const struct thin_thread *k, const struct thin_job *job, ptx_val shift)
{
    for (int product = 0; product < k->t->config.rows * k->t->config.blocks; product++)
        for (int i = 0; i < 4; i++)
            if (!(i & thin_partner(k->t)))
                write_neighbours(k, job, product, i, shift);
}
