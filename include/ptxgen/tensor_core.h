/* Tensor-core and asynchronous-copy instructions for the kernel builder.
 *
 * Each call is one PTX instruction unless it says otherwise, and the PTX manual's rules for it
 * hold. An instruction that the builder's SM version lacks is a builder error.
 * Below, g = lane / 4 and t = lane % 4.
 */
#ifndef PTXGEN_TENSOR_CORE_H
#define PTXGEN_TENSOR_CORE_H

#include <ptxgen/builder.h>

/* ---- Warp-wide matrices (sm_75; stores need sm_90) ---- */

/* Loads 1, 2 or 4 matrices of 8x8 16-bit elements from shared memory, as that many u32 lanes.
 * Lanes 8i to 8i+7 point at the 16-byte rows of matrix i. A thread gets row g, columns 2t and
 * 2t+1; or, transposed, column g of rows 2t and 2t+1. */
PTX_API ptx_val ptx_ldmatrix(ptx_builder *b, ptx_ptr row, int count, bool transpose);
PTX_API void ptx_stmatrix(ptx_builder *b, ptx_ptr row, ptx_val matrices, bool transpose);

/* sum (16x8) += a (16xk) * b (kx8), where `type` is PTX_F16, PTX_BF16, PTX_TF32 or PTX_F64 and k
 * follows from the operands' sizes. `a` has twice the bytes of `b`. The four sums are f32 (f64)
 * at (g, 2t), (g, 2t+1), (g+8, 2t) and (g+8, 2t+1). sm_75 has f16 with k = 8 alone.
 *
 * In a loop, give f64 products several sets of sums to take turns on. The assembler of CUDA 13.0
 * does not make the first product of a turn wait for the last of the turn before. */
PTX_API void ptx_mma(ptx_builder *b, ptx_type type, const ptx_var sum[4], ptx_val a_fragment,
                     ptx_val b_fragment);

/* ---- Copies from global to shared memory, per thread (sm_80) ---- */

/* Copies 4, 8 or 16 bytes. Where `valid` fails, it writes zeros and reads nothing. */
PTX_API void ptx_copy_async(ptx_builder *b, ptx_ptr to, ptx_ptr from, int bytes, ptx_val valid);
PTX_API void ptx_copy_commit(ptx_builder *b);

/* Waits until at most `pending` of this thread's committed groups are under way. */
PTX_API void ptx_copy_wait(ptx_builder *b, int pending);

/* ---- Barriers in shared memory, each a u64 (sm_90) ---- */

PTX_API void ptx_mbarrier_init(ptx_builder *b, ptx_ptr barrier, int arrivals);

/* Publishes initialised barriers. A block or cluster barrier must follow. */
PTX_API void ptx_mbarrier_init_fence(ptx_builder *b);

PTX_API void ptx_mbarrier_arrive(ptx_builder *b, ptx_ptr barrier);

/* Arrives, and makes the phase also wait for `bytes` of bulk copies. */
PTX_API void ptx_mbarrier_expect(ptx_builder *b, ptx_ptr barrier, ptx_val bytes);

/* Loops until the phase of this parity has ended. On a fresh barrier, parity 1 passes. */
PTX_API void ptx_mbarrier_wait(ptx_builder *b, ptx_ptr barrier, ptx_val parity);

/* ---- Bulk copies by the TMA unit, issued by one thread (sm_90) ---- */

/* A ptx_tensor_map parameter. */
PTX_API ptx_val ptx_param_tensor_map(ptx_builder *b, int slot, const char *name);
PTX_API void ptx_tensor_map_prefetch(ptx_builder *b, ptx_val map);

/* A box of a tensor. Fields that are not needed, and the reserved ones, stay zero. */
typedef struct ptx_tma_box {
    ptx_val map;
    int32_t rank;        /* as the map's */
    int32_t evict_first; /* loads: L2 gives these lines up before others */
    ptx_val at[5];       /* 32-bit coordinates, innermost first */
    ptx_val offset[3];   /* im2col loads: the tap's offset along each spatial axis */
    uint64_t reserved[4];
} ptx_tma_box;

PTX_API void ptx_tma_load(ptx_builder *b, ptx_ptr to, const ptx_tma_box *box, ptx_ptr barrier);

/* It stops at the tensor's edges, but writes whole units of 16 bytes: a row that ends inside one is
 * overrun. */
PTX_API void ptx_tma_store(ptx_builder *b, const ptx_tma_box *box, ptx_ptr from);

/* Contiguous bytes. Both addresses and the size are multiples of 16. */
PTX_API void ptx_bulk_load(ptx_builder *b, ptx_ptr to, ptx_ptr from, ptx_val bytes,
                           ptx_ptr barrier);
PTX_API void ptx_bulk_store(ptx_builder *b, ptx_ptr to, ptx_ptr from, ptx_val bytes);

/* Stores complete in groups. The wait ends once at most `pending` groups still read shared
 * memory; the end of the kernel waits for their writes. */
PTX_API void ptx_bulk_commit(ptx_builder *b);
PTX_API void ptx_bulk_wait_read(ptx_builder *b, int pending);

/* Makes this thread's ordinary writes to shared memory visible to TMA and wgmma. A barrier must
 * follow, if another thread issues those. */
PTX_API void ptx_async_fence(ptx_builder *b);

/* True in one lane. The whole warp must get here. */
PTX_API ptx_val ptx_elect(ptx_builder *b);

/* ---- Warpgroup-wide products (sm_90 alone) ---- */

/* Describes a tile in shared memory. `swizzle` is 0, 32, 64 or 128; the other two are the
 * leading-dimension and stride offsets, in bytes. The result is a u64; adding n to it moves the
 * tile by 16n bytes. */
PTX_API ptx_val ptx_wgmma_descriptor(ptx_builder *b, ptx_ptr tile, int swizzle, int leading_bytes,
                                     int stride_bytes);

/* A product of 64 x k by k x n, where k spans 32 bytes. */
typedef struct ptx_wgmma_shape {
    ptx_type type;       /* PTX_F16, PTX_BF16 or PTX_TF32 */
    int32_t n;           /* a multiple of 8, up to 256 */
    int32_t transpose_a; /* 16-bit types: the tile is contiguous along m or n, not k */
    int32_t transpose_b;
} ptx_wgmma_shape;

/* sums = a * b, plus their old values if `accumulate`. `a` is a descriptor, or 16 bytes of
 * registers as for ptx_mma. Sum i of the n/2, in warp w, is at row 16w + g + 8 * (i / 2 % 2),
 * column 8 * (i / 4) + 2t + i % 2. Leave them untouched until ptx_wgmma_wait. */
PTX_API void ptx_wgmma(ptx_builder *b, ptx_wgmma_shape shape, const ptx_var *sums, ptx_val a,
                       ptx_val b_descriptor, ptx_val accumulate);
PTX_API void ptx_wgmma_fence(ptx_builder *b);
PTX_API void ptx_wgmma_commit(ptx_builder *b);
PTX_API void ptx_wgmma_wait(ptx_builder *b, int pending);

/* ---- Clusters and dependent launches (sm_90) ---- */

PTX_API ptx_val ptx_cluster_rank(ptx_builder *b);

/* Waits for every thread of the cluster, and orders memory among them. */
PTX_API void ptx_cluster_barrier(ptx_builder *b);

/* Loads from the same place in the shared memory of another block of the cluster. */
PTX_API ptx_val ptx_cluster_load(ptx_builder *b, ptx_ptr p, int lanes, ptx_val rank);

/* For PTX_LAUNCH_OVERLAP: waits until the kernel ahead has ended and its writes are visible. */
PTX_API void ptx_grid_dependency_wait(ptx_builder *b);

/* Once every block has got here or ended, a kernel behind with PTX_LAUNCH_OVERLAP may start. */
PTX_API void ptx_grid_launch_dependents(ptx_builder *b);

#endif
