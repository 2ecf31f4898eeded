/* Threads that help one call along, and end before it returns. */
#ifndef PTXGEN_DRIVER_WORKERS_H
#define PTXGEN_DRIVER_WORKERS_H

#include <pthread.h>

enum { MOST_WORKERS = 64 };

/* The caller sets `work` and `user`, and zeroes the rest. */
struct workers {
    void (*work)(void *user);
    void *user;
    int count;
    pthread_t threads[MOST_WORKERS];
};

/* Starts at most one for each core, and perhaps none: the caller must be able to do all the work.
 */
void workers_start(struct workers *workers, int wanted);

void workers_join(struct workers *workers);

#endif
