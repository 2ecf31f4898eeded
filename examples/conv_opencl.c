/* Exports a convolution with bias and ReLU as OpenCL, and runs it on the first OpenCL device. It
 * needs no CUDA driver. The data are small integers, so a plain loop must agree exactly. */
#include "example.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string.h>

enum { C = 8, K = 16, LENGTH = 100, TAPS = 5, OUT = LENGTH - TAPS + 1 };

static float x[C][LENGTH], w[K][C][TAPS], bias[K], y[K][OUT];

static struct {
    const char *place; /* as the list of arguments names it */
    void *host;
    size_t bytes;
    cl_mem memory;
} tensors[] = {{"y+0", y, sizeof y},
               {"x+0", x, sizeof x},
               {"w+0", w, sizeof w},
               {"bias+0", bias, sizeof bias}};
enum { TENSORS = sizeof tensors / sizeof *tensors };

static void must_cl(cl_int error, const char *what)
{
    if (error != CL_SUCCESS) {
        fprintf(stderr, "error: OpenCL could not %s (%d)\n", what, error);
        exit(EXIT_FAILURE);
    }
}

static ptx_plan *plan_layer(void)
{
    ptx_conv_desc conv = ptx_conv_defaults();
    conv.in_channels = C;
    conv.out_channels = K;
    conv.in = ptx_dims1(LENGTH);
    conv.filter = ptx_dims1(TAPS);
    conv.flags = PTX_CONV_BIAS;
    conv.activation = PTX_ACT_RELU;

    ptx_target target;
    must(ptx_target_init(&target, sizeof target, 90));
    target.language = PTX_LANGUAGE_OPENCL;
    ptx_plan *plan;
    must(ptx_conv_plan_for(&target, &conv, &plan));
    return plan;
}

static cl_kernel compile(cl_context context, const ptx_plan_kernel_info *exported)
{
    cl_int error;
    const char *source = exported->source;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    must_cl(error, "take the source");
    must_cl(clBuildProgram(program, 0, NULL, "", NULL, NULL), "compile the source");
    cl_kernel kernel = clCreateKernel(program, exported->name, &error);
    must_cl(error, "find the entry point");
    clReleaseProgram(program);
    return kernel;
}

/* Each line is "name type value". A buffer's type ends in *, and a scalar's in its 32 or 64 bits.
 */
static void set_arguments(cl_kernel kernel, const char *lines)
{
    char type[16], value[32];
    cl_uint index = 0;
    for (int length; sscanf(lines, "%*s %15s %31s%n", type, value, &length) == 2; lines += length) {
        cl_long bits = strtoll(value, NULL, 10); /* little-endian, so 32 bits come first */
        const void *argument = &bits;
        size_t size = strchr(type, '*') ? sizeof(cl_mem) : strstr(type, "64") ? 8 : 4;
        for (int i = 0; i < TENSORS; i++)
            if (strcmp(value, tensors[i].place) == 0)
                argument = &tensors[i].memory;
        must_cl(clSetKernelArg(kernel, index++, size, argument), "set an argument");
    }
}

static void launch(cl_command_queue queue, cl_kernel kernel, const ptx_launch *sizes)
{
    size_t local[3], global[3];
    for (int axis = 0; axis < 3; axis++) {
        local[axis] = sizes->block[axis];
        global[axis] = local[axis] * sizes->grid[axis];
    }
    must_cl(clEnqueueNDRangeKernel(queue, kernel, 3, NULL, global, local, 0, NULL, NULL), "launch");
    must_cl(clEnqueueReadBuffer(queue, tensors[0].memory, CL_TRUE, 0, sizeof y, y, 0, NULL, NULL),
            "read the result");
}

static void run_layer(cl_device_id device, const ptx_plan_kernel_info *exported)
{
    cl_int error;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    must_cl(error, "make a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &error);
    must_cl(error, "make a queue");
    for (int i = 0; i < TENSORS; i++) {
        tensors[i].memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, tensors[i].bytes,
                                           tensors[i].host, &error);
        must_cl(error, "make a buffer");
    }

    cl_kernel kernel = compile(context, exported);
    set_arguments(kernel, exported->arguments);
    launch(queue, kernel, exported->launch);

    clReleaseKernel(kernel);
    for (int i = 0; i < TENSORS; i++)
        clReleaseMemObject(tensors[i].memory);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

static void make_data(void)
{
    for (int i = 0; i < C * LENGTH; i++)
        x[i / LENGTH][i % LENGTH] = (float)(i % 7 - 3);
    for (int k = 0; k < K; k++) {
        bias[k] = (float)(k - 4);
        for (int i = 0; i < C * TAPS; i++)
            w[k][i / TAPS][i % TAPS] = (float)((i + 2 * k) % 9 - 4);
    }
}

static float expected(int k, int at)
{
    float sum = bias[k];
    for (int c = 0; c < C; c++)
        for (int tap = 0; tap < TAPS; tap++)
            sum += x[c][at + tap] * w[k][c][tap];
    return sum < 0 ? 0 : sum;
}

int main(void)
{
    cl_platform_id platform;
    cl_device_id device;
    must_cl(clGetPlatformIDs(1, &platform, NULL), "find a platform");
    must_cl(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "find a device");
    make_data();

    ptx_plan *plan = plan_layer();
    ptx_plan_kernel_info exported;
    must(ptx_plan_get_kernel(plan, 0, &exported, sizeof exported));
    run_layer(device, &exported);
    ptx_plan_destroy(plan);

    int wrong = 0;
    for (int i = 0; i < K * OUT; i++)
        wrong += y[i / OUT][i % OUT] != expected(i / OUT, i % OUT);
    return report("convolution in OpenCL", wrong, K * OUT);
}
