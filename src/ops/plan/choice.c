#include "ops/plan/choice.h"

#include "base/util.h"

#include <string.h>

bool is_wanted(const struct choices *choices, double microseconds)
{
    if (choices->to_beat && microseconds >= choices->to_beat)
        return false;
    return choices->count < choices->wanted ||
           microseconds < choices->best[choices->count - 1].microseconds;
}

void offer(struct choices *choices, const void *config, size_t size, double microseconds)
{
    int at = choices->count;
    while (at > 0 && choices->best[at - 1].microseconds > microseconds)
        at--;
    if (at == choices->wanted || size > MAX_CONFIG_BYTES)
        return;
    for (int i = 0; i < at; i++)
        if (!memcmp(choices->best[i].config, config, size))
            return;
    choices->count = (int)min64(choices->count + 1, choices->wanted);
    memmove(&choices->best[at + 1], &choices->best[at],
            (size_t)(choices->count - 1 - at) * sizeof *choices->best);
    choices->best[at] = (struct choice){microseconds};
    memcpy(choices->best[at].config, config, size);
}
