/* The simulator loads any text, or refuses it as a compiler would, and keeps nothing of it. */
#include "fuzz/fuzz.h"

#include <ptxgen/ptxgen.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static ptx_handle *handle;
    ptx_handle_options options = ptx_handle_defaults();
    options.driver = "sim";
    options.cache_limit = 0;
    PROMISE(handle || ptx_handle_create(&options, &handle) == PTX_OK);

    /* The first entry's name, so that the library goes on to read its parameters. */
    char *text = strndup((const char *)data, size), name[PTX_NAME_SIZE] = "missing";
    const char *entry = strstr(text, ".entry");
    if (entry)
        sscanf(entry, ".entry %127[a-z0-9_]", name);
    ptx_kernel *kernel;
    ptx_status status = ptx_kernel_get_text(handle, name, text, &kernel);
    PROMISE(status != PTX_ERROR_DRIVER && status != PTX_ERROR_NO_MEMORY);
    ptx_kernel_release(kernel);
    free(text);
    return 0;
}
