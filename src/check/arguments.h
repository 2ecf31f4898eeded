/* Reads a kernel's arguments from its description, as the host of an exported kernel would. */
#ifndef CHECK_ARGUMENTS_H
#define CHECK_ARGUMENTS_H

#include <ptxgen/plan.h>

enum { CHECK_MAX_ARGUMENTS = 96 };

struct check_argument {
    const void *buffer; /* NULL for a scalar */
    ptx_type type;
    uint64_t bits;
};

struct check_arguments {
    int count;
    struct check_argument at[CHECK_MAX_ARGUMENTS];
};

/* `lines` are the `arguments` of a ptx_plan_kernel_info that has source. */
struct check_arguments check_read_arguments(const char *lines, const ptx_buffers *buffers);

ptx_status check_launch(ptx_kernel *kernel, const ptx_launch *launch,
                        const struct check_arguments *arguments, void *stream);

#endif
