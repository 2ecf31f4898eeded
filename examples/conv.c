/* One convolution from C: describe it, plan it, run it, and compare with a plain loop.
 * The data are small integers, so the two must agree exactly. */
#include "example.h"

enum { C = 8, K = 16, SIZE = 20, TAPS = 3, PAD = 1, OUTPUTS = K * SIZE * SIZE };

static float x[C][SIZE][SIZE], w[K][C][TAPS][TAPS], y[K][SIZE][SIZE];

static ptx_plan *plan_layer(ptx_handle *handle)
{
    ptx_conv_desc conv = ptx_conv_defaults();
    conv.in_channels = C;
    conv.out_channels = K;
    conv.in = ptx_dims2(SIZE, SIZE);
    conv.filter = ptx_dims2(TAPS, TAPS);
    conv.pad_lo = conv.pad_hi = ptx_dims_all(PAD);
    conv.flags = PTX_CONV_STRICT;

    ptx_plan *plan;
    must(ptx_conv_plan(handle, &conv, &plan));
    return plan;
}

static void run_layer(ptx_handle *handle, const ptx_plan *plan)
{
    ptx_plan_info info;
    must(ptx_plan_get_info(plan, &info, sizeof info));
    printf("algorithm %s, engine %s\n", info.algorithm, info.engine);

    ptx_buffers buffers = ptx_buffers_defaults();
    buffers.x = copy_to_device(handle, x, sizeof x);
    buffers.w = copy_to_device(handle, w, sizeof w);
    buffers.workspace_bytes = info.workspace_bytes;
    must(ptx_device_alloc(handle, sizeof y, &buffers.y));
    must(ptx_device_alloc(handle, info.workspace_bytes, &buffers.workspace));

    must(ptx_plan_run(plan, &buffers, NULL));
    must(ptx_device_download(handle, y, buffers.y, sizeof y, NULL));

    must(ptx_device_free(handle, (void *)buffers.x));
    must(ptx_device_free(handle, (void *)buffers.w));
    must(ptx_device_free(handle, buffers.y));
    must(ptx_device_free(handle, buffers.workspace));
}

static void make_data(void)
{
    for (int c = 0; c < C; c++) {
        for (int i = 0; i < SIZE * SIZE; i++)
            x[c][i / SIZE][i % SIZE] = (float)((i + 3 * c) % 7 - 3);
        for (int k = 0; k < K; k++)
            for (int i = 0; i < TAPS * TAPS; i++)
                w[k][c][i / TAPS][i % TAPS] = (float)((i + c + 2 * k) % 5 - 2);
    }
}

static float expected(int k, int row, int column)
{
    float sum = 0;
    for (int c = 0; c < C; c++)
        for (int r = 0; r < TAPS; r++)
            for (int s = 0; s < TAPS; s++) {
                int i = row + r - PAD, j = column + s - PAD;
                if (i >= 0 && i < SIZE && j >= 0 && j < SIZE)
                    sum += x[c][i][j] * w[k][c][r][s];
            }
    return sum;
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
    for (int k = 0; k < K; k++)
        for (int i = 0; i < SIZE * SIZE; i++)
            wrong += y[k][i / SIZE][i % SIZE] != expected(k, i / SIZE, i % SIZE);
    return report("convolution", wrong, OUTPUTS);
}
