/* What the library costs on the host: compiling, planning again, and launching, the last beside a
 * bare cuLaunchKernel. It also shows whether runs take device memory. Needs a GPU. */
#include <ptxgen/ptxgen.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* A batch is far shorter than the driver's launch queue, so the host never waits for the GPU. */
enum { BATCH_CALLS = 64, BATCHES = 201, TENSOR_BYTES = 16 << 20 };

/* The driver's entry points that are called around the library. */
struct cuda {
    int (*device_get)(int *device, int ordinal);
    int (*context_retain)(void **context, int device);
    int (*context_set)(void *context);
    int (*module_load)(void **module, const void *image);
    int (*module_function)(void **function, void *module, const char *name);
    int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                  void *stream, void **parameters, void **extra);
    int (*memory_info)(size_t *free_bytes, size_t *total_bytes);
};

struct bench {
    struct cuda cuda;
    ptx_handle *handle;
    void *stream;
    void *empty_kernel;
    ptx_plan *plan;
    ptx_buffers buffers;
};

static const char empty_ptx[] = ".version 6.0\n.target sm_70\n.address_size 64\n"
                                ".visible .entry empty()\n{\n    ret;\n}\n";

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "launch_cost: %s\n", message);
    exit(EXIT_FAILURE);
}

static void require(ptx_status status)
{
    if (status != PTX_OK)
        fail(ptx_last_error());
}

static void require_cuda(int result)
{
    if (result != 0) {
        fprintf(stderr, "launch_cost: the driver gave error %d\n", result);
        exit(EXIT_FAILURE);
    }
}

static void *require_symbol(void *found)
{
    if (!found)
        fail(dlerror());
    return found;
}

static struct cuda open_cuda(void)
{
    void *library = require_symbol(dlopen("libcuda.so.1", RTLD_NOW));
    return (struct cuda){
        .device_get = require_symbol(dlsym(library, "cuDeviceGet")),
        .context_retain = require_symbol(dlsym(library, "cuDevicePrimaryCtxRetain")),
        .context_set = require_symbol(dlsym(library, "cuCtxSetCurrent")),
        .module_load = require_symbol(dlsym(library, "cuModuleLoadData")),
        .module_function = require_symbol(dlsym(library, "cuModuleGetFunction")),
        .launch = require_symbol(dlsym(library, "cuLaunchKernel")),
        .memory_info = require_symbol(dlsym(library, "cuMemGetInfo_v2")),
    };
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Makes the handle's context current, as a framework's would be. */
static void open_device(struct bench *bench)
{
    ptx_handle_options options = ptx_handle_defaults();
    options.driver = "cuda";
    options.device = 0;
    require(ptx_handle_create(&options, &bench->handle));
    require(ptx_stream_create(bench->handle, &bench->stream));
    bench->cuda = open_cuda();
    int device;
    void *context, *module;
    require_cuda(bench->cuda.device_get(&device, options.device));
    require_cuda(bench->cuda.context_retain(&context, device));
    require_cuda(bench->cuda.context_set(context));
    require_cuda(bench->cuda.module_load(&module, empty_ptx));
    require_cuda(bench->cuda.module_function(&bench->empty_kernel, module, "empty"));
}

static void *allocate_zeros(const struct bench *bench)
{
    void *pointer;
    require(ptx_device_alloc(bench->handle, TENSOR_BYTES, &pointer));
    require(ptx_device_fill(bench->handle, pointer, 0, TENSOR_BYTES, bench->stream));
    return pointer;
}

static void allocate_buffers(struct bench *bench)
{
    bench->buffers = ptx_buffers_defaults();
    bench->buffers.x = allocate_zeros(bench);
    bench->buffers.w = allocate_zeros(bench);
    bench->buffers.y = allocate_zeros(bench);
    bench->buffers.workspace = allocate_zeros(bench);
    bench->buffers.workspace_bytes = TENSOR_BYTES;
}

static void launch_bare(const struct bench *bench)
{
    require_cuda(
        bench->cuda.launch(bench->empty_kernel, 1, 1, 1, 1, 1, 1, 0, bench->stream, NULL, NULL));
}

static void run_plan(const struct bench *bench)
{
    require(ptx_plan_run(bench->plan, &bench->buffers, bench->stream));
}

static double time_batch(const struct bench *bench, void (*call)(const struct bench *))
{
    double start = now_us();
    for (int i = 0; i < BATCH_CALLS; i++)
        call(bench);
    double each = (now_us() - start) / BATCH_CALLS;
    require(ptx_stream_synchronize(bench->handle, bench->stream));
    return each;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double times[BATCHES])
{
    qsort(times, BATCHES, sizeof times[0], ascending);
    return times[BATCHES / 2];
}

static long long free_bytes(const struct bench *bench)
{
    size_t available, total;
    require_cuda(bench->cuda.memory_info(&available, &total));
    return (long long)available;
}

static void measure_runs(const struct bench *bench, int kernels)
{
    double bare[BATCHES], ours[BATCHES];
    time_batch(bench, launch_bare);
    long long before = free_bytes(bench);
    for (int i = 0; i < BATCHES; i++) {
        bare[i] = time_batch(bench, launch_bare);
        ours[i] = time_batch(bench, run_plan) / kernels;
    }
    printf("  run:         %.2f us a kernel, against %.2f us for a bare launch: %+.2f us\n",
           median(ours), median(bare), median(ours) - median(bare));
    printf("  free device memory: %lld bytes before the runs, %lld after\n", before,
           free_bytes(bench));
}

static ptx_plan *measure_plan(const struct bench *bench, const ptx_conv_desc *desc,
                              const char *title)
{
    ptx_handle_info before, after;
    ptx_plan *plan;
    require(ptx_handle_get_info(bench->handle, &before, sizeof before));
    double start = now_us();
    require(ptx_conv_plan(bench->handle, desc, &plan));
    double us = now_us() - start;
    require(ptx_handle_get_info(bench->handle, &after, sizeof after));
    int misses = (int)(after.cache_misses - before.cache_misses);
    printf("  %-12s %.1f us; cache hits %d, misses %d", title, us,
           (int)(after.cache_hits - before.cache_hits), misses);
    if (misses > 0)
        printf("; %.1f ms to generate and compile a kernel", us / 1e3 / misses);
    putchar('\n');
    return plan;
}

static void measure_layer(struct bench *bench, const char *title, int64_t groups)
{
    ptx_conv_desc desc = ptx_conv_defaults();
    desc.batch = 8;
    desc.in_channels = desc.out_channels = 256;
    desc.groups = groups;
    desc.in = ptx_dims2(28, 28);
    desc.filter = ptx_dims2(3, 3);
    desc.pad_lo = desc.pad_hi = ptx_dims_all(1);
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    desc.workspace_limit = TENSOR_BYTES;

    puts(title);
    bench->plan = measure_plan(bench, &desc, "first plan:");
    ptx_plan_destroy(measure_plan(bench, &desc, "second plan:"));
    ptx_plan_info info;
    require(ptx_plan_get_info(bench->plan, &info, sizeof info));
    printf("  engine:      %s (%s); kernels: %d\n", info.engine, info.config, info.kernel_count);
    measure_runs(bench, info.kernel_count);
    ptx_plan_destroy(bench->plan);
}

int main(void)
{
    /* With the driver's disk cache, only the first run of this program would compile. */
    setenv("CUDA_CACHE_DISABLE", "1", 1);
    static struct bench bench;
    open_device(&bench);
    allocate_buffers(&bench);
    ptx_handle_info device;
    require(ptx_handle_get_info(bench.handle, &device, sizeof device));
    printf("%s; 8x256x28x28, 3x3, f16, NHWC\n", device.device_name);
    measure_layer(&bench, "dense", 1);
    measure_layer(&bench, "depthwise", 256);
    return EXIT_SUCCESS;
}
