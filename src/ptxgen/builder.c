/* A builder's life cycle, its sticky error, and constants. */
#include "base/error.h"
#include "base/sized.h"
#include "base/types.h"
#include "base/util.h"
#include "ptxgen/graph.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct string {
    struct string *next;
    char chars[];
};

/* Tells this builder's values from those of others, dead ones at the same address included. */
static uint32_t make_owner(const ptx_builder *b)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t facts[] = {(uintptr_t)b, (uint64_t)now.tv_nsec};
    return (uint32_t)hash_bytes(HASH_START, facts, sizeof facts) | 1;
}

ptx_builder *ptx_builder_create(const char *name, int sm)
{
    ptx_builder *b = calloc(1, sizeof *b);
    if (!b)
        return NULL;
    b->owner = make_owner(b);
    b->sm = sm;
    b->segment = 1;
    const struct architecture *architecture = architecture_for(sm);
    if (EXPECT(b, architecture, "ptx_builder_create: sm is %d; the least is 70", sm))
        b->ptx_version = architecture->ptx_version;
    if (EXPECT(b, is_identifier(name),
               "ptx_builder_create: a name is a C identifier of under %d characters",
               PTX_NAME_SIZE))
        snprintf(b->name, sizeof b->name, "%s", name);
    return b;
}

void ptx_builder_destroy(ptx_builder *b)
{
    if (!b)
        return;
    while (b->strings) {
        struct string *next = b->strings->next;
        free(b->strings);
        b->strings = next;
    }
    free(b->nodes);
    free(b->args);
    free(b->buckets);
    free(b->output.chars);
    free(b);
}

static bool is_complete(ptx_builder *b)
{
    static const char *const openers[] = {
        [OP_IF] = "ptx_if", [OP_ELSE] = "ptx_else", [OP_FOR] = "ptx_for", [OP_LOOP] = "ptx_loop"};
    if (b->depth)
        ptx_fail(b, "ptx_builder_finish: a %s is still open", openers[b->blocks[b->depth].op]);
    for (int slot = 0; slot < b->param_count; slot++)
        if (b->params[slot].kind == PARAM_UNUSED)
            ptx_fail(b, "ptx_builder_finish: parameter slot %d is not declared", slot);
    return b->status == PTX_OK;
}

static ptx_status hand_over(ptx_builder *b, const char **text)
{
    if (!b)
        return FAIL(PTX_ERROR_NO_MEMORY, "out of memory for a kernel builder");
    b->finished = true;
    if (b->status != PTX_OK)
        return FAIL(b->status, "%s", b->error);
    *text = b->output.chars;
    return PTX_OK;
}

ptx_status ptx_builder_finish(ptx_builder *b, const char **text)
{
    REQUIRE_POINTER(text);
    *text = NULL;
    if (b && b->is_exported)
        return FAIL(PTX_ERROR_INVALID, "ptx_builder_finish: the kernel has been exported");
    if (b && !b->finished && is_complete(b))
        print_ptx(b);
    return hand_over(b, text);
}

ptx_status ptx_builder_export(ptx_builder *b, ptx_language language, ptx_launch *launch,
                              const char **text)
{
    REQUIRE_POINTER(text);
    *text = NULL;
    ptx_launch own;
    TRY(sized_read(&own, sizeof own, launch, "ptx_launch"));
    if (language == PTX_LANGUAGE_PTX || !language_facts(language))
        return FAIL(PTX_ERROR_INVALID, "language is %d; expected a ptx_language other than PTX",
                    (int)language);
    if (b && b->finished)
        return FAIL(PTX_ERROR_INVALID, "ptx_builder_export: the kernel has been printed already");
    if (b && is_complete(b)) {
        b->is_exported = true;
        print_source(b, language, &own);
    }
    TRY(hand_over(b, text));
    sized_write(launch, launch->struct_size, &own, sizeof own);
    return PTX_OK;
}

int ptx_builder_sm(const ptx_builder *b)
{
    return b ? b->sm : 0;
}

void ptx_fail(ptx_builder *b, const char *format, ...)
{
    if (!b || b->status != PTX_OK)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(b->error, sizeof b->error, format, args);
    va_end(args);
    size_t length = strlen(b->error);
    if (b->section)
        snprintf(b->error + length, sizeof b->error - length, " (after section \"%s\")",
                 b->section);
    b->status = PTX_ERROR_COMPILE;
}

void fail_no_memory(ptx_builder *b)
{
    if (b->status != PTX_OK)
        return;
    ptx_fail(b, "out of memory while building %s", b->name);
    b->status = PTX_ERROR_NO_MEMORY;
}

bool is_usable(ptx_builder *b)
{
    if (b && b->finished)
        ptx_fail(b, "the builder was used after ptx_builder_finish");
    return b && b->status == PTX_OK;
}

char *keep_string(ptx_builder *b, const char *string)
{
    size_t size = strlen(string) + 1;
    struct string *kept = malloc(sizeof *kept + size);
    if (!kept) {
        fail_no_memory(b);
        return NULL;
    }
    kept->next = b->strings;
    b->strings = kept;
    return memcpy(kept->chars, string, size);
}

void ptx_section(ptx_builder *b, const char *title)
{
    char *line = EXPECT(b, title, "ptx_section: the title is null") ? keep_string(b, title) : NULL;
    if (!line)
        return;
    /* A line break would end the comment, and the assembler refuses anything but ASCII. */
    for (char *c = line; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    b->section = line;
    add_node(b, (struct node){.op = OP_COMMENT, .text = line}, NULL, 0);
}

void ptx_launch_bounds(ptx_builder *b, int threads, int blocks)
{
    if (!EXPECT(b, threads >= 1 && threads <= 1024 && blocks >= 1 && blocks <= 32,
                "ptx_launch_bounds: %d threads and %d blocks; the limits are 1024 and 32", threads,
                blocks))
        return;
    b->max_threads = threads;
    b->min_blocks = blocks;
}

bool check_target(ptx_builder *b, const char *what, int sm, int ptx_version)
{
    if (!is_usable(b) ||
        !EXPECT(b, b->sm >= sm, "%s needs sm_%d, and the target is sm_%d", what, sm, b->sm))
        return false;
    b->ptx_version = (int)max64(b->ptx_version, ptx_version);
    return true;
}

ptx_val ptx_const(ptx_type type, uint64_t bits)
{
    if (!is_value_type(type))
        return NO_VALUE;
    int width = type == PTX_PRED ? 1 : 8 * ptx_type_size(ptx_scalar(type));
    return (ptx_val){.bits = bits & UINT64_MAX >> (64 - width), .type = type};
}

ptx_val ptx_int(int64_t value)
{
    return (ptx_val){.bits = (uint64_t)value, .type = LITERAL};
}

ptx_val ptx_f32(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return ptx_const(PTX_F32, bits);
}

ptx_val ptx_f64(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return ptx_const(PTX_F64, bits);
}

ptx_type ptx_type_of(ptx_val value)
{
    return value.type == LITERAL ? PTX_NO_TYPE : value.type;
}

int64_t const_value(ptx_val v)
{
    if (v.type == LITERAL || !is_signed(v.type))
        return (int64_t)v.bits;
    uint64_t sign = UINT64_C(1) << (8 * ptx_type_size(ptx_scalar(v.type)) - 1);
    return (int64_t)((v.bits ^ sign) - sign);
}

bool ptx_is_const(ptx_val value, int64_t *constant)
{
    bool is_const =
        is_immediate(value) && ptx_lanes(value.type) == 1 && !in_set(value.type, FLOATS);
    if (constant)
        *constant = is_const ? const_value(value) : 0;
    return is_const;
}
