/* A caller's own kernels: compile once, cache by name, launch. All calls are thread-safe. */
#ifndef PTXGEN_KERNEL_H
#define PTXGEN_KERNEL_H

#include <ptxgen/handle.h>

typedef struct ptx_builder ptx_builder;
typedef struct ptx_kernel ptx_kernel;

/* A name is a C identifier of fewer than this many characters. */
#define PTX_NAME_SIZE 128

/* Writes "<prefix>_<16 hex digits>", the digits being a hash of `spec`. A spec that holds every
 * fact which a generator reads, and no padding bytes, thus gives a sound cache key. */
PTX_API ptx_status ptx_kernel_name(char name[PTX_NAME_SIZE], const char *prefix, const void *spec,
                                   size_t size);

/* Records one kernel. The library finishes and destroys the builder. */
typedef void (*ptx_build_fn)(ptx_builder *builder, const void *user);

/* Finds the kernel of this name. Only on a miss does it call `build`, on this thread, with a
 * builder for the handle's target, and compile the result. Threads that ask for one name at once
 * share one compile; a failure is not cached. Names never collide with the library's own.
 * Each success must be matched by ptx_kernel_release, and keeps the handle alive until then. */
PTX_API ptx_status ptx_kernel_get(ptx_handle *handle, const char *name, ptx_build_fn build,
                                  const void *user, ptx_kernel **kernel);

/* The same for finished PTX that has an entry of this name. */
PTX_API ptx_status ptx_kernel_get_text(ptx_handle *handle, const char *name, const char *ptx,
                                       ptx_kernel **kernel);

/* The kernel stays cached, within the handle's cache_limit. NULL is ignored. */
PTX_API void ptx_kernel_release(ptx_kernel *kernel);

/* A TMA descriptor, passed to a kernel by value. */
typedef struct __attribute__((aligned(64))) ptx_tensor_map {
    uint64_t opaque[16];
} ptx_tensor_map;

/* Axes run from the innermost, whose elements are adjacent. Reads out of bounds give zeros. */
typedef struct ptx_tensor_map_desc {
    uint32_t struct_size;
    ptx_type type;      /* of an element */
    int32_t rank;       /* 1 to 5; 3 to 5 for im2col */
    int32_t swizzle;    /* 0, 32, 64 or 128 bytes */
    uint64_t extent[5]; /* in elements */
    uint64_t pitch[5];  /* in bytes, multiples of 16; pitch[0] is not read */
    uint32_t box[5];    /* elements that one copy spans; im2col reads box[0] alone */
    uint32_t step[5];   /* a copy takes every step-th element: 1 (the default) to 8 */
    uint32_t pixels;    /* pixels in one im2col copy; 0 makes a tiled map */
    int32_t lower[3];   /* im2col: the corners of the box of window origins, innermost first */
    int32_t upper[3];
    uint32_t l2_line; /* L2 fetches whole lines of 0 (off), 64, 128 (the default) or 256 bytes */
} ptx_tensor_map_desc;

/* Writes the defaults to the first `size` bytes. */
PTX_API void ptx_tensor_map_desc_init(ptx_tensor_map_desc *desc, size_t size);

/* Describes the tensor at `base`, which is 16-byte aligned. Needs sm_90 or later. */
PTX_API ptx_status ptx_tensor_map_encode(ptx_handle *handle, const ptx_tensor_map_desc *desc,
                                         const void *base, ptx_tensor_map *map);

/* One argument of a launch. */
typedef struct ptx_arg {
    ptx_type type;    /* a scalar type; PTX_U64 for a pointer; PTX_NO_TYPE for a tensor map */
    const void *data; /* the host address of the value */
} ptx_arg;

enum {
    /* The kernel may start before the one ahead of it in the stream has ended. It must call
     * ptx_grid_dependency_wait before it touches global memory. Needs sm_90 or later. */
    PTX_LAUNCH_OVERLAP = 1,
};

typedef struct ptx_launch {
    uint32_t struct_size;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes; /* dynamic shared memory, up to the target's shared_per_block */
    uint32_t cluster;      /* blocks in a cluster, along x; default 1 */
    uint32_t flags;        /* PTX_LAUNCH_* */
} ptx_launch;

/* Writes the defaults, one block of one thread, to the first `size` bytes. */
PTX_API void ptx_launch_init(ptx_launch *launch, size_t size);

static inline ptx_launch ptx_launch_1d(uint32_t blocks, uint32_t threads)
{
    ptx_launch launch;
    ptx_launch_init(&launch, sizeof launch);
    launch.grid[0] = blocks;
    launch.block[0] = threads;
    return launch;
}

/* Checks the launch sizes, and the arguments' number and types against the kernel's parameters,
 * then queues the kernel. An empty grid succeeds. Never allocates or synchronises. */
PTX_API ptx_status ptx_kernel_launch(ptx_kernel *kernel, const ptx_launch *launch,
                                     const ptx_arg *args, int arg_count, void *stream);

#endif
