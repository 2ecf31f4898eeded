/* The estimate counts what a block asks of each unit of its SM: the multipliers, instruction issue,
 * the data path that shared memory and L1 have in common, and the path from L2. Resident blocks
 * share those, and hide one another's latency. */
#include "ops/cooperative/cost.h"

#include "base/util.h"
#include "ops/plan/choice.h"

#include <stdlib.h>

enum { SCHEDULERS = 4, SECTOR_BYTES = 32 };

#define L2_BYTES_PER_CLOCK 36.0
#define LOAD_LATENCY       800.0
#define BLOCK_LATENCY      2000.0

static int element_bytes(const struct cooperative_spec *s)
{
    return ptx_type_size(s->loaders[PIXELS].tile.type);
}

/* What a thread reads from shared memory for each term, in elements. */
static double fragment_elements(const struct product *p)
{
    if (p->on_tensor_cores)
        return (double)(p->warp_lines[ROWS] + p->warp_lines[COLUMNS]) / WARP;
    return (double)p->warp_lines[ROWS] / fma_multiplier.line_unit[ROWS] +
           (double)p->warp_lines[COLUMNS] / fma_multiplier.line_unit[COLUMNS];
}

static int loader_registers(const struct loader_spec *s)
{
    int words = (int)ceil_div(s->vector * ptx_type_size(s->tile.type), 4);
    int lines = s->form.flat ? 4 : 3 * s->passes;
    return lines + (s->async ? s->run : s->passes * s->run * words + s->run / 2);
}

int cooperative_registers(const struct cooperative_spec *s)
{
    enum { OTHERS = 28 };
    const struct product *p = &s->product;
    int sums = p->warp_lines[ROWS] * p->warp_lines[COLUMNS] / WARP * (s->folds ? 2 : 1);
    double fragments = fragment_elements(p) * p->slice * element_bytes(s) / 4;
    return sums * ptx_type_size(sum_type(p->math)) / 4 + (int)(1.75 * fragments) +
           loader_registers(&s->loaders[PIXELS]) + loader_registers(&s->loaders[WEIGHTS]) + OTHERS;
}

int64_t cooperative_blocks(const struct conv_problem *p, const struct cooperative_spec *s)
{
    return ceil_div(conv_pixels(p), tile_lines(s, PIXELS)) * s->groups * s->channel_tiles;
}

/* Multiply-adds of one SM in a clock. */
static double product_rate(const struct product *p, int sm)
{
    bool for_servers = sm == 70 || sm == 80 || sm == 90 || sm == 100;
    if (p->math == PTX_F64)
        return !for_servers ? 2 : p->on_tensor_cores ? 120 : sm >= 90 ? 60 : 30;
    if (!p->on_tensor_cores)
        return sm > 80 ? 112 : 60;
    return (sm >= 80 && for_servers ? 1300.0 : 500.0) * 2 / ptx_type_size(p->math);
}

/* Clocks of each unit. */
struct demand {
    double multiply, issue, data_path, l2;
};

/* How many bytes of memory lie under one warp's copy, and in how many separate runs. */
static double lines_touched(const struct conv_problem *p, const struct loader_spec *s)
{
    double size = ptx_type_size(s->tile.type);
    if (s->walk == ALONG_LINES) {
        double apart = (double)llabs(p->x.stride[AXIS_W]) * p->window.stride[AXIS_W] * size;
        double spanned = WARP * (s->tile.lines_inner ? s->vector : 1) * apart / BANK_ROW_BYTES;
        return spanned < WARP ? spanned + 1 : WARP;
    }
    const struct matrix_form *form = &s->form;
    bool by_channels = form->channels_inner || window_taps(&form->window) == 1;
    int64_t run = min64(by_channels ? form->channels : form->window.taps[AXIS_W], s->tile.depth);
    return (double)min64(WARP, ceil_div(WARP * s->vector, run));
}

static void add_loader(struct demand *d, const struct conv_problem *p, const struct loader_spec *s)
{
    double warps = (double)s->line_threads * s->term_threads / WARP;
    double copies = warps * s->passes * s->run, bytes = shared_tile_bytes(&s->tile);
    bool from_l1 = window_taps(&s->form.window) > 1 && !s->form.channels_inner;
    double fresh = (double)p->window.stride[AXIS_W] / p->window.taps[AXIS_W];
    d->issue += (copies * (s->async ? 5 : 7) + warps * 20) / SCHEDULERS;
    d->data_path += copies * lines_touched(p, s) + (s->async ? 0 : bytes / BANK_ROW_BYTES);
    d->l2 += bytes * (from_l1 && fresh < 1 ? fresh : 1) / L2_BYTES_PER_CLOCK;
}

static struct demand step_demand(const struct conv_problem *p, const struct cooperative_spec *s,
                                 int sm)
{
    const struct product *product = &s->product;
    double depth = s->loaders[PIXELS].tile.depth, warps = (double)product_threads(product) / WARP;
    double products = depth * tile_lines(s, PIXELS) * tile_lines(s, WEIGHTS);
    double elements = warps * depth * fragment_elements(product);
    double words = elements * element_bytes(s) / 4;
    struct demand d = {.multiply = products / product_rate(product, sm)};
    if (product->on_tensor_cores) {
        double rounding = product->math == PTX_TF32 ? 2 * elements : 0;
        d.issue = (products / (16 * 8 * product->slice) + words / 2 + rounding) / SCHEDULERS;
        d.data_path = words;
    } else {
        double widening = element_bytes(s) == 2 ? elements : 0;
        d.issue = (products / WARP + words / 4 + widening) / SCHEDULERS;
        d.data_path = words / 2;
    }
    add_loader(&d, p, &s->loaders[PIXELS]);
    add_loader(&d, p, &s->loaders[WEIGHTS]);
    return d;
}

/* Clocks of the SM to set a block up and to write its tile. */
static double ends_clocks(const struct cooperative_spec *s)
{
    double outputs = tile_lines(s, PIXELS) * tile_lines(s, WEIGHTS);
    double warps = (double)product_threads(&s->product) / WARP;
    double lines = s->loaders[PIXELS].form.flat ? 1 : s->loaders[PIXELS].passes;
    double stores = outputs / (WARP * s->writer.vector);
    return (warps * (150 + 40 * lines) + outputs / WARP + 8 * stores) / SCHEDULERS +
           outputs * ptx_type_size(s->writer.epilogue.type) / 64;
}

double cooperative_floor_us(const struct conv_problem *p, bool on_tensor_cores, double products,
                            const ptx_target *target)
{
    double rate = product_rate(&(struct product){p->math, on_tensor_cores}, target->sm);
    return LAUNCH_US + overlapped(products / (rate * target->sm_count * CLOCKS_PER_US),
                                  memory_us(target, conv_bytes(p)));
}

double cooperative_us(const struct conv_problem *p, const struct cooperative_spec *s,
                      const ptx_target *target)
{
    struct demand d = step_demand(p, s, target->sm);
    double step = overlapped(overlapped(d.multiply, d.data_path), overlapped(d.issue, d.l2));
    double busy = s->steps * step + ends_clocks(s);
    double ahead = (double)min64(s->loaders[PIXELS].ahead, s->loaders[WEIGHTS].ahead);
    double alone = BLOCK_LATENCY + 2 * ends_clocks(s) +
                   s->steps * overlapped(step + 100, LOAD_LATENCY / ahead);
    int64_t turns = ceil_div(cooperative_blocks(p, s), target->sm_count);
    double together = (double)min64(turns, s->resident);
    double clocks = (double)turns / together * overlapped(together * busy, alone);
    return LAUNCH_US + overlapped(clocks / CLOCKS_PER_US, memory_us(target, conv_bytes(p)));
}
