#include "ops/plan/step.h"

#include "base/error.h"
#include "base/util.h"
#include "ptxgen/formula.h"

#include <ptxgen/tensor_core.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct step *recipe_add(struct recipe *recipe, generator_fn *generate, const void *spec,
                        size_t spec_size, const char *name)
{
    struct step *step = calloc(1, sizeof *step);
    if (!step) {
        recipe->out_of_memory = true;
        return &recipe->spare;
    }
    *(recipe->last ? &recipe->last->next : &recipe->first) = step;
    recipe->last = step;
    step->generate = generate;
    step->specialize = recipe->specialize;
    step->sm = recipe->target.sm;
    step->repeat = 1;
    step->overflowed = spec_size > sizeof step->spec;
    step->spec_size = step->overflowed ? 0 : spec_size;
    memcpy(step->spec, spec, step->spec_size);
    snprintf(step->name, sizeof step->name, "%s", name);
    ptx_launch_init(&step->launch, sizeof step->launch);
    step->launch.flags = recipe->target.sm >= 90 ? PTX_LAUNCH_OVERLAP : 0;
    return step;
}

struct place recipe_reserve(struct recipe *recipe, int64_t bytes)
{
    int64_t start = round_up(recipe->workspace_bytes, WORKSPACE_ALIGNMENT);
    recipe->workspace_bytes = start + bytes;
    return (struct place){.role = ROLE_WORKSPACE, .offset = start, .end = start + bytes};
}

void steps_destroy(struct step *first)
{
    while (first) {
        struct step *next = first->next;
        formula_destroy(first->signature.formula);
        free(first);
        first = next;
    }
}

void steps_repeat(struct step *first, int64_t count)
{
    for (struct step *step = first; step; step = step->next) {
        step->repeat = count;
        step->takes_turns = step != first && count > 1;
    }
}

void step_launch(struct step *step, int64_t blocks, int threads, int shared_bytes)
{
    step->overflowed |= blocks > INT32_MAX;
    step->launch.grid[0] = (uint32_t)blocks;
    step->launch.block[0] = (uint32_t)threads;
    step->launch.shared_bytes = (uint32_t)shared_bytes;
}

static void add_argument(struct step *step, const char *name, const char *suffix,
                         struct argument argument, struct binding binding)
{
    size_t length = strlen(name), more = strlen(suffix);
    if (step->signature.count == MAX_ARGUMENTS || length + more >= sizeof argument.name) {
        step->overflowed = true;
        return;
    }
    memcpy(argument.name, name, length + 1);
    memcpy(argument.name + length, suffix, more + 1);
    step->bindings[step->signature.count] = binding;
    step->signature.arguments[step->signature.count++] = argument;
}

void step_input(struct step *step, const char *name, ptx_type type, struct place place)
{
    add_argument(step, name, "", (struct argument){.kind = ARG_INPUT, .type = type},
                 (struct binding){.place = place});
}

void step_output(struct step *step, const char *name, ptx_type type, struct place place)
{
    add_argument(step, name, "", (struct argument){.kind = ARG_OUTPUT, .type = type},
                 (struct binding){.place = place});
}

void step_tensor_map(struct step *step, const char *name, const ptx_tensor_map_desc *map,
                     struct place place)
{
    if (step->map_count == MAX_MAPS) {
        step->overflowed = true;
        return;
    }
    add_argument(step, name, "", (struct argument){.kind = ARG_TENSOR_MAP},
                 (struct binding){.scalar = (uint64_t)step->map_count, .place = place});
    step->maps[step->map_count++] = *map;
}

static void add_integer(struct step *step, const char *name, const char *suffix, ptx_type type,
                        int64_t value, bool compiled_in)
{
    struct argument argument = {.kind = compiled_in ? ARG_CONSTANT : ARG_SCALAR,
                                .type = type,
                                .constant = compiled_in ? (uint64_t)value : 0};
    add_argument(step, name, suffix, argument, (struct binding){.scalar = (uint64_t)value});
}

void step_constant(struct step *step, const char *name, ptx_type type, int64_t value)
{
    add_integer(step, name, "", type, value, true);
}

void step_size(struct step *step, const char *name, ptx_type type, int64_t value)
{
    add_integer(step, name, "", type, value, step->specialize);
}

void step_integer(struct step *step, const char *name, ptx_type type, int64_t value, bool is_fixed)
{
    add_integer(step, name, "", type, value, is_fixed || step->specialize);
}

void step_counter(struct step *step, const char *name, ptx_type type, int64_t first,
                  int64_t advance)
{
    add_argument(step, name, "", (struct argument){.kind = ARG_SCALAR, .type = type},
                 (struct binding){.scalar = (uint64_t)first, .advance = advance});
}

/* The two division constants follow the size itself. */
void step_divisor(struct step *step, const char *name, int64_t value)
{
    step_size(step, name, PTX_U32, value);
    if (step->specialize)
        return;
    ptx_divisor divisor = ptx_divisor_of((uint32_t)value);
    add_integer(step, name, "_mul", PTX_U32, divisor.multiplier, false);
    add_integer(step, name, "_shift", PTX_U32, divisor.shift, false);
}

static int slot_of(const struct signature *args, const struct argument *argument)
{
    int slot = 0;
    for (const struct argument *earlier = args->arguments; earlier < argument; earlier++)
        slot += earlier->kind != ARG_CONSTANT;
    return slot;
}

static ptx_ptr buffer_of(ptx_builder *b, const struct signature *args, const struct argument *arg)
{
    return (arg->kind == ARG_INPUT ? ptx_param_in : ptx_param_ptr)(b, slot_of(args, arg), arg->name,
                                                                   arg->type);
}

static ptx_val value_of(ptx_builder *b, const struct signature *args, const struct argument *arg)
{
    if (arg->kind == ARG_CONSTANT)
        return ptx_const(arg->type, arg->constant);
    if (arg->kind == ARG_TENSOR_MAP)
        return ptx_param_tensor_map(b, slot_of(args, arg), arg->name);
    return ptx_param(b, slot_of(args, arg), arg->name, arg->type);
}

static const struct argument *find(ptx_builder *b, const struct signature *args, const char *name)
{
    for (int i = 0; i < args->count; i++)
        if (!strcmp(args->arguments[i].name, name))
            return &args->arguments[i];
    ptx_fail(b, "the step has no argument \"%s\"", name);
    return NULL;
}

ptx_ptr arg_buffer(ptx_builder *b, const struct signature *args, const char *name)
{
    const struct argument *arg = find(b, args, name);
    return arg ? buffer_of(b, args, arg) : (ptx_ptr){0};
}

ptx_val arg_value(ptx_builder *b, const struct signature *args, const char *name)
{
    const struct argument *arg = find(b, args, name);
    return arg ? value_of(b, args, arg) : (ptx_val){0};
}

static ptx_val take_digit(ptx_builder *b, ptx_val *index, ptx_val quotient, ptx_val size)
{
    ptx_val digit = ptx_sub(b, *index, ptx_mul(b, quotient, size));
    *index = quotient;
    return ptx_convert(b, digit, PTX_U32);
}

ptx_val split_by(ptx_builder *b, ptx_val *index, int64_t size)
{
    bool wide = ptx_type_of(*index) == PTX_U64;
    return take_digit(b, index, (wide ? ptx_div : ptx_div31)(b, *index, ptx_int(size)),
                      ptx_int(size));
}

ptx_val split_by_arg(ptx_builder *b, ptx_val *index, const struct signature *args, const char *name)
{
    const struct argument *arg = find(b, args, name);
    if (!arg || arg->kind == ARG_CONSTANT)
        return split_by(b, index, arg ? (int64_t)arg->constant : 1);
    ptx_val size = ptx_convert(b, value_of(b, args, arg), ptx_type_of(*index));
    ptx_val quotient =
        ptx_type_of(*index) == PTX_U64
            ? ptx_div(b, *index, size)
            : ptx_div_by(b, *index, value_of(b, args, arg + 1), value_of(b, args, arg + 2));
    return take_digit(b, index, quotient, size);
}

ptx_ptr shared_bytes(ptx_builder *b, int offset)
{
    return ptx_at(b, ptx_shared_dynamic(b, PTX_U8), ptx_int(offset));
}

ptx_val is_first_thread(ptx_builder *b)
{
    return ptx_eq(b, ptx_thread_id(b, 0), ptx_int(0));
}

ptx_val lane_digit(ptx_builder *b, int unit, int count)
{
    return ptx_rem(b, ptx_div(b, ptx_thread_id(b, 0), ptx_int(unit)), ptx_int(count));
}

ptx_val real_constant(ptx_type type, double value)
{
    return type == PTX_F64 ? ptx_f64(value) : ptx_f32((float)value);
}

/* The next kernel is let in only after the wait, so at most two are ever resident together. */
void await_inputs(ptx_builder *b)
{
    if (ptx_builder_sm(b) < 90)
        return;
    ptx_grid_dependency_wait(b);
    ptx_grid_launch_dependents(b);
}

ptx_status step_seal(struct step *step, int sm)
{
    TRY(step->status);
    if (step->overflowed)
        return FAIL(PTX_ERROR_UNSUPPORTED, "the step %s exceeds what a launch can hold",
                    step->name);
    const struct signature *args = &step->signature;
    uint64_t facts[] = {
        hash_bytes(HASH_START, step->name, strlen(step->name)),
        hash_bytes(HASH_START, step->spec, step->spec_size),
        hash_bytes(HASH_START, args->arguments, (size_t)args->count * sizeof *args->arguments),
        step->awaits_inputs,
    };
    char prefix[PTX_NAME_SIZE];
    snprintf(prefix, sizeof prefix, "%.96s_sm%d", step->name, sm);
    return ptx_kernel_name(step->name, prefix, facts, sizeof facts);
}

void step_build(ptx_builder *b, const void *user)
{
    const struct step *step = user;
    const struct signature *args = &step->signature;
    /* Declares every parameter, also those that the generator will not ask for. */
    for (const struct argument *arg = args->arguments; arg < args->arguments + args->count; arg++) {
        if (arg->kind == ARG_INPUT || arg->kind == ARG_OUTPUT)
            buffer_of(b, args, arg);
        else
            value_of(b, args, arg);
    }
    if (!step->awaits_inputs)
        await_inputs(b);
    step->generate(b, step->spec, args);
}
