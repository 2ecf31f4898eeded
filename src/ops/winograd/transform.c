/* The three matrices, from Lagrange interpolation at some finite points and at infinity. */
#include "ops/winograd/transform.h"

struct coefficients {
    int rows, columns;
    double at[MOST_POINTS][MOST_POINTS];
};

/* Of all symmetric sets of eighths, these have the least error gain: for F(4x4,3x3), a quarter of
 * that of the usual 0, 1 and 2. Being eighths, they keep the input and output matrices exact. */
static const double *finite_points(int points)
{
    static const double four[] = {0, 1, -1};
    static const double six[] = {0, 0.625, -0.625, 1.5, -1.5};
    static const double eight[] = {0, 0.5, -0.5, 1, -1, 2, -2};
    return points <= 4 ? four : points == 6 ? six : eight;
}

/* A polynomial's value at infinity is its leading coefficient. */
static double power_at(int points, int point, int power, int degree)
{
    if (point == points - 1)
        return power == degree;
    double result = 1;
    while (power--)
        result *= finite_points(points)[point];
    return result;
}

/* The monic polynomial that is zero at every finite point but this one. Gives its value here. */
static double vanishing_elsewhere(int points, int point, double polynomial[MOST_POINTS])
{
    const double *finite = finite_points(points);
    double value = 1;
    for (int i = 0; i < points; i++)
        polynomial[i] = i == 0;
    for (int other = 0; other < points - 1; other++) {
        if (other == point)
            continue;
        for (int i = points - 1; i >= 0; i--)
            polynomial[i] = (i ? polynomial[i - 1] : 0) - finite[other] * polynomial[i];
        value *= point < points - 1 ? finite[point] - finite[other] : 1;
    }
    return value;
}

struct matrices {
    struct coefficients of[OUTPUT_TRANSFORM + 1];
};

/* The divisions all go to the filter, which is transformed in f64. */
static struct matrices matrices_along(const struct winograd_form *form, int axis)
{
    int points = form->points[axis], taps = form->taps[axis], outputs = form_outputs(form, axis);
    struct matrices m = {{[FILTER_TRANSFORM] = {points, taps},
                          [INPUT_TRANSFORM] = {points, points},
                          [OUTPUT_TRANSFORM] = {outputs, points}}};
    for (int point = 0; point < points; point++) {
        double scale = vanishing_elsewhere(points, point, m.of[INPUT_TRANSFORM].at[point]);
        for (int i = 0; i < taps; i++)
            m.of[FILTER_TRANSFORM].at[point][i] = power_at(points, point, i, taps - 1) / scale;
        for (int i = 0; i < outputs; i++)
            m.of[OUTPUT_TRANSFORM].at[i][point] = power_at(points, point, i, outputs - 1);
    }
    return m;
}

static double row_energy(const struct coefficients *matrix, int row)
{
    double energy = 0;
    for (int i = 0; i < matrix->columns; i++)
        energy += matrix->at[row][i] * matrix->at[row][i];
    return energy;
}

/* For inputs and taps of unit variance, and independent errors in the products. */
static double variance_gain(const struct winograd_form *form, int axis)
{
    struct matrices m = matrices_along(form, axis);
    double worst = 0;
    for (int output = 0; output < form_outputs(form, axis); output++) {
        double variance = 0;
        for (int point = 0; point < form->points[axis]; point++) {
            double weight = m.of[OUTPUT_TRANSFORM].at[output][point];
            variance += weight * weight * row_energy(&m.of[FILTER_TRANSFORM], point) *
                        row_energy(&m.of[INPUT_TRANSFORM], point);
        }
        worst = variance > worst ? variance : worst;
    }
    return worst / form->taps[axis];
}

double form_variance_gain(const struct winograd_form *form)
{
    return variance_gain(form, AXIS_H) * variance_gain(form, AXIS_W);
}

/* Zero coefficients cost nothing. No row is all zeros. */
static ptx_val combine(ptx_builder *b, const double *weights, const ptx_val *values, int count)
{
    ptx_val sum = {0};
    bool started = false;
    for (int i = 0; i < count; i++) {
        if (weights[i] == 0)
            continue;
        ptx_val weight = real_constant(ptx_type_of(values[i]), weights[i]);
        if (started)
            sum = ptx_fma(b, values[i], weight, sum);
        else
            sum = weights[i] == 1 ? values[i] : ptx_mul(b, values[i], weight);
        started = true;
    }
    return sum;
}

void transform_patch(ptx_builder *b, const struct winograd_form *form, enum transform transform,
                     struct patch *patch)
{
    struct coefficients down = matrices_along(form, AXIS_H).of[transform];
    struct coefficients across = matrices_along(form, AXIS_W).of[transform];
    struct patch transposed;
    for (int row = 0; row < down.columns; row++)
        for (int column = 0; column < across.rows; column++)
            transposed.at[column][row] =
                combine(b, across.at[column], patch->at[row], across.columns);
    for (int row = 0; row < down.rows; row++)
        for (int column = 0; column < across.rows; column++)
            patch->at[row][column] = combine(b, down.at[row], transposed.at[column], down.columns);
}
