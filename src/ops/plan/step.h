/* Steps: kernel launches as plain data.
 *
 * An engine appends steps to a recipe, and has no run function. One launcher binds pointers to
 * them, and explaining, emitting and caching read the same data.
 *
 * A generator sees its spec and the step's signature, and nothing else. The kernel's name is a
 * hash of just those, so the name determines the text. Sizes enter the signature by name; the
 * generator gets each as a constant or as a parameter, and need not care which.
 */
#ifndef PTXGEN_OPS_PLAN_STEP_H
#define PTXGEN_OPS_PLAN_STEP_H

#include "ops/plan/machine.h"

#include <ptxgen/builder.h>
#include <ptxgen/plan.h>

enum { MAX_ARGUMENTS = 112, MAX_MAPS = 4, MAX_SPEC_BYTES = 768, WORKSPACE_ALIGNMENT = 256 };

enum role {
    ROLE_X,
    ROLE_W,
    ROLE_BIAS,
    ROLE_Y,
    ROLE_WORKSPACE,
    ROLE_SCALE,
    ROLE_RESIDUAL,
    ROLE_EXTRA,
    ROLE_COUNT = ROLE_EXTRA + PTX_MAX_EXTRAS,
};

/* A place in one of the caller's buffers, in bytes. */
struct place {
    enum role role;
    int64_t offset;
    int64_t advance; /* added for each repeat of the step */
    int64_t end;     /* of the reserved part of the workspace that it is in */
};

enum argument_kind { ARG_CONSTANT, ARG_SCALAR, ARG_INPUT, ARG_OUTPUT, ARG_TENSOR_MAP };

struct argument {
    char name[24];
    uint32_t kind;
    ptx_type type;
    uint64_t constant;
};

struct signature {
    int count;
    struct argument arguments[MAX_ARGUMENTS];
    struct formula *formula; /* the caller's code, if any; the step owns it, and has its hash */
};

/* What an argument is at launch. */
struct binding {
    uint64_t scalar; /* or which of the step's maps */
    int64_t advance; /* of a scalar, for each repeat of the step */
    struct place place;
};

/* A spec has no padding bytes and no pointers, and holds every fact that its generator reads. */
typedef void generator_fn(ptx_builder *b, const void *spec, const struct signature *args);

struct step {
    struct step *next;
    generator_fn *generate;
    char name[PTX_NAME_SIZE]; /* only the readable part, until step_seal */
    _Alignas(8) char spec[MAX_SPEC_BYTES];
    size_t spec_size;
    struct signature signature;
    struct binding bindings[MAX_ARGUMENTS];
    ptx_tensor_map_desc maps[MAX_MAPS];
    int map_count;
    ptx_launch launch;
    int64_t repeat;
    int sm;
    ptx_status status; /* a failure, whose message is the last error */
    bool takes_turns;  /* each repeat follows one of the step before */
    bool specialize;
    bool overflowed;
    bool prepares_filter; /* it reads only w, so its result can outlive a run */
    bool uses_tensor_cores;
    bool awaits_inputs; /* the generator calls await_inputs itself, after its set-up */
};

struct recipe {
    ptx_target target;
    struct memo *memo;
    uint64_t workspace_limit;
    bool specialize;
    bool out_of_memory;
    struct step *first, *last;
    int64_t workspace_bytes;
    struct step spare; /* absorbs an engine's calls once memory has run out */
};

/* ---- For engines ---- */

/* Appends a step; never NULL. `name` is the readable part of the kernel's name. */
struct step *recipe_add(struct recipe *recipe, generator_fn *generate, const void *spec,
                        size_t spec_size, const char *name);

/* A part of the workspace that no other step of the recipe has. An engine that prepares the filter
 * reserves room for it first and appends those steps first, so that callers can keep the result. */
struct place recipe_reserve(struct recipe *recipe, int64_t bytes);

/* Makes a loop of this step and all that follow it so far. */
void steps_repeat(struct step *first, int64_t count);

void step_launch(struct step *step, int64_t blocks, int threads, int shared_bytes);

void step_input(struct step *step, const char *name, ptx_type type, struct place place);
void step_output(struct step *step, const char *name, ptx_type type, struct place place);
void step_tensor_map(struct step *step, const char *name, const ptx_tensor_map_desc *map,
                     struct place place);

/* An integer that is always compiled in, and one that is only if the plan is specialised. */
void step_constant(struct step *step, const char *name, ptx_type type, int64_t value);
void step_size(struct step *step, const char *name, ptx_type type, int64_t value);

/* The first if it `is_fixed`, and else the second. */
void step_integer(struct step *step, const char *name, ptx_type type, int64_t value, bool is_fixed);

/* An integer that grows with each repeat of the step. */
void step_counter(struct step *step, const char *name, ptx_type type, int64_t first,
                  int64_t advance);

/* A size from 1 to 2^31 that the kernel divides by. */
void step_divisor(struct step *step, const char *name, int64_t value);

/* ---- For generators ---- */

ptx_ptr arg_buffer(ptx_builder *b, const struct signature *args, const char *name);

/* A size, a constant or a tensor map. */
ptx_val arg_value(ptx_builder *b, const struct signature *args, const char *name);

/* Takes the lowest digit off a mixed-radix index: gives *index % size and leaves *index / size.
 * The size is a constant or a step_divisor, and the index is a u32 below 2^31, or a u64. */
ptx_val split_by(ptx_builder *b, ptx_val *index, int64_t size);
ptx_val split_by_arg(ptx_builder *b, ptx_val *index, const struct signature *args,
                     const char *name);

/* A place in dynamic shared memory. */
ptx_ptr shared_bytes(ptx_builder *b, int offset);

ptx_val is_first_thread(ptx_builder *b);

/* The thread's number / unit % count. */
ptx_val lane_digit(ptx_builder *b, int unit, int count);

/* A constant of type f32 or f64. */
ptx_val real_constant(ptx_type type, double value);

/* Must come before the first access to global memory. From sm_90 on, a kernel is launched while
 * the one ahead of it still runs, which hides its launch and set-up. */
void await_inputs(ptx_builder *b);

/* ---- For the planner ---- */

/* Completes the kernel's name. */
ptx_status step_seal(struct step *step, int sm);

/* A ptx_build_fn for a step. */
void step_build(ptx_builder *b, const void *user);

void steps_destroy(struct step *first);

#endif
