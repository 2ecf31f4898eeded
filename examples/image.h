/* Reading and writing photographs, for the examples that work on one. */
#ifndef PTXGEN_EXAMPLES_IMAGE_H
#define PTXGEN_EXAMPLES_IMAGE_H

#include "example.h"

#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <errno.h>
#include <string.h>
#include <strings.h>

enum { RGBA = 4, ALPHA = 3, JPEG_QUALITY = 95 };

struct image {
    int width, height;
    uint8_t (*pixels)[RGBA];
};

static inline _Noreturn void die(const char *subject, const char *problem)
{
    fprintf(stderr, "error: %s: %s\n", subject, problem);
    exit(EXIT_FAILURE);
}

static inline size_t pixel_count(const struct image *image)
{
    return (size_t)image->width * image->height;
}

static inline struct image load_image(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        die(path, strerror(errno));
    struct image image;
    image.pixels = (void *)stbi_load_from_file(file, &image.width, &image.height, NULL, RGBA);
    fclose(file);
    if (!image.pixels)
        die(path, "not a PNG or JPEG image, or a damaged one");
    return image;
}

static inline bool has_suffix(const char *path, const char *suffix)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, suffix) == 0;
}

static inline void require_image_name(const char *path)
{
    if (!has_suffix(path, ".png") && !has_suffix(path, ".jpg") && !has_suffix(path, ".jpeg"))
        die(path, "the output's name must end in .png, .jpg or .jpeg");
}

static inline void save_image(const char *path, const struct image *image)
{
    int width = image->width, height = image->height;
    if (!(has_suffix(path, ".png")
              ? stbi_write_png(path, width, height, RGBA, image->pixels, 0)
              : stbi_write_jpg(path, width, height, RGBA, image->pixels, JPEG_QUALITY)))
        die(path, strerror(errno));
    printf("wrote %s, %d by %d pixels\n", path, width, height);
}

static inline void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        die("the image", "too large for this machine's memory");
    return memory;
}

/* A colour times its opacity, which keeps that of transparent pixels out of a filter's sums. */
static inline float weighted(const uint8_t pixel[RGBA], int channel)
{
    return (float)pixel[ALPHA] * (channel == ALPHA ? 1.0f : (float)pixel[channel]);
}

/* RGBA floats for each pixel, which the caller frees. */
static inline void *weighted_values(const struct image *image)
{
    float(*values)[RGBA] = allocate(pixel_count(image) * sizeof *values);
    for (size_t i = 0; i < pixel_count(image); i++)
        for (int c = 0; c < RGBA; c++)
            values[i][c] = weighted(image->pixels[i], c);
    return values;
}

#endif
