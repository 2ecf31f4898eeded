#include "check/arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const void *buffer_at(const ptx_buffers *buffers, const char *place)
{
    const struct {
        const char *place;
        const void *buffer;
    } rows[] = {
        {"x+0", buffers->x},
        {"w+0", buffers->w},
        {"y+0", buffers->y},
        {"bias+0", buffers->bias},
        {"scale+0", buffers->scale},
        {"residual+0", buffers->residual},
        {"extra[0]+0", buffers->extra[0]},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (strcmp(rows[i].place, place) == 0)
            return rows[i].buffer;
    return NULL;
}

static ptx_type type_named(const char *name)
{
    ptx_type type = PTX_F64;
    while (type && strcmp(ptx_type_name(type), name) != 0)
        type--;
    return type;
}

struct check_arguments check_read_arguments(const char *lines, const ptx_buffers *buffers)
{
    struct check_arguments arguments = {0};
    char type[16], value[32];
    for (int length; sscanf(lines, "%*s %15s %31s%n", type, value, &length) == 2; lines += length)
        arguments.at[arguments.count++] = (struct check_argument){
            buffer_at(buffers, value), type_named(type), (uint64_t)strtoll(value, NULL, 10)};
    return arguments;
}

ptx_status check_launch(ptx_kernel *kernel, const ptx_launch *launch,
                        const struct check_arguments *arguments, void *stream)
{
    ptx_arg args[CHECK_MAX_ARGUMENTS];
    for (int i = 0; i < arguments->count; i++) {
        const struct check_argument *argument = &arguments->at[i];
        args[i] = argument->buffer ? (ptx_arg){PTX_U64, &argument->buffer}
                                   : (ptx_arg){argument->type, &argument->bits};
    }
    return ptx_kernel_launch(kernel, launch, args, arguments->count, stream);
}
