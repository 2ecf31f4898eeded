/* The kernel that the driver layer's tests start from. */
#include "driver/fixture.h"

#include "base/error.h"

#include <stdatomic.h>

const char store_ptx[] = ".version 6.0\n"
                         ".target sm_70\n"
                         ".address_size 64\n"
                         ".visible .entry store(.param .u64 out, .param .u32 value)\n"
                         "{\n"
                         "    .reg .b64 %address;\n"
                         "    .reg .b32 %word;\n"
                         "    ld.param.u64 %address, [out];\n"
                         "    ld.param.u32 %word, [value];\n"
                         "    st.global.u32 [%address], %word;\n"
                         "    ret;\n"
                         "}\n";

void build_store(ptx_builder *b, const void *user)
{
    if (user)
        atomic_fetch_add((atomic_int *)user, 1);
    ptx_store(b, ptx_param_ptr(b, 0, "out", PTX_U32), ptx_param(b, 1, "value", PTX_U32));
}

ptx_kernel *get_store(ptx_handle *handle)
{
    ptx_kernel *kernel;
    assert_ok(ptx_kernel_get(handle, "store", build_store, NULL, &kernel));
    return kernel;
}

static ptx_status store_and_compare(ptx_handle *handle, ptx_kernel *kernel, void *word,
                                    uint32_t value, void *stream)
{
    ptx_launch launch = ptx_launch_1d(1, 1);
    ptx_arg args[] = {{PTX_U64, &word}, {PTX_U32, &value}};
    uint32_t stored;
    TRY(ptx_kernel_launch(kernel, &launch, args, 2, stream));
    TRY(ptx_device_download(handle, &stored, word, sizeof stored, stream));
    return stored == value ? PTX_OK : FAIL(PTX_ERROR_DRIVER, "stored %u for %u", stored, value);
}

ptx_status try_store(ptx_handle *handle, ptx_kernel *kernel, uint32_t value, void *stream)
{
    void *word;
    TRY(ptx_device_alloc(handle, sizeof value, &word));
    ptx_status status = store_and_compare(handle, kernel, word, value, stream);
    ptx_status freed = ptx_device_free(handle, word);
    return status != PTX_OK ? status : freed;
}

ptx_handle_info info_of(ptx_handle *handle)
{
    ptx_handle_info info;
    assert_ok(ptx_handle_get_info(handle, &info, sizeof info));
    return info;
}
