/* A case table is refused, or else each of its cases prints on one line. */
#include "cli/cases.h"
#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static void judge(const struct cli_case *item)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    case_print_label(item, out);
    case_print_problem(item, out);
    PROMISE(fclose(out) == 0 && !strpbrk(text, "\r\n\t"));
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct options options = {.kind = OPERATOR_COUNT, .cases = as_file(data, size), .shards = 1};
    struct cases cases;
    if (cases_load(&cases, &options))
        for (int64_t i = 0; i < cases.count; i++)
            judge(&cases.items[i]);
    cases_free(&cases);
    return 0;
}
