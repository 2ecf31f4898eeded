#include "ops/fft/butterfly.h"

#include "ops/plan/step.h"

#define TURN 6.283185307179586476925286766559L

/* ---- Scaled reals ---- */

ptx_val real_value(ptx_builder *b, struct real x)
{
    ptx_type type = ptx_type_of(x.value);
    if (x.scale == 0 || x.scale == 1)
        return x.scale == 1 ? x.value : ptx_zero(type);
    return x.scale == -1 ? ptx_neg(b, x.value) : ptx_mul(b, x.value, real_constant(type, x.scale));
}

/* A sum keeps the scale of one term: if it can, one that will need no instruction. */
static int scale_merit(struct real x)
{
    return x.scale == 1 ? 3 : x.scale == -1 ? 2 : x.scale != 0;
}

static struct real real_sum(ptx_builder *b, struct real x, struct real y)
{
    bool keeps_x = scale_merit(x) >= scale_merit(y);
    struct real kept = keeps_x ? x : y, other = keeps_x ? y : x;
    if (other.scale == 0)
        return kept;
    double ratio = other.scale / kept.scale;
    if (ratio == 1 || ratio == -1)
        kept.value = (ratio == 1 ? ptx_add : ptx_sub)(b, kept.value, other.value);
    else
        kept.value =
            ptx_fma(b, other.value, real_constant(ptx_type_of(x.value), ratio), kept.value);
    return kept;
}

/* ---- Points ---- */

ptx_val point_pack(ptx_builder *b, struct point z)
{
    return ptx_pack(b, (ptx_val[]){real_value(b, z.re), real_value(b, z.im)}, 2);
}

struct point point_unpack(ptx_builder *b, ptx_val pair)
{
    return (struct point){real_of(ptx_lane(b, pair, 0)), real_of(ptx_lane(b, pair, 1))};
}

/* x + factor * y */
static struct point point_sum(ptx_builder *b, struct point x, double factor, struct point y)
{
    y = point_scaled(y, factor);
    return (struct point){real_sum(b, x.re, y.re), real_sum(b, x.im, y.im)};
}

struct point point_product(ptx_builder *b, struct point x, struct point y)
{
    ptx_val xr = real_value(b, x.re), xi = real_value(b, x.im);
    ptx_val yr = real_value(b, y.re), yi = real_value(b, y.im);
    return (struct point){real_of(ptx_fma(b, xr, yr, ptx_neg(b, ptx_mul(b, xi, yi)))),
                          real_of(ptx_fma(b, xr, yi, ptx_mul(b, xi, yr)))};
}

/* sin(2 pi * part / whole), exact at the quarters of a turn. */
static double sine(int part, int whole)
{
    enum { LAST_POWER = 27 };
    int halves = 2 * (part % whole + whole), rest = halves % whole;
    long double angle = TURN / 2 * (2 * rest > whole ? whole - rest : rest) / whole;
    long double sum = 0, term = angle;
    for (int power = 1; power <= LAST_POWER; power += 2) {
        sum += term;
        term *= -angle * angle / ((power + 1) * (power + 2));
    }
    return (double)(halves / whole % 2 ? -sum : sum);
}

static double cosine(int part, int whole)
{
    return sine(4 * part + whole, 4 * whole);
}

struct point point_rotated(ptx_builder *b, struct point z, int part, int whole)
{
    return point_sum(b, point_scaled(z, cosine(part, whole)), sine(part, whole), point_times_i(z));
}

/* ---- Transforms ---- */

/* For an odd count. Outputs k and count - k differ only in the sign of their sines. */
static void odd_fourier(ptx_builder *b, const struct point *in, struct point *out, int count,
                        enum direction direction)
{
    for (int k = 0; k <= count / 2; k++) {
        struct point even = in[0], odd = point_scaled(in[0], 0);
        for (int j = 1; j <= count / 2; j++) {
            even = point_sum(b, even, cosine(j * k, count), point_sum(b, in[j], 1, in[count - j]));
            odd = point_sum(b, odd, sine(j * k, count), point_sum(b, in[j], -1, in[count - j]));
        }
        out[k] = point_sum(b, even, direction, point_times_i(odd));
        out[(count - k) % count] = point_sum(b, even, -direction, point_times_i(odd));
    }
}

static void prime_fourier(ptx_builder *b, const struct point *in, struct point *out, int count,
                          enum direction direction)
{
    if (count % 2) {
        odd_fourier(b, in, out, count, direction);
        return;
    }
    out[0] = point_sum(b, in[0], 1, in[1]);
    out[1] = point_sum(b, in[0], -1, in[1]);
}

/* Stockham's form: `done` points at a time have been transformed, count / done apart, and each
 * stage joins a prime number of such transforms. */
void fourier(ptx_builder *b, struct point *points, int count, enum direction direction)
{
    for (int done = 1, prime = 2; done < count; done *= prime) {
        while (count / done % prime)
            prime++;
        int left = count / done / prime;
        struct point joined[MAX_RADIX], in[MAX_RADIX], out[MAX_RADIX];
        for (int i = 0; i < count / prime; i++) {
            int k = i / left, which = i % left;
            for (int j = 0; j < prime; j++)
                in[j] = point_rotated(b, points[(k * prime + j) * left + which], direction * j * k,
                                      done * prime);
            prime_fourier(b, in, out, prime, direction);
            for (int j = 0; j < prime; j++)
                joined[(j * done + k) * left + which] = out[j];
        }
        for (int i = 0; i < count; i++)
            points[i] = joined[i];
    }
}

/* ---- Twiddles ----
 * They are computed, since a table would take its share of the path to shared memory, which is
 * what limits a transform. Their angles are small, so a few terms of Taylor's series do. */

/* The sum of (-square)^(n / 2) / n! over n = first, first + 2, ..., last. */
static ptx_val alternating_series(ptx_builder *b, ptx_val square, int first, int last)
{
    ptx_val sum = {0};
    for (int n = last; n >= first; n -= 2) {
        double coefficient = n / 2 % 2 ? -1 : 1;
        for (int factor = 2; factor <= n; factor++)
            coefficient /= factor;
        ptx_val term = real_constant(ptx_type_of(square), coefficient);
        sum = n == last ? term : ptx_fma(b, sum, square, term);
    }
    return sum;
}

/* The even power past which the series adds less than the type can hold. */
static int last_power(ptx_type type, double angle)
{
    double negligible = type == PTX_F64 ? 0x1p-55 : 0x1p-26, next = angle * angle / 2;
    int power = 0;
    for (; next > negligible; power += 2)
        next *= angle * angle / ((power + 3) * (power + 4));
    return power;
}

/* exp(-2 pi i * position * multiple / length) */
static struct point unit_root(ptx_builder *b, const struct twiddle_request *r, double multiple)
{
    int last = last_power(r->type, (double)TURN * multiple / r->count);
    ptx_val angle = ptx_mul(b, ptx_convert(b, r->position, r->type),
                            real_constant(r->type, (double)(-TURN * multiple / r->length)));
    ptx_val square = ptx_mul(b, angle, angle);
    return (struct point){real_of(alternating_series(b, square, 0, last)),
                          real_of(ptx_mul(b, angle, alternating_series(b, square, 1, last + 1)))};
}

/* Each twiddle is a coarse one times one of the first few, which keeps chains of products short
 * and few registers live. */
void apply_twiddles(ptx_builder *b, struct point *points, const struct twiddle_request *request,
                    enum direction direction)
{
    enum { FINE = 4, SMALL_COARSE_ANGLES_FROM = 16 };
    struct point powers[MAX_RADIX], twiddles[MAX_RADIX];
    for (int k = 1; k < request->count; k++) {
        int unit = k > FINE ? FINE : 1, half = k / unit / 2 * unit;
        if (k == 1 || (k == FINE && request->count >= SMALL_COARSE_ANGLES_FROM))
            powers[k] = unit_root(b, request, k);
        else if (k % unit == 0)
            powers[k] = point_product(b, powers[half], powers[k - half]);
    }
    for (int k = !request->half_bins; k < request->count; k++) {
        int fine = k > FINE ? k % FINE : 0;
        if (!k)
            twiddles[k] = unit_root(b, request, 0.5);
        else if (fine || request->half_bins)
            twiddles[k] = point_product(b, powers[k - fine], twiddles[fine]);
        else
            twiddles[k] = powers[k];
        points[k] = point_product(
            b, points[k], direction == FORWARD ? twiddles[k] : point_conjugate(twiddles[k]));
    }
}
