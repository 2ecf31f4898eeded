/* What compiling costs a program: with varying sizes, at the start of a network, and to other
 * threads meanwhile.
 *
 *     compile_cost [sizes|routes|cold|warm]...
 *
 * Each part runs in a process of its own, as the driver reads its cache's settings only once.
 * `routes` leaves in the driver's cache what `warm` reads. */
#include "check/check.h"

#include <ptxgen/ptxgen.h>

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

enum { SIZES = 1000, TIMED_SIZES = 16, RESNET_LAYERS = 53, RESNET_BATCH = 64 };

static void require(ptx_status status)
{
    if (status == PTX_OK)
        return;
    fprintf(stderr, "compile_cost: %s\n", ptx_last_error());
    exit(EXIT_FAILURE);
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static ptx_handle *open_handle(bool use_linker)
{
    ptx_handle_options options = ptx_handle_defaults();
    options.use_linker = use_linker;
    options.tuning_file = "";
    ptx_handle *handle;
    require(ptx_handle_create(&options, &handle));
    return handle;
}

static ptx_handle_info info_of(ptx_handle *handle)
{
    ptx_handle_info info;
    require(ptx_handle_get_info(handle, &info, sizeof info));
    return info;
}

/* ---- Problems ---- */

struct problem {
    bool resizes;
    ptx_conv_desc conv;
    ptx_resize_desc resize;
};

struct layer {
    int in_channels, out_channels, size, filter, stride;
};

static struct problem convolution(int batch, struct layer layer)
{
    ptx_conv_desc desc = ptx_conv_defaults();
    desc.batch = batch;
    desc.in_channels = layer.in_channels;
    desc.out_channels = layer.out_channels;
    desc.in = ptx_dims2(layer.size, layer.size);
    desc.filter = ptx_dims_all(layer.filter);
    desc.stride = ptx_dims_all(layer.stride);
    desc.pad_lo = desc.pad_hi = ptx_dims_all(layer.filter / 2);
    desc.dtype = PTX_BF16;
    desc.layout = PTX_NHWC;
    return (struct problem){.conv = desc};
}

static struct problem dense_layer(ptx_dims size)
{
    struct problem problem = convolution(8, (struct layer){128, 128, 0, 3, 1});
    problem.conv.in = size;
    return problem;
}

static struct problem depthwise_layer(ptx_dims size)
{
    struct problem problem = dense_layer(size);
    problem.conv.groups = problem.conv.in_channels;
    return problem;
}

static struct problem channels_first(struct problem problem)
{
    problem.conv.layout = PTX_NCHW;
    return problem;
}

static struct problem dense_planes(ptx_dims size)
{
    return channels_first(dense_layer(size));
}

static struct problem depthwise_planes(ptx_dims size)
{
    return channels_first(depthwise_layer(size));
}

static struct problem resize_layer(ptx_dims size)
{
    ptx_resize_desc desc = ptx_resize_defaults();
    desc.batch = 8;
    desc.channels = 128;
    desc.in = size;
    desc.out = ptx_dims2(2 * size.at[0], 2 * size.at[1]);
    desc.mode = PTX_RESIZE_LINEAR;
    desc.dtype = PTX_BF16;
    desc.layout = PTX_NHWC;
    return (struct problem){.resizes = true, .resize = desc};
}

static void describe_resnet50(ptx_conv_desc descs[RESNET_LAYERS])
{
    static const int blocks[] = {3, 4, 6, 3};
    *descs++ = convolution(RESNET_BATCH, (struct layer){3, 64, 224, 7, 2}).conv;
    for (int stage = 0, channels = 64, size = 56; stage < COUNT_OF(blocks); stage++)
        for (int block = 0, width = 64 << stage; block < blocks[stage]; block++) {
            int stride = stage && !block ? 2 : 1;
            const struct layer layers[] = {{channels, width, size, 1, 1},
                                           {width, width, size, 3, stride},
                                           {width, 4 * width, size / stride, 1, 1},
                                           {channels, 4 * width, size, 1, stride}};
            for (int i = 0; i < COUNT_OF(layers) - (block > 0); i++)
                *descs++ = convolution(RESNET_BATCH, layers[i]).conv;
            channels = 4 * width;
            size /= stride;
        }
}

static ptx_plan *plan_of(ptx_handle *handle, const struct problem *problem)
{
    ptx_plan *plan;
    require(problem->resizes ? ptx_resize_plan(handle, &problem->resize, &plan)
                             : ptx_conv_plan(handle, &problem->conv, &plan));
    return plan;
}

/* The time of a run of the second plan, over that of the first. It destroys both. */
static double time_ratio(ptx_handle *handle, const struct problem *problem, ptx_plan *first,
                         ptx_plan *second)
{
    static struct check_options options = {.budget = 1};
    options.patterns = options.patterns ? options.patterns : check_patterns_create();
    struct check_fixture *fixture;
    require(problem->resizes ? resize_fixture_create(handle, &problem->resize, &options, &fixture)
                             : conv_fixture_create(handle, &problem->conv, &options, &fixture));
    double first_us, second_us;
    require(check_time(fixture, first, &first_us));
    require(check_time(fixture, second, &second_us));
    check_fixture_destroy(fixture);
    ptx_plan_destroy(first);
    ptx_plan_destroy(second);
    return second_us / first_us;
}

/* ---- Varying sizes ---- */

/* All differ: heights from 16 to 211, with widths from 16 to 232. */
static ptx_dims size_number(int index)
{
    return ptx_dims2(16 + 5 * (index % 40), 16 + 9 * (index / 40));
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void plan_every_size(ptx_handle *handle, struct problem (*layer)(ptx_dims))
{
    uint64_t before = info_of(handle).cache_misses;
    double us[SIZES];
    for (int i = 0; i < SIZES; i++) {
        struct problem problem = layer(size_number(i));
        double start = now_us();
        ptx_plan *plan = plan_of(handle, &problem);
        us[i] = now_us() - start;
        ptx_plan_destroy(plan);
    }
    qsort(us, SIZES, sizeof *us, compare_doubles);
    printf("%d sizes compile %d kernels; a plan takes %.0f us (median)\n", SIZES,
           (int)(info_of(handle).cache_misses - before), us[SIZES / 2]);
}

/* At sizes that are spread evenly over both the heights and the widths. */
static void compare_with_specialized(ptx_handle *handle, struct problem (*layer)(ptx_dims))
{
    double log_sum = 0;
    fputs("  time over a specialised plan's:", stdout);
    for (int i = 0; i < TIMED_SIZES; i++) {
        ptx_dims size = size_number(20 + 63 * i);
        struct problem usual = layer(size), special = usual;
        special.conv.flags |= PTX_CONV_SPECIALIZE;
        special.resize.flags |= PTX_RESIZE_SPECIALIZE;
        double ratio =
            time_ratio(handle, &usual, plan_of(handle, &special), plan_of(handle, &usual));
        printf(" %.2f at %dx%d,", ratio, (int)size.at[0], (int)size.at[1]);
        log_sum += log(ratio);
    }
    printf(" geometric mean %.2f\n", exp(log_sum / TIMED_SIZES));
}

static void measure_sizes(void)
{
    static const struct {
        const char *name;
        struct problem (*layer)(ptx_dims);
    } layers[] = {{"dense", dense_layer},
                  {"depthwise", depthwise_layer},
                  {"resize", resize_layer},
                  {"dense, channels first", dense_planes},
                  {"depthwise, channels first", depthwise_planes}};
    ptx_handle *handle = open_handle(false);
    printf("device: %s\n", info_of(handle).device_name);
    for (int i = 0; i < COUNT_OF(layers); i++) {
        printf("%s: ", layers[i].name);
        plan_every_size(handle, layers[i].layer);
        compare_with_specialized(handle, layers[i].layer);
    }
    ptx_handle_destroy(handle);
}

/* ---- A whole network ---- */

static double plan_together_ms(ptx_handle *handle)
{
    ptx_conv_desc layers[RESNET_LAYERS];
    const ptx_conv_desc *descs[RESNET_LAYERS];
    describe_resnet50(layers);
    for (int i = 0; i < RESNET_LAYERS; i++)
        descs[i] = &layers[i];
    double start = now_us();
    require(ptx_conv_plan_many(handle, descs, RESNET_LAYERS, NULL, NULL));
    return (now_us() - start) / 1e3;
}

static void report_network(const char *cache)
{
    ptx_handle *handle = open_handle(false);
    double ms = plan_together_ms(handle);
    printf("ResNet-50, the driver's cache %s: %d kernels in %.0f ms\n", cache,
           (int)info_of(handle).cache_misses, ms);
    ptx_handle_destroy(handle);
}

struct bystander {
    ptx_kernel *kernel;
    void *stream;
    atomic_bool is_ending;
    double worst_us;
};

static void build_nothing(ptx_builder *b, const void *user)
{
    (void)b;
    (void)user;
}

static void launch_nothing(const struct bystander *bystander)
{
    ptx_launch launch = ptx_launch_1d(1, 1);
    require(ptx_kernel_launch(bystander->kernel, &launch, NULL, 0, bystander->stream));
}

static void *keep_launching(void *user)
{
    struct bystander *bystander = user;
    for (; !bystander->is_ending; usleep(200)) {
        double start = now_us();
        launch_nothing(bystander);
        bystander->worst_us = fmax(bystander->worst_us, now_us() - start);
    }
    return NULL;
}

static void plan_one_layer(ptx_handle *handle)
{
    struct problem problem = dense_layer(ptx_dims2(56, 56));
    ptx_plan_destroy(plan_of(handle, &problem));
}

static void plan_network(ptx_handle *handle)
{
    plan_together_ms(handle);
}

static void report_stall(const char *title, bool use_linker, void (*plan)(ptx_handle *))
{
    ptx_handle *handle = open_handle(use_linker);
    struct bystander bystander = {0};
    require(ptx_kernel_get(handle, "nothing", build_nothing, NULL, &bystander.kernel));
    require(ptx_stream_create(handle, &bystander.stream));
    launch_nothing(&bystander);
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_launching, &bystander) != 0)
        exit(EXIT_FAILURE);
    plan(handle);
    bystander.is_ending = true;
    pthread_join(thread, NULL);
    printf("  another thread's slowest launch, %s: %.2f ms\n", title, bystander.worst_us / 1e3);
    require(ptx_stream_destroy(handle, bystander.stream));
    ptx_kernel_release(bystander.kernel);
    ptx_handle_destroy(handle);
}

static void measure_cold(void)
{
    setenv("CUDA_CACHE_DISABLE", "1", true);
    ptx_handle *keeps_context = open_handle(false);
    report_network("off");
    report_stall("during that call", false, plan_network);
    report_stall("during one plan with use_linker", true, plan_one_layer);
    report_stall("during one plan without", false, plan_one_layer);
    ptx_handle_destroy(keeps_context);
}

static void measure_warm(void)
{
    report_network("warm");
}

/* ---- The two routes ---- */

static void measure_routes(void)
{
    ptx_handle *direct = open_handle(false), *linked = open_handle(true);
    plan_network(linked);
    ptx_conv_desc resnet[RESNET_LAYERS];
    describe_resnet50(resnet);
    struct problem problems[] = {{.conv = resnet[0]},
                                 {.conv = resnet[2]},
                                 {.conv = resnet[3]},
                                 {.conv = resnet[RESNET_LAYERS - 2]},
                                 depthwise_layer(ptx_dims2(112, 112)),
                                 resize_layer(ptx_dims2(64, 64))};
    fputs("a run's time through the linker, over that of a direct load:", stdout);
    for (const struct problem *p = problems; p < problems + COUNT_OF(problems); p++)
        printf(" %.3f", time_ratio(direct, p, plan_of(direct, p), plan_of(linked, p)));
    putchar('\n');
    ptx_handle_destroy(direct);
    ptx_handle_destroy(linked);
}

static const struct part {
    const char *name;
    void (*measure)(void);
} parts[] = {{"sizes", measure_sizes},
             {"routes", measure_routes},
             {"cold", measure_cold},
             {"warm", measure_warm}};

static bool run_apart(const char *name)
{
    const struct part *part = parts;
    while (part < parts + COUNT_OF(parts) && strcmp(part->name, name) != 0)
        part++;
    if (part == parts + COUNT_OF(parts)) {
        fputs("usage: compile_cost [sizes|routes|cold|warm]...\n", stderr);
        return false;
    }
    pid_t child = fork();
    if (child == 0) {
        part->measure();
        exit(EXIT_SUCCESS);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; i < (argc > 1 ? argc - 1 : COUNT_OF(parts)); i++)
        if (!run_apart(argc > 1 ? argv[i + 1] : parts[i].name))
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
