/* Turns a kernel's addresses into host pointers. Every access passes through here, and must be
 * aligned and lie wholly inside one allocation, the block's shared memory or the parameters. */
#include "lanes.h"

#include <inttypes.h>
#include <stdatomic.h>

static const char *const space_names[] = {"generic", "global", "shared", "shared", "parameter"};

static void check(const Warp *w, unsigned lane, uint64_t address, Access access, const Range *range)
{
    if (!range_holds(range, address, access.size))
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "out of bounds: %" PRIu64 " bytes at offset %" PRId64 " of the %" PRIu64
              " bytes of %s memory at 0x%" PRIx64,
              access.size, (int64_t)(address - range->start), range->size,
              space_names[access.space], range->start);
    if (address & (access.alignment - 1u))
        fault(w, lane, CUDA_ERROR_MISALIGNED_ADDRESS,
              "misaligned: the %s address 0x%" PRIx64 " is not a multiple of %u",
              space_names[access.space], address, access.alignment);
}

static Range nearest_allocation(const Ranges *memory, uint64_t address)
{
    if (!memory->count)
        return (Range){0};
    const Range *before = ranges_before(memory, address);
    if (!before || before == &memory->items[memory->count - 1])
        return before ? *before : memory->items[0];
    uint64_t end = before->start + before->size;
    return address < end || address - end < before[1].start - address ? before[0] : before[1];
}

static uint8_t *locate_global(const Warp *w, unsigned lane, uint64_t address, Access access)
{
    Cluster *c = w->cluster;
    access.space = GLOBAL;
    if (w->block->is_early)
        fault(w, lane, CUDA_ERROR_LAUNCH_FAILED,
              "an overlapped launch touches global memory before griddepcontrol.wait");
    if (!range_holds(&c->recent, address, access.size))
        c->recent = nearest_allocation(c->launch->memory, address);
    check(w, lane, address, access, &c->recent);
    return (uint8_t *)(uintptr_t)address;
}

static uint8_t *locate_parameter(const Warp *w, unsigned lane, uint64_t offset, Access access)
{
    const Launch *launch = w->cluster->launch;
    access.space = PARAM;
    if (access.stores)
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "parameters are read-only");
    check(w, lane, offset, access, &(Range){0, launch->kernel->parameter_bytes});
    return launch->parameters + offset;
}

/* The block that an address from mapa names, or NULL if the instruction cannot reach one. */
static Block *mapped_block(const Warp *w, unsigned lane, uint32_t address, Space space)
{
    uint32_t rank = (address >> RANK_SHIFT) - 1;
    if (rank >= w->cluster->block_count || (space == SHARED && rank != w->block->rank))
        return NULL;
    Block *block = &w->cluster->blocks[rank];
    if (!block->live_warps)
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "the block of rank %u has exited, and its shared memory is gone", rank);
    return block;
}

Place locate_shared(const Warp *w, unsigned lane, uint64_t address, Access access)
{
    if (access.space == GENERIC && address >> 32 != SHARED_WINDOW >> 32)
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "the generic address 0x%" PRIx64 " is not in shared memory", address);
    Place place = {w->block, (uint32_t)address};
    Block *mapped = mapped_block(w, lane, place.address, access.space);
    if (mapped)
        place = (Place){mapped, place.address & (uint32_t)low_bits(RANK_SHIFT)};
    access.space = SHARED;
    check(w, lane, place.address, access, &(Range){SHARED_BASE, w->cluster->shared_bytes});
    if (access.stores)
        note_store(place, access.size, place.block->epoch);
    return place;
}

uint8_t *locate(const Warp *w, unsigned lane, uint64_t address, Access access)
{
    bool generic = access.space == GENERIC;
    if (access.space == PARAM || (generic && address >> 32 == PARAM_WINDOW >> 32))
        return locate_parameter(w, lane, generic ? address - PARAM_WINDOW : address, access);
    if (access.space == GLOBAL || (generic && address >> 32 != SHARED_WINDOW >> 32))
        return locate_global(w, lane, address, access);
    return place_bytes(locate_shared(w, lane, address, access));
}

/* Most accesses stay in the block's shared memory or in one allocation, and take a short cut. */
void locate_lanes(const Warp *w, Mask lanes, const Operand *address, Access access, uint8_t *out[])
{
    bool shared = access.space == SHARED;
    Range near = shared ? (Range){SHARED_BASE, w->cluster->shared_bytes} : (Range){0};
    uint8_t *origin = w->block->shared;
    Values bases = {0};
    if (address->kind == REGISTER)
        read_values(w, address, address->bytes == 8 ? U64 : U32, bases);
    EACH_BIT (lane, lanes) {
        uint64_t at = bases[lane] + (uint64_t)address->value;
        if (!(at & (access.alignment - 1u)) && range_holds(&near, at, access.size)) {
            out[lane] = origin + (at - near.start);
            if (shared && access.stores)
                w->block->stored_in[(at - SHARED_BASE) / CHUNK] = w->block->epoch;
            continue;
        }
        out[lane] = locate(w, lane, at, access);
        if (access.space <= GLOBAL) {
            near = w->cluster->recent;
            origin = (uint8_t *)(uintptr_t)near.start;
        }
    }
}

uint64_t remote_address(const Warp *w, unsigned lane, uint64_t address, uint64_t rank)
{
    if (rank >= w->cluster->block_count)
        fault(w, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "a cluster of %u blocks has no rank %" PRIu64,
              w->cluster->block_count, rank);
    return (address & ~(low_bits(32) ^ low_bits(RANK_SHIFT))) | (rank + 1) << RANK_SHIFT;
}

void note_store(Place place, uint64_t size, uint32_t epoch)
{
    uint64_t offset = place.address - SHARED_BASE;
    for (uint64_t i = offset / CHUNK; i * CHUNK < offset + size; i++)
        place.block->stored_in[i] = epoch;
}

void check_fenced(const Warp *w, unsigned lane, Place place, uint64_t size, uint32_t epoch)
{
    uint64_t offset = place.address - SHARED_BASE;
    for (uint64_t i = offset / CHUNK; i * CHUNK < offset + size; i++)
        if (place.block->stored_in[i] == epoch)
            fault(w, lane, CUDA_ERROR_LAUNCH_FAILED,
                  "shared memory at offset %" PRIu64
                  " was written by an ordinary store or cp.async, "
                  "and is read here with no fence.proxy.async in between",
                  i * CHUNK);
}

/* An update of one common variable, because ThreadSanitizer does not follow fences. */
void order_memory(Warp *w)
{
    static atomic_uint fences;
    fences++;
    races_note_sync(w);
}
