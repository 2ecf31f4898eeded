/* Reads a module: its header, shared arrays and kernels, down to single statements. */
#include "reader.h"

#include <stdlib.h>
#include <string.h>

enum {
    NEWEST_VERSION = 90,
    MAX_TEXT_BYTES = 32 << 20,
    MAX_ARRAY_LENGTH = 227 << 10,
    MAX_DEPTH = 64
};

/* The PTX version that introduced each target. */
static const struct {
    const char *name;
    int version;
} targets[] = {
    {"sm_70", 60},   {"sm_72", 61},   {"sm_75", 63},   {"sm_80", 70},   {"sm_86", 71},
    {"sm_87", 74},   {"sm_89", 78},   {"sm_90", 78},   {"sm_90a", 80},  {"sm_100", 86},
    {"sm_100a", 86}, {"sm_100f", 88}, {"sm_103", 88},  {"sm_103a", 88}, {"sm_103f", 88},
    {"sm_110", 90},  {"sm_110a", 90}, {"sm_110f", 90}, {"sm_120", 87},  {"sm_120a", 87},
    {"sm_120f", 88}, {"sm_121", 88},  {"sm_121a", 88}, {"sm_121f", 88},
};

static void read_version(Reader *r)
{
    expect(r, ".version");
    Text text = r->token;
    uint64_t major, minor;
    if (text.length < 3 || text.length > 4 || text.start[text.length - 2] != '.' ||
        !parse_digits((Text){text.start, text.length - 2}, 10, &major) ||
        !parse_digits((Text){text.start + text.length - 1, 1}, 10, &minor))
        refuse_token(r, "a version such as 8.0");
    take(r);
    r->version = (int)(10 * major + minor);
    if (r->version > NEWEST_VERSION)
        trap_raise(&r->trap, CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                   "line %u: .version %.*s is too new", r->line, QUOTE(text));
}

static bool target_runs_on_gpu(const Reader *r)
{
    if (r->target_suffix == 'a')
        return r->gpu_sm == r->target_sm;
    bool same_family = r->gpu_sm / 10 == r->target_sm / 10;
    return r->gpu_sm >= r->target_sm && (r->target_suffix != 'f' || same_family);
}

static void read_target(Reader *r)
{
    expect(r, ".target");
    size_t i = 0;
    while (i < COUNT_OF(targets) && !accept(r, targets[i].name))
        i++;
    if (i == COUNT_OF(targets))
        refuse_token(r, "a target from sm_70 to sm_121");
    char *suffix;
    r->target_sm = (int)strtol(targets[i].name + strlen("sm_"), &suffix, 10);
    r->target_suffix = *suffix;
    if (r->version < targets[i].version)
        refuse(r, "%s needs .version %d.%d", targets[i].name, targets[i].version / 10,
               targets[i].version % 10);
    if (!target_runs_on_gpu(r))
        refuse(r, "code for %s cannot run on sm_%d", targets[i].name, r->gpu_sm);
}

static Type take_type(Reader *r)
{
    Type type = NO_TYPE;
    if (*r->token.start == '.')
        type = type_named((Text){r->token.start + 1, r->token.length - 1});
    if (!type)
        refuse_token(r, "a type");
    take(r);
    return type;
}

/* Reads `[.align N] .type name[length]`. A dynamic array has no length. */
static Name read_variable(Reader *r, NameKind kind)
{
    uint32_t alignment = accept(r, ".align") ? take_count(r, 1, 1 << 16) : 1;
    if (alignment & (alignment - 1))
        refuse(r, "the alignment %u is not a power of two", alignment);
    uint32_t bytes = type_bytes(take_type(r));
    if (!bytes)
        refuse(r, "only a register can be a predicate");
    Name name = {take_name(r), .kind = kind, .bytes = bytes, .alignment = MAX(alignment, bytes)};
    if (accept(r, "[")) {
        name.bytes *= kind == NAME_DYNAMIC ? 0 : take_count(r, 1, MAX_ARRAY_LENGTH);
        expect(r, "]");
    }
    return name;
}

static bool accept_shared(Reader *r)
{
    bool dynamic = accept(r, ".extern");
    if (dynamic)
        expect(r, ".shared");
    else if (!accept(r, ".shared"))
        return false;
    declare(r, read_variable(r, dynamic ? NAME_DYNAMIC : NAME_SHARED));
    expect(r, ";");
    return true;
}

static bool accept_pragma(Reader *r)
{
    if (!accept(r, ".pragma"))
        return false;
    static const char partial_load[] = "\"used_bytes_mask "; /* nvcc's hint; all are loaded */
    if (strncmp(r->token.start, partial_load, strlen(partial_load)) == 0)
        take(r);
    else
        expect(r, "\"nounroll\"");
    expect(r, ";");
    return true;
}

static void read_registers(Reader *r)
{
    unsigned bytes = type_bytes(take_type(r));
    do {
        Name name = {take_name(r), .kind = NAME_REGISTER, .bytes = bytes};
        if (accept(r, "<")) {
            name.kind = NAME_FAMILY;
            name.value = take_count(r, 0, 1 << 24);
            expect(r, ">");
        } else {
            name.value = new_register(r, bytes);
        }
        declare(r, name);
    } while (accept(r, ","));
    expect(r, ";");
}

static void read_instruction(Reader *r, Text mnemonic, Operand guard)
{
    const Opcode *opcode = decode_opcode(r, mnemonic);
    Instruction *in = PUSH(&r->trap, r->kernel->code);
    *in = opcode->blank;
    in->guard = guard;
    in->line = r->line;
    read_arguments(r, in, opcode->form->signature);
    const char *broken_rule = opcode->form->check ? opcode->form->check(in) : NULL;
    if (broken_rule)
        refuse(r, "%.*s: %s", QUOTE(mnemonic), broken_rule);
    expect(r, ";");
}

static void read_label_or_instruction(Reader *r)
{
    Operand guard = accept(r, "@") ? read_guard(r) : (Operand){0};
    if (!at_name(r))
        refuse_token(r, "an instruction");
    Text word = take(r);
    if (!guard.kind && accept(r, ":"))
        declare(r, (Name){word, .kind = NAME_LABEL, .value = (uint32_t)r->kernel->code.count});
    else
        read_instruction(r, word, guard);
}

static void open_scope(Reader *r)
{
    *PUSH(&r->trap, r->parents) = r->scope;
    r->scope = (uint32_t)r->parents.count - 1;
}

static void close_scope(Reader *r)
{
    r->scope = r->parents.items[r->scope];
}

static void read_block(Reader *r, int depth)
{
    expect(r, "{");
    if (depth > MAX_DEPTH)
        refuse(r, "scopes nest more than %d deep", MAX_DEPTH);
    open_scope(r);
    while (!accept(r, "}")) {
        if (text_is(r->token, "{"))
            read_block(r, depth + 1);
        else if (accept(r, ".reg"))
            read_registers(r);
        else if (!accept_shared(r) && !accept_pragma(r))
            read_label_or_instruction(r);
    }
    close_scope(r);
}

static void read_parameter(Reader *r)
{
    Kernel *kernel = r->kernel;
    expect(r, ".param");
    Name name = read_variable(r, NAME_PARAMETER);
    name.value = (uint32_t)round_up(kernel->parameter_bytes, name.alignment);
    kernel->parameter_bytes = name.value + name.bytes;
    uint32_t limit = r->version >= 81 ? 32764 : 4352;
    if (kernel->parameter_bytes > limit)
        refuse(r, "the parameters take more than %u bytes", limit);
    *PUSH(&r->trap, kernel->parameters) = (Parameter){name.value, name.bytes};
    declare(r, name);
}

static void read_parameters(Reader *r)
{
    if (!accept(r, "(") || accept(r, ")"))
        return;
    do
        read_parameter(r);
    while (accept(r, ","));
    expect(r, ")");
}

static Dim3 read_extents(Reader *r)
{
    Dim3 d = {take_count(r, 1, 1024), 1, 1};
    if (accept(r, ","))
        d.y = take_count(r, 1, 1024);
    if (accept(r, ","))
        d.z = take_count(r, 1, 1024);
    return d;
}

static bool accept_launch_bound(Reader *r)
{
    if (accept(r, ".maxntid"))
        r->kernel->max_threads = read_extents(r);
    else if (accept(r, ".reqntid"))
        r->kernel->required_threads = read_extents(r);
    else if (r->target_sm >= 90 && accept(r, ".reqnctapercluster"))
        r->kernel->required_cluster = read_extents(r);
    else if (accept(r, ".maxnreg"))
        r->kernel->max_registers = take_count(r, 1, 255);
    else if (accept(r, ".minnctapersm"))
        take_count(r, 1, 64);
    else
        return accept_pragma(r);
    return true;
}

static void begin_kernel(Reader *r)
{
    Text name = take_name(r);
    declare(r, (Name){name, .kind = NAME_LABEL});
    Kernel *kernel = PUSH(&r->trap, *r->program);
    kernel->name = trap_allocated(&r->trap, strndup(name.start, name.length));
    r->kernel = kernel;
    r->registers.count = r->jumps.count = 0;
    r->dynamic_alignment = 1;
}

static void end_kernel(Reader *r)
{
    Instruction last = decode_opcode(r, (Text){"ret", strlen("ret")})->blank;
    last.line = r->line;
    *PUSH(&r->trap, r->kernel->code) = last;
    link_kernel(r);
    r->kernel = NULL;
}

static void read_kernel(Reader *r)
{
    accept(r, ".visible");
    expect(r, ".entry");
    begin_kernel(r);
    open_scope(r);
    read_parameters(r);
    while (accept_launch_bound(r))
        continue;
    read_block(r, 1);
    close_scope(r);
    end_kernel(r);
}

static void read_module(void *reader)
{
    Reader *r = reader;
    if (strnlen(r->rest, MAX_TEXT_BYTES) == MAX_TEXT_BYTES)
        refuse(r, "the text must be shorter than %d MiB", MAX_TEXT_BYTES >> 20);
    open_scope(r);
    take(r);
    read_version(r);
    read_target(r);
    expect(r, ".address_size");
    expect(r, "64");
    while (r->token.length)
        if (!accept_shared(r) && !accept_pragma(r))
            read_kernel(r);
}

static void reader_free(Reader *r)
{
    names_clear(&r->names);
    names_clear(&r->opcode_names);
    names_clear(&r->constants);
    free(r->opcodes.items);
    free(r->parents.items);
    free(r->registers.items);
    free(r->jumps.items);
    free(r->free_rows[0].items);
    free(r->free_rows[1].items);
}

bool program_read(Program *program, const char *text, int sm, Failure *failure)
{
    Reader r = {.rest = text, .token_line = 1, .line = 1, .gpu_sm = sm, .program = program};
    *program = (Program){0};
    bool ok = trap_run(&r.trap, read_module, &r);
    reader_free(&r);
    if (!ok) {
        *failure = r.trap.failure;
        program_free(program);
    }
    return ok;
}

void program_free(Program *program)
{
    for (size_t i = 0; i < program->count; i++) {
        Kernel *kernel = &program->items[i];
        free(kernel->name);
        free(kernel->code.items);
        free(kernel->operands.items);
        free(kernel->parameters.items);
        free(kernel->presets.items);
        free(kernel->pool);
    }
    free(program->items);
    *program = (Program){0};
}
