/* A seeded random sweep against the float64 reference. Each case runs its best candidate and a
 * random one. PTXGEN_SWEEP_SEED=N draws other problems, and PTXGEN_SWEEP_COUNT=N N times as many.
 */
#include "resize/problems.h"

#include <inttypes.h>
#include <stdio.h>

enum { CASES = 240 };

static const int sms[] = {90, 90, 90, 90, 70, 75, 80, 86, 89, 100, 120};

static struct {
    struct shard shard;
    ptx_handle *handles[COUNT_OF(sms)];
    int64_t unfinished; /* the case under way, or -1 */
} sweep;

static void try_case(int64_t number)
{
    struct dice dice = dice_for(setting("PTXGEN_SWEEP_SEED", 0), "resize", number);
    ptx_resize_desc desc = draw_resize(&dice);
    ptx_handle *handle = sweep.handles[roll(&dice, 0, COUNT_OF(sms) - 1)];
    if (!handle)
        return;
    struct resize_ways ways = resize_ways_of(ptx_handle_target(handle), &desc);
    assert_resize_is_right(handle, &desc);
    assert_resize_is_right(handle, &ways.at[roll(&dice, 0, ways.count - 1)]);
}

static void random_problems_match_the_reference(void **state)
{
    (void)state;
    int64_t cases = CASES * setting("PTXGEN_SWEEP_COUNT", 1);
    for (int64_t number = sweep.shard.index; number < cases; number += sweep.shard.count)
        try_case(sweep.unfinished = number);
    sweep.unfinished = -1;
}

int main(int argc, char **argv)
{
    sweep.shard = shard_parse(argc > 1 ? argv[1] : NULL);
    for (int i = 0; i < COUNT_OF(sms); i++)
        sweep.handles[i] = test_handle_for(sms[i]);
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_problems_match_the_reference)};
    int status = cmocka_run_group_tests(tests, NULL, NULL);
    if (sweep.unfinished >= 0)
        fprintf(stderr, "the case that failed is number %" PRId64 "\n", sweep.unfinished);
    for (int i = 0; i < COUNT_OF(sms); i++)
        ptx_handle_destroy(sweep.handles[i]);
    return status;
}
