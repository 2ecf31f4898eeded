/* Makes a problem's tensors, and takes one run through poison, launch and inspection. */
#include "check/fixture.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The tensors and the workspace each have two guards. */
enum { GUARDED_BUFFERS = CHECK_ROLES + 1, GUARD_PAIR_BYTES = 2 * CHECK_GUARD_BYTES };

static const char *const buffer_names[GUARDED_BUFFERS] = {
    "x", "w", "the bias", "the scale", "the residual", "extra[0]", "y", "the workspace"};

/* A sum of many periods of the data would overflow f16, so its weights are smaller. */
static double scale_of(const struct check_problem *problem, int role)
{
    if (role == CHECK_W && problem->bends)
        return ldexp(1, -ilogb((double)problem->terms) / 2);
    return role == CHECK_W && problem->terms > (int64_t)8 * CHECK_PERIOD ? 0x1p-8 : 1;
}

static ptx_status create_tensors(struct check_fixture *fixture, const struct check_problem *problem,
                                 const struct check_options *options)
{
    for (int role = 0; role < CHECK_ROLES; role++) {
        const struct check_shape *shape = &problem->shapes[role];
        struct check_tensor *tensor = &fixture->tensors[role];
        if (shape->type == PTX_NO_TYPE)
            continue;
        CHECK_TRY(check_tensor_create(tensor, fixture->handle, shape, fixture->guarded));
        if (role == CHECK_Y)
            continue;
        double scale = scale_of(problem, role);
        CHECK_TRY(check_tensor_fill(
            tensor, check_pattern_get(options, role, shape->type, tensor->span, scale)));
        CHECK_TRY(check_tensor_hash(tensor, &fixture->input_hashes[role]));
    }
    return check_buffer_create(&fixture->guard_copies, fixture->handle,
                               (size_t)GUARDED_BUFFERS * GUARD_PAIR_BYTES, 0, false);
}

ptx_status check_fixture_create(ptx_handle *handle, const struct check_problem *problem,
                                const struct check_options *options, struct check_fixture **fixture)
{
    struct check_options settings = options ? *options : (struct check_options){0};
    struct check_patterns *own_patterns = settings.patterns ? NULL : check_patterns_create();
    if (own_patterns)
        settings.patterns = own_patterns;
    struct check_fixture *made = check_resize(NULL, sizeof *made);
    *made = (struct check_fixture){handle, .guarded = !settings.no_guards,
                                   .in_place = settings.in_place && problem->can_run_in_place,
                                   .is_exact = settings.data == CHECK_SMALL_INTEGERS &&
                                               !problem->rounds_integers};
    ptx_status status = create_tensors(made, problem, &settings);
    if (status == PTX_OK)
        check_reference_compute(made, problem, &settings);
    else
        check_fixture_destroy(made);
    check_patterns_destroy(own_patterns);
    *fixture = status == PTX_OK ? made : NULL;
    return status;
}

void check_fixture_destroy(struct check_fixture *fixture)
{
    if (!fixture)
        return;
    for (int role = 0; role < CHECK_ROLES; role++) {
        check_buffer_destroy(&fixture->tensors[role].buffer);
        check_buffer_destroy(&fixture->rotation[role]);
    }
    check_buffer_destroy(&fixture->guard_copies);
    free(fixture->samples);
    free(fixture);
}

ptx_buffers check_fixture_buffers(const struct check_fixture *fixture,
                                  char *const pointers[CHECK_ROLES],
                                  const struct check_buffer *workspace)
{
    ptx_buffers buffers = ptx_buffers_defaults();
    buffers.x = pointers[CHECK_X];
    buffers.w = pointers[CHECK_W];
    buffers.bias = pointers[CHECK_BIAS];
    buffers.scale = pointers[CHECK_SCALE];
    buffers.residual = pointers[fixture->in_place ? CHECK_Y : CHECK_RESIDUAL];
    buffers.extra[0] = pointers[CHECK_EXTRA];
    buffers.y = pointers[CHECK_Y];
    buffers.workspace = workspace->data;
    buffers.workspace_bytes = workspace->bytes;
    return buffers;
}

void check_fail(struct check_result *result, const char *format, ...)
{
    result->passed = false;
    if (result->message[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result->message, sizeof result->message, format, arguments);
    va_end(arguments);
}

static void inspect_guard_pair(const unsigned char *pair, const char *name,
                               struct check_result *result)
{
    size_t intact = check_poisoned_prefix(pair, GUARD_PAIR_BYTES);
    if (intact < CHECK_GUARD_BYTES)
        check_fail(result, "the guard was written %zu bytes before %s", CHECK_GUARD_BYTES - intact,
                   name);
    else if (intact < GUARD_PAIR_BYTES)
        check_fail(result, "the guard was written %zu bytes past the end of %s",
                   intact - CHECK_GUARD_BYTES, name);
}

/* Gathers the guards on the device first, as each download is a wait for a shared GPU. */
static ptx_status inspect_guards(const struct check_fixture *fixture,
                                 const struct check_buffer *workspace, struct check_result *result)
{
    const struct check_buffer *copies = &fixture->guard_copies;
    CHECK_TRY(check_buffer_poison(copies));
    for (size_t i = 0; i < GUARDED_BUFFERS; i++) {
        const struct check_buffer *buffer =
            i < CHECK_ROLES ? &fixture->tensors[i].buffer : workspace;
        if (buffer->allocation)
            CHECK_TRY(check_buffer_copy_guards(buffer, copies->data + i * GUARD_PAIR_BYTES));
    }
    unsigned char pairs[GUARDED_BUFFERS][GUARD_PAIR_BYTES];
    CHECK_TRY(ptx_device_download(fixture->handle, pairs, copies->data, sizeof pairs, NULL));
    for (int i = 0; i < GUARDED_BUFFERS; i++)
        inspect_guard_pair(pairs[i], buffer_names[i], result);
    return PTX_OK;
}

/* Nothing is restored, so once this fails it does for every later run with the fixture. */
static ptx_status inspect_inputs(const struct check_fixture *fixture, struct check_result *result)
{
    for (int role = 0; role < CHECK_Y; role++) {
        uint64_t hash;
        CHECK_TRY(check_tensor_hash(&fixture->tensors[role], &hash));
        if (hash != fixture->input_hashes[role])
            check_fail(result, "%s is an input, but this run or an earlier one wrote to it",
                       buffer_names[role]);
    }
    return PTX_OK;
}

static ptx_status prepare_output(const struct check_fixture *fixture)
{
    const struct check_buffer *y = &fixture->tensors[CHECK_Y].buffer;
    CHECK_TRY(check_buffer_poison(y));
    if (!fixture->in_place || !y->bytes)
        return PTX_OK;
    return ptx_device_copy(fixture->handle, y->data, fixture->tensors[CHECK_RESIDUAL].buffer.data,
                           y->bytes, NULL);
}

static ptx_status run_and_inspect(struct check_fixture *fixture,
                                  const struct check_subject *subject,
                                  struct check_buffer *workspace, struct check_result *result)
{
    if (subject->workspace_bytes > 0)
        CHECK_TRY(check_buffer_create(workspace, fixture->handle, subject->workspace_bytes, 0,
                                      fixture->guarded));
    CHECK_TRY(prepare_output(fixture));
    char *pointers[CHECK_ROLES];
    for (int role = 0; role < CHECK_ROLES; role++)
        pointers[role] = check_tensor_pointer(&fixture->tensors[role]);
    ptx_buffers buffers = check_fixture_buffers(fixture, pointers, workspace);
    CHECK_TRY(subject->run(subject->user, &buffers));
    if (fixture->guarded)
        CHECK_TRY(inspect_guards(fixture, workspace, result));
    CHECK_TRY(inspect_inputs(fixture, result));
    CHECK_TRY(check_output_read(fixture, result));
    check_reference_compare(fixture, fixture->is_exact && !subject->transforms, result);
    return PTX_OK;
}

ptx_status check_run(struct check_fixture *fixture, const struct check_subject *subject,
                     struct check_result *result)
{
    *result = (struct check_result){.passed = true};
    struct check_buffer workspace = {0};
    ptx_status status = run_and_inspect(fixture, subject, &workspace, result);
    if (status != PTX_OK)
        check_fail(result, "%s", ptx_last_error());
    check_buffer_destroy(&workspace);
    return status;
}

static ptx_status run_plan(const void *plan, const ptx_buffers *buffers)
{
    return ptx_plan_run(plan, buffers, NULL);
}

static bool rounds_integers(const char *algorithm)
{
    static const char *const names[] = {"winograd", "fft", "linear", "cubic"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(algorithm, names[i]) == 0)
            return true;
    return false;
}

ptx_status check_plan(struct check_fixture *fixture, const ptx_plan *plan,
                      struct check_result *result)
{
    *result = (struct check_result){0};
    ptx_plan_info info;
    CHECK_TRY(ptx_plan_get_info(plan, &info, sizeof info));
    struct check_subject subject = {run_plan, plan, info.workspace_bytes,
                                    rounds_integers(info.algorithm)};
    ptx_status status = check_run(fixture, &subject, result);
    snprintf(result->engine, sizeof result->engine, "%s", info.engine);
    snprintf(result->config, sizeof result->config, "%s", info.config);
    return status;
}
