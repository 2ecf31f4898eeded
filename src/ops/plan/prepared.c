/* Finding the part of a plan that can be run once for a constant filter.
 *
 * That is the plan's first steps, as far as they only prepare the filter, and the start of the
 * workspace, as far as they use it. A prepared filter is those bytes, kept in another buffer. */
#include "ops/plan/plan.h"

#include "base/util.h"

#include <string.h>

static bool is_buffer(const struct step *step, int i, enum role role)
{
    uint32_t kind = step->signature.arguments[i].kind;
    return kind != ARG_CONSTANT && kind != ARG_SCALAR && step->bindings[i].place.role == role;
}

static bool stands_alone(const struct step *step)
{
    return step->prepares_filter && step->next && !step->next->takes_turns;
}

static uint64_t hash_number(uint64_t hash, int64_t number)
{
    return hash_bytes(hash, &number, sizeof number);
}

/* A kernel's name stands for its text, so equal hashes mean equal work on the filter. */
static void take_step(struct filter_part *part, const struct step *step)
{
    part->format = hash_bytes(part->format, step->name, strlen(step->name));
    part->format = hash_number(part->format, step->repeat);
    for (int i = 0; i < step->signature.count; i++) {
        const struct binding *binding = &step->bindings[i];
        part->format = hash_number(part->format, (int64_t)binding->scalar);
        part->format = hash_number(part->format, binding->place.offset);
        if (is_buffer(step, i, ROLE_WORKSPACE))
            part->bytes = max64(part->bytes, round_up(binding->place.end, WORKSPACE_ALIGNMENT));
    }
    part->kernels++;
}

static bool writes_below(const struct step *step, int64_t bytes)
{
    for (int i = 0; i < step->signature.count; i++)
        if (step->signature.arguments[i].kind == ARG_OUTPUT && is_buffer(step, i, ROLE_WORKSPACE) &&
            step->bindings[i].place.offset < bytes)
            return true;
    return false;
}

static bool reads_filter(const struct step *step)
{
    for (int i = 0; i < step->signature.count; i++)
        if (is_buffer(step, i, ROLE_W))
            return true;
    return false;
}

static bool is_left_alone(const struct step *later, int64_t bytes)
{
    for (; later; later = later->next)
        if (writes_below(later, bytes) || reads_filter(later))
            return false;
    return true;
}

struct filter_part filter_part_of(const struct step *step)
{
    const char *version = ptx_version();
    struct filter_part part = {.format = hash_bytes(HASH_START, version, strlen(version))};
    struct filter_part longest = {0};
    for (; step && stands_alone(step); step = step->next) {
        take_step(&part, step);
        if (is_left_alone(step->next, part.bytes))
            longest = (struct filter_part){part.kernels, part.bytes, part.format | 1};
    }
    return longest;
}
