/* A plan is a problem made ready to run: validated, its kernels chosen, generated and loaded.
 *
 * Plans are immutable, may be shared between threads, and keep their handle alive.
 */
#ifndef PTXGEN_PLAN_H
#define PTXGEN_PLAN_H

#include <ptxgen/kernel.h>

typedef struct ptx_plan ptx_plan;

enum { PTX_MAX_EXTRAS = 4 };

/* Device pointers, each to its tensor's element at index zero. The memory is the caller's, and is
 * in use until the stream has finished the run. */
typedef struct ptx_buffers {
    uint64_t struct_size;
    const void *x;
    const void *w;
    const void *bias; /* one for each channel of y */
    void *y;          /* overlaps no other buffer, unless it is the residual */
    void *workspace;  /* aligned to 256 bytes; may hold garbage; serves one run at a time */
    uint64_t workspace_bytes;
    const void *prepared; /* if not null, a filter from ptx_plan_prepare_filter, in place of w */
    uint64_t prepared_format; /* as that call gave it */

    const void *scale;                 /* one for each channel of y */
    const void *residual;              /* aligned as y is; it may be y, if it has y's strides */
    const void *extra[PTX_MAX_EXTRAS]; /* those that a custom epilogue reads */
} ptx_buffers;

/* Writes null pointers to the first `size` bytes. */
PTX_API void ptx_buffers_init(ptx_buffers *buffers, size_t size);

static inline ptx_buffers ptx_buffers_defaults(void)
{
    ptx_buffers buffers;
    ptx_buffers_init(&buffers, sizeof buffers);
    return buffers;
}

/* Checks the pointers and queues the kernels. It never allocates, synchronises or compiles, so it
 * can be captured in a CUDA graph. The same plan gives the same bits on every run. */
PTX_API ptx_status ptx_plan_run(const ptx_plan *plan, const ptx_buffers *buffers, void *stream);

/* Queues the kernels that transform or repack a filter, for runs that then skip them. `prepared` is
 * aligned to 256 bytes and has room for `bytes`, at least the plan's prepared_bytes. The result
 * serves every plan with the same prepared_format, which is also written to `*format`. A plan whose
 * prepared_bytes is 0 reads w as it is, and refuses this call. */
PTX_API ptx_status ptx_plan_prepare_filter(const ptx_plan *plan, const void *w, void *prepared,
                                           uint64_t bytes, uint64_t *format, void *stream);

/* NULL is ignored. Work that is already queued is not affected. */
PTX_API void ptx_plan_destroy(ptx_plan *plan);

/* What this struct and the next point to lives as long as the plan. */
typedef struct ptx_plan_info {
    uint32_t struct_size;
    int32_t kernel_count;
    const char *algorithm;
    const char *engine;
    const char *config; /* the engine's choices, such as its tile, in words */
    const char *reason; /* why this engine was taken */
    uint64_t workspace_bytes;
    double flops;       /* two for each product of the direct method */
    double least_bytes; /* every tensor moved once */
    int64_t gemm_m;     /* the problem as matrix products: output pixels, */
    int64_t gemm_n;     /* output channels in a group, */
    int64_t gemm_k;     /* and terms in a sum */

    /* Of a prepared filter, or 0. A run that is given one needs this much less workspace. */
    uint64_t prepared_bytes;
    uint64_t prepared_format;
} ptx_plan_info;

typedef struct ptx_plan_kernel_info {
    uint32_t struct_size;
    int32_t uses_tensor_cores;
    const char *name;
    const char *arguments; /* a line for each, in order: "name type value", or its buffer */
    const ptx_launch *launch;
    int64_t repeat; /* launches in one run */

    /* In the target's language, with `name` as its entry point; NULL if that is PTX. */
    const char *source;
    int64_t is_compute_bound; /* with `source`: arithmetic takes longer than moving the tensors */
} ptx_plan_kernel_info;

/* Each fills in the first `size` bytes. */
PTX_API ptx_status ptx_plan_get_info(const ptx_plan *plan, ptx_plan_info *info, size_t size);
PTX_API ptx_status ptx_plan_get_kernel(const ptx_plan *plan, int index, ptx_plan_kernel_info *info,
                                       size_t size);

/* Generates a kernel's PTX. The caller frees `*text` with free(). */
PTX_API ptx_status ptx_plan_get_ptx(const ptx_plan *plan, int index, char **text);

/* One way to compute a problem. `engine` and `config` can be copied to a descriptor to force it. */
typedef struct ptx_candidate {
    uint32_t struct_size;
    int32_t config;
    const char *algorithm; /* these two are static */
    const char *engine;
    double estimate_us;
    char description[64];
} ptx_candidate;

/* What the tuner found out about one candidate. Its pointers last until the callback returns. */
typedef struct ptx_trial {
    uint32_t struct_size;
    uint32_t flags;  /* PTX_TRIAL_* */
    int64_t problem; /* its place among the descriptors */
    const ptx_candidate *candidate;
    double microseconds;   /* 0 if it was rejected */
    const char *rejection; /* why, or NULL */
} ptx_trial;

enum {
    PTX_TRIAL_SPECIALIZED = 1, /* its sizes are compiled in */
    PTX_TRIAL_UNTUNED = 2,     /* an untuned plan takes it, if specialised as this one is */
    PTX_TRIAL_WINNER = 4,
};

typedef enum ptx_tune {
    PTX_TUNE_NONE = 0,
    PTX_TUNE_MISSING = 1, /* the problems for which the handle has no usable result */
    PTX_TUNE_ALL = 2,
} ptx_tune;

/* For planning many problems in one call. Callbacks run on the caller's thread, and may be NULL. */
typedef struct ptx_plan_options {
    uint32_t struct_size;

    /* A ptx_tune. Tuning times a problem's likeliest candidates on tensors of its own, and records
     * the fastest correct one in the handle and its tuning file. It wants an idle GPU, and must
     * not be done while a stream captures. The simulator checks results, and takes estimates for
     * times. A problem that is batch invariant, or whose config is forced, is never tuned. */
    uint32_t tune;

    /* Called as each problem becomes ready. Any status but PTX_OK ends the call with it. */
    ptx_status (*progress)(void *user, int done, int total);

    /* Called for each candidate of a tuned problem, before `progress`. */
    void (*report)(void *user, const ptx_trial *trial);
    void *user;
} ptx_plan_options;

/* Writes the defaults, no tuning and no callbacks, to the first `size` bytes. */
PTX_API void ptx_plan_options_init(ptx_plan_options *options, size_t size);

static inline ptx_plan_options ptx_plan_defaults(void)
{
    ptx_plan_options options;
    ptx_plan_options_init(&options, sizeof options);
    return options;
}

#endif
