/* What an operator supplies to be checked, and the parts of a fixture that serve every operator. */
#ifndef CHECK_FIXTURE_H
#define CHECK_FIXTURE_H

#include "check/tensor.h"

/* The members of ptx_buffers: the inputs, then the output. */
enum check_role {
    CHECK_X,
    CHECK_W,
    CHECK_BIAS,
    CHECK_SCALE,
    CHECK_RESIDUAL,
    CHECK_EXTRA,
    CHECK_Y,
    CHECK_ROLES,
};

/* An output in float64. The squares of its terms tell how large it would be without cancellation,
 * which is the scale of its rounding errors. */
struct check_sum {
    double value;
    double squares;
    double cut; /* what an activation took off the value's square, though not off its error */
};

struct check_problem {
    struct check_shape shapes[CHECK_ROLES];
    int64_t terms; /* the most that one output sums */
    bool bends;    /* it has an activation, which only sums of about 1 put to the test */
    bool rounds_integers, can_run_in_place;
    struct check_sum (*compute)(const void *user, const struct check_tensor tensors[CHECK_ROLES],
                                const int64_t at[CHECK_AXES]);
    const void *user;
};

struct check_sample {
    int64_t place;
    struct check_sum want;
    double got;
};

struct check_fixture {
    ptx_handle *handle;
    bool guarded, in_place;
    bool is_exact; /* unless the subject transforms */
    struct check_tensor tensors[CHECK_ROLES];
    uint64_t input_hashes[CHECK_Y]; /* as they were filled */
    struct check_sample *samples;
    int64_t sample_count;
    struct check_buffer guard_copies;
    struct check_buffer rotation[CHECK_ROLES]; /* further copies of the tensors, once timed */
};

ptx_status check_fixture_create(ptx_handle *handle, const struct check_problem *problem,
                                const struct check_options *options,
                                struct check_fixture **fixture);

/* With a pointer to each tensor, or to a copy of it. */
ptx_buffers check_fixture_buffers(const struct check_fixture *fixture,
                                  char *const pointers[CHECK_ROLES],
                                  const struct check_buffer *workspace);

/* Records a fault, unless the result already has one. */
__attribute__((format(printf, 2, 3))) void check_fail(struct check_result *result,
                                                      const char *format, ...);

/* Chooses the samples and computes them. */
void check_reference_compute(struct check_fixture *fixture, const struct check_problem *problem,
                             const struct check_options *options);

/* Downloads the output: scans all of it, hashes it, and notes what each sample got. */
ptx_status check_output_read(struct check_fixture *fixture, struct check_result *result);

/* Compares what the samples got with what they want. */
void check_reference_compare(const struct check_fixture *fixture, bool exact,
                             struct check_result *result);

#endif
