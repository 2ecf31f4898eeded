/* Checks an operator's result against an independent float64 reference, and times it.
 *
 * A fixture holds one problem's tensors on the device and its reference on the host, so that many
 * plans can be judged against them. Every buffer lies between guard bands of NaN, and the gaps of
 * a strided tensor hold NaN too. A run starts with NaN in the output and the workspace. It passes
 * if every output is written and finite, nothing else is touched, and the values are right.
 *
 * A status tells whether the check could be made; `passed` tells how it went. Running out of host
 * memory ends the process. Neither a fixture nor a pattern cache may be shared between threads.
 */
#ifndef CHECK_CHECK_H
#define CHECK_CHECK_H

#include <ptxgen/conv.h>
#include <ptxgen/resize.h>

#include <stdbool.h>

enum check_data {
    CHECK_NORMAL,         /* normal random values, held to the type's error bound */
    CHECK_SMALL_INTEGERS, /* sums are exact, so a result must be the reference rounded once */
};

/* Keeps random data between fixtures, which saves tens of milliseconds on each large one. */
struct check_patterns;
struct check_patterns *check_patterns_create(void);
void check_patterns_destroy(struct check_patterns *patterns);

/* All zeros, or a NULL pointer, gives the defaults. */
struct check_options {
    uint64_t seed;
    enum check_data data;
    int64_t budget; /* products in the reference, past which it is sampled; 0: about 30 ms */
    bool no_guards; /* end each allocation with its tensor, for a memory checker to watch */
    struct check_patterns *patterns;
    bool in_place; /* a residual that the descriptor gives no strides is y itself */
};

struct check_result {
    bool passed;
    double error;     /* |y - reference| / |reference| in the 2-norm, over the compared outputs */
    double worst;     /* the largest error of one output, over its size or else the typical size */
    int64_t compared; /* outputs that have a reference value */
    uint64_t hash;    /* of all the output's bits */
    char engine[32];
    char config[96];
    char message[320]; /* the first fault, with its coordinates; or why the check was not made */
};

/* The one custom epilogue that the reference knows: extra[0], a dense f32 tensor of y's shape with
 * channels first, less the value. */
ptx_val check_custom_epilogue(ptx_builder *b, const ptx_epilogue_args *args, void *user);

/* The descriptor's activation. */
double check_activation(const ptx_conv_desc *desc, double x);

/* Plans the convolution and checks one run of it. */
ptx_status conv_check(ptx_handle *handle, const ptx_conv_desc *desc,
                      const struct check_options *options, struct check_result *result);

struct check_fixture;

/* The fixture serves every plan whose descriptor has these tensors. The handle outlives it. */
ptx_status conv_fixture_create(ptx_handle *handle, const ptx_conv_desc *desc,
                               const struct check_options *options, struct check_fixture **fixture);
ptx_status resize_fixture_create(ptx_handle *handle, const ptx_resize_desc *desc,
                                 const struct check_options *options,
                                 struct check_fixture **fixture);

/* NULL is ignored. */
void check_fixture_destroy(struct check_fixture *fixture);

ptx_status check_plan(struct check_fixture *fixture, const ptx_plan *plan,
                      struct check_result *result);

/* Any other way to compute the output. */
struct check_subject {
    /* Queues its work on the default stream, or else waits for it. */
    ptx_status (*run)(const void *user, const ptx_buffers *buffers);
    const void *user;
    uint64_t workspace_bytes;
    bool transforms; /* it rounds even small integers, as Winograd, FFT and interpolation do */
};

ptx_status check_run(struct check_fixture *fixture, const struct check_subject *subject,
                     struct check_result *result);

/* The median time of a run, rotating over enough copies of the tensors to overflow L2. */
ptx_status check_time(struct check_fixture *fixture, const ptx_plan *plan, double *microseconds);

/* The same for any other way to queue the work on a stream. */
struct check_call {
    ptx_status (*queue)(const void *user, const ptx_buffers *buffers, void *stream);
    const void *user;
    uint64_t workspace_bytes;
};
ptx_status check_time_calls(struct check_fixture *fixture, const struct check_call *call,
                            double *microseconds);

#endif
