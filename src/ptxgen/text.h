/* A growing string. Running out of memory is remembered, and checked once at the end. */
#ifndef PTXGEN_PTXGEN_TEXT_H
#define PTXGEN_PTXGEN_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

struct text {
    char *chars; /* to be freed; NULL until something is added */
    size_t length, capacity;
    bool failed;
};

void text_append(struct text *text, const char *chars, size_t length);
void text_add(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_add_list(struct text *text, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));

/* A whole line, so many levels deep. */
void text_add_line(struct text *text, int indent, const char *format, va_list args)
    __attribute__((format(printf, 3, 0)));

#endif
