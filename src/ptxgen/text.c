#include "ptxgen/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(struct text *text, size_t more)
{
    size_t needed = text->length + more + 1;
    if (text->failed || needed <= text->capacity)
        return !text->failed;
    char *chars = realloc(text->chars, 2 * needed);
    text->failed = !chars;
    if (chars) {
        text->chars = chars;
        text->capacity = 2 * needed;
    }
    return !text->failed;
}

void text_append(struct text *text, const char *chars, size_t length)
{
    if (!reserve(text, length))
        return;
    if (length)
        memcpy(text->chars + text->length, chars, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

void text_add_list(struct text *text, const char *format, va_list args)
{
    enum { USUAL_LENGTH = 128 };
    va_list again;
    va_copy(again, args);
    if (reserve(text, USUAL_LENGTH)) {
        size_t length = (size_t)vsnprintf(text->chars + text->length, USUAL_LENGTH, format, args);
        if (length >= USUAL_LENGTH && reserve(text, length))
            vsnprintf(text->chars + text->length, length + 1, format, again);
        text->length += text->failed ? 0 : length;
    }
    va_end(again);
}

void text_add(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_add_list(text, format, args);
    va_end(args);
}

void text_add_line(struct text *text, int indent, const char *format, va_list args)
{
    text_add(text, "%*s", 4 * indent, "");
    text_add_list(text, format, args);
    text_append(text, "\n", 1);
}
