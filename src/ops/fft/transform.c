/* A tile lies in shared memory and is transformed in place, one pass for each digit of a point's
 * index. In a pass a thread owns whole butterflies, the points that differ in that digit alone, so
 * one barrier a pass is enough. The way back undoes the passes in reverse, so the spectrum is never
 * sorted. The first pass reads global memory and the last on the way back writes it, and a round
 * trip turns in registers.
 */
#include "ops/fft/transform.h"

#include "base/util.h"

static int product_of_radices(const struct transform *t, int first, int end)
{
    int product = 1;
    for (int pass = first; pass < end; pass++)
        product *= t->radix[pass];
    return product;
}

int transform_length(const struct transform *t, int axis)
{
    return axis == AXIS_H   ? product_of_radices(t, 0, t->h_passes)
           : axis == AXIS_W ? product_of_radices(t, t->h_passes, t->passes)
                            : 1;
}

int transform_points(const struct transform *t)
{
    return product_of_radices(t, 0, t->passes);
}

int pass_stride(const struct transform *t, int pass)
{
    return product_of_radices(t, pass + 1, t->passes);
}

bool pass_has_twiddles(const struct transform *t, int pass)
{
    return pass != t->h_passes - 1 && pass != t->passes - 1;
}

/* ---- Shared memory ---- */

/* The last pass's butterflies are runs of neighbours. An odd pitch starts each in another bank. */
static int last_radix(const struct transform *t)
{
    return t->radix[t->passes - 1];
}

static int padded(const struct transform *t, int points)
{
    return points + points / last_radix(t) * (1 - last_radix(t) % 2);
}

/* Channels share the banks out evenly. */
static int channel_pitch(const struct transform *t)
{
    int share = (int)ceil_div(BANK_ROW_BYTES / point_bytes(t), t->channels);
    return (int)round_up(padded(t, transform_points(t)), share) | share;
}

int transform_shared_bytes(const struct transform *t)
{
    return t->passes > 1 ? t->channels * channel_pitch(t) * point_bytes(t) : 0;
}

/* ---- One pass ---- */

struct pass {
    ptx_builder *b;
    const struct transform *t;
    int number, stride;
    ptx_val low; /* the digits of the butterfly's points below this pass's */
    ptx_ptr shared;
    struct butterfly butterfly;
};

static int butterflies(const struct transform *t, int pass)
{
    return transform_points(t) / t->radix[pass];
}

static ptx_ptr first_shared_point(const struct pass *p, ptx_val high)
{
    ptx_builder *b = p->b;
    const struct transform *t = p->t;
    ptx_val run = p->low, within = split_by(b, &run, last_radix(t));
    ptx_val low = p->stride > last_radix(t)
                      ? ptx_mad(b, run, ptx_int(padded(t, last_radix(t))), within)
                      : p->low;
    ptx_val at = ptx_mad(b, high, ptx_int(padded(t, p->stride * p->butterfly.radix)), low);
    at = ptx_mad(b, p->butterfly.channel, ptx_int(channel_pitch(t)), at);
    return ptx_at(b, ptx_shared_dynamic(b, t->type), ptx_mul(b, at, ptx_int(2)));
}

/* Neighbouring threads take neighbouring channels, unless global memory asks otherwise. */
static void begin_pass(struct pass *p, int number)
{
    ptx_builder *b = p->b;
    const struct transform *t = p->t;
    int count = butterflies(t, number);
    ptx_val item;
    ptx_for(b, &item, ptx_thread_id(b, 0), ptx_int(t->channels * count), ptx_int(t->threads));
    bool by_channel = number > 0 || t->channels_inner || t->channels == 1;
    ptx_val inner = split_by(b, &item, by_channel ? t->channels : count);
    p->number = number;
    p->stride = pass_stride(t, number);
    p->butterfly.radix = t->radix[number];
    p->butterfly.channel = by_channel ? inner : item;
    p->butterfly.index = by_channel ? item : inner;
    ptx_val high = number ? p->butterfly.index : ptx_u32(0);
    p->low = number ? split_by(b, &high, p->stride) : p->butterfly.index;
    p->shared = first_shared_point(p, high);
}

static void end_pass(const struct pass *p, bool more_follow)
{
    ptx_end_for(p->b);
    if (more_follow)
        ptx_barrier(p->b);
}

static ptx_ptr shared_point(const struct pass *p, int m)
{
    return ptx_at(p->b, p->shared, ptx_int(2 * padded(p->t, m * p->stride)));
}

static void take_points(struct pass *p)
{
    for (int m = 0; m < p->butterfly.radix; m++)
        p->butterfly.points[m] = point_unpack(p->b, ptx_load_vec(p->b, shared_point(p, m), 2));
}

static void put_points(const struct pass *p)
{
    ptx_val pairs[MAX_RADIX];
    for (int m = 0; m < p->butterfly.radix; m++)
        pairs[m] = point_pack(p->b, p->butterfly.points[m]);
    for (int m = 0; m < p->butterfly.radix; m++)
        ptx_store(p->b, shared_point(p, m), pairs[m]);
}

/* The half bin belongs to a frequency's lowest digit, which an axis's first pass finds. */
static bool has_half_bins(const struct pass *p)
{
    return p->t->half_bins && (p->number == 0 || p->number == p->t->h_passes);
}

static void shift_by_half_bin(struct pass *p, enum direction direction)
{
    struct butterfly *f = &p->butterfly;
    for (int m = 0; m < f->radix && has_half_bins(p); m++)
        f->points[m] = point_rotated(p->b, f->points[m], direction * m, 2 * f->radix);
}

static void twiddle(struct pass *p, enum direction direction)
{
    if (!pass_has_twiddles(p->t, p->number))
        return;
    int unit = p->number < p->t->h_passes ? transform_length(p->t, AXIS_W) : 1;
    struct twiddle_request request = {
        .type = p->t->type,
        .position = ptx_div31(p->b, p->low, ptx_int(unit)),
        .length = p->stride / unit * p->butterfly.radix,
        .count = p->butterfly.radix,
        .half_bins = has_half_bins(p),
    };
    apply_twiddles(p->b, p->butterfly.points, &request, direction);
}

static void go_forward(struct pass *p, const struct ports *ports)
{
    if (p->number == 0)
        ports->read(ports->kernel, &p->butterfly);
    else
        take_points(p);
    shift_by_half_bin(p, FORWARD);
    fourier(p->b, p->butterfly.points, p->butterfly.radix, FORWARD);
    twiddle(p, FORWARD);
}

static void go_back(struct pass *p, const struct ports *ports)
{
    twiddle(p, INVERSE);
    fourier(p->b, p->butterfly.points, p->butterfly.radix, INVERSE);
    shift_by_half_bin(p, INVERSE);
    if (p->number == 0)
        ports->write(ports->kernel, &p->butterfly);
    else
        put_points(p);
}

/* Code for sm_70 may also be assembled for sm_75, whose SMs hold half as many threads. */
static int promised_blocks(const ptx_builder *b, const struct transform *t)
{
    enum { SM_75_THREADS = 1024 };
    bool is_crowded = ptx_builder_sm(b) < 80 && t->resident * t->threads > SM_75_THREADS;
    return is_crowded ? SM_75_THREADS / t->threads : t->resident;
}

void transform_tile(ptx_builder *b, const struct transform *t, const struct ports *ports)
{
    struct pass p = {b, t};
    int last = t->passes - 1;
    ptx_launch_bounds(b, t->threads, promised_blocks(b, t));
    for (int number = 0; number < last && ports->read; number++) {
        ptx_section(b, "a forward pass");
        begin_pass(&p, number);
        go_forward(&p, ports);
        put_points(&p);
        end_pass(&p, true);
    }
    ptx_section(b, "the pass that meets the spectrum");
    begin_pass(&p, last);
    if (ports->read)
        go_forward(&p, ports);
    ports->spectrum(ports->kernel, &p.butterfly);
    if (ports->write)
        go_back(&p, ports);
    end_pass(&p, ports->write && last > 0);
    for (int number = last - 1; number >= 0 && ports->write; number--) {
        ptx_section(b, "an inverse pass");
        begin_pass(&p, number);
        take_points(&p);
        go_back(&p, ports);
        end_pass(&p, number > 0);
    }
}
