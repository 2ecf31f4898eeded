/* The set of ranges is an array searched by bisection, as look-ups far outnumber changes. */
#include "ranges.h"

#include <stdlib.h>

const Range *ranges_before(const Ranges *set, uint64_t address)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &set->items[low - 1] : NULL;
}

const Range *ranges_at(const Ranges *set, uint64_t start, int kind)
{
    const Range *range = ranges_before(set, start);
    return range && range->start == start && range->kind == kind ? range : NULL;
}

bool ranges_overlap(const Ranges *set, Range range)
{
    const Range *last = ranges_before(set, range.start + range.size - 1);
    return last && last->start + last->size > range.start;
}

bool ranges_add(Ranges *set, Range range)
{
    Range *slot = TRY_PUSH(*set);
    if (!slot)
        return false;
    for (; slot > set->items && slot[-1].start > range.start; slot--)
        slot[0] = slot[-1];
    *slot = range;
    return true;
}

void ranges_remove(Ranges *set, const Range *member)
{
    REMOVE(*set, (size_t)(member - set->items), 1);
    if (!set->count) { /* so that unloading the library leaks nothing */
        free(set->items);
        *set = (Ranges){0};
    }
}
