/* Chooses the outputs that get a reference value, and holds a result to the error bounds. */
#include "check/element.h"
#include "check/fixture.h"

#include <math.h>
#include <sys/param.h>

enum {
    DEFAULT_BUDGET = 8 << 20, /* products */
    SAMPLE_COST = 64,         /* the work of a sample beyond its sum, in products */
    FEWEST_SAMPLES = 1024,
    FEWEST_LONG_SAMPLES = 320, /* of sums as long as a weight gradient's */
    LONG_SUM = 32768,
    CORNERS = 1 << CHECK_AXES,
    BORDER_WIDTH = 4,
    ENOUGH_FOR_A_NORM = 256,
    ELEMENT_SLACK = 8, /* one element may be off by this many times the norm's bound */
};

static void choose_in_order(const int64_t extent[], int64_t number, int64_t at[])
{
    for (int axis = CHECK_AXES - 1; axis >= 0; axis--) {
        at[axis] = number % extent[axis];
        number /= extent[axis];
    }
}

static int64_t choose_index(int64_t extent, uint64_t bits, bool favour_borders)
{
    int64_t index = (int64_t)(bits >> 2) % extent;
    if (!favour_borders || bits & 1)
        return index;
    return bits & 2 ? index % BORDER_WIDTH : extent - 1 - index % BORDER_WIDTH;
}

/* First every corner; then in turn an output from anywhere, and one that is likely to lie on
 * borders, where padding and the tails of tiles are. */
static void choose_sample(const int64_t extent[], int64_t number, uint64_t seed, int64_t at[])
{
    for (int axis = 0; axis < CHECK_AXES; axis++) {
        uint64_t bits = check_random(seed, number * CHECK_AXES + axis);
        if (number < CORNERS)
            at[axis] = (number >> axis & 1) * (extent[axis] - 1);
        else
            at[axis] = choose_index(extent[axis], bits, number % 2);
    }
}

void check_reference_compute(struct check_fixture *fixture, const struct check_problem *problem,
                             const struct check_options *options)
{
    const struct check_tensor *y = &fixture->tensors[CHECK_Y];
    int64_t budget = options->budget ? options->budget : DEFAULT_BUDGET;
    int64_t outputs = check_shape_count(&y->shape);
    int64_t fewest = problem->terms > LONG_SUM ? FEWEST_LONG_SAMPLES : FEWEST_SAMPLES;
    int64_t count = MIN(outputs, MAX(budget / (problem->terms + SAMPLE_COST), fewest));
    fixture->sample_count = count;
    fixture->samples = check_resize(NULL, count * sizeof *fixture->samples);
    for (int64_t i = 0; i < count; i++) {
        int64_t at[CHECK_AXES];
        if (count == outputs)
            choose_in_order(y->shape.extent, i, at);
        else
            choose_sample(y->shape.extent, i, options->seed, at);
        fixture->samples[i] = (struct check_sample){
            .place = check_tensor_place(y, at),
            .want = problem->compute(problem->user, fixture->tensors, at),
        };
    }
}

/* Tensor cores truncate as they sum, so 16-bit inputs with an f32 output miss f32's bound. Theirs
 * is still too tight for a result that has passed through 16 bits. */
static double error_bound(ptx_type in, ptx_type out)
{
    static const double bounds[] = {
        [PTX_F16] = 5e-4, [PTX_BF16] = 4e-3, [PTX_TF32] = 1e-3, [PTX_F32] = 1e-5, [PTX_F64] = 1e-13,
    };
    return ptx_type_size(out) > ptx_type_size(in) ? 1e-4 : bounds[in];
}

/* Sums of squares over the samples. An output is live unless it sees only padding. */
struct totals {
    double errors, values, terms;
    int64_t live;
};

static struct totals add_up(const struct check_fixture *fixture)
{
    struct totals totals = {0};
    for (int64_t i = 0; i < fixture->sample_count; i++) {
        const struct check_sample *sample = &fixture->samples[i];
        double error = sample->got - sample->want.value;
        totals.errors += error * error;
        totals.values += sample->want.value * sample->want.value + sample->want.cut;
        totals.terms += sample->want.squares;
        totals.live += sample->want.squares > 0;
    }
    return totals;
}

/* The outputs' root mean square. A few outputs may all be small by cancellation, which makes their
 * rounding errors no smaller: then it is the size that their terms lead one to expect. */
static double typical_size(struct totals totals)
{
    double squares =
        totals.live >= ENOUGH_FOR_A_NORM ? totals.values : fmax(totals.values, totals.terms);
    return squares > 0 ? sqrt(squares / (double)totals.live) : 1;
}

static void report_wrong(const struct check_tensor *y, const struct check_sample *sample,
                         int64_t wrong, struct check_result *result)
{
    char where[80];
    check_tensor_name_place(y, sample->place, where, sizeof where);
    int digits = y->shape.type == PTX_F64 ? 17 : 9;
    check_fail(result, "y%s is %.*g, but should be %.*g (%lld of %lld compared are wrong)", where,
               digits, sample->got, digits, check_round(y->shape.type, sample->want.value),
               (long long)wrong, (long long)result->compared);
}

static void compare_elements(const struct check_fixture *fixture, double typical, double bound,
                             bool exact, struct check_result *result)
{
    const struct check_tensor *y = &fixture->tensors[CHECK_Y];
    const struct check_sample *first_wrong = NULL;
    int64_t wrong = 0;
    for (int64_t i = 0; i < fixture->sample_count; i++) {
        const struct check_sample *sample = &fixture->samples[i];
        double want = sample->want.value;
        double error = fabs(sample->got - want) / fmax(fabs(want), typical);
        result->worst = fmax(result->worst, error);
        bool right = exact ? sample->got == check_round(y->shape.type, want) : error <= bound;
        if (!right && wrong++ == 0)
            first_wrong = sample;
    }
    if (first_wrong)
        report_wrong(y, first_wrong, wrong, result);
}

void check_reference_compare(const struct check_fixture *fixture, bool exact,
                             struct check_result *result)
{
    double bound =
        error_bound(fixture->tensors[CHECK_X].shape.type, fixture->tensors[CHECK_Y].shape.type);
    struct totals totals = add_up(fixture);
    result->compared = fixture->sample_count;
    result->error = sqrt(totals.values > 0 ? totals.errors / totals.values : totals.errors);
    compare_elements(fixture, typical_size(totals), ELEMENT_SLACK * bound, exact, result);
    if (!exact && totals.live >= ENOUGH_FOR_A_NORM && result->error >= bound)
        check_fail(result, "the relative error is %.2e, but must stay below %.0e", result->error,
                   bound);
}
