#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Long enough for the first lines of a JIT log. */
static _Thread_local char message[2048];

void set_error(const char *format, ...)
{
    char text[sizeof message];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    memcpy(message, text, strlen(text) + 1);
}

const char *ptx_last_error(void)
{
    return message;
}

const char *ptx_version(void)
{
    return PTXGEN_VERSION;
}
