/* The state of running code. A host thread runs one cluster at a time (a lone block is a cluster of
 * one), so nothing here needs a lock: only global memory is shared between host threads.
 *
 * grid.c hands out clusters, cluster.c gives their warps turns, warp.c steps one warp, access.c
 * checks addresses, and races.c watches what lanes pass each other. The instructions are in isa/.
 */
#ifndef SIM_MACHINE_H
#define SIM_MACHINE_H

#include "launch.h"

enum { MAX_WARPS = 32, BARRIERS = 16, WARPGROUP = 4, CHUNK = 16 };

/* A set of lanes, one bit each. */
typedef uint32_t Mask;
#define ALL_LANES      UINT32_MAX
#define LANE_BIT(lane) ((Mask)1 << (lane))

#define EACH_LANE(lane) for (int lane = 0; lane < WARP_SIZE; lane++)
#define EACH_BIT(bit, mask)                                                                        \
    for (Mask bit##_left = (mask), bit; bit##_left && (bit = first_lane(bit##_left), true);        \
         bit##_left &= bit##_left - 1)

static inline unsigned first_lane(Mask mask)
{
    return (unsigned)__builtin_ctz(mask);
}

typedef struct Block Block;
typedef struct Cluster Cluster;
typedef struct Grid Grid;
/* Asynchronous work in flight, defined in isa/. */
typedef struct Copy Copy;
typedef struct Product Product;
typedef struct Transfer Transfer;

struct Warp {
    uint8_t *rows[CONSTANT + 1]; /* by OperandKind: the register file and the constant pool */
    const Instruction *in;       /* the one being run */
    Mask lanes;                  /* those that run it: `active`, less those whose guard is false */
    Mask active;                 /* the lanes that move together, at `pc` */
    Mask live;
    Mask stalled; /* until the warp's next turn */
    Mask blocked; /* until a barrier releases them */
    uint32_t pc, lane_pc[WARP_SIZE];
    int patience; /* how much more looping the turn allows */
    unsigned index;
    Block *block;
    Cluster *cluster;

    struct {
        Mask at_cluster_barrier;
        uint32_t copy_groups[WARP_SIZE], store_groups[WARP_SIZE], product_groups;
        uint64_t copies_issued, products_issued;
        bool fenced_products;
        uint32_t interval; /* see races.c; 0 if the warp has stored nothing since it synchronised */
    } sync;
    VECTOR(Copy) copies;
};

typedef struct {
    Mask partial[MAX_WARPS]; /* arrived lanes of warps that are not yet counted */
    Mask waiting[MAX_WARPS];
    uint32_t arrived, expected; /* in threads; `expected` is 0 for the whole block */
} Barrier;

typedef struct {
    VECTOR(Product) pending;
    uint64_t finished;
} Warpgroup;

typedef struct {
    uint32_t interval;
    Mask lanes;
    uint16_t bytes; /* of the CHUNK, one bit each */
} LastStore;

struct Block {
    Dim3 id;
    unsigned rank, live_warps;
    bool is_early; /* its launch overlaps another, and no thread has waited for that yet */
    Warp *warps;
    uint8_t *shared; /* its first byte has the address SHARED_BASE */
    /* For each CHUNK of shared memory, the epoch of its last ordinary store, or 0. An epoch ends at
     * each fence.proxy.async. */
    uint32_t *stored_in, epoch;
    LastStore *last_stores; /* for each CHUNK */
    uint32_t intervals;     /* how many its warps have begun */
    uint32_t barriers_used; /* one bit each */
    Barrier barriers[BARRIERS];
    Warpgroup warpgroups[MAX_WARPS / WARPGROUP];
};

typedef VECTOR(Transfer *) Transfers;

struct Cluster {
    Trap trap;
    Grid *grid;
    const Launch *launch;
    unsigned block_count, warps_per_block, warp_count;
    uint32_t shared_bytes; /* of each block */
    Block *blocks;
    Warp *warps;
    Warp **order;
    const Warp *laggard;    /* it gives way to all others */
    unsigned lagging_warps; /* 1, or WARPGROUP if its warpgroup does too */
    uint8_t *storage;

    uint64_t index; /* in the grid */
    Dim3 id;
    uint64_t random, executed, polls;
    Range recent; /* the allocation that was touched last */
    Transfers loads, stores;
};

static inline Dim3 unflatten(uint64_t index, Dim3 extents)
{
    return (Dim3){(uint32_t)(index % extents.x), (uint32_t)(index / extents.x % extents.y),
                  (uint32_t)(index / extents.x / extents.y)};
}

static inline Dim3 clusters_in_grid(const Launch *launch)
{
    Dim3 grid = launch->grid, cluster = launch->cluster;
    return (Dim3){grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z};
}

/* grid.c. Called between rounds; returns false if the cluster should be abandoned. */
bool grid_check_in(Cluster *c);

/* cluster.c */
void cluster_create(Cluster *c);
void cluster_run(Cluster *c, uint64_t index);
void cluster_destroy(Cluster *c);

/* warp.c. Unless a handler calls one of the first four, its lanes go on to the next instruction. */
void warp_jump(Warp *w, uint32_t target);
/* Makes these lanes run the instruction again in a later turn. */
void warp_stall(Warp *w, Mask lanes);
void warp_block(Warp *w);
void warp_exit(Warp *w);
/* Whether all live `members` run this instruction together. If not, stalls the lanes that do. */
bool warp_gather(Warp *w, Mask members);
/* The same for an instruction that needs all 32 lanes alive. */
bool warp_gather_all(Warp *w);
/* Notes an instruction with which a loop may be waiting for another thread. */
void warp_poll(Warp *w);
void warp_take_turn(Warp *w);
_Noreturn void fault(const Warp *w, unsigned lane, CUresult code, const char *format, ...)
    PRINTF(4, 5);

/* access.c */

/* Generic addresses of shared memory and parameters lie where no host memory does. */
#define SHARED_WINDOW UINT64_C(0xfffff00000000000)
#define PARAM_WINDOW  UINT64_C(0xfffff10000000000)
/* From this bit up, a shared address holds 0 for the thread's own block, else a rank plus 1. */
enum { RANK_SHIFT = 24 };

typedef struct {
    uint64_t size;
    uint16_t alignment;
    uint8_t space;
    bool stores; /* as an ordinary store, which the async proxy sees only after a fence */
} Access;

/* A checked place in the shared memory of some block. */
typedef struct {
    Block *block;
    uint32_t address;
} Place;

static inline uint8_t *place_bytes(Place place)
{
    return place.block->shared + (place.address - SHARED_BASE);
}

/* These fault unless the whole access is in bounds and aligned. */
Place locate_shared(const Warp *w, unsigned lane, uint64_t address, Access access);
uint8_t *locate(const Warp *w, unsigned lane, uint64_t address, Access access);
void locate_lanes(const Warp *w, Mask lanes, const Operand *address, Access access, uint8_t *out[]);
uint64_t remote_address(const Warp *w, unsigned lane, uint64_t address, uint64_t rank);
/* Records the epoch of a write to shared memory: the block's for an ordinary store, else 0. */
void note_store(Place place, uint64_t size, uint32_t epoch);
/* Faults if an ordinary store wrote any of these bytes in `epoch`. */
void check_fenced(const Warp *w, unsigned lane, Place place, uint64_t size, uint32_t epoch);
/* Orders this host thread's accesses to global memory, as other clusters see them, and the
 * accesses of the warp's lanes. */
void order_memory(Warp *w);

/* races.c. The first two take the places of an access, and ignore all but the block's own. */
void races_note_store(Warp *w, Mask lanes, uint8_t *const places[], unsigned size);
void races_check_load(const Warp *w, Mask lanes, uint8_t *const places[], unsigned size);

static inline void races_note_sync(Warp *w)
{
    w->sync.interval = 0;
}

/* What the machine needs from isa/. */
void barriers_note_exit(Warp *w);
void copies_note_block_exit(Warp *last);
void transfers_note_block_exit(Warp *last);
void transfers_discard(Cluster *c);
/* Appends the state of the mbarrier that a stalled lane waits for, if it waits for one. */
void mbarrier_describe(const Warp *w, unsigned lane, char *text, size_t size);

#endif
