/* Runs the blur example on small pictures, as a user would. */
#include "support/device.h"
#include "support/scratch.h"

#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 41, HEIGHT = 23, RGBA = 4, EDGE = 20 };

typedef uint8_t picture[HEIGHT][WIDTH][RGBA];

static void write_halves(const uint8_t left[RGBA], const uint8_t right[RGBA])
{
    picture pixels;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            memcpy(pixels[y][x], x < EDGE ? left : right, RGBA);
    assert_true(stbi_write_png("in.png", WIDTH, HEIGHT, RGBA, pixels, 0));
}

static int run_blur(const char *arguments)
{
    char command[1024];
    snprintf(command, sizeof command, "'%s' %s >output 2>&1", BLUR, arguments);
    return system(command); /* NOLINT(cert-env33-c): the command is the test's own */
}

static void read_picture(const char *path, picture pixels)
{
    int width, height;
    uint8_t *loaded = stbi_load(path, &width, &height, NULL, RGBA);
    assert_non_null(loaded);
    assert_int_equal(width, WIDTH);
    assert_int_equal(height, HEIGHT);
    memcpy(pixels, loaded, sizeof(picture));
    stbi_image_free(loaded);
}

static void an_edge_softens_and_the_border_keeps_its_colour(void **state)
{
    (void)state;
    const uint8_t orange[] = {240, 120, 0, 255}, blue[] = {0, 120, 240, 255};
    picture out;
    write_halves(orange, blue);
    assert_int_equal(run_blur("in.png out.png 2"), 0);
    read_picture("out.png", out);
    assert_memory_equal(out[0][0], orange, RGBA);
    assert_memory_equal(out[HEIGHT - 1][WIDTH - 1], blue, RGBA);
    assert_in_range(out[5][EDGE - 1][0], 140, 150);
    assert_in_range(out[5][EDGE][0], 90, 100);
}

static void a_transparent_colour_does_not_bleed(void **state)
{
    (void)state;
    picture out;
    write_halves((uint8_t[]){200, 0, 0, 255}, (uint8_t[]){0, 200, 0, 0});
    assert_int_equal(run_blur("in.png out.png 2"), 0);
    read_picture("out.png", out);
    assert_memory_equal(out[5][EDGE], ((uint8_t[]){200, 0, 0}), 3);
    assert_in_range(out[5][EDGE][3], 97, 107);
}

static void jpeg_works_both_ways(void **state)
{
    (void)state;
    const uint8_t grey[] = {100, 100, 100, 255};
    picture out;
    write_halves(grey, grey);
    assert_int_equal(run_blur("in.png between.JPG"), 0);
    assert_int_equal(run_blur("between.JPG out.jpeg"), 0);
    read_picture("out.jpeg", out);
    assert_in_range(out[0][0][0], 98, 102);
}

static void assert_refused(const char *arguments, const char *part)
{
    assert_int_not_equal(run_blur(arguments), 0);
    assert_non_null(strstr(file_contents("output"), part));
}

static void bad_input_is_explained(void **state)
{
    (void)state;
    write_halves((uint8_t[RGBA]){0}, (uint8_t[RGBA]){0});
    assert_refused("", "usage");
    assert_refused("missing.png out.png", "missing.png: No such file");
    assert_refused("output out.png", "not a PNG or JPEG");
    assert_refused("in.png out.gif", "must end in .png");
    assert_refused("in.png out.png wide", "SIGMA must be");
    assert_refused("in.png missing/out.png", "missing/out.png: No such file");
}

int main(void)
{
    ptx_handle_destroy(test_handle());
    const struct CMUnitTest tests[] = {
        scratch_test(an_edge_softens_and_the_border_keeps_its_colour),
        scratch_test(a_transparent_colour_does_not_bleed),
        scratch_test(jpeg_works_both_ways),
        scratch_test(bad_input_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
