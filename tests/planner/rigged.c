#include "planner/rigged.h"

#include "driver/handle.h"
#include "ops/conv/profile.h"
#include "ops/conv/selection.h"
#include "ops/plan/planner.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    for (int32_t config = RIGGED_FAVOURITE; config < RIGGED_CONFIGS; config++)
        if ((config != RIGGED_HUNGRY || choices->workspace_limit) &&
            (config != RIGGED_LOOSE || !p->strict))
            offer(choices, &config, sizeof config, 0.1 + 0.001 * config);
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    snprintf(text, size, "%d", *(const int32_t *)config);
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    int32_t config = *(const int32_t *)spec;
    if (config == RIGGED_BROKEN)
        ptx_fail(b, "it is broken");
    if (config != RIGGED_SKEWED && config != RIGGED_POISONED)
        return;
    ptx_ptr y = ptx_at(b, arg_buffer(b, args, "y"), ptx_int(1));
    ptx_return_if(b, ptx_ne(b, ptx_thread_id(b, 0), ptx_int(0)));
    ptx_val old = ptx_load(b, y);
    ptx_val error = ptx_f32(config == RIGGED_SKEWED ? 0.0625f : NAN);
    ptx_val wrong = ptx_add(b, ptx_convert(b, old, PTX_F32), error);
    ptx_store(b, y, ptx_convert(b, wrong, ptx_type_of(old)));
}

extern const struct conv_engine general_engine;

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    int32_t number = *(const int32_t *)config;
    struct choices choices = {.target = &recipe->target, .wanted = 1};
    general_engine.list(p, &choices);
    general_engine.append(p, choices.best->config, recipe);
    if (number == RIGGED_HUNGRY)
        recipe_reserve(recipe, WORKSPACE_ALIGNMENT);
    struct step *step = recipe_add(recipe, generate, &number, sizeof number, "rigged");
    step_output(step, "y", p->y.type, p->y.place);
    step_launch(step, 1, number * WARP, 0);
}

static const struct conv_engine rigged = {"rigged", PTX_CONV_IM2COL_GEMM, list, describe, append};
static const struct conv_engine *const engines[] = {&rigged, &general_engine, NULL};

ptx_conv_desc rigged_problem(void)
{
    return problem(1, 2, ptx_dims2(4, 5), 2, 3);
}

/* ---- The clock ---- */

static struct driver real, posing;
static int fastest_config, lucky_config, last_config;

static cu_result note_launch(const cu_launch_config *config, cu_function function, void **arguments,
                             void **extra)
{
    last_config = (int)((const struct launch_config *)config)->block[0] / WARP;
    return real.cuLaunchKernelEx(config, function, arguments, extra);
}

/* A timing ends when its graph is destroyed. */
static cu_result end_timing(cu_graph graph)
{
    lucky_config = last_config == lucky_config ? 0 : lucky_config;
    return real.cuGraphDestroy(graph);
}

static cu_result skip_replay(cu_graph_exec executable, cu_stream stream)
{
    (void)executable, (void)stream;
    return CU_OK;
}

static cu_result tell_time(float *milliseconds, cu_event start, cu_event stop)
{
    (void)start, (void)stop;
    *milliseconds = last_config == lucky_config ? 0.92f : last_config == fastest_config ? 0.95f : 1;
    return CU_OK;
}

ptx_handle *rigged_handle(const char *tuning_file, enum rigged_config fastest)
{
    ptx_handle_options options = test_options();
    options.tuning_file = tuning_file;
    ptx_handle *handle = test_handle_with(&options);
    real = posing = *handle->context.driver;
    posing.is_simulator = false;
    posing.cuLaunchKernelEx = note_launch;
    posing.cuGraphDestroy = end_timing;
    posing.cuGraphLaunch = skip_replay;
    posing.cuEventElapsedTime = tell_time;
    handle->context.driver = &posing;
    fastest_config = fastest;
    lucky_config = 0;
    return handle;
}

void rig_lucky_timing(enum rigged_config lucky)
{
    lucky_config = lucky;
}

/* ---- Planning ---- */

static ptx_status read_request(const ptx_target *target, const void *desc, void *request)
{
    return conv_read_request(engines, target, desc, request);
}

ptx_status rigged_tune(ptx_handle *handle, const ptx_conv_desc *desc,
                       const ptx_plan_options *options)
{
    struct operator_def op = conv_operator;
    op.read = read_request;
    ptx_plan_options all = {sizeof all, PTX_TUNE_ALL};
    return plan_many(&op, (struct plan_order){handle, &desc, 1, options ? options : &all});
}

int rigged_choice(ptx_handle *handle, const ptx_conv_desc *desc)
{
    ptx_plan *plan;
    assert_ok(conv_plan_among(engines, handle, ptx_handle_target(handle), desc, &plan));
    ptx_plan_info info = info_of(plan);
    int config = strcmp(info.engine, rigged.name) ? 0 : (int)strtol(info.config, NULL, 10);
    ptx_plan_destroy(plan);
    return config;
}
