/* Jumps, exits, fences, and the instructions that only steer the hardware. Launches run one after
 * another and registers are not rationed, so the last kind have nothing to do. */
#include "form.h"
#include "machine/machine.h"

static void run_bra(Warp *w, const Instruction *in)
{
    warp_jump(w, (uint32_t)arg(in, 0)->value);
}

static void run_bra_uniform(Warp *w, const Instruction *in)
{
    if (w->lanes != w->active)
        fault(w, first_lane(w->lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "bra.uni diverges: this thread jumps, and lane %u does not",
              first_lane(w->active & ~w->lanes));
    run_bra(w, in);
}

static void run_exit(Warp *w, const Instruction *in UNUSED)
{
    warp_exit(w);
}

static void run_trap(Warp *w, const Instruction *in UNUSED)
{
    fault(w, first_lane(w->lanes), CUDA_ERROR_LAUNCH_FAILED, "trap");
}

static void run_fence(Warp *w, const Instruction *in UNUSED)
{
    order_memory(w);
}

static void run_proxy_fence(Warp *w, const Instruction *in)
{
    if (in->mod[MOD_SPACE] == GLOBAL)
        return;
    w->block->epoch++;
    for (unsigned rank = 0; in->mod[MOD_SPACE] != SHARED && rank < w->cluster->block_count; rank++)
        w->cluster->blocks[rank].epoch++;
}

static void run_grid_wait(Warp *w, const Instruction *in UNUSED)
{
    w->block->is_early = false;
}

static void run_nanosleep(Warp *w, const Instruction *in UNUSED)
{
    warp_poll(w);
}

static void run_nothing(Warp *w UNUSED, const Instruction *in UNUSED)
{
}

static const char *check_register_count(const Instruction *in)
{
    int64_t count = arg(in, 0)->value;
    return count < 24 || count > 256 || count % 8 ? "the count must be 24..256 in steps of 8"
                                                  : NULL;
}

const Form control_forms[] = {
    {"bra", "l", run_bra},
    {"bra.uni", "l", run_bra_uniform},
    {"ret|ret.uni|exit", "", run_exit},
    {"trap", "", run_trap},
    {"membar cta|gl|sys", "", run_fence},
    {"fence sc|acq_rel? " SCOPE, "", run_fence},
    {"fence.proxy.async global|shared::cta|shared::cluster?", "", run_proxy_fence, 90, 80},
    {"fence.mbarrier_init.release.cluster", "", run_nothing, 90, 80},
    {"nanosleep.u32", "r", run_nanosleep, 70, 63},
    {"prefetch global? L1|L2", "m", run_nothing},
    {"createpolicy.fractional.L2::evict_first.b64", "Q", run_nothing, 80, 74},
    {"griddepcontrol.wait", "", run_grid_wait, 90, 78},
    {"griddepcontrol.launch_dependents", "", run_nothing, 90, 78},
    {"setmaxnreg inc|dec sync.aligned.u32", "i", run_nothing, 90, 80, check_register_count,
     ONLY_SUFFIXED},
    {0},
};
