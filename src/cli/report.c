/* Error messages, and the exit status that each failure of the library stands for. */
#include "cli/report.h"

#include <stdarg.h>
#include <stdio.h>

bool complain(struct origin origin, const char *format, ...)
{
    fputs("ptxgen: ", stderr);
    if (origin.path && origin.line)
        fprintf(stderr, "%s, line %d: ", origin.path, origin.line);
    else if (origin.path)
        fprintf(stderr, "%s: ", origin.path);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    return false;
}

enum outcome outcome_of(ptx_status status)
{
    if (status == PTX_OK)
        return OUTCOME_DONE;
    bool bad_input = status == PTX_ERROR_INVALID || status == PTX_ERROR_UNSUPPORTED;
    return bad_input ? OUTCOME_BAD_INPUT : OUTCOME_FAILED;
}

enum outcome report_status(struct origin origin, ptx_status status)
{
    if (status != PTX_OK)
        complain(origin, "%s", ptx_last_error());
    return outcome_of(status);
}
