/* Enlarges a photograph with the cubic filter. An image's interleaved channels are already NHWC. */
#include "image.h"

#include <math.h>

enum { MAX_SCALE = 16, MAX_PIXELS = 1 << 28 };

static double read_scale(const char *text)
{
    char *end;
    double scale = strtod(text, &end);
    if (*end || !(scale >= 1 && scale <= MAX_SCALE))
        die(text, "SCALE must be a number from 1 to 16");
    return scale;
}

static ptx_resize_desc describe(const struct image *small, const struct image *large)
{
    ptx_resize_desc resize = ptx_resize_defaults();
    resize.mode = PTX_RESIZE_CUBIC;
    resize.channels = RGBA;
    resize.in = ptx_dims2(small->height, small->width);
    resize.out = ptx_dims2(large->height, large->width);
    resize.layout = PTX_NHWC;
    return resize;
}

static void resize_on_device(const struct image *small, const float *in, const struct image *large,
                             float *out)
{
    size_t out_bytes = pixel_count(large) * RGBA * sizeof *out;
    ptx_handle *handle;
    must(ptx_handle_create(NULL, &handle));
    void *x = copy_to_device(handle, in, pixel_count(small) * RGBA * sizeof *in), *y;
    must(ptx_device_alloc(handle, out_bytes, &y));

    ptx_resize_desc resize = describe(small, large);
    ptx_buffers buffers = {sizeof buffers, .x = x, .y = y};
    must(ptx_resize_run(handle, &resize, &buffers, NULL));

    must(ptx_device_download(handle, out, y, out_bytes, NULL));
    must(ptx_device_free(handle, y));
    must(ptx_device_free(handle, x));
    ptx_handle_destroy(handle);
}

/* The cubic filter overshoots at sharp edges. */
static uint8_t to_byte(float value)
{
    return (uint8_t)lrintf(fminf(fmaxf(value, 0), UINT8_MAX));
}

static void write_pixels(struct image *image, const float *values)
{
    for (size_t i = 0; i < pixel_count(image); i++, values += RGBA) {
        for (int c = 0; c < ALPHA; c++)
            image->pixels[i][c] = values[ALPHA] > 0 ? to_byte(values[c] / values[ALPHA]) : 0;
        image->pixels[i][ALPHA] = to_byte(values[ALPHA]);
    }
}

static double mean(const struct image *image, const float *values, int channel)
{
    double sum = 0;
    for (size_t i = 0; i < pixel_count(image); i++)
        sum += values[i * RGBA + channel];
    return sum / (double)pixel_count(image);
}

/* Enlarging keeps each channel's mean, but for what the edges add. */
static int check_means(const struct image *small, const float *in, const struct image *large,
                       const float *out)
{
    double slack = 1e-3 + 0.5 / small->width + 0.5 / small->height;
    int wrong = 0;
    for (int c = 0; c < RGBA; c++) {
        double white = c == ALPHA ? UINT8_MAX : UINT8_MAX * UINT8_MAX;
        wrong += !(fabs(mean(large, out, c) - mean(small, in, c)) <= slack * white);
    }
    return report("upscale, mean colour", wrong, RGBA);
}

static int upscale(const struct image *small, struct image *large)
{
    float *in = weighted_values(small), *out = allocate(pixel_count(large) * RGBA * sizeof *out);
    resize_on_device(small, in, large, out);
    write_pixels(large, out);
    int status = check_means(small, in, large, out);
    free(out);
    free(in);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4)
        die("usage", "upscale INPUT OUTPUT [SCALE], with PNG or JPEG files; SCALE is 2 by default");
    require_image_name(argv[2]);
    double scale = read_scale(argc == 4 ? argv[3] : "2");
    struct image small = load_image(argv[1]);
    struct image large = {(int)lrint(small.width * scale), (int)lrint(small.height * scale)};
    if (pixel_count(&large) > MAX_PIXELS)
        die(argv[2], "the result would have more than 2^28 pixels");
    large.pixels = allocate(pixel_count(&large) * sizeof *large.pixels);
    int status = upscale(&small, &large);
    save_image(argv[2], &large);
    free(large.pixels);
    stbi_image_free(small.pixels);
    return status;
}
