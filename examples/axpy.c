/* The smallest kernel of one's own: y = a * x + y, written with the builder, cached and launched.
 * One thread owns one element. */
#include "example.h"

enum { COUNT = 10000, THREADS = 256 };

static void build_axpy(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val n = ptx_param(b, 0, "n", PTX_U32);
    ptx_val a = ptx_param(b, 1, "a", PTX_F32);
    ptx_ptr x = ptx_param_in(b, 2, "x", PTX_F32);
    ptx_ptr y = ptx_param_ptr(b, 3, "y", PTX_F32);

    ptx_val i = ptx_global_id(b, 0);
    ptx_return_if(b, ptx_ge(b, i, n));
    ptx_ptr out = ptx_at(b, y, i);
    ptx_store(b, out, ptx_fma(b, a, ptx_load(b, ptx_at(b, x, i)), ptx_load(b, out)));
}

/* Only the first call builds and compiles; later ones find the kernel by its name. */
static ptx_status axpy(ptx_handle *handle, uint32_t n, float a, const void *x, void *y)
{
    ptx_kernel *kernel;
    ptx_status status = ptx_kernel_get(handle, "axpy", build_axpy, NULL, &kernel);
    if (status != PTX_OK)
        return status;
    ptx_launch launch = ptx_launch_1d((n + THREADS - 1) / THREADS, THREADS);
    ptx_arg args[] = {{PTX_U32, &n}, {PTX_F32, &a}, {PTX_U64, &x}, {PTX_U64, &y}};
    status = ptx_kernel_launch(kernel, &launch, args, 4, NULL);
    ptx_kernel_release(kernel);
    return status;
}

static void print_cache_counts(ptx_handle *handle)
{
    ptx_handle_info info;
    must(ptx_handle_get_info(handle, &info, sizeof info));
    printf("%s: %d compiled, %d found in the cache\n", info.device_name, (int)info.cache_misses,
           (int)info.cache_hits);
}

int main(void)
{
    static float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) {
        x[i] = (float)i;
        y[i] = 1;
    }

    ptx_handle *handle;
    must(ptx_handle_create(NULL, &handle));
    void *device_x = copy_to_device(handle, x, sizeof x);
    void *device_y = copy_to_device(handle, y, sizeof y);
    must(axpy(handle, COUNT, 2, device_x, device_y));
    must(axpy(handle, COUNT, 3, device_x, device_y));
    must(ptx_device_download(handle, y, device_y, sizeof y, NULL));
    print_cache_counts(handle);
    must(ptx_device_free(handle, device_x));
    must(ptx_device_free(handle, device_y));
    ptx_handle_destroy(handle);

    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        wrong += y[i] != 5 * x[i] + 1;
    return report("axpy", wrong, COUNT);
}
