/* Stating, printing and checking convolutions, for every engine in the library's tables. */
#ifndef PTXGEN_TESTS_CONV_PROBLEMS_H
#define PTXGEN_TESTS_CONV_PROBLEMS_H

#include "base/util.h"
#include "check/check.h"
#include "support/shard.h"

enum { MAX_ENGINES = 80 };

/* The defaults with these sizes: f32, NCHW, stride 1, no padding, one group. */
ptx_conv_desc problem(int64_t batch, int64_t in_channels, ptx_dims in, int64_t out_channels,
                      int64_t taps);

/* The same with padding that keeps the size of the input. */
ptx_conv_desc same_problem(int64_t batch, int64_t in_channels, ptx_dims in, int64_t out_channels,
                           int64_t taps);

/* A 3x3 layer in f16 with channels last, padded by its dilation. It is thinner on the simulator. */
ptx_conv_desc dilated_problem(ptx_dims in, int64_t dilation);

ptx_target target_of(int sm);
ptx_plan_info info_of(const ptx_plan *plan);
ptx_plan_kernel_info kernel_of(const ptx_plan *plan, int index);

/* How many candidates the descriptor allows. */
int count_candidates(const ptx_target *target, const ptx_conv_desc *desc);

/* The best config whose description starts with these words; -1 if there is none. */
int config_described(const ptx_target *target, ptx_conv_desc desc, const char *words);

/* The algorithm, when forced, refuses the problem with a message that contains `why`. */
void assert_algorithm_refuses(ptx_conv_algorithm algorithm, ptx_conv_desc desc, const char *why);

/* Prints the ptxgen command for a problem, without ending the line. */
void print_command(const char *verb, const ptx_conv_desc *desc, int sm);

/* A problem stands for its kind. Its ways are the problem forced on each engine that takes it, or
 * else takes it in the other layout or another type; with run-time sizes, and specialised. */
struct ways {
    int count;
    ptx_conv_desc at[2 * MAX_ENGINES];
};
struct ways ways_of(const ptx_handle *handle, const ptx_conv_desc *desc);

/* A row of one pass's table. */
struct table_row {
    const char *engine;
    ptx_conv_pass pass;
    bool is_borrowed; /* a forward engine that serves the data gradient */
};

/* Runs a test once for each table_row, which is its state. Gives the exit status. */
int run_for_each_engine(CMUnitTestFunction test, const char *shard);

/* Each holds a problem to the float64 reference, and fails with a command that repeats it. A
 * residual without strides of its own is y itself. */
void assert_right(ptx_handle *handle, const ptx_conv_desc *desc, enum check_data data);
void assert_right_every_way(ptx_handle *handle, const ptx_conv_desc *desc, enum check_data data);

/* The same for every config of the descriptor's engine, planned for an sm_90 with this many SMs. */
void assert_right_on_hopper(ptx_conv_desc desc, int sm_count, enum check_data data);

/* Checks the engine's best config and its worst, which differ the most, on so many SMs. */
void assert_extremes_right(ptx_handle *handle, ptx_conv_desc desc, int sm_count);

#endif
