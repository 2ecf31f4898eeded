/* A problem's tensors as matrices, with axes merged wherever that saves index arithmetic or widens
 * a vector. */
#include "base/util.h"
#include "ops/cooperative/matrix.h"

#include <stdlib.h>

/* Terms follow the input's memory order, which is the filter's own if both have one layout. */
static bool has_channels_inner(const struct conv_problem *p)
{
    return p->w.extent[AXIS_C] > 1 && llabs(p->x.stride[AXIS_C]) <= llabs(p->x.stride[AXIS_W]);
}

/* The largest power of two that divides all the numbers that were or-ed together. */
static int common_power(int64_t bits)
{
    return (int)lowest_bit(bits);
}

/* A padding mode takes neighbours along W apart. */
static bool maps_columns(const struct matrix_form *form)
{
    return form->pad_mode != PTX_PAD_ZEROS && form->padded[AXIS_W];
}

static int term_vector(const struct matrix_view *m)
{
    const struct window *window = &m->form.window;
    if (m->form.channels_inner || window_taps(window) == 1)
        return common_power(view_vector(&m->view, AXIS_C) | m->form.channels);
    if (window->dilation[AXIS_W] != 1 || maps_columns(&m->form))
        return 1;
    return common_power(view_vector(&m->view, AXIS_W) | window->taps[AXIS_W] |
                        window->stride[AXIS_W] | window->pad[AXIS_W]);
}

static int line_vector(const struct matrix_view *m)
{
    const struct window *window = &m->form.window;
    if (m->form.line_axis != AXIS_W || window->stride[AXIS_W] != 1 || maps_columns(&m->form))
        return 1;
    int64_t shifts = window->taps[AXIS_W] > 1 ? window->dilation[AXIS_W] : 0;
    return common_power(view_vector(&m->view, AXIS_W) | m->windows[AXIS_W] | window->pad[AXIS_W] |
                        shifts);
}

static struct matrix_view with_vectors(struct matrix_view m)
{
    m.term_vector = term_vector(&m);
    m.line_vector = line_vector(&m);
    return m;
}

static void drop_axis(struct matrix_view *m, int axis)
{
    m->view.extent[axis] = m->windows[axis] = 1;
    m->view.stride[axis] = 0;
}

/* For windows of one pixel: makes one axis of the image, or of the batch if channels are last. A
 * lone column of a wider tensor stays as it is, or its width would be compiled in. */
static void merge_pixels(struct matrix_view *m)
{
    bool with_batch = m->view.stride[AXIS_C] == 1 && view_flat_stride(&m->view, AXIS_N);
    int first = with_batch ? AXIS_N : AXIS_D;
    int64_t stride = view_flat_stride(&m->view, first);
    if (!stride || stride != m->view.stride[AXIS_W])
        return;
    for (int axis = first; axis < AXIS_W; axis++) {
        if (axis == AXIS_C)
            continue;
        m->view.extent[AXIS_W] = m->windows[AXIS_W] *= m->windows[axis];
        drop_axis(m, axis);
    }
    m->view.rank = 1;
    m->form.flat = with_batch;
}

/* Without padding, the pixels under a row of the filter are one run of channels. */
static void merge_row_into_channels(struct matrix_view *m)
{
    struct window *window = &m->form.window;
    if (!m->form.channels_inner || m->form.padded[AXIS_W] || window->pad[AXIS_W] ||
        window->dilation[AXIS_W] != 1 || m->view.stride[AXIS_C] != 1 ||
        m->view.stride[AXIS_W] != m->form.channels || m->view.extent[AXIS_C] != m->form.channels)
        return;
    m->view.extent[AXIS_C] = m->form.channels *= window->taps[AXIS_W];
    m->view.extent[AXIS_W] = m->windows[AXIS_W];
    m->view.stride[AXIS_W] *= window->stride[AXIS_W];
    window->taps[AXIS_W] = window->stride[AXIS_W] = 1;
}

static struct matrix_view pixel_matrix(const struct conv_problem *p, const struct view *view,
                                       const struct window *window)
{
    int32_t channels = (int32_t)(view->extent[AXIS_C] / p->groups);
    struct matrix_view m = {
        .form = {*window, .channels = channels, .line_axis = AXIS_W, .group_axis = AXIS_C,
                 .group_extent = channels},
        .view = *view,
        .windows = {p->y.extent[AXIS_N], 1},
    };
    bool one_to_one = true;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        m.windows[axis] = p->y.extent[axis];
        int64_t reach = window_span(window, axis, m.windows[axis]) - window->pad[axis];
        m.form.padded[axis] = window->pad[axis] > 0 || reach > view->extent[axis];
        one_to_one &= window->taps[axis] == 1 && window->stride[axis] == 1 && !window->pad[axis] &&
                      m.windows[axis] == view->extent[axis];
    }
    if (one_to_one)
        merge_pixels(&m);
    return m;
}

struct matrix_view input_matrix(const struct conv_problem *p)
{
    struct matrix_view m = pixel_matrix(p, &p->x, &p->window);
    m.form.channels_inner = has_channels_inner(p);
    m.form.pad_mode = p->pad_mode;
    merge_row_into_channels(&m);
    return with_vectors(m);
}

struct matrix_view output_matrix(const struct conv_problem *p)
{
    return with_vectors(pixel_matrix(p, &p->y, &one_tap_window));
}

struct matrix_view transposed_matrix(struct matrix_view m)
{
    int along_pixels = m.line_vector;
    m.line_vector = m.term_vector;
    m.term_vector = along_pixels;
    m.form.transposed = true;
    return m;
}

static bool has_dense_terms(const struct view *w, bool channels_inner)
{
    struct view dense = *w;
    view_make_dense(&dense, channels_inner ? PTX_NHWC : PTX_NCHW);
    for (int axis = AXIS_C; axis < AXES; axis++)
        if (w->extent[axis] > 1 && w->stride[axis] != dense.stride[axis])
            return false;
    return true;
}

/* To its terms, a filter is a batch of images with one window each. */
struct matrix_view filter_matrix(const struct conv_problem *p)
{
    int32_t outputs = (int32_t)conv_group_outputs(p);
    struct matrix_view m = {
        .form = {one_tap_window, .channels = (int32_t)p->w.extent[AXIS_C],
                 .channels_inner = has_channels_inner(p), .flat = true, .line_axis = AXIS_N,
                 .group_axis = AXIS_N, .group_extent = outputs},
        .view = p->w,
        .windows = {outputs, 1, 1, 1, 1},
    };
    bool dense = has_dense_terms(&p->w, m.form.channels_inner);
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (dense)
            drop_axis(&m, axis);
        else
            m.form.window.taps[axis] = p->window.taps[axis];
    if (dense) {
        m.view.extent[AXIS_C] = m.form.channels = (int32_t)conv_terms(p);
        m.view.stride[AXIS_C] = 1;
    }
    return with_vectors(m);
}

const char *matrices_need(const struct conv_problem *p)
{
    enum { MOST_LINES = INT32_MAX - (1 << 16), MOST_TERMS = 1 << 30 };
    if (conv_has_modest_axes(p) && conv_pixels(p) <= MOST_LINES && conv_terms(p) <= MOST_TERMS &&
        conv_group_outputs(p) <= MOST_LINES)
        return NULL;
    return "under 2^31 pixels, and axes and sums of at most 2^30";
}
