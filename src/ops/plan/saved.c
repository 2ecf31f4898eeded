/* A choice is saved as "ENGINE FINGERPRINT SIZES", the fingerprint being a hash of the config.
 *
 * It is never built from that text, only looked for among the candidates that the engine offers
 * now. So whatever a file holds, a plan keeps to its descriptor's limits, and is correct. */
#include "ops/plan/saved.h"

#include "base/util.h"
#include "driver/tunings.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SPECIALIZED " specialized"
#define ANY_SIZE    " any_size"

struct choice_text {
    char text[96];
};

/* Without the zeros after the config, so that the room for one can grow. */
static uint64_t fingerprint(const struct choice *choice)
{
    size_t size = sizeof choice->config;
    while (size && !choice->config[size - 1])
        size--;
    return hash_bytes(HASH_START, choice->config, size);
}

static struct choice_text choice_text(const struct candidate *candidate, bool is_specialized)
{
    struct choice_text choice;
    snprintf(choice.text, sizeof choice.text, "%s %016" PRIx64 "%s", candidate->by.name,
             fingerprint(&candidate->choice), is_specialized ? SPECIALIZED : ANY_SIZE);
    return choice;
}

static bool is_offered(const struct operator_def *op, const void *request, struct choice_text saved,
                       struct saved_choice *found)
{
    struct choice_text engine = saved;
    engine.text[strcspn(engine.text, " ")] = '\0';
    struct variation variation = {FOR_CALLER, strstr(saved.text, SPECIALIZED), engine.text};
    struct candidate offered[MAX_CHOICES];
    struct ranking ranking = {.best = offered, .capacity = MAX_CHOICES};
    if (op->vary(request, variation, &found->request) != PTX_OK ||
        op->rank(&found->request, &ranking) != PTX_OK)
        return false;
    for (int i = 0; i < min64(ranking.count, MAX_CHOICES); i++) {
        found->candidate = offered[i];
        variation.engine = offered[i].by.name; /* this one outlives the call */
        if (!strcmp(choice_text(&offered[i], variation.specialize).text, saved.text))
            return op->vary(request, variation, &found->request) == PTX_OK;
    }
    return false;
}

static bool find_under(const char *key, const struct operator_def *op, const void *request,
                       ptx_handle *handle, struct saved_choice *found)
{
    struct choice_text saved;
    if (!tunings_find(handle_tunings(handle), key, saved.text, sizeof saved.text))
        return false;
    if (is_offered(op, request, saved, found))
        return true;
    handle_log(handle, "ignoring \"%s\" for %s: it is stale, or breaks the descriptor's limits",
               saved.text, key);
    return false;
}

/* A result that was tuned without the descriptor's limits serves too, if it keeps to them. */
bool saved_find(const struct operator_def *op, const void *request, ptx_handle *handle,
                struct saved_choice *found)
{
    if (!handle || tunings_are_empty(handle_tunings(handle)))
        return false;
    struct profile profile = {0};
    op->profile(request, &profile);
    if (!profile.is_tunable)
        return false;
    if (find_under(profile.key, op, request, handle, found))
        return true;
    bool has_limits = profile.key[profile.problem_length];
    profile.key[profile.problem_length] = '\0';
    return has_limits && find_under(profile.key, op, request, handle, found);
}

ptx_status saved_record(ptx_handle *handle, const struct profile *profile,
                        const struct candidate *winner, bool is_specialized, double microseconds)
{
    char description[64], remark[96];
    winner->by.describe(winner->choice.config, description, sizeof description);
    snprintf(remark, sizeof remark, "%.0f ns, %s", 1e3 * microseconds, description);
    return tunings_record(handle_tunings(handle), profile->key,
                          choice_text(winner, is_specialized).text, remark);
}
