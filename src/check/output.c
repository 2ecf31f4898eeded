/* Reads an output back, a window at a time. The reference may cover only samples, but every
 * element is seen here: none may be left unwritten, be NaN or be infinite, and no gap may change.
 */
#include "check/element.h"
#include "check/fixture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct window {
    const struct check_tensor *y;
    size_t element_size;
    bool has_gaps;
    unsigned char *bytes;
    int64_t first, count;
    struct check_result *result;
};

static void collect_samples(const struct window *window, struct check_fixture *fixture)
{
    for (int64_t i = 0; i < fixture->sample_count; i++) {
        int64_t index = fixture->samples[i].place - window->first;
        if ((uint64_t)index < (uint64_t)window->count)
            fixture->samples[i].got = check_load(window->y->shape.type, window->bytes, index);
    }
}

static void report_not_finite(const struct window *window, int64_t place)
{
    char where[80];
    check_tensor_name_place(window->y, place, where, sizeof where);
    size_t size = window->element_size;
    const unsigned char *element = window->bytes + (place - window->first) * size;
    if (check_poisoned_prefix(element, size) == size)
        check_fail(window->result, "y%s was not written, or holds a guard's NaN", where);
    else
        check_fail(window->result, "y%s is %g", where,
                   check_load(window->y->shape.type, element, 0));
}

/* Poisons a run once it is scanned, so that afterwards the whole window must be poison. */
static void scan_run(void *user, int64_t place, int64_t count)
{
    struct window *window = user;
    if (!window->result->passed)
        return;
    unsigned char *run = window->bytes + (place - window->first) * window->element_size;
    int64_t finite = check_finite_prefix(window->y->shape.type, run, count);
    if (finite < count)
        report_not_finite(window, place + finite);
    if (window->has_gaps)
        memset(run, CHECK_POISON, count * window->element_size);
}

static void scan_gaps(const struct window *window)
{
    size_t size = window->element_size;
    int64_t intact = (int64_t)(check_poisoned_prefix(window->bytes, window->count * size) / size);
    if (intact < window->count)
        check_fail(window->result, "a gap in y was written, at element offset %" PRId64,
                   window->first + intact - window->y->origin);
}

static ptx_status read_window(struct window *window, struct check_fixture *fixture)
{
    size_t size = window->element_size;
    CHECK_TRY(ptx_device_download(fixture->handle, window->bytes,
                                  window->y->buffer.data + window->first * size,
                                  window->count * size, NULL));
    window->result->hash = check_hash(window->result->hash, window->bytes, window->count * size);
    collect_samples(window, fixture);
    check_tensor_visit(window->y, window->first, window->first + window->count, scan_run, window);
    if (window->has_gaps)
        scan_gaps(window);
    return PTX_OK;
}

ptx_status check_output_read(struct check_fixture *fixture, struct check_result *result)
{
    const struct check_tensor *y = &fixture->tensors[CHECK_Y];
    struct window window = {y, ptx_type_size(y->shape.type), check_tensor_has_gaps(y),
                            .result = result};
    window.bytes = check_resize(NULL, check_tensor_window(y, 0) * window.element_size);
    ptx_status status = PTX_OK;
    for (; window.first < y->span && status == PTX_OK; window.first += window.count) {
        window.count = check_tensor_window(y, window.first);
        status = read_window(&window, fixture);
    }
    free(window.bytes);
    return status;
}
