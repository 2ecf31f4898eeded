/* Times a plan on a fixture's tensors. Calls rotate over copies of them, so that a small problem is
 * not flattered by finding its data in L2. */
#include "check/fixture.h"

#include <math.h>
#include <sys/param.h>
#include <time.h>

enum { FEWEST_SETS = 2, MOST_SETS = 32, FEWEST_CALLS = 10 };
static const double rotation_bytes = 200e6;
static const double slow_call_seconds = 5e-3; /* past this, two calls time it well enough */

struct rotation {
    const struct check_call *call;
    int count;
    ptx_buffers sets[MOST_SETS];
};

static int count_sets(const struct check_fixture *fixture)
{
    double bytes = 0;
    for (int role = 0; role < CHECK_ROLES; role++)
        bytes += (double)fixture->tensors[role].buffer.bytes;
    return (int)fmin(MOST_SETS, fmax(FEWEST_SETS, ceil(rotation_bytes / bytes)));
}

static size_t copy_pitch(const struct check_buffer *buffer)
{
    return roundup(buffer->allocated, CHECK_BASE_ALIGNMENT);
}

static ptx_status make_copies(struct check_fixture *fixture, int sets)
{
    for (int role = 0; role < CHECK_ROLES; role++) {
        const struct check_buffer *original = &fixture->tensors[role].buffer;
        struct check_buffer *copies = &fixture->rotation[role];
        if (!original->allocation || copies->allocation)
            continue;
        size_t pitch = copy_pitch(original);
        CHECK_TRY(check_buffer_create(copies, fixture->handle, sets * pitch, 0, false));
        for (int set = 0; set < sets; set++)
            CHECK_TRY(ptx_device_copy(fixture->handle, copies->data + set * pitch,
                                      original->allocation, original->allocated, NULL));
    }
    return PTX_OK;
}

static char *copy_pointer(const struct check_fixture *fixture, enum check_role role, int set)
{
    const struct check_tensor *tensor = &fixture->tensors[role];
    if (!tensor->buffer.allocation)
        return NULL;
    return fixture->rotation[role].data + set * copy_pitch(&tensor->buffer) +
           (check_tensor_pointer(tensor) - tensor->buffer.allocation);
}

static void bind_sets(struct rotation *rotation, const struct check_fixture *fixture,
                      const struct check_buffer *workspace)
{
    for (int set = 0; set < rotation->count; set++) {
        char *pointers[CHECK_ROLES];
        for (int role = 0; role < CHECK_ROLES; role++)
            pointers[role] = copy_pointer(fixture, role, set);
        rotation->sets[set] = check_fixture_buffers(fixture, pointers, workspace);
    }
}

static ptx_status run_set(void *user, int index, void *stream)
{
    const struct rotation *rotation = user;
    return rotation->call->queue(rotation->call->user, &rotation->sets[index % rotation->count],
                                 stream);
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static ptx_status time_rotation(ptx_handle *handle, struct rotation *rotation, double *microseconds)
{
    CHECK_TRY(ptx_stream_synchronize(handle, NULL));
    double start = seconds_now();
    CHECK_TRY(run_set(rotation, 0, NULL));
    CHECK_TRY(ptx_stream_synchronize(handle, NULL));
    bool slow = seconds_now() - start > slow_call_seconds;
    int calls = slow ? FEWEST_SETS : MAX(rotation->count, FEWEST_CALLS);
    return ptx_device_time(handle, run_set, rotation, calls, microseconds);
}

ptx_status check_time_calls(struct check_fixture *fixture, const struct check_call *call,
                            double *microseconds)
{
    struct rotation rotation = {call, count_sets(fixture)};
    CHECK_TRY(make_copies(fixture, rotation.count));
    struct check_buffer workspace;
    ptx_status status =
        check_buffer_create(&workspace, fixture->handle, call->workspace_bytes, 0, false);
    if (status == PTX_OK) {
        bind_sets(&rotation, fixture, &workspace);
        status = time_rotation(fixture->handle, &rotation, microseconds);
    }
    check_buffer_destroy(&workspace);
    return status;
}

static ptx_status queue_plan(const void *plan, const ptx_buffers *buffers, void *stream)
{
    return ptx_plan_run(plan, buffers, stream);
}

ptx_status check_time(struct check_fixture *fixture, const ptx_plan *plan, double *microseconds)
{
    ptx_plan_info info;
    CHECK_TRY(ptx_plan_get_info(plan, &info, sizeof info));
    struct check_call call = {queue_plan, plan, info.workspace_bytes};
    return check_time_calls(fixture, &call, microseconds);
}
