/* Laying a box out in shared memory, and sharing its copy among threads. */
#include "base/util.h"
#include "ops/stage/box.h"

enum { ROW_ALIGNMENT = 16, PADDINGS = BANK_ROW_BYTES / ROW_ALIGNMENT };

static const int inner_first[AXES] = {AXIS_W, AXIS_H, AXIS_D, AXIS_N, AXIS_C};

int box_vector_axis(const struct view *view)
{
    return view_has_channels_last(view) ? AXIS_C : AXIS_W;
}

/* Sets the pitches from nesting level `from` outwards, with `padding` bytes at that level. */
static void set_pitches(struct box *box, int from, int padding)
{
    int size = ptx_type_size(box->type);
    for (int level = from; level < AXES; level++, padding = 0) {
        int inner = inner_first[level - 1];
        int64_t bytes = (int64_t)box->extent[inner] * box->pitch[inner] * size;
        box->pitch[inner_first[level]] =
            (int32_t)(min64(round_up(bytes, ROW_ALIGNMENT) + padding, 1 << 24) / size);
    }
}

struct box box_of(const struct view *view, const int32_t extent[AXES], int vector)
{
    int size = ptx_type_size(view->type);
    struct box box = {.type = view->type, .vector_axis = box_vector_axis(view), .pitch[AXIS_W] = 1};
    for (int axis = 0; axis < AXES; axis++) {
        box.extent[axis] = extent[axis];
        box.unit[axis] = axis == box.vector_axis ? vector : 1;
    }
    box.skew_every = box.unit[AXIS_C];
    if (box.vector_axis == AXIS_C && vector > 1) {
        /* Two 16-bit pixels transpose into whole words. */
        box.unit[AXIS_W] = size == 2 ? 2 : 1;
        int64_t vectors = ceil_div(extent[AXIS_C], vector);
        box.skew =
            (int32_t)(round_up(ceil_div(BANK_ROW_BYTES, vectors), ROW_ALIGNMENT) % BANK_ROW_BYTES) /
            size;
    }
    set_pitches(&box, 1, 0);
    return box;
}

int box_bytes(const struct box *box)
{
    int64_t channels = box->extent[AXIS_C];
    int64_t elements = channels * box->pitch[AXIS_C] + (channels - 1) / box->skew_every * box->skew;
    return (int)min64(elements * ptx_type_size(box->type), 1 << 26);
}

int box_trips(const struct box *box)
{
    int64_t trips = 1;
    for (int axis = 0; axis < AXES; axis++)
        trips = min64(trips * box->trips[axis], 1 << 20);
    return (int)trips;
}

struct box_footprint box_footprint(const struct box *box, const struct view *view)
{
    struct box_footprint print = {ptx_type_size(box->type), ptx_type_size(box->type)};
    bool contiguous = true;
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(box, level);
        double cells = (double)min64(box->extent[axis], view->extent[axis]);
        print.bytes *= cells;
        print.run *= contiguous ? cells : 1;
        contiguous &= box->extent[axis] >= view->extent[axis];
    }
    return print;
}

bool box_loads_async(const struct box *box, int sm)
{
    return sm >= 80 && box->vector_axis == AXIS_W &&
           box->unit[AXIS_W] * ptx_type_size(box->type) >= 4;
}

/* Threads fill the axes in the tensor's own order, so that a warp's accesses are contiguous. */
static void fill_axes(struct box *box, const int32_t span[AXES], int threads, int first_trips)
{
    for (int i = 0; i < AXES; i++) {
        int axis = box_copy_axis(box, i);
        int units = (int)ceil_div(span[axis], box->unit[axis]);
        box->trips[axis] =
            (int32_t)max64(ceil_div(units, threads), i ? 1 : min64(first_trips, units));
        box->threads[axis] = (int32_t)ceil_div(units, box->trips[axis]);
        threads /= box->threads[axis];
    }
}

/* A long first axis may take more trips than it must, if that leaves fewer threads idle. */
void box_assign_threads(struct box *box, const int32_t span[AXES], int threads)
{
    int first = box->vector_axis, best = 1, fewest = INT32_MAX;
    for (int trips = 1; trips == 1 || (trips <= 6 && span[first] / box->unit[first] >= 16 * trips);
         trips++) {
        fill_axes(box, span, threads, trips);
        if (box_trips(box) < fewest) {
            fewest = box_trips(box);
            best = trips;
        }
    }
    fill_axes(box, span, threads, best);
}

/* Shared memory serves 128 bytes' worth of lanes at a time, in as many turns as share a bank. This
 * looks at the first 32 cells, among the nesting levels up to `last`. */
static double count_conflicts(const struct box *box, const struct box_access *access, int last)
{
    int size = ptx_type_size(box->type), width = (int)max64(access->bytes, 4);
    int group = BANK_ROW_BYTES / width, turns = 0, groups = 0, worst = 0;
    int digit[AXES] = {0}, uses[BANKS] = {0}, level = 0, previous = -1;
    for (int lane = 0; lane < WARP && level <= last; lane++) {
        int offset = 0;
        for (int axis = 0; axis < AXES; axis++)
            offset += digit[axis] * access->step[axis] * box->pitch[axis];
        int slot = offset * size / width;
        if (slot != previous)
            worst = (int)max64(worst, ++uses[slot % group]);
        previous = slot;
        for (level = 0;
             level <= last && ++digit[inner_first[level]] == access->count[inner_first[level]];
             level++)
            digit[inner_first[level]] = 0;
        if (lane % group == group - 1 || level > last) {
            turns += (int)max64(worst, 1);
            groups++;
            worst = 0;
            for (int i = 0; i < group; i++)
                uses[i] = 0;
        }
    }
    return (double)turns / groups;
}

double box_pad(struct box *box, const struct box_access *access)
{
    int cells = access->count[AXIS_W];
    for (int level = 1; level < AXES && cells < WARP;
         cells *= access->count[inner_first[level++]]) {
        int best = 0;
        double least = 1e9;
        for (int i = 0; i < PADDINGS && access->count[inner_first[level]] > 1 && least > 1; i++) {
            set_pitches(box, level, i * ROW_ALIGNMENT);
            /* Padding takes room, so it has to earn its place. */
            double pitch_bytes = box->pitch[inner_first[level]] * ptx_type_size(box->type);
            double cost =
                count_conflicts(box, access, level) + 2.0 * i * ROW_ALIGNMENT / pitch_bytes;
            best = cost < least ? i : best;
            least = cost < least ? cost : least;
        }
        set_pitches(box, level, best * ROW_ALIGNMENT);
    }
    return count_conflicts(box, access, AXES - 1);
}
