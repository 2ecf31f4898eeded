/* A fused kernel with its sizes compiled in: GroupNorm then SiLU, as in a diffusion model.
 *
 * The layout is NCHW, so one group of one image is contiguous, and one block owns it. The block
 * walks it three times: for the mean, for the variance about that mean, and to write the result.
 */
#include "example.h"

#include <math.h>

enum { BATCH = 2, CHANNELS = 32, GROUPS = 8, PIXELS = 15 * 15, COUNT = BATCH * CHANNELS * PIXELS };
enum { WARP = 32, WARPS = 4, THREADS = WARPS * WARP };

/* All that the generator reads. The kernel's name, and so its cache key, is a hash of this. */
struct spec {
    int32_t groups, group_channels, pixels;
    float epsilon;
};

/* Gives every thread the block's total: shuffles within each warp, shared memory between them. */
static void sum_over_block(ptx_builder *b, const char *name, ptx_val value, ptx_val *total)
{
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = ptx_add(b, value, ptx_shuffle(b, PTX_SHUFFLE_XOR, value, ptx_int(distance)));
    ptx_ptr sums = ptx_shared(b, name, PTX_F32, WARPS);
    ptx_val is_first_lane = ptx_eq(b, ptx_lane_id(b), ptx_int(0));
    ptx_store_if(b, is_first_lane, ptx_at(b, sums, ptx_warp_index(b)), value);
    ptx_barrier(b);
    *total = ptx_load(b, sums);
    for (int warp = 1; warp < WARPS; warp++)
        *total = ptx_add(b, *total, ptx_load(b, ptx_at(b, sums, ptx_int(warp))));
}

/* The mean of x, or given that mean, the mean of the squared distances from it. */
static void average(ptx_builder *b, ptx_ptr x, int size, const ptx_val *mean, ptx_val *result)
{
    ptx_var sum = ptx_var_new(b, ptx_f32(0));
    ptx_val i, total;
    ptx_for(b, &i, ptx_thread_id(b, 0), ptx_int(size), ptx_int(THREADS));
    ptx_val term = ptx_load(b, ptx_at(b, x, i));
    if (mean) {
        ptx_val distance = ptx_sub(b, term, *mean);
        term = ptx_mul(b, distance, distance);
    }
    ptx_set(b, sum, ptx_add(b, ptx_get(b, sum), term));
    ptx_end_for(b);
    sum_over_block(b, mean ? "square_sums" : "sums", ptx_get(b, sum), &total);
    *result = ptx_mul(b, total, ptx_f32(1.0f / (float)size));
}

static ptx_val silu(ptx_builder *b, ptx_val v)
{
    return ptx_mul(b, v, ptx_rcp(b, ptx_add(b, ptx_f32(1), ptx_exp(b, ptx_neg(b, v)))));
}

static void build_group_norm_silu(ptx_builder *b, const void *user)
{
    const struct spec *spec = user;
    int size = spec->group_channels * spec->pixels;
    ptx_val start = ptx_mul(b, ptx_block_id(b, 0), ptx_int(size));
    ptx_val group = ptx_rem(b, ptx_block_id(b, 0), ptx_int(spec->groups));
    ptx_val first_channel = ptx_mul(b, group, ptx_int(spec->group_channels));
    ptx_ptr x = ptx_at(b, ptx_param_in(b, 0, "x", PTX_F32), start);
    ptx_ptr gamma = ptx_at(b, ptx_param_in(b, 1, "gamma", PTX_F32), first_channel);
    ptx_ptr beta = ptx_at(b, ptx_param_in(b, 2, "beta", PTX_F32), first_channel);
    ptx_ptr y = ptx_at(b, ptx_param_ptr(b, 3, "y", PTX_F32), start);

    ptx_section(b, "statistics");
    ptx_val mean, variance, i;
    average(b, x, size, NULL, &mean);
    average(b, x, size, &mean, &variance);
    ptx_val scale = ptx_rsqrt(b, ptx_add(b, variance, ptx_f32(spec->epsilon)));

    ptx_section(b, "normalise and activate");
    ptx_for(b, &i, ptx_thread_id(b, 0), ptx_int(size), ptx_int(THREADS));
    ptx_val channel = ptx_div31(b, i, ptx_int(spec->pixels));
    ptx_val normal = ptx_mul(b, ptx_sub(b, ptx_load(b, ptx_at(b, x, i)), mean), scale);
    ptx_val affine = ptx_fma(b, normal, ptx_load(b, ptx_at(b, gamma, channel)),
                             ptx_load(b, ptx_at(b, beta, channel)));
    ptx_store(b, ptx_at(b, y, i), silu(b, affine));
    ptx_end_for(b);
}

struct tensors {
    float x[COUNT], gamma[CHANNELS], beta[CHANNELS], y[COUNT];
};

static void launch(ptx_handle *handle, const struct spec *spec, struct tensors *on_device)
{
    char name[PTX_NAME_SIZE];
    ptx_kernel *kernel;
    must(ptx_kernel_name(name, "group_norm_silu", spec, sizeof *spec));
    must(ptx_kernel_get(handle, name, build_group_norm_silu, spec, &kernel));
    float *x = on_device->x, *gamma = on_device->gamma, *beta = on_device->beta, *y = on_device->y;
    ptx_arg args[] = {{PTX_U64, &x}, {PTX_U64, &gamma}, {PTX_U64, &beta}, {PTX_U64, &y}};
    ptx_launch sizes = ptx_launch_1d(BATCH * spec->groups, THREADS);
    must(ptx_kernel_launch(kernel, &sizes, args, 4, NULL));
    ptx_kernel_release(kernel);
}

static int count_wrong_in_group(const struct tensors *t, int start, int size, double epsilon)
{
    double mean = 0, variance = 0;
    for (int i = start; i < start + size; i++)
        mean += (double)t->x[i] / size;
    for (int i = start; i < start + size; i++)
        variance += pow(t->x[i] - mean, 2) / size;
    int wrong = 0;
    for (int i = start; i < start + size; i++) {
        int c = i / PIXELS % CHANNELS;
        double v = (t->x[i] - mean) / sqrt(variance + epsilon) * t->gamma[c] + t->beta[c];
        wrong += !(fabs(t->y[i] - v / (1 + exp(-v))) < 1e-4);
    }
    return wrong;
}

int main(void)
{
    static struct tensors host;
    for (int i = 0; i < COUNT; i++)
        host.x[i] = sinf((float)i) + 1e-3f * (float)i;
    for (int c = 0; c < CHANNELS; c++) {
        host.gamma[c] = 1 + 0.1f * (float)c;
        host.beta[c] = cosf((float)c);
    }

    struct spec spec = {GROUPS, CHANNELS / GROUPS, PIXELS, 1e-5f};
    ptx_handle *handle;
    must(ptx_handle_create(NULL, &handle));
    struct tensors *on_device = copy_to_device(handle, &host, sizeof host);
    launch(handle, &spec, on_device);
    must(ptx_device_download(handle, host.y, on_device->y, sizeof host.y, NULL));
    must(ptx_device_free(handle, on_device));
    ptx_handle_destroy(handle);

    int wrong = 0, size = spec.group_channels * spec.pixels;
    for (int start = 0; start < COUNT; start += size)
        wrong += count_wrong_in_group(&host, start, size, spec.epsilon);
    return report("GroupNorm and SiLU", wrong, COUNT);
}
