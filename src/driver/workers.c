#include "driver/workers.h"

#include "base/util.h"

#include <sched.h>
#include <sys/resource.h>

enum { NICENESS = 10 };

static void *run_worker(void *user)
{
    const struct workers *workers = user;
    /* On Linux this is the one thread's priority. Threads that launch then get a core at once. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
    workers->work(workers->user);
    return NULL;
}

static int usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MOST_WORKERS;
}

void workers_start(struct workers *workers, int wanted)
{
    for (int64_t left = min64(wanted, min64(usable_cores(), MOST_WORKERS)); left > 0; left--)
        if (pthread_create(&workers->threads[workers->count], NULL, run_worker, workers) == 0)
            workers->count++;
}

void workers_join(struct workers *workers)
{
    while (workers->count > 0)
        pthread_join(workers->threads[--workers->count], NULL);
}
