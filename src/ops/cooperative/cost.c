/* The estimate counts what a block asks of each unit of its SM: the multipliers, instruction issue,
 * the data path that shared memory and L1 have in common, and the path from L2. Resident blocks
 * share those, and hide one another's latency. */
#include "ops/cooperative/cost.h"

#include "base/util.h"

#include <stdlib.h>

/* Fitted to timings of an sm_90 GPU. Instructions of one warp: */
#define COPY_INSTRUCTIONS  11.0
#define LOAD_INSTRUCTIONS  20.0
#define STEP_INSTRUCTIONS  11.0
#define BLOCK_INSTRUCTIONS 61.0
#define LINE_INSTRUCTIONS  52.0
#define MAP_INSTRUCTIONS   7.0 /* for each axis of a copy under a padding mode */
#define STORE_INSTRUCTIONS 2.9
#define SPLIT_INSTRUCTIONS 3.5 /* to read an f32 and split it */
#define CHAIN_INSTRUCTIONS 4.5 /* to multiply the parts, with a share of the folding */

/* Clocks of the data path, or of the path to L2: */
#define RUN_CLOCKS         0.41 /* for each separate run of memory in a warp's copy */
#define NARROW_COPY_CLOCKS 3.3  /* more for a cp.async of under 16 bytes */
#define MMA_WORD_CLOCKS    0.49 /* for a warp to read a word of fragments */
#define FMA_WORD_CLOCKS    0.093
#define L2_BYTE_CLOCKS     0.015
#define PIXEL_BYTE_CLOCKS  0.021
#define PIXEL_RUN_CLOCKS   0.5
#define SPLIT_RUN_CLOCKS   2.0
#define TRANSPOSED_RUN     2.0 /* times RUN_CLOCKS */
#define OUTPUT_BYTE_CLOCKS 0.039
#define OUTPUT_ROW_CLOCKS  2.3

/* Clocks that one block waits: */
#define BLOCK_LATENCY 470.0
#define STEP_LATENCY  20.0
#define LOAD_LATENCY  980.0

/* The last blocks are not spread evenly: some SM fills this share of its free places. */
#define IMBALANCE 0.48

/* Multiply-adds of 16-bit factors in a clock, on the tensor cores of one SM. */
#define SERVER_RATE  1400.0
#define DESKTOP_RATE 500.0

/* Sets of fragments in registers: the next is mostly loaded while one is multiplied. */
#define LIVE_FRAGMENTS 1.75

static int element_bytes(const struct cooperative_spec *s)
{
    return ptx_type_size(s->loaders[PIXELS].tile.type);
}

/* For its lines' addresses and bounds, its copies' addresses, and what it holds. */
static int loader_registers(const struct loader_spec *s)
{
    int words = (int)ceil_div(s->vector * ptx_type_size(s->tile.type), 4);
    int lines = s->form.flat ? 4 : 3 * s->passes;
    return lines + (s->async ? 5 * s->run / 2 - 1 : s->passes * s->run * words + s->run / 2);
}

/* With a single step, the loaders are done before the first sum exists. */
int cooperative_registers(const struct cooperative_spec *s)
{
    enum { OTHERS = 28, FEWEST_FOR_FMA = 56 }; /* with few sums, fragments load further ahead */
    const struct product *p = &s->product;
    int sums = p->warp_lines[ROWS] * p->warp_lines[COLUMNS] / WARP * (s->folds ? 2 : 1);
    double fragments = product_reads(p) * p->slice * element_bytes(s) / 4;
    int multiplier =
        sums * ptx_type_size(sum_type(p->math)) / 4 + (int)(LIVE_FRAGMENTS * fragments);
    multiplier += product_is_split(p) ? (int)fragments : 0;
    multiplier = (int)max64(multiplier, p->on_tensor_cores ? 0 : FEWEST_FOR_FMA);
    int loaders = loader_registers(&s->loaders[PIXELS]) + loader_registers(&s->loaders[WEIGHTS]);
    return OTHERS + (s->steps > 1 ? multiplier + loaders : (int)max64(multiplier, loaders));
}

int64_t cooperative_blocks(const struct conv_problem *p, const struct cooperative_spec *s)
{
    return ceil_div(conv_pixels(p), tile_lines(s, PIXELS)) * s->groups * s->channel_tiles;
}

/* Multiply-adds of one SM in a clock. */
static double product_rate(const struct product *p, int sm)
{
    if (!p->on_tensor_cores)
        return fma_rate(sm, sum_type(p->math));
    if (p->math == PTX_F64)
        return fma_rate(sm, PTX_F64) * (is_server_gpu(sm) ? 2 : 1);
    double rate = (is_server_gpu(sm) ? SERVER_RATE : DESKTOP_RATE) * 2 / ptx_type_size(p->math);
    return product_is_split(p) ? rate / SPLIT_PRODUCTS : rate;
}

/* Clocks of each unit. */
struct demand {
    double multiply, issue, data_path, l2;
};

/* How many separate runs of memory lie under one warp's copy. */
static double runs_touched(const struct conv_problem *p, const struct loader_spec *s,
                           enum operand operand)
{
    const struct matrix_form *form = &s->form;
    int size = ptx_type_size(s->tile.type);
    if (form->transposed) {
        bool along_taps = !form->channels_inner && window_taps(&form->window) > 1;
        int64_t lines =
            min64(along_taps ? form->window.taps[AXIS_W] : form->channels, s->tile.lines);
        int64_t run = min64(s->walk == ALONG_TERMS ? s->tile.depth : lines, BANK_ROW_BYTES / size);
        return TRANSPOSED_RUN * (double)min64(WARP, ceil_div(WARP * s->vector, run));
    }
    if (s->walk == ALONG_LINES) {
        double apart = (double)llabs(p->x.stride[AXIS_W]) * p->window.stride[AXIS_W] * size;
        double spanned = WARP * (s->tile.lines_inner ? s->vector : 1) * apart / BANK_ROW_BYTES;
        return spanned < WARP ? spanned + 1 : WARP;
    }
    int axis = form->channels_inner || window_taps(&form->window) == 1 ? AXIS_C : AXIS_W;
    bool merged = operand == WEIGHTS && window_taps(&form->window) == 1;
    if (!merged && !view_is_contiguous(operand == PIXELS ? &p->x : &p->w, axis))
        return WARP;
    int64_t run = min64(axis == AXIS_C ? form->channels : form->window.taps[axis], s->tile.depth);
    return (double)min64(WARP, ceil_div(WARP * s->vector, run));
}

/* A pixel's channels are a run of their own, which costs more if it straddles lines. */
static double transposed_byte_clocks(const struct loader_spec *s)
{
    int run = s->form.channels * ptx_type_size(s->tile.type);
    bool straddles = run % BANK_ROW_BYTES && BANK_ROW_BYTES % run;
    return PIXEL_BYTE_CLOCKS + (straddles ? SPLIT_RUN_CLOCKS : PIXEL_RUN_CLOCKS) / run;
}

/* Where taps count fastest, L1 serves all but the first that meet an element. */
static void add_loader(struct demand *d, const struct conv_problem *p, const struct loader_spec *s,
                       enum operand operand)
{
    double warps = (double)s->line_threads * s->term_threads / WARP;
    double copies = warps * s->passes * s->run, bytes = shared_tile_bytes(&s->tile);
    bool narrow = s->vector * ptx_type_size(s->tile.type) < VECTOR_BYTES;
    bool from_l1 = window_taps(&s->form.window) > 1 && !s->form.channels_inner;
    double fresh = (double)p->window.stride[AXIS_W] / p->window.taps[AXIS_W];
    double instructions = copies * (s->async ? COPY_INSTRUCTIONS : LOAD_INSTRUCTIONS);
    for (int axis = AXIS_D; axis < AXES && s->form.pad_mode != PTX_PAD_ZEROS; axis++)
        instructions += copies * s->form.padded[axis] * MAP_INSTRUCTIONS;
    if (s->form.transposed && !s->form.flat)
        instructions += warps * LINE_INSTRUCTIONS * (loader_has_table(s) ? 1 : s->run);
    d->issue += (instructions + warps * STEP_INSTRUCTIONS) / SCHEDULERS;
    d->data_path += copies * runs_touched(p, s, operand) * RUN_CLOCKS;
    d->data_path += s->async ? copies * narrow * NARROW_COPY_CLOCKS : bytes / BANK_ROW_BYTES;
    if (s->form.transposed && s->walk == ALONG_LINES && !narrow)
        d->l2 += bytes * transposed_byte_clocks(s);
    else
        d->l2 += bytes * (from_l1 && fresh < 1 ? fresh : 1) * L2_BYTE_CLOCKS;
}

static struct demand step_demand(const struct conv_problem *p, const struct cooperative_spec *s,
                                 int sm)
{
    const struct product *product = &s->product;
    double depth = s->loaders[PIXELS].tile.depth, warps = (double)product_threads(product) / WARP;
    double products = depth * tile_lines(s, PIXELS) * tile_lines(s, WEIGHTS);
    double elements = warps * depth * product_reads(product);
    double words = elements * element_bytes(s) / 4;
    struct demand d = {.multiply = products / product_rate(product, sm)};
    if (product_is_split(product)) {
        double chains = products / (16 * 8 * product->slice);
        d.issue = (chains * CHAIN_INSTRUCTIONS + elements * SPLIT_INSTRUCTIONS) / SCHEDULERS;
        d.data_path = words * MMA_WORD_CLOCKS;
    } else if (product->on_tensor_cores) {
        double rounding = product->math == PTX_TF32 ? 2 * elements : 0;
        d.issue = (products / (16 * 8 * product->slice) + words / 2 + rounding) / SCHEDULERS;
        d.data_path = words * MMA_WORD_CLOCKS;
    } else {
        double widening = element_bytes(s) == 2 ? elements : 0;
        d.issue = (products / WARP + words / 4 + widening) / SCHEDULERS;
        d.data_path = words * FMA_WORD_CLOCKS;
    }
    for (int operand = 0; operand < OPERANDS; operand++)
        add_loader(&d, p, &s->loaders[operand], operand);
    return d;
}

/* Clocks of the SM to set a block up and to write its tile. */
static double ends_clocks(const struct cooperative_spec *s)
{
    double outputs = tile_lines(s, PIXELS) * tile_lines(s, WEIGHTS);
    double warps = (double)product_threads(&s->product) / WARP;
    double lines = s->loaders[PIXELS].form.flat ? 1 : s->loaders[PIXELS].passes;
    double trips = has_twin(&s->writer.epilogue) ? 2 : 1;
    double stores = trips * outputs / (WARP * s->writer.vector);
    double instructions = warps * (BLOCK_INSTRUCTIONS + LINE_INSTRUCTIONS * lines) +
                          outputs / WARP + STORE_INSTRUCTIONS * stores;
    return instructions / SCHEDULERS +
           trips * (s->writer.lines[ROWS] * OUTPUT_ROW_CLOCKS +
                    outputs * ptx_type_size(s->writer.epilogue.type) * OUTPUT_BYTE_CLOCKS);
}

double cooperative_floor_us(const struct conv_problem *p, const struct product *product,
                            double products, const ptx_target *target)
{
    double rate = product_rate(product, target->sm);
    return LAUNCH_US + overlapped(products / (rate * target->sm_count * CLOCKS_PER_US),
                                  memory_us(target, conv_bytes(p)));
}

struct step_clocks cooperative_step(const struct conv_problem *p, const struct cooperative_spec *s,
                                    int sm)
{
    struct demand d = step_demand(p, s, sm);
    double longer = d.multiply > d.issue ? d.multiply : d.issue;
    double compute = s->product.on_tensor_cores ? overlapped(d.multiply, d.issue) : longer;
    double step = overlapped(compute, overlapped(d.data_path, d.l2));
    double ahead = (double)min64(s->loaders[PIXELS].ahead, s->loaders[WEIGHTS].ahead);
    return (struct step_clocks){step, overlapped(step + STEP_LATENCY, LOAD_LATENCY / ahead)};
}

double cooperative_us(const struct conv_problem *p, const struct cooperative_spec *s,
                      const ptx_target *target)
{
    struct step_clocks step = cooperative_step(p, s, target->sm);
    double busy = s->steps * step.busy + ends_clocks(s);
    double alone = BLOCK_LATENCY + ends_clocks(s) + s->steps * step.alone;
    int64_t turns = ceil_div(cooperative_blocks(p, s), target->sm_count);
    int64_t together = min64(turns, s->resident), rounds = turns / together;
    int64_t rest = turns % together;
    double clocks = (double)rounds * overlapped((double)together * busy, alone);
    if (rest)
        clocks += overlapped(((double)rest + IMBALANCE * (double)(together - rest)) * busy, alone);
    return LAUNCH_US + overlapped(clocks / CLOCKS_PER_US, memory_us(target, conv_bytes(p)));
}
