/* Runs the upscale example on a picture of two pixels, as a user would. */
#include "support/device.h"
#include "support/scratch.h"

#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RGBA = 4, SCALE = 4, WIDTH = 2 * SCALE };

static int run_upscale(const uint8_t pixels[2 * RGBA], const char *arguments)
{
    assert_true(stbi_write_png("in.png", 2, 1, RGBA, pixels, 0));
    char command[1024];
    snprintf(command, sizeof command, "'%s' %s >output 2>&1", UPSCALE, arguments);
    return system(command); /* NOLINT(cert-env33-c): the command is the test's own */
}

static void upscale_row(const uint8_t pixels[2 * RGBA], uint8_t row[WIDTH][RGBA])
{
    assert_int_equal(run_upscale(pixels, "in.png out.png 4"), 0);
    int width, height;
    uint8_t *loaded = stbi_load("out.png", &width, &height, NULL, RGBA);
    assert_non_null(loaded);
    assert_int_equal(width, WIDTH);
    assert_int_equal(height, SCALE);
    memcpy(row, loaded, (size_t)WIDTH * RGBA);
    stbi_image_free(loaded);
}

static void an_edge_becomes_a_ramp_that_does_not_wrap(void **state)
{
    (void)state;
    uint8_t row[WIDTH][RGBA];
    upscale_row((uint8_t[]){0, 0, 0, 255, 255, 255, 255, 255}, row);
    assert_int_equal(row[0][0], 0);
    assert_in_range(row[SCALE - 1][0], 80, 100);
    assert_in_range(row[SCALE][0], 155, 175);
    assert_int_equal(row[WIDTH - 1][0], 255);
}

static void a_transparent_colour_does_not_bleed(void **state)
{
    (void)state;
    uint8_t row[WIDTH][RGBA];
    upscale_row((uint8_t[]){200, 0, 0, 255, 0, 200, 0, 0}, row);
    assert_memory_equal(row[SCALE], ((uint8_t[]){200, 0, 0}), 3);
    assert_in_range(row[SCALE][3], 80, 100);
}

static void a_bad_scale_is_explained(void **state)
{
    (void)state;
    assert_int_not_equal(run_upscale((uint8_t[2 *RGBA]){0}, "in.png out.png 0.5"), 0);
    assert_non_null(strstr(file_contents("output"), "SCALE must be"));
}

int main(void)
{
    ptx_handle_destroy(test_handle());
    const struct CMUnitTest tests[] = {
        scratch_test(an_edge_becomes_a_ramp_that_does_not_wrap),
        scratch_test(a_transparent_colour_does_not_bleed),
        scratch_test(a_bad_scale_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
