/* The checker's own 16-bit conversions, on which every exact comparison rests. */
#include "check/element.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static uint16_t bits_of(ptx_type type, double value)
{
    uint16_t bits;
    check_store(type, &bits, 0, value);
    return bits;
}

static double value_of(ptx_type type, uint16_t bits)
{
    return check_load(type, &bits, 0);
}

static void known_values_have_their_known_bits(void **state)
{
    (void)state;
    assert_int_equal(bits_of(PTX_F16, 1), 0x3c00);
    assert_int_equal(bits_of(PTX_F16, -0.0), 0x8000);
    assert_int_equal(bits_of(PTX_F16, 65504), 0x7bff);
    assert_int_equal(bits_of(PTX_F16, 0x1p-24), 0x0001);
    assert_int_equal(bits_of(PTX_BF16, -2), 0xc000);
    assert_int_equal(bits_of(PTX_BF16, 3.14159), 0x4049);
}

static void every_midpoint_rounds_to_even_and_its_neighbours_to_nearest(void **state)
{
    (void)state;
    for (ptx_type type = PTX_F16; type <= PTX_BF16; type++) {
        for (uint16_t low = 0; isfinite(value_of(type, low + 1)); low++) {
            double middle = (value_of(type, low) + value_of(type, low + 1)) / 2;
            assert_int_equal(bits_of(type, value_of(type, low)), low);
            assert_int_equal(bits_of(type, nextafter(middle, 0)), low);
            assert_int_equal(bits_of(type, middle), low + low % 2);
            assert_int_equal(bits_of(type, nextafter(middle, INFINITY)), low + 1);
        }
    }
}

static void overflow_gives_infinity_and_nan_stays_nan(void **state)
{
    (void)state;
    assert_true(check_round(PTX_F16, 65519) == 65504);
    assert_true(check_round(PTX_F16, 65520) == INFINITY);
    assert_true(check_round(PTX_BF16, -1e39) == -INFINITY);
    assert_true(isnan(check_round(PTX_F16, NAN)));
}

static void the_scan_stops_at_the_first_value_that_is_not_finite(void **state)
{
    (void)state;
    for (ptx_type type = PTX_F16; type <= PTX_TF32; type++) {
        double room[100];
        for (int i = 0; i < 100; i++)
            check_store(type, room, i, 60000);
        assert_int_equal(check_finite_prefix(type, room, 100), 100);
        check_store(type, room, 99, NAN);
        assert_int_equal(check_finite_prefix(type, room, 100), 99);
        check_store(type, room, 37, -INFINITY);
        assert_int_equal(check_finite_prefix(type, room, 100), 37);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_values_have_their_known_bits),
        cmocka_unit_test(every_midpoint_rounds_to_even_and_its_neighbours_to_nearest),
        cmocka_unit_test(overflow_gives_infinity_and_nan_stays_nan),
        cmocka_unit_test(the_scan_stops_at_the_first_value_that_is_not_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
