/* The time of a resize kernel: the busiest of memory, issue and L1, and one thread's own path.
 * The numbers here and in the engines' counts are fitted to Hopper. */
#include "ops/resize/engine.h"

enum { WAIT_CLOCKS = 500 };
enum { LEAST_WARP_CLOCKS = 64 }; /* blocks start no faster */
enum { LONE_CLOCKS = 3 };        /* from one instruction of a thread to the next */
#define ISSUES_PER_CLOCK 3.7
#define CLOCKS_PER_LINE  1.25

double resize_estimate_us(const struct resize_work *work, const ptx_target *target)
{
    double warps = work->threads / WARP / target->sm_count;
    double lines =
        1 + (WARP - 1) * (work->load_spacing < LINE_BYTES ? work->load_spacing / LINE_BYTES : 1);
    double issue = work->instructions / ISSUES_PER_CLOCK;
    double clocks = warps * overlapped(issue > LEAST_WARP_CLOCKS ? issue : LEAST_WARP_CLOCKS,
                                       work->loads * lines * CLOCKS_PER_LINE);
    double busy = overlapped(memory_us(target, work->bytes), clocks / CLOCKS_PER_US);
    return LAUNCH_US + busy +
           (LONE_CLOCKS * work->instructions + work->waits * WAIT_CLOCKS) / CLOCKS_PER_US;
}
