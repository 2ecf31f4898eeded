/* Instructions in which the lanes of a warp exchange values: shuffles, votes, and the 8x8 matrix
 * moves. Each first waits until all its member lanes have reached it. */
#include "form.h"
#include "machine/lanes.h"

enum { MATRIX_ROWS = 8, MATRIX_ROW_BYTES = 16 };

typedef enum { BY_INDEX, UP, DOWN, BUTTERFLY } Shuffle;

/* An 8x8 matrix of 16-bit elements. Row after row, it is also one 32-bit word for each lane. */
typedef struct {
    uint16_t at[MATRIX_ROWS][MATRIX_ROWS];
} Matrix;

static bool gather_members(Warp *w, const Operand *mask)
{
    const Mask *members = row(w, mask);
    Mask everyone = 0;
    EACH_BIT (lane, w->lanes) {
        if (!(members[lane] & LANE_BIT(lane)))
            fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "the thread is not in its member mask 0x%08x", members[lane]);
        everyone |= members[lane];
    }
    return warp_gather(w, everyone);
}

static void run_warp_sync(Warp *w, const Instruction *in)
{
    if (gather_members(w, arg(in, 0)))
        races_note_sync(w);
}

/* The lane to read from, or -1 if that lies outside the segment. */
static int source_lane(Shuffle mode, int lane, uint32_t b, uint32_t c)
{
    int step = b & 31, segment = c >> 8 & 31, first = lane & segment;
    int limit = first | ((int)(c & 31) & ~segment);
    if (mode == UP)
        return lane - step >= limit ? lane - step : -1;
    int source = mode == DOWN        ? lane + step
                 : mode == BUTTERFLY ? lane ^ step
                                     : first | (step & ~segment);
    return source <= limit ? source : -1;
}

static void shuffle(Warp *w, const Instruction *in, Shuffle mode)
{
    if (!gather_members(w, arg(in, 4)))
        return;
    const uint32_t *a = row(w, arg(in, 1)), *b = row(w, arg(in, 2)), *c = row(w, arg(in, 3));
    uint32_t out[WARP_SIZE];
    Mask in_range = 0;
    EACH_LANE (lane) {
        int source = source_lane(mode, lane, b[lane], c[lane]);
        in_range |= (Mask)(source >= 0) << lane;
        out[lane] = source < 0 ? a[lane] : w->lanes & LANE_BIT(source) ? a[source] : UINT32_MAX;
    }
    write_words(w, arg(in, 0), out);
    if (arg_length(in, 0) > 1)
        write_predicate(w, arg(in, 0) + 1, in_range);
}

#define DEFINE_SHUFFLE(name, mode)                                                                 \
    static void run_shfl_##name(Warp *w, const Instruction *in)                                    \
    {                                                                                              \
        shuffle(w, in, mode);                                                                      \
    }

/* `yes` and `no` are the members for which the predicate is true and false. */
#define DEFINE_VOTE(name, expression)                                                              \
    static void run_vote_##name(Warp *w, const Instruction *in)                                    \
    {                                                                                              \
        if (!gather_members(w, arg(in, 2)))                                                        \
            return;                                                                                \
        Mask votes = read_predicate(w, arg(in, 1)), out[WARP_SIZE];                                \
        EACH_LANE (lane) {                                                                         \
            Mask members = word_of(w, arg(in, 2), lane) & w->lanes;                                \
            Mask yes = members & votes, no UNUSED = members ^ yes;                                 \
            out[lane] = expression;                                                                \
        }                                                                                          \
        write_words(w, arg(in, 0), out);                                                           \
    }

/* clang-format off */
DEFINE_SHUFFLE(idx, BY_INDEX)
DEFINE_SHUFFLE(up, UP)
DEFINE_SHUFFLE(down, DOWN)
DEFINE_SHUFFLE(bfly, BUTTERFLY)
DEFINE_VOTE(all, !no)
DEFINE_VOTE(any, yes != 0)
DEFINE_VOTE(uni, !yes || !no)
DEFINE_VOTE(ballot, yes)
/* clang-format on */

static void run_elect(Warp *w, const Instruction *in)
{
    if (!gather_members(w, arg(in, 1)))
        return;
    uint32_t leaders[WARP_SIZE] = {0};
    Mask elected = 0;
    EACH_BIT (lane, w->lanes) {
        leaders[lane] = first_lane(word_of(w, arg(in, 1), lane) & w->lanes);
        elected |= LANE_BIT(leaders[lane]);
    }
    write_words(w, arg(in, 0), leaders);
    write_predicate(w, arg(in, 0) + 1, elected);
}

static const char *check_elect(const Instruction *in)
{
    return arg_length(in, 0) == 2 ? NULL : "the destination must be lane|predicate";
}

static void run_activemask(Warp *w, const Instruction *in)
{
    Mask out[WARP_SIZE];
    EACH_LANE (lane)
        out[lane] = w->lanes;
    write_words(w, arg(in, 0), out);
}

static Matrix oriented(const Instruction *in, const Matrix *m)
{
    if (!in->mod[MOD_TRANS])
        return *m;
    Matrix transposed;
    for (int i = 0; i < MATRIX_ROWS; i++)
        for (int j = 0; j < MATRIX_ROWS; j++)
            transposed.at[i][j] = m->at[j][i];
    return transposed;
}

/* Lanes 8i to 8i + 7 give the addresses of the rows of matrix i. */
static bool locate_rows(Warp *w, const Operand *address, bool stores, uint8_t *rows[])
{
    if (!warp_gather_all(w))
        return false;
    Access access = {MATRIX_ROW_BYTES, MATRIX_ROW_BYTES, w->in->mod[MOD_SPACE], stores};
    Mask lanes = (Mask)low_bits(MATRIX_ROWS * w->in->mod[MOD_COUNT]);
    locate_lanes(w, lanes, address, access, rows);
    if (stores)
        races_note_store(w, lanes, rows, MATRIX_ROW_BYTES);
    else
        races_check_load(w, lanes, rows, MATRIX_ROW_BYTES);
    return true;
}

static void run_ldmatrix(Warp *w, const Instruction *in)
{
    uint8_t *rows[WARP_SIZE];
    if (!locate_rows(w, arg(in, 1), false, rows))
        return;
    for (int i = 0; i < in->mod[MOD_COUNT]; i++) {
        Matrix m;
        for (int j = 0; j < MATRIX_ROWS; j++)
            memcpy(m.at[j], rows[MATRIX_ROWS * i + j], MATRIX_ROW_BYTES);
        *(Matrix *)row(w, arg(in, 0) + i) = oriented(in, &m);
    }
}

static void run_stmatrix(Warp *w, const Instruction *in)
{
    uint8_t *rows[WARP_SIZE];
    if (!locate_rows(w, arg(in, 0), true, rows))
        return;
    for (int i = 0; i < in->mod[MOD_COUNT]; i++) {
        Matrix m = oriented(in, row(w, arg(in, 1) + i));
        for (int j = 0; j < MATRIX_ROWS; j++)
            memcpy(rows[MATRIX_ROWS * i + j], m.at[j], MATRIX_ROW_BYTES);
    }
}

static void run_movmatrix(Warp *w, const Instruction *in)
{
    if (!warp_gather_all(w))
        return;
    Matrix m = oriented(in, row(w, arg(in, 1)));
    write_words(w, arg(in, 0), &m);
}

#define MATRICES " sync aligned m8n8 x1|x2|x4 trans? " OWN_SHARED "? b16"

const Form collective_forms[] = {
    {"bar.warp.sync", "r", run_warp_sync},
    {"shfl.sync.idx.b32", "T| t r r r", run_shfl_idx},
    {"shfl.sync.up.b32", "T| t r r r", run_shfl_up},
    {"shfl.sync.down.b32", "T| t r r r", run_shfl_down},
    {"shfl.sync.bfly.b32", "T| t r r r", run_shfl_bfly},
    {"vote.sync.all.pred", "P p r", run_vote_all},
    {"vote.sync.any.pred", "P p r", run_vote_any},
    {"vote.sync.uni.pred", "P p r", run_vote_uni},
    {"vote.sync.ballot.b32", "R p r", run_vote_ballot},
    {"elect.sync", "R| r", run_elect, 90, 80, check_elect},
    {"activemask.b32", "R", run_activemask, 0, 62},
    {"ldmatrix" MATRICES, "R# m", run_ldmatrix, 75, 65},
    {"stmatrix" MATRICES, "m r#", run_stmatrix, 90, 78},
    {"movmatrix sync aligned m8n8 trans b16", "R r", run_movmatrix, 75, 78},
    {0},
};
