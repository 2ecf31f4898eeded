/* Complex arithmetic in one thread's registers: short Fourier transforms and their twiddles. */
#ifndef PTXGEN_OPS_FFT_BUTTERFLY_H
#define PTXGEN_OPS_FFT_BUTTERFLY_H

#include <ptxgen/builder.h>

enum { MAX_RADIX = 32 };

/* The sign of the exponent. */
enum direction { FORWARD = -1, INVERSE = 1 };

/* A register times a constant that has not been applied yet. The next sum absorbs the constant in
 * a fused multiply-add, so signs and scaling are free, and a scale of 0 prunes the work. */
struct real {
    ptx_val value;
    double scale;
};

struct point {
    struct real re, im;
};

static inline struct real real_of(ptx_val value)
{
    return (struct real){value, 1};
}

static inline struct real real_scaled(struct real x, double factor)
{
    return (struct real){x.value, x.scale * factor};
}

static inline struct point point_scaled(struct point z, double factor)
{
    return (struct point){real_scaled(z.re, factor), real_scaled(z.im, factor)};
}

static inline struct point point_conjugate(struct point z)
{
    return (struct point){z.re, real_scaled(z.im, -1)};
}

static inline struct point point_times_i(struct point z)
{
    return (struct point){real_scaled(z.im, -1), z.re};
}

ptx_val real_value(ptx_builder *b, struct real x);

/* To and from a vector of two lanes. */
ptx_val point_pack(ptx_builder *b, struct point z);
struct point point_unpack(ptx_builder *b, ptx_val pair);

struct point point_product(ptx_builder *b, struct point x, struct point y);

/* z * exp(2 pi i * part / whole) */
struct point point_rotated(ptx_builder *b, struct point z, int part, int whole);

/* The unscaled discrete Fourier transform of up to MAX_RADIX points, in place and in order. */
void fourier(ptx_builder *b, struct point *points, int count, enum direction direction);

/* Twiddle k is exp(-2 pi i * position * k / length), or with `half_bins` that of k + 1/2. The
 * position is a u32 below length / count. */
struct twiddle_request {
    ptx_type type;
    ptx_val position;
    int length, count;
    bool half_bins;
};

/* Multiplies point k by twiddle k, or for the inverse by its conjugate. */
void apply_twiddles(ptx_builder *b, struct point *points, const struct twiddle_request *request,
                    enum direction direction);

#endif
