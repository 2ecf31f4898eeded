/* Every engine goes through ptxas for each target that it supports, on layers of a realistic size:
 * no spills, and no notes of lost speed. PTXGEN_SWEEP_SEED=N draws other layers. */
#include "conv/draw.h"
#include "support/ptxas.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_DRAWS = 3000, IMAGES = 16 };

/* Hopper, the tuned target, comes in both size modes. */
static const int sms[] = {70, 75, 80, 86, 89, 90, 90, 100, 120};

static bool plan_assembles(const ptx_target *target, const ptx_conv_desc *desc)
{
    ptx_plan *plan;
    assert_ok(ptx_conv_plan_for(target, desc, &plan));
    bool accepted = true;
    for (int i = 0; i < info_of(plan).kernel_count; i++) {
        char *text;
        assert_ok(ptx_plan_get_ptx(plan, i, &text));
        accepted &= ptxas_accepts(text);
        free(text);
    }
    ptx_plan_destroy(plan);
    if (!accepted) {
        print_command("emit", desc, target->sm);
        fputc('\n', stderr);
    }
    return accepted;
}

static bool find_problem(const struct table_row *row, int number, ptx_conv_desc *desc)
{
    struct dice dice = dice_for((uint64_t)setting("PTXGEN_SWEEP_SEED", 0), row->engine, number);
    ptx_target target = target_of(sms[number]);
    for (int draws = 0; draws < MAX_DRAWS; draws++) {
        *desc = draw_for_pass(&dice, IMAGES, row->pass);
        desc->engine = row->engine;
        desc->flags |= number % 2 ? PTX_CONV_SPECIALIZE : 0;
        if (count_candidates(&target, desc))
            return true;
    }
    return false;
}

/* A forward engine's kernels for a data gradient differ only on Hopper, in how they read w. */
static void engine_assembles_cleanly(void **state)
{
    const struct table_row *row = *state;
    int targets = 0, failures = 0;
    for (int i = 0; i < COUNT_OF(sms); i++) {
        ptx_conv_desc desc;
        if ((row->is_borrowed && sms[i] != 90) || !find_problem(row, i, &desc))
            continue;
        ptx_target target = target_of(sms[i]);
        failures += !plan_assembles(&target, &desc);
        targets++;
    }
    assert_int_equal(failures, 0);
    assert_true(targets > 0);
}

int main(int argc, char **argv)
{
    ptxas_require();
    return run_for_each_engine(engine_assembles_cleanly, argc > 1 ? argv[1] : NULL);
}
