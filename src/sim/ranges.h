/* A sorted set of disjoint address ranges. One holds global memory, another the live handles. */
#ifndef SIM_RANGES_H
#define SIM_RANGES_H

#include "support.h"

typedef struct {
    uint64_t start, size;
    int kind;
} Range;

typedef VECTOR(Range) Ranges;

/* The last range that starts at or before `address`, or NULL. */
const Range *ranges_before(const Ranges *set, uint64_t address);
/* The range that starts at `start` and is of that kind, or NULL. */
const Range *ranges_at(const Ranges *set, uint64_t start, int kind);
bool ranges_overlap(const Ranges *set, Range range);
/* Returns false when out of memory. */
bool ranges_add(Ranges *set, Range range);
void ranges_remove(Ranges *set, const Range *member);

static inline bool range_holds(const Range *range, uint64_t address, uint64_t size)
{
    uint64_t offset = address - range->start;
    return offset < range->size && size <= range->size - offset;
}

#endif
