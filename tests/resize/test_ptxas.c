/* Resize kernels go through ptxas for every target: no spills, and no notes of lost speed.
 * PTXGEN_SWEEP_COUNT=N tries N times as many. */
#include "resize/problems.h"
#include "support/ptxas.h"

#include <stdlib.h>

static const int sms[] = {70, 75, 80, 86, 89, 90, 90, 90, 100, 120};

static void assert_assembles(const ptx_target *target, const ptx_resize_desc *desc)
{
    ptx_plan *plan;
    char *text;
    assert_ok(ptx_resize_plan_for(target, desc, &plan));
    assert_ok(ptx_plan_get_ptx(plan, 0, &text));
    assert_true(ptxas_accepts(text));
    free(text);
    ptx_plan_destroy(plan);
}

static void random_candidates_assemble_cleanly(void **state)
{
    (void)state;
    for (int i = 0; i < 3 * COUNT_OF(sms) * setting("PTXGEN_SWEEP_COUNT", 1); i++) {
        struct dice dice = dice_for(0, "ptxas", i);
        ptx_target target = target_of(sms[i % COUNT_OF(sms)]);
        ptx_resize_desc desc = draw_resize(&dice);
        struct resize_ways ways = resize_ways_of(&target, &desc);
        assert_assembles(&target, &ways.at[roll(&dice, 0, ways.count - 1)]);
    }
}

/* A 16-bit cubic strip keeps the most in registers, and a huge tensor widens its offsets. */
static void the_largest_kernels_assemble_cleanly(void **state)
{
    (void)state;
    ptx_target target = target_of(90);
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_CUBIC, ptx_dims2(99, 99), ptx_dims2(512, 0));
    desc.dtype = PTX_BF16;
    desc.batch = 1 << 14;
    for (desc.out.at[1] = 512; desc.out.at[1] <= 513; desc.out.at[1]++)
        for (desc.pass = PTX_RESIZE_FORWARD; desc.pass <= PTX_RESIZE_GRADIENT; desc.pass++)
            assert_assembles(&target, &desc);
}

int main(void)
{
    ptxas_require();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_candidates_assemble_cleanly),
        cmocka_unit_test(the_largest_kernels_assemble_cleanly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
