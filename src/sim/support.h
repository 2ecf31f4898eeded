/* What every part of the simulator leans on: growing arrays, and a non-local exit for errors.
 *
 * A syntax error or a kernel's fault ends the whole job, from any depth. So the reader and the
 * machine keep all that they own in one struct, and leave through a Trap, not by return codes. */
#ifndef SIM_SUPPORT_H
#define SIM_SUPPORT_H

#include "result.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array)     (sizeof(array) / sizeof *(array))
#define MIN(a, b)           ((a) < (b) ? (a) : (b))
#define MAX(a, b)           ((a) > (b) ? (a) : (b))
#define PRINTF(text, first) __attribute__((format(printf, text, first)))
#define ALWAYS_INLINE       inline __attribute__((always_inline))
#define UNUSED              __attribute__((unused))

/* Memory filled with this byte reads as NaN in every floating-point format. */
enum { POISON = 0xff };

typedef struct {
    CUresult code;
    char text[768];
} Failure;

typedef struct {
    jmp_buf exit;
    Failure failure;
} Trap;

/* Calls job(state). Returns false if it left through trap_raise. */
bool trap_run(Trap *trap, void (*job)(void *), void *state);
_Noreturn void trap_raise(Trap *trap, CUresult code, const char *format, ...) PRINTF(3, 4);
/* Passes on the result of an allocation, or raises if it is NULL. */
void *trap_allocated(Trap *trap, void *memory);

#define VECTOR(Item)                                                                               \
    struct {                                                                                       \
        Item *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* Appends a zeroed item and returns it. Without memory, TRY_PUSH gives NULL and PUSH raises. */
#define TRY_PUSH(vector)                                                                           \
    ((__typeof__((vector).items))vector_push(&(vector), sizeof *(vector).items))
#define PUSH(trap, vector)    ((__typeof__((vector).items))trap_allocated(trap, TRY_PUSH(vector)))
#define REMOVE(vector, at, n) vector_remove(&(vector), sizeof *(vector).items, at, n)

void *vector_push(void *vector, size_t item_size);
void vector_remove(void *vector, size_t item_size, size_t at, size_t n);

double seconds_now(void);

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

#endif
