/* wgmma. Issuing a product only queues it. It reads its operands and updates its accumulators when
 * one of its warps waits for its group, and then for all four warps at once, which shares the work
 * of decoding B. Kernels rely on that: one thread's wait frees a stage for its whole warpgroup. */
#include "async.h"
#include "form.h"
#include "simd.h"

enum { ROWS = 64, MAX_COLUMNS = 256, DEPTH_BYTES = 32, CORE_ROWS = 8 };
enum { ARG_D, ARG_A, ARG_B, ARG_KEEP, ARG_SIGN_A, ARG_SIGN_B, ARG_TRANSPOSE };

struct Product {
    const Instruction *in;
    uint64_t a, b; /* descriptors */
    bool keeps;    /* it adds to the accumulators */
    uint32_t group, epoch;
};

/* A matrix in shared memory, as a descriptor gives it. */
typedef struct {
    uint32_t start, leading, stride, swizzle, base_offset;
    bool mn_major;
    int rows; /* along M or N */
} Layout;

/* The same matrix, decoded. */
typedef struct {
    float at[MAX_COLUMNS * MAX_DEPTH_K];
    int row_step, k_step;
} Panel;

static bool a_is_in_registers(const Instruction *in)
{
    return arg_length(in, ARG_A) > 1;
}

static Layout layout_of(const Instruction *in, uint64_t descriptor, int argument)
{
    static const uint32_t widths[] = {0, 128, 64, 32};
    int transpose = ARG_TRANSPOSE + (argument == ARG_B && !a_is_in_registers(in));
    return (Layout){.start = (descriptor & 0x3fff) << 4,
                    .leading = (descriptor >> 16 & 0x3fff) << 4,
                    .stride = (descriptor >> 32 & 0x3fff) << 4,
                    .swizzle = widths[descriptor >> 62],
                    .base_offset = descriptor >> 49 & 7,
                    .mn_major = arg_length(in, transpose) && arg(in, transpose)->value,
                    .rows = argument == ARG_A ? ROWS : in->n};
}

/* The address of byte `at` of a line. Lines run along K, or for an MN-major matrix along M or N. */
static uint32_t chunk_address(const Layout *m, uint32_t line, uint32_t at)
{
    uint32_t width = m->swizzle ? m->swizzle : CHUNK;
    bool swapped = m->mn_major && !m->swizzle;
    uint32_t address = m->start + line / CORE_ROWS * (swapped ? m->leading : m->stride) +
                       line % CORE_ROWS * width +
                       (at >> __builtin_ctz(width)) * (swapped ? m->stride : m->leading) +
                       (at & (width - 1));
    uint32_t shift = m->base_offset << 7;
    return swizzled(address - shift, m->swizzle) + shift;
}

static const uint8_t *read_chunk(const Warp *w, const Product *p, uint32_t address)
{
    Place place = {w->block, address};
    uint32_t offset = address - SHARED_BASE;
    if (offset >= w->cluster->shared_bytes / CHUNK * CHUNK ||
        w->block->stored_in[offset / CHUNK] == p->epoch)
        check_fenced(w, 0, locate_shared(w, 0, address, (Access){CHUNK, CHUNK, SHARED}), CHUNK,
                     p->epoch);
    return place_bytes(place);
}

static void read_panel(const Warp *w, const Product *p, int argument, Panel *panel)
{
    const Instruction *in = p->in;
    Layout m = layout_of(in, argument == ARG_A ? p->a : p->b, argument);
    uint32_t lines = (uint32_t)(m.mn_major ? in->k : m.rows);
    uint32_t line_bytes = m.mn_major ? (uint32_t)m.rows * type_bytes(in->type[1]) : DEPTH_BYTES;
    _Alignas(32) uint8_t raw[MAX_COLUMNS * DEPTH_BYTES] = {0};
    uint8_t *next = raw;
    for (uint32_t line = 0; line < lines; line++)
        for (uint32_t at = 0; at < line_bytes; at += CHUNK, next += CHUNK)
            memcpy(next, read_chunk(w, p, chunk_address(&m, line, at)), CHUNK);
    widen_elements(panel->at, raw, m.rows * in->k, in->type[1]);
    panel->row_step = m.mn_major ? 1 : in->k;
    panel->k_step = m.mn_major ? m.rows : 1;
}

static void read_a(const Warp *w, const Warp *group, const Product *p, TileA tiles[WARPGROUP])
{
    const Instruction *in = p->in;
    if (a_is_in_registers(in)) {
        for (int i = 0; i < WARPGROUP; i++)
            read_tile_a(group + i, arg(in, ARG_A), arg_length(in, ARG_A), in->type[1], &tiles[i]);
        return;
    }
    Panel panel;
    read_panel(w, p, ARG_A, &panel);
    for (int m = 0; m < ROWS; m++) {
        for (int k = 0; k < in->k; k++) {
            float value = panel.at[m * panel.row_step + k * panel.k_step];
            float copies[QUAD] = {value, value, value, value};
            memcpy(tiles[m / TILE_ROWS].at[k][m % TILE_ROWS], copies, sizeof copies);
        }
    }
}

/* The signs of both operands are applied to B. */
static void cut_tile_b(const Instruction *in, const Panel *panel, int first_column, TileB *b)
{
    float sign = (float)(arg(in, ARG_SIGN_A)->value * arg(in, ARG_SIGN_B)->value);
    const float *columns = panel->at + first_column * panel->row_step;
    for (int k = 0; k < in->k; k++)
        for (int n = 0; n < TILE_COLUMNS; n++)
            b->at[k][column_slot(n)] = sign * columns[n * panel->row_step + k * panel->k_step];
}

static void accumulate(const Warp *w, const Product *p, int tile, const TileA *a, const TileB *b)
{
    float *sums[4];
    for (int i = 0; i < 4; i++) {
        sums[i] = row(w, arg(p->in, ARG_D) + 4 * tile + i);
        if (!p->keeps)
            memset(sums[i], 0, WARP_SIZE * sizeof(float));
    }
    multiply_tiles(sums, a, b, p->in->k);
}

static Warp *first_of_group(const Warp *w)
{
    return w->block->warps + w->index / WARPGROUP * WARPGROUP;
}

/* While it runs, the waiting warp points at the product, so that a fault names that line. */
static void execute(Warp *w, const Product *p)
{
    const Instruction *current = w->in;
    const Warp *group = first_of_group(w);
    TileA a[WARPGROUP];
    Panel panel;
    w->in = p->in;
    read_a(w, group, p, a);
    read_panel(w, p, ARG_B, &panel);
    for (int tile = 0; tile < p->in->n / TILE_COLUMNS; tile++) {
        TileB b;
        cut_tile_b(p->in, &panel, tile * TILE_COLUMNS, &b);
        for (int i = 0; i < WARPGROUP; i++)
            accumulate(group + i, p, tile, &a[i], &b);
    }
    w->in = current;
}

/* Returns NULL while some lanes have yet to reach the instruction. */
static Warpgroup *gather_warpgroup(Warp *w)
{
    if ((w->index | (WARPGROUP - 1)) >= w->cluster->warps_per_block)
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "the warp is not in a warpgroup of 128 threads");
    return warp_gather_all(w) ? &w->block->warpgroups[w->index / WARPGROUP] : NULL;
}

static uint64_t read_descriptor(const Warp *w, const Operand *operand)
{
    const uint64_t *values = row(w, operand);
    EACH_LANE (lane)
        if (values[lane] != values[0])
            fault(w, (unsigned)lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "the descriptor differs between lanes");
    return values[0];
}

static void run_mma(Warp *w, const Instruction *in)
{
    Warpgroup *group = gather_warpgroup(w);
    if (!group)
        return;
    if (!w->sync.fenced_products)
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "no wgmma.fence precedes the warp's first product");
    Product mine = {in,
                    a_is_in_registers(in) ? 0 : read_descriptor(w, arg(in, ARG_A)),
                    read_descriptor(w, arg(in, ARG_B)),
                    read_predicate(w, arg(in, ARG_KEEP)) & 1,
                    w->sync.product_groups,
                    w->block->epoch};
    size_t index = w->sync.products_issued++ - group->finished;
    if (index == group->pending.count)
        *PUSH(&w->cluster->trap, group->pending) = mine;
    const Product *first = &group->pending.items[index];
    if (first->in != in || first->a != mine.a || first->b != mine.b || first->keeps != mine.keeps)
        fault(w, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "another warp of the warpgroup issued a different product, at line %u",
              first->in->line);
}

static void run_fence(Warp *w, const Instruction *in UNUSED)
{
    if (gather_warpgroup(w))
        w->sync.fenced_products = true;
}

static void run_commit(Warp *w, const Instruction *in UNUSED)
{
    if (gather_warpgroup(w))
        w->sync.product_groups++;
}

static void run_wait(Warp *w, const Instruction *in)
{
    Warpgroup *group = gather_warpgroup(w);
    if (!group)
        return;
    size_t due = 0;
    while (group->finished + due < w->sync.products_issued &&
           (int64_t)w->sync.product_groups - group->pending.items[due].group > arg(in, 0)->value)
        due++;
    for (int i = 0; i < WARPGROUP; i++) {
        if (first_of_group(w)[i].sync.products_issued < group->finished + due) {
            warp_stall(w, ALL_LANES);
            return;
        }
    }
    for (size_t i = 0; i < due; i++)
        execute(w, &group->pending.items[i]);
    REMOVE(group->pending, 0, due);
    group->finished += due;
}

static const char *check_immediates(const Instruction *in)
{
    int transposes = in->type[1] == TF32 ? 0 : a_is_in_registers(in) ? 1 : 2;
    if (arg_length(in, ARG_TRANSPOSE) + arg_length(in, ARG_TRANSPOSE + 1) != transposes)
        return "each 16-bit matrix in shared memory, and no other, takes a transpose flag";
    for (int i = 0; i < transposes; i++)
        if (arg(in, ARG_TRANSPOSE + i)->value & ~1)
            return "a transpose flag must be 0 or 1";
    for (int i = ARG_SIGN_A; i <= ARG_SIGN_B; i++)
        if (arg(in, i)->value != 1 && arg(in, i)->value != -1)
            return "a sign must be 1 or -1";
    return NULL;
}

static const char *check_product(const Instruction *in)
{
    if (!in->n || in->n > MAX_COLUMNS || in->n % TILE_COLUMNS ||
        in->k * type_bytes(in->type[1]) != DEPTH_BYTES)
        return "N must be 8..256 in steps of 8, and K must span 32 bytes";
    if (arg_length(in, ARG_D) != in->n / 2)
        return "there must be N / 2 accumulators";
    if (arg_length(in, ARG_A) != (arg(in, ARG_A)->bytes == 8 ? 1 : 4))
        return "A must be a descriptor or four registers";
    return check_immediates(in);
}

const Form wgmma_forms[] = {
    {"wgmma.mma_async.sync.aligned m64n* f32.f16.f16|f32.bf16.bf16|f32.tf32.tf32",
     "T* a* q p i i i? i?", run_mma, 90, 80, check_product, ONLY_SM_90A | OUTLIVES},
    {"wgmma.fence.sync.aligned", "", run_fence, 90, 80, NULL, ONLY_SM_90A},
    {"wgmma.commit_group.sync.aligned", "", run_commit, 90, 80, NULL, ONLY_SM_90A},
    {"wgmma.wait_group.sync.aligned", "i", run_wait, 90, 80, NULL, ONLY_SM_90A},
    {0},
};
