/* A custom epilogue. A batch holds signals of different lengths, and each has a gain for each
 * channel. The convolution's own kernel applies a ReLU, then the gain, and zeroes each signal past
 * its end. The data are small integers, so a plain loop must agree exactly. */
#include "example.h"

enum { N = 3, C = 8, K = 16, LENGTH = 50, TAPS = 3, OUTPUTS = N * K * LENGTH };

static float x[N][C][LENGTH], w[K][C][TAPS], gains[N][K], y[N][K][LENGTH];
static const uint32_t lengths[N] = {50, 17, 31};

static ptx_val gain_and_mask(ptx_builder *b, const ptx_epilogue_args *args, void *user)
{
    (void)user;
    ptx_val signal = args->at[0], channel = args->at[1], time = args->at[2];
    ptx_val index = ptx_mad(b, signal, args->size[1], channel);
    ptx_val gain = ptx_load(b, ptx_at(b, ptx_as(args->extra[0], PTX_F32), index));
    ptx_val length = ptx_load(b, ptx_at(b, ptx_as(args->extra[1], PTX_U32), signal));
    return ptx_select(b, ptx_lt(b, time, length), ptx_mul(b, args->value, gain), ptx_f32(0));
}

static ptx_plan *plan_layer(ptx_handle *handle)
{
    ptx_conv_desc conv = ptx_conv_defaults();
    conv.batch = N;
    conv.in_channels = C;
    conv.out_channels = K;
    conv.in = ptx_dims1(LENGTH);
    conv.filter = ptx_dims1(TAPS);
    conv.pad_lo = ptx_dims1(TAPS - 1);
    conv.workspace_limit = 0;
    conv.activation = PTX_ACT_RELU;
    conv.epilogue = gain_and_mask;

    ptx_plan *plan;
    must(ptx_conv_plan(handle, &conv, &plan));
    return plan;
}

static void run_layer(ptx_handle *handle, const ptx_plan *plan)
{
    void *memory[] = {
        copy_to_device(handle, x, sizeof x),
        copy_to_device(handle, w, sizeof w),
        copy_to_device(handle, gains, sizeof gains),
        copy_to_device(handle, lengths, sizeof lengths),
        copy_to_device(handle, y, sizeof y),
    };
    ptx_buffers buffers = ptx_buffers_defaults();
    buffers.x = memory[0];
    buffers.w = memory[1];
    buffers.extra[0] = memory[2];
    buffers.extra[1] = memory[3];
    buffers.y = memory[4];

    must(ptx_plan_run(plan, &buffers, NULL));
    must(ptx_device_download(handle, y, buffers.y, sizeof y, NULL));
    for (size_t i = 0; i < sizeof memory / sizeof *memory; i++)
        must(ptx_device_free(handle, memory[i]));
}

static void make_data(void)
{
    for (int i = 0; i < N * C * LENGTH; i++)
        x[i / LENGTH / C][i / LENGTH % C][i % LENGTH] = (float)(i % 7 - 3);
    for (int i = 0; i < K * C * TAPS; i++)
        w[i / TAPS / C][i / TAPS % C][i % TAPS] = (float)(i % 5 - 2);
    for (int i = 0; i < N * K; i++)
        gains[i / K][i % K] = (float)(i % 9 - 4);
}

static float expected(int n, int k, int time)
{
    float sum = 0;
    for (int c = 0; c < C; c++)
        for (int back = 0; back < TAPS && back <= time; back++)
            sum += x[n][c][time - back] * w[k][c][TAPS - 1 - back];
    return sum > 0 && time < (int)lengths[n] ? sum * gains[n][k] : 0;
}

int main(void)
{
    make_data();

    ptx_handle *handle;
    must(ptx_handle_create(NULL, &handle));
    ptx_plan *plan = plan_layer(handle);
    run_layer(handle, plan);
    ptx_plan_destroy(plan);
    ptx_handle_destroy(handle);

    int wrong = 0;
    for (int n = 0; n < N; n++)
        for (int i = 0; i < K * LENGTH; i++)
            wrong += y[n][i / LENGTH][i % LENGTH] != expected(n, i / LENGTH, i % LENGTH);
    return report("custom epilogue", wrong, OUTPUTS);
}
