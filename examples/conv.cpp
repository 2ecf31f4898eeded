// One convolution from C++, with the library's objects in smart pointers: a strided 1D filter with
// a bias, through the one-call form, which plans through the handle's cache and runs.
#include "example.h"

#include <memory>
#include <numeric>
#include <vector>

using Handle = std::shared_ptr<ptx_handle>;
using DeviceMemory = std::shared_ptr<void>;
using Signal = std::vector<float>;

static Handle open_handle()
{
    ptx_handle *handle = nullptr;
    must(ptx_handle_create(nullptr, &handle));
    return {handle, ptx_handle_destroy};
}

// The deleter keeps the handle alive for as long as the memory.
static DeviceMemory upload(const Handle &handle, const Signal &values)
{
    return {copy_to_device(handle.get(), values.data(), values.size() * sizeof(float)),
            [handle](void *memory) { ptx_device_free(handle.get(), memory); }};
}

static Signal convolve(const Handle &handle, const Signal &x, const Signal &filter, float bias,
                       int stride)
{
    ptx_conv_desc conv = ptx_conv_defaults();
    conv.in_channels = conv.out_channels = 1;
    conv.in = ptx_dims1(static_cast<int64_t>(x.size()));
    conv.filter = ptx_dims1(static_cast<int64_t>(filter.size()));
    conv.stride = ptx_dims1(stride);
    conv.flags = PTX_CONV_BIAS | PTX_CONV_STRICT;

    ptx_dims out;
    must(ptx_conv_output_size(&conv, &out));
    Signal y(out.at[0]);

    const DeviceMemory device_x = upload(handle, x), device_w = upload(handle, filter),
                       device_bias = upload(handle, {bias}), device_y = upload(handle, y);
    ptx_buffers buffers = ptx_buffers_defaults();
    buffers.x = device_x.get();
    buffers.w = device_w.get();
    buffers.bias = device_bias.get();
    buffers.y = device_y.get();
    must(ptx_conv_run(handle.get(), &conv, &buffers, nullptr));
    must(ptx_device_download(handle.get(), y.data(), buffers.y, y.size() * sizeof(float), nullptr));
    return y;
}

int main()
{
    constexpr int stride = 2;
    constexpr float bias = 0.5f;
    const Signal filter{1, 4, 6, 4, 1};
    Signal x(1000);
    std::iota(x.begin(), x.end(), 0.0f);

    const Signal y = convolve(open_handle(), x, filter, bias, stride);

    int wrong = 0;
    for (size_t i = 0; i < y.size(); i++)
        wrong += y[i] != std::inner_product(filter.begin(), filter.end(), &x[i * stride], bias);
    return report("convolution from C++", wrong, static_cast<int>(y.size()));
}
