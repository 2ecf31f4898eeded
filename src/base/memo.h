/* A bounded table of small results by 64-bit key, for threads to share. It may forget any of them.
 * NULL is a table that forgets them all. */
#ifndef PTXGEN_BASE_MEMO_H
#define PTXGEN_BASE_MEMO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MEMO_BYTES = 240 };

struct memo;

/* NULL if memory has run out. */
struct memo *memo_create(void);
void memo_destroy(struct memo *memo);

bool memo_find(struct memo *memo, uint64_t key, void *value, size_t size);
void memo_keep(struct memo *memo, uint64_t key, const void *value, size_t size);

#endif
