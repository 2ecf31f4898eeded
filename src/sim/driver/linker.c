/* The linker. It takes one PTX input, finds its errors, and gives the same text as the image. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

typedef struct Link {
    unsigned option_count;
    const int *options; /* the caller's arrays, which must outlive the link */
    void **values;
    char *text;
} Link;

CUresult cuLinkCreate_v2(unsigned count, const int *options, void **values, CUlinkState *link)
{
    TRY(enter(NEEDS_CONTEXT));
    REQUIRE_POINTER(link);
    REQUIRE(!count || (options && values), "there are %u options, but no arrays of them", count);
    if (!(*link = handle_new(LINK, sizeof **link)))
        return out_of_memory();
    **link = (Link){count, options, values};
    return CUDA_SUCCESS;
}

static CUresult check_text(const char *text)
{
    Program program = {0};
    Failure failure;
    bool is_valid = program_read(&program, text, context_current().gpu->sm, &failure);
    program_free(&program);
    return is_valid ? CUDA_SUCCESS : FAIL(failure.code, "%s", failure.text);
}

CUresult cuLinkAddData_v2(CUlinkState link, int kind, void *data, size_t size,
                          const char *name UNUSED, unsigned count UNUSED, int *options UNUSED,
                          void **values UNUSED)
{
    TRY(enter(NEEDS_CONTEXT));
    TRY(handle_check(link, LINK));
    REQUIRE(kind == CU_JIT_INPUT_PTX && !link->text, "only one PTX input is simulated");
    REQUIRE(data && memchr(data, '\0', size), "the PTX must end with a null character");
    CUresult result = check_text(data);
    write_logs(result, link->option_count, link->options, link->values);
    TRY(result);
    link->text = strdup(data);
    return link->text ? CUDA_SUCCESS : out_of_memory();
}

CUresult cuLinkComplete(CUlinkState link, void **image, size_t *size)
{
    TRY(enter(NEEDS_CONTEXT));
    TRY(handle_check(link, LINK));
    REQUIRE_POINTER(image);
    REQUIRE(link->text, "the link has no input");
    *image = link->text;
    if (size)
        *size = strlen(link->text) + 1;
    return CUDA_SUCCESS;
}

CUresult cuLinkDestroy(CUlinkState link)
{
    TRY(enter(NEEDS_INIT));
    TRY(handle_check(link, LINK));
    free(link->text);
    return handle_free(link, LINK);
}
