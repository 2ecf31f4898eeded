/* Blurs a photograph with a Gaussian: a depthwise convolution down the columns, then one along the
 * rows. An image's interleaved channels are already NHWC.
 *
 * Convolutions pad with zeros, which would darken the border and let the colour of transparent
 * pixels bleed. So each colour is weighted by its opacity, and divided by the blurred opacity.
 */
#include "image.h"

#include <math.h>

enum { MAX_SIGMA = 100, MAX_TAPS = 6 * MAX_SIGMA + 1 };

struct gaussian {
    int radius;
    float weights[MAX_TAPS];
};

static struct gaussian make_gaussian(const char *text)
{
    char *end;
    double sigma = strtod(text, &end), total = 0;
    if (*end || !(sigma >= 0.1 && sigma <= MAX_SIGMA))
        die(text, "SIGMA must be a number of pixels from 0.1 to 100");
    struct gaussian gaussian = {.radius = (int)ceil(3 * sigma)};
    for (int i = 0; i <= 2 * gaussian.radius; i++) {
        gaussian.weights[i] = (float)exp(-0.5 * pow((i - gaussian.radius) / sigma, 2));
        total += gaussian.weights[i];
    }
    for (int i = 0; i <= 2 * gaussian.radius; i++)
        gaussian.weights[i] /= (float)total;
    return gaussian;
}

/* Each channel has a filter of its own; here they are all the same. */
static void *upload_filter(ptx_handle *handle, const struct gaussian *gaussian)
{
    int taps = 2 * gaussian->radius + 1;
    float filter[RGBA * MAX_TAPS];
    for (int i = 0; i < RGBA * taps; i++)
        filter[i] = gaussian->weights[i % taps];
    return copy_to_device(handle, filter, RGBA * taps * sizeof(float));
}

static ptx_conv_desc describe_pass(const struct image *image, int radius_y, int radius_x)
{
    ptx_conv_desc conv = ptx_conv_defaults();
    conv.in_channels = conv.out_channels = conv.groups = RGBA;
    conv.in = ptx_dims2(image->height, image->width);
    conv.filter = ptx_dims2(2 * radius_y + 1, 2 * radius_x + 1);
    conv.pad_lo = conv.pad_hi = ptx_dims2(radius_y, radius_x);
    conv.layout = PTX_NHWC;
    return conv;
}

static void convolve(ptx_handle *handle, ptx_conv_desc conv, const void *x, const void *w, void *y)
{
    ptx_buffers buffers = {sizeof buffers, .x = x, .w = w, .y = y};
    must(ptx_conv_run(handle, &conv, &buffers, NULL));
}

static void blur_on_device(const struct image *image, const struct gaussian *gaussian,
                           float (*values)[RGBA])
{
    size_t bytes = pixel_count(image) * sizeof *values;
    ptx_handle *handle;
    must(ptx_handle_create(NULL, &handle));
    void *filter = upload_filter(handle, gaussian);
    void *picture = copy_to_device(handle, values, bytes), *between;
    must(ptx_device_alloc(handle, bytes, &between));
    convolve(handle, describe_pass(image, gaussian->radius, 0), picture, filter, between);
    convolve(handle, describe_pass(image, 0, gaussian->radius), between, filter, picture);
    must(ptx_device_download(handle, values, picture, bytes, NULL));
    must(ptx_device_free(handle, between));
    must(ptx_device_free(handle, picture));
    must(ptx_device_free(handle, filter));
    ptx_handle_destroy(handle);
}

/* The weight of the taps that fall inside an axis of this size. */
static float coverage(const struct gaussian *gaussian, int at, int size)
{
    float sum = 0;
    for (int i = -gaussian->radius; i <= gaussian->radius; i++)
        sum += at + i >= 0 && at + i < size ? gaussian->weights[i + gaussian->radius] : 0;
    return sum;
}

static void write_pixels(struct image *image, const struct gaussian *gaussian,
                         float (*values)[RGBA])
{
    for (size_t i = 0; i < pixel_count(image); i++) {
        float opacity = values[i][ALPHA];
        for (int c = 0; c < ALPHA; c++)
            image->pixels[i][c] = opacity > 0 ? (uint8_t)lrintf(values[i][c] / opacity) : 0;
        float inside = coverage(gaussian, (int)(i / image->width), image->height) *
                       coverage(gaussian, (int)(i % image->width), image->width);
        image->pixels[i][ALPHA] = (uint8_t)lrintf(opacity / inside);
    }
}

static double expected(const struct image *image, const struct gaussian *gaussian, int row,
                       int column, int channel)
{
    int radius = gaussian->radius;
    double sum = 0;
    for (int y = row - radius; y <= row + radius; y++)
        for (int x = column - radius; x <= column + radius; x++)
            if (y >= 0 && y < image->height && x >= 0 && x < image->width)
                sum += gaussian->weights[y - row + radius] *
                       gaussian->weights[x - column + radius] *
                       weighted(image->pixels[(size_t)y * image->width + x], channel);
    return sum;
}

/* Compares points on the diagonal, corners included, with a plain loop. */
static int check_samples(const struct image *image, const struct gaussian *gaussian,
                         float (*values)[RGBA])
{
    enum { SAMPLES = 64 };
    int wrong = 0;
    for (int i = 0; i < SAMPLES; i++) {
        int row = i * (image->height - 1) / (SAMPLES - 1), channel = i % RGBA;
        int column = i * (image->width - 1) / (SAMPLES - 1);
        double right = expected(image, gaussian, row, column, channel);
        double got = values[(size_t)row * image->width + column][channel];
        wrong += !(fabs(got - right) <= 1e-4 * right + 1e-2);
    }
    return report("blur, sampled", wrong, SAMPLES);
}

static int blur(struct image *image, const struct gaussian *gaussian)
{
    float(*values)[RGBA] = weighted_values(image);
    blur_on_device(image, gaussian, values);
    int status = check_samples(image, gaussian, values);
    write_pixels(image, gaussian, values);
    free(values);
    return status;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4)
        die("usage", "blur INPUT OUTPUT [SIGMA], with PNG or JPEG files; SIGMA is 3 by default");
    const char *output = argv[2];
    require_image_name(output);
    struct gaussian gaussian = make_gaussian(argc == 4 ? argv[3] : "3");
    struct image image = load_image(argv[1]);
    int status = blur(&image, &gaussian);
    save_image(output, &image);
    stbi_image_free(image.pixels);
    return status;
}
