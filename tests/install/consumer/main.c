/* A user's program: it builds a kernel, runs it, and succeeds if the kernel wrote its answer. */
#include <ptxgen/ptxgen.h>

#include <stdio.h>

enum { ANSWER = 42 };

/* The library has an internal function of this name, which must not clash. */
int set_error(void)
{
    fprintf(stderr, "%s\n", ptx_last_error());
    return 1;
}

static void write_answer(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_store(b, ptx_param_ptr(b, 0, "out", PTX_U32), ptx_u32(ANSWER));
}

int main(void)
{
    ptx_handle *handle;
    ptx_kernel *kernel;
    void *out;
    uint32_t answer;
    ptx_launch launch = ptx_launch_1d(1, 1);
    ptx_arg arg = {PTX_U64, &out};
    if (ptx_handle_create(NULL, &handle) || ptx_device_alloc(handle, sizeof answer, &out) ||
        ptx_kernel_get(handle, "write_answer", write_answer, NULL, &kernel) ||
        ptx_kernel_launch(kernel, &launch, &arg, 1, NULL) ||
        ptx_device_download(handle, &answer, out, sizeof answer, NULL))
        return set_error();
    ptx_device_free(handle, out);
    ptx_kernel_release(kernel);
    ptx_handle_destroy(handle);
    return answer != ANSWER;
}
