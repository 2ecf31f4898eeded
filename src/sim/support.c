/* Growing arrays, the error exit and the clock. */
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef VECTOR(char) AnyVector;

bool trap_run(Trap *trap, void (*job)(void *), void *state)
{
    if (setjmp(trap->exit))
        return false;
    job(state);
    return true;
}

void trap_raise(Trap *trap, CUresult code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(trap->failure.text, sizeof trap->failure.text, format, args);
    va_end(args);
    trap->failure.code = code;
    longjmp(trap->exit, 1);
}

void *trap_allocated(Trap *trap, void *memory)
{
    if (!memory)
        trap_raise(trap, CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
    return memory;
}

void *vector_push(void *vector, size_t item_size)
{
    AnyVector *v = vector;
    if (v->count == v->capacity) {
        size_t capacity = MAX(8, 2 * v->capacity);
        char *items = realloc(v->items, capacity * item_size);
        if (!items)
            return NULL;
        v->items = items;
        v->capacity = capacity;
    }
    return memset(v->items + item_size * v->count++, 0, item_size);
}

void vector_remove(void *vector, size_t item_size, size_t at, size_t n)
{
    AnyVector *v = vector;
    if (!n)
        return;
    v->count -= n;
    memmove(v->items + at * item_size, v->items + (at + n) * item_size,
            (v->count - at) * item_size);
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
