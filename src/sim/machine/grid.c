/* Shares a grid's clusters out among host threads.
 *
 * The calling thread starts alone and hires helpers only once the launch has proved long, so a tiny
 * launch costs no thread and none outlives its launch. A cluster that keeps polling memory may be
 * waiting for one that has not started; then more are hired, up to one for each SM. */
#include "machine.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MAX_HELPERS = 255, INSTRUCTIONS_BEFORE_HELP = 8192, POLLS_BEFORE_HELP = 4096 };

struct Grid {
    const Launch *launch;
    uint64_t cluster_count;
    _Atomic uint64_t next;
    _Atomic uint64_t failed_at; /* the lowest cluster that has faulted */
    atomic_bool uses_all_cores;

    pthread_mutex_t lock; /* for the rest */
    Failure *failure;
    pthread_t helpers[MAX_HELPERS];
    unsigned helper_count;
};

static void run_clusters(void *cluster)
{
    Cluster *c = cluster;
    Grid *grid = c->grid;
    cluster_create(c);
    for (uint64_t i; grid->failed_at == UINT64_MAX && (i = grid->next++) < grid->cluster_count;)
        cluster_run(c, i);
}

static void *work(void *shared)
{
    Grid *grid = shared;
    Cluster c = {.grid = grid, .launch = grid->launch};
    if (!trap_run(&c.trap, run_clusters, &c)) {
        pthread_mutex_lock(&grid->lock);
        if (c.index < grid->failed_at) {
            grid->failed_at = c.index;
            *grid->failure = c.trap.failure;
        }
        pthread_mutex_unlock(&grid->lock);
    }
    cluster_destroy(&c);
    return NULL;
}

static void hire(Grid *grid, unsigned count, unsigned max_threads)
{
    pthread_mutex_lock(&grid->lock);
    while (count-- && grid->helper_count < MIN(max_threads - 1, MAX_HELPERS) &&
           grid->next < grid->cluster_count &&
           !pthread_create(&grid->helpers[grid->helper_count], NULL, work, grid))
        grid->helper_count++;
    pthread_mutex_unlock(&grid->lock);
}

static unsigned core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) ? 1 : (unsigned)CPU_COUNT(&cores);
}

bool grid_check_in(Cluster *c)
{
    Grid *grid = c->grid;
    if (c->executed > INSTRUCTIONS_BEFORE_HELP && !grid->uses_all_cores) {
        grid->uses_all_cores = true;
        hire(grid, MAX_HELPERS, core_count());
    }
    if (c->polls > POLLS_BEFORE_HELP) {
        c->polls = 0;
        hire(grid, 1, c->launch->sm_count / c->block_count);
        sched_yield();
        return grid->failed_at == UINT64_MAX;
    }
    /* Earlier clusters go on, so that the fault reported does not depend on timing. */
    return c->index < grid->failed_at;
}

/* Helpers may hire others, so the count is final only when all so far have been joined. */
static void join_helpers(Grid *grid)
{
    for (unsigned joined = 0;; joined++) {
        pthread_mutex_lock(&grid->lock);
        bool done = joined == grid->helper_count;
        pthread_mutex_unlock(&grid->lock);
        if (done)
            return;
        pthread_join(grid->helpers[joined], NULL);
    }
}

bool launch_run(const Launch *launch, Failure *failure)
{
    Grid grid = {.launch = launch,
                 .cluster_count = volume(clusters_in_grid(launch)),
                 .failed_at = UINT64_MAX,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .failure = failure};
    work(&grid);
    join_helpers(&grid);
    pthread_mutex_destroy(&grid.lock);
    return grid.failed_at == UINT64_MAX;
}
