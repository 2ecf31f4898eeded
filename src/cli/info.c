/* ptxgen info: the library, the driver, the device and the target. A machine without a device is
 * described too, since emit and explain work there. */
#include "cli/job.h"

static void print_device(const ptx_handle_info *device)
{
    printf("device: %s (sm_%d)\n", device->device_name, device->device_sm);
    if (device->is_simulator) {
        puts("driver: simulator");
        return;
    }
    printf("driver: CUDA %d.%d\n", device->driver_version / 1000,
           device->driver_version % 1000 / 10);
    printf("nominal memory bandwidth: %.0f GB/s\n", device->memory_bandwidth / 1e9);
}

enum outcome verb_info(struct job *job)
{
    enum outcome outcome = job_open_target(job);
    if (outcome != OUTCOME_DONE)
        return outcome;
    printf("version: %s\n", ptx_version());
    if (job->handle)
        print_device(&job->device);
    else
        printf("device: none (%s)\n", ptx_last_error());
    const ptx_target *target = &job->target;
    printf("target: sm_%d with %d SMs\n", target->sm, target->sm_count);
    printf("shared memory: %d KiB a block, %d KiB an SM\n", target->shared_per_block / 1024,
           target->shared_per_sm / 1024);
    return OUTCOME_DONE;
}
