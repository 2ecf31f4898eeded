/* Exported CUDA C against the PTX that the library runs, when both are held to the same engine.
 *
 * usage: export_speed FOLDER
 *
 * nvcc compiles each source to PTX in the folder, unless an earlier run has. Both kernels then go
 * through the driver, are checked against the float64 reference, and are timed as `ptxgen bench`
 * does. It fails if a result is wrong or an exported kernel takes over 15% longer.
 */
#include "check/arguments.h"
#include "check/check.h"
#include "check/memory.h"

#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SLOWEST_RATIO 1.15

/* With a size in `out` it is a linear resize. Otherwise a padded convolution with bias and ReLU. */
struct layer {
    const char *engine;
    ptx_type dtype;
    ptx_layout layout;
    int batch, channels, size, outputs, taps, stride, groups, out;
};

static const struct layer layers[] = {
    {"general", PTX_F32, PTX_NCHW, 8, 3, 224, 32, 3, 2, 1},
    {"general", PTX_F16, PTX_NHWC, 8, 128, 28, 128, 3, 1, 32},
    {"depthwise_window", PTX_F32, PTX_NHWC, 32, 144, 56, 144, 3, 1, 144},
    {"depthwise_window", PTX_F16, PTX_NHWC, 32, 240, 28, 240, 5, 2, 240},
    {"depthwise_tiled", PTX_F32, PTX_NCHW, 32, 96, 56, 96, 7, 1, 96},
    {"depthwise_tiled", PTX_BF16, PTX_NCHW, 32, 192, 28, 192, 3, 1, 192},
    {"pointwise_fma", PTX_F32, PTX_NHWC, 32, 256, 28, 512, 1, 1, 1},
    {"pointwise_fma", PTX_F32, PTX_NCHW, 4, 192, 14, 384, 1, 1, 1},
    {"implicit_fma", PTX_F32, PTX_NHWC, 8, 256, 14, 256, 3, 1, 1},
    {"implicit_fma", PTX_F32, PTX_NHWC, 16, 128, 28, 128, 3, 1, 1},
    {"implicit_fma", PTX_F32, PTX_NCHW, 16, 64, 56, 64, 3, 1, 1},
    {"implicit_fma", PTX_F64, PTX_NCHW, 8, 64, 56, 128, 3, 2, 1},
    {"strip", PTX_F16, PTX_NCHW, 8, 64, 128, .out = 256},
    {"gather", PTX_F32, PTX_NHWC, 8, 64, 256, .out = 96},
};
enum { LAYERS = sizeof layers / sizeof *layers };

struct contest {
    const struct layer *layer;
    ptx_plan *native, *exported;
    ptx_plan_kernel_info source;
    char ptx_path[PATH_MAX];
    ptx_kernel *compiled;
};

static ptx_handle *handle;

static void require(ptx_status status)
{
    if (status == PTX_OK)
        return;
    fprintf(stderr, "export_speed: %s\n", ptx_last_error());
    exit(EXIT_FAILURE);
}

static FILE *open_or_exit(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (file)
        return file;
    perror(path);
    exit(EXIT_FAILURE);
}

static ptx_conv_desc conv_of(const struct layer *layer)
{
    ptx_conv_desc desc = ptx_conv_defaults();
    desc.flags = PTX_CONV_BIAS;
    desc.activation = PTX_ACT_RELU;
    desc.batch = layer->batch;
    desc.in_channels = layer->channels;
    desc.out_channels = layer->outputs;
    desc.groups = layer->groups;
    desc.in = ptx_dims2(layer->size, layer->size);
    desc.filter = ptx_dims_all(layer->taps);
    desc.stride = ptx_dims_all(layer->stride);
    desc.pad_lo = desc.pad_hi = ptx_dims_all(layer->taps / 2);
    desc.dtype = layer->dtype;
    desc.layout = layer->layout;
    desc.engine = layer->engine;
    return desc;
}

static ptx_resize_desc resize_of(const struct layer *layer)
{
    ptx_resize_desc desc = ptx_resize_defaults();
    desc.mode = PTX_RESIZE_LINEAR;
    desc.batch = layer->batch;
    desc.channels = layer->channels;
    desc.in = ptx_dims2(layer->size, layer->size);
    desc.out = ptx_dims_all(layer->out);
    desc.dtype = layer->dtype;
    desc.layout = layer->layout;
    desc.engine = layer->engine;
    return desc;
}

static void plan_both(struct contest *c)
{
    ptx_target target = *ptx_handle_target(handle);
    target.language = PTX_LANGUAGE_CUDA;
    ptx_conv_desc conv = conv_of(c->layer);
    ptx_resize_desc resize = resize_of(c->layer);
    require(c->layer->out ? ptx_resize_plan(handle, &resize, &c->native)
                          : ptx_conv_plan(handle, &conv, &c->native));
    require(c->layer->out ? ptx_resize_plan_for(&target, &resize, &c->exported)
                          : ptx_conv_plan_for(&target, &conv, &c->exported));
    require(ptx_plan_get_kernel(c->exported, 0, &c->source, sizeof c->source));
}

/* Files are named after their text, so a stale one is never taken. */
static void start_compiling(struct contest *c, const char *folder)
{
    char name[PTX_NAME_SIZE], path[PATH_MAX], arch[32];
    require(ptx_kernel_name(name, c->layer->engine, c->source.source, strlen(c->source.source)));
    snprintf(path, sizeof path, "%s/%s.cu", folder, name);
    snprintf(c->ptx_path, sizeof c->ptx_path, "%s/%s.ptx", folder, name);
    snprintf(arch, sizeof arch, "-arch=sm_%d", ptx_handle_target(handle)->sm);
    if (access(c->ptx_path, R_OK) == 0)
        return;
    FILE *file = open_or_exit(path, "w");
    fputs(c->source.source, file);
    fclose(file);
    char *words[] = {"nvcc", "-ptx", arch, path, "-o", c->ptx_path, NULL};
    if (posix_spawnp(&(pid_t){0}, words[0], NULL, NULL, words, environ) != 0)
        fputs("export_speed: cannot run nvcc\n", stderr);
}

static void load_compiled(struct contest *c)
{
    FILE *file = open_or_exit(c->ptx_path, "r");
    char *text = NULL;
    if (getdelim(&text, &(size_t){0}, '\0', file) < 0)
        perror(c->ptx_path);
    else
        require(ptx_kernel_get_text(handle, c->source.name, text, &c->compiled));
    free(text);
    fclose(file);
}

static ptx_status queue_exported(const void *user, const ptx_buffers *buffers, void *stream)
{
    const struct contest *c = user;
    struct check_arguments arguments = check_read_arguments(c->source.arguments, buffers);
    return check_launch(c->compiled, c->source.launch, &arguments, stream);
}

static ptx_status run_exported(const void *user, const ptx_buffers *buffers)
{
    return queue_exported(user, buffers, NULL);
}

static struct check_fixture *fixture_of(const struct layer *layer, struct check_patterns *patterns)
{
    struct check_options options = {.patterns = patterns};
    struct check_fixture *fixture;
    ptx_conv_desc conv = conv_of(layer);
    ptx_resize_desc resize = resize_of(layer);
    require(layer->out ? resize_fixture_create(handle, &resize, &options, &fixture)
                       : conv_fixture_create(handle, &conv, &options, &fixture));
    return fixture;
}

static bool measure(const struct contest *c, struct check_patterns *patterns)
{
    struct check_fixture *fixture = fixture_of(c->layer, patterns);
    struct check_result native, exported;
    double native_us, exported_us;
    require(check_plan(fixture, c->native, &native));
    require(check_run(fixture, &(struct check_subject){run_exported, c}, &exported));
    require(check_time(fixture, c->native, &native_us));
    require(check_time_calls(fixture, &(struct check_call){queue_exported, c}, &exported_us));
    check_fixture_destroy(fixture);
    const struct layer *l = c->layer;
    printf("%-17s %-5s %-5s %2dx%3dx%3dx%-3d %8.1f %8.1f %6.3f %10.1e %10.1e %s%s\n", l->engine,
           ptx_type_name(l->dtype), l->layout == PTX_NHWC ? "nhwc" : "nchw", l->batch, l->channels,
           l->size, l->size, native_us, exported_us, exported_us / native_us, native.error,
           exported.error, native.message, exported.message);
    fflush(stdout);
    return native.passed && exported.passed && exported_us <= SLOWEST_RATIO * native_us;
}

int main(int argc, char **argv)
{
    static struct contest contests[LAYERS];
    if (argc != 2) {
        fputs("usage: export_speed FOLDER\n", stderr);
        return EXIT_FAILURE;
    }
    require(ptx_handle_create(NULL, &handle));
    for (int i = 0; i < LAYERS; i++) {
        contests[i].layer = &layers[i];
        plan_both(&contests[i]);
        start_compiling(&contests[i], argv[1]);
    }
    while (wait(NULL) > 0)
        continue;
    printf("%-29s %-14s %8s %8s %6s %10s %10s\n", "engine", "input", "ptx_us", "cuda_us", "ratio",
           "ptx_error", "cuda_error");
    struct check_patterns *patterns = check_patterns_create();
    bool passed = true;
    for (struct contest *c = contests; c < contests + LAYERS; c++) {
        load_compiled(c);
        passed &= measure(c, patterns);
        ptx_kernel_release(c->compiled);
        ptx_plan_destroy(c->native);
        ptx_plan_destroy(c->exported);
    }
    check_patterns_destroy(patterns);
    ptx_handle_destroy(handle);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
