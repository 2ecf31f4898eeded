/* Runs rotate over enough copies of the tensors to overflow L2, as they do in the benchmark. Before
 * a check, the output and the workspace are filled with NaN. */
#include "ops/tune/rig.h"

#include "base/error.h"
#include "base/util.h"
#include "ops/tune/kernels.h"

#include <ptxgen/device.h>

enum { ROTATION_BYTES = 200000000, MOST_SETS = 32, USUAL_CALLS = 10, NAN_BYTE = 0xff };
enum { REPLAY_US = 1000, REPLAYS = 3, SLOW_RUN_US = 2000 };

static struct rig_buffer measure_buffer(const struct view *view)
{
    int64_t size = ptx_type_size(view->type), below = 0, above = 1;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t reach = (view->extent[axis] - 1) * view->stride[axis];
        below += max64(-reach, 0);
        above += max64(reach, 0);
    }
    int64_t lead = round_up(below * size, WORKSPACE_ALIGNMENT);
    return (struct rig_buffer){NULL, lead + round_up(above * size, WORKSPACE_ALIGNMENT), lead};
}

static ptx_status allocate(struct rig *rig, enum role role, int copies)
{
    void *data;
    TRY(ptx_device_alloc(rig->handle, (size_t)(copies * rig->buffers[role].pitch), &data));
    rig->buffers[role].data = data;
    return PTX_OK;
}

static struct elements elements_of(const struct rig *rig, enum role role, int copies)
{
    const struct rig_buffer *buffer = &rig->buffers[role];
    ptx_type type = rig->profile->tensors[role].type;
    return (struct elements){buffer->data, type, copies * buffer->pitch / ptx_type_size(type)};
}

static ptx_status make_tensors(struct rig *rig)
{
    int64_t bytes = 0;
    for (int role = 0; role < ROLE_COUNT; role++) {
        rig->buffers[role] = measure_buffer(&rig->profile->tensors[role]);
        bytes += rig->buffers[role].pitch;
    }
    rig->sets = rig->is_simulated ? 1 : (int)min64(ceil_div(ROTATION_BYTES, bytes), MOST_SETS);
    for (int role = 0; role < ROLE_COUNT; role++) {
        TRY(allocate(rig, role, rig->sets));
        if (rig->buffers[role].data && role != ROLE_Y)
            TRY(fill_randomly(rig->handle, elements_of(rig, role, rig->sets), role, rig->stream));
    }
    return PTX_OK;
}

ptx_status rig_open(struct rig *rig, ptx_handle *handle, const struct profile *profile,
                    uint64_t workspace_bytes)
{
    ptx_handle_info info;
    *rig = (struct rig){handle, profile};
    TRY(ptx_handle_get_info(handle, &info, sizeof info));
    rig->is_simulated = info.is_simulator;
    TRY(ptx_stream_create(handle, &rig->stream));
    TRY(make_tensors(rig));
    rig->buffers[ROLE_WORKSPACE].pitch = (int64_t)workspace_bytes;
    TRY(allocate(rig, ROLE_WORKSPACE, 1));
    TRY(ptx_device_alloc(handle, (size_t)rig->buffers[ROLE_Y].pitch, &rig->expected));
    return ptx_device_alloc(handle, sizeof(struct extremes), &rig->extremes);
}

static ptx_status first_failure(ptx_status first, ptx_status second)
{
    return first != PTX_OK ? first : second;
}

ptx_status rig_close(struct rig *rig, ptx_status status)
{
    for (int role = 0; role < ROLE_COUNT; role++)
        status = first_failure(status, ptx_device_free(rig->handle, rig->buffers[role].data));
    status = first_failure(status, ptx_device_free(rig->handle, rig->expected));
    status = first_failure(status, ptx_device_free(rig->handle, rig->extremes));
    return first_failure(status, ptx_stream_destroy(rig->handle, rig->stream));
}

struct runner {
    const struct rig *rig;
    const ptx_plan *plan;
};

static void *copy_of(const struct rig *rig, enum role role, int index)
{
    const struct rig_buffer *buffer = &rig->buffers[role];
    return buffer->data ? buffer->data + index % rig->sets * buffer->pitch + buffer->lead : NULL;
}

static ptx_status run_set(void *user, int index, void *stream)
{
    const struct runner *runner = user;
    const struct rig *rig = runner->rig;
    ptx_buffers buffers = {
        .struct_size = sizeof buffers,
        .x = copy_of(rig, ROLE_X, index),
        .w = copy_of(rig, ROLE_W, index),
        .y = copy_of(rig, ROLE_Y, index),
        .scale = copy_of(rig, ROLE_SCALE, index),
        .bias = copy_of(rig, ROLE_BIAS, index),
        .residual = copy_of(rig, ROLE_RESIDUAL, index),
        .workspace = rig->buffers[ROLE_WORKSPACE].data,
        .workspace_bytes = (uint64_t)rig->buffers[ROLE_WORKSPACE].pitch,
    };
    return ptx_plan_run(runner->plan, &buffers, stream);
}

static ptx_status run_poisoned(const struct rig *rig, const ptx_plan *plan)
{
    const struct rig_buffer *y = &rig->buffers[ROLE_Y];
    TRY(ptx_device_fill(rig->handle, y->data, NAN_BYTE, (size_t)y->pitch, rig->stream));
    TRY(ptx_device_fill(rig->handle, rig->buffers[ROLE_WORKSPACE].data, NAN_BYTE,
                        plan->facts.info.workspace_bytes, rig->stream));
    return run_set(&(struct runner){rig, plan}, 0, rig->stream);
}

ptx_status rig_expect(struct rig *rig, const ptx_plan *plan)
{
    const struct rig_buffer *y = &rig->buffers[ROLE_Y];
    TRY(run_poisoned(rig, plan));
    return ptx_device_copy(rig->handle, rig->expected, y->data, (size_t)y->pitch, rig->stream);
}

/* What the order of the terms, or a transform, may change, as a share of the largest output. */
static float tolerance_of(ptx_type math)
{
    return math == PTX_F64 ? 1e-12f : math == PTX_F32 ? 1e-4f : math == PTX_TF32 ? 4e-3f : 1e-3f;
}

ptx_status rig_check(struct rig *rig, const ptx_plan *plan, bool *agrees)
{
    struct extremes found;
    TRY(run_poisoned(rig, plan));
    TRY(ptx_device_fill(rig->handle, rig->extremes, 0, sizeof found, rig->stream));
    TRY(find_extremes(rig->handle, elements_of(rig, ROLE_Y, 1), rig->expected, rig->extremes,
                      rig->stream));
    TRY(ptx_device_download(rig->handle, &found, rig->extremes, sizeof found, rig->stream));
    *agrees = found.error <= tolerance_of(rig->profile->math) * found.size;
    return PTX_OK;
}

ptx_status rig_time(const struct rig *rig, const ptx_plan *plan, double expected_us,
                    double *microseconds)
{
    bool is_slow = expected_us > SLOW_RUN_US;
    int calls =
        expected_us * USUAL_CALLS < REPLAY_US ? USUAL_CALLS : (int)(REPLAY_US / expected_us);
    struct workload work = {run_set, &(struct runner){rig, plan},
                            is_slow ? 1 : (int)max64(calls, rig->sets), is_slow ? 1 : REPLAYS};
    return time_workload(rig->handle, &work, microseconds);
}
