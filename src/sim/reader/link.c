/* Finishes a kernel: resolves labels, pools constants and lays out the register file.
 *
 * Generated PTX has thousands of registers, nearly all written once and read soon after. A register
 * whose whole life lies in one stretch of code that no jump enters, and begins with an unguarded
 * write, can never show its initial value. Such registers share rows and need no poison, which
 * keeps a warp's file in the cache and a block's start cheap. All others are "lasting". */
#include "reader.h"

#include <stdlib.h>

enum { MAX_FILE_BYTES = 16 << 20, MAX_POOL_BYTES = 64 << 20 };

static uint32_t label_target(Reader *r, const Jump *jump)
{
    for (uint32_t scope = jump->scope; scope != MODULE_SCOPE; scope = r->parents.items[scope]) {
        const Name *name = names_find(&r->names, jump->label, scope, false);
        if (name && name->kind == NAME_LABEL)
            return name->value;
    }
    r->line = jump->line;
    refuse(r, "the label '%.*s' is not defined", QUOTE(jump->label));
}

static void resolve_jumps(Reader *r)
{
    for (size_t i = 0; i < r->jumps.count; i++) {
        uint32_t target = label_target(r, &r->jumps.items[i]);
        r->kernel->operands.items[r->jumps.items[i].operand].value = target;
        r->kernel->code.items[target].is_target = true;
    }
}

/* The operands have stopped moving, so instructions can point at them. */
static void attach_operands(Kernel *kernel)
{
    size_t next = 0;
    for (size_t i = 0; i < kernel->code.count; i++) {
        Instruction *in = &kernel->code.items[i];
        in->operands = in->first[MAX_ARGS] ? kernel->operands.items + next : NULL;
        next += in->first[MAX_ARGS];
    }
}

static void place_dynamic_shared(Reader *r)
{
    Kernel *kernel = r->kernel;
    uint64_t start = round_up(SHARED_BASE + kernel->static_shared, r->dynamic_alignment);
    kernel->static_shared = (uint32_t)start - SHARED_BASE;
    for (size_t i = 0; i < kernel->operands.count; i++) {
        Operand *operand = &kernel->operands.items[i];
        if (operand->dynamic)
            operand->value = (int64_t)((uint64_t)operand->value + start);
    }
}

/* Gives equal constants the same row, and returns the size of the pool. */
static uint32_t place_constants(Reader *r)
{
    uint32_t size = 0;
    for (size_t i = 0; i < r->kernel->operands.count; i++) {
        Operand *operand = &r->kernel->operands.items[i];
        if (operand->kind != CONSTANT)
            continue;
        Text bytes = {(const char *)&operand->value, operand->bytes == 8 ? 8 : 4};
        const Name *known = names_find(&r->constants, bytes, 0, false);
        if (!known) {
            known = names_add(&r->trap, &r->constants, (Name){bytes, .value = size});
            size += row_bytes(operand->bytes);
        }
        if (size > MAX_POOL_BYTES)
            refuse(r, "the kernel has too many distinct constants");
        operand->row = known->value;
    }
    names_clear(&r->constants);
    return size;
}

static void pool_constants(Reader *r)
{
    Kernel *kernel = r->kernel;
    uint32_t size = place_constants(r);
    kernel->pool = trap_allocated(&r->trap, aligned_alloc(64, MAX(64, size)));
    for (size_t i = 0; i < kernel->operands.count; i++) {
        const Operand *operand = &kernel->operands.items[i];
        for (int lane = 0; operand->kind == CONSTANT && lane < WARP_SIZE; lane++) {
            if (operand->bytes == 8)
                ((uint64_t *)(kernel->pool + operand->row))[lane] = (uint64_t)operand->value;
            else
                ((uint32_t *)(kernel->pool + operand->row))[lane] = (uint32_t)operand->value;
        }
    }
}

/* Operand `i` of an instruction, where the guard comes last. */
static Operand *operand_at(Instruction *in, int i)
{
    return i < in->first[MAX_ARGS] ? (Operand *)&in->operands[i] : &in->guard;
}

static void note_use(Register *reg, const Instruction *in, bool written, uint32_t at,
                     uint32_t stretch)
{
    if (!reg->seen) {
        reg->seen = true;
        reg->stretch = stretch;
        reg->lasting = !written || in->guard.kind;
    }
    reg->lasting |= in->outlives || reg->stretch != stretch;
    reg->last_use = at;
}

static void find_lifetimes(Reader *r)
{
    uint32_t stretch = 0;
    for (uint32_t at = 0; at < r->kernel->code.count; at++) {
        Instruction *in = &r->kernel->code.items[at];
        stretch += in->is_target;
        for (int i = in->first[MAX_ARGS]; i >= 0; i--) { /* backwards: reads before writes */
            const Operand *operand = operand_at(in, i);
            if (operand->kind == REGISTER)
                note_use(&r->registers.items[operand->row], in, operand->written, at, stretch);
        }
    }
}

static void place_register(Reader *r, Register *reg)
{
    size_t *spare = &r->free_rows[reg->bytes == 8].count;
    reg->placed = true;
    if (*spare) {
        reg->row = r->free_rows[reg->bytes == 8].items[--*spare];
        return;
    }
    reg->row = r->kernel->file_bytes;
    r->kernel->file_bytes += row_bytes(reg->bytes);
    if (r->kernel->file_bytes > MAX_FILE_BYTES)
        refuse(r, "the kernel keeps too many registers alive");
}

static void place_operands(Reader *r, Instruction *in, uint32_t at)
{
    for (int i = 0; i <= in->first[MAX_ARGS]; i++) {
        const Operand *operand = operand_at(in, i);
        if (operand->kind == REGISTER && !r->registers.items[operand->row].placed)
            place_register(r, &r->registers.items[operand->row]);
    }
    for (int i = 0; i <= in->first[MAX_ARGS]; i++) {
        Operand *operand = operand_at(in, i);
        if (operand->kind != REGISTER)
            continue;
        Register *reg = &r->registers.items[operand->row];
        operand->row = reg->row;
        if (!reg->lasting && reg->placed && reg->last_use == at) {
            reg->placed = false;
            *PUSH(&r->trap, r->free_rows[reg->bytes == 8]) = reg->row;
        }
    }
}

static void place_registers(Reader *r)
{
    Kernel *kernel = r->kernel;
    r->free_rows[0].count = r->free_rows[1].count = 0;
    for (size_t i = 0; i < r->registers.count; i++)
        if (r->registers.items[i].lasting)
            place_register(r, &r->registers.items[i]);
    kernel->poisoned_bytes = kernel->file_bytes;
    for (uint32_t at = 0; at < kernel->code.count; at++)
        place_operands(r, &kernel->code.items[at], at);
    for (size_t i = 0; i < kernel->presets.count; i++)
        kernel->presets.items[i].row = r->registers.items[kernel->presets.items[i].row].row;
}

void link_kernel(Reader *r)
{
    resolve_jumps(r);
    attach_operands(r->kernel);
    place_dynamic_shared(r);
    pool_constants(r);
    find_lifetimes(r);
    place_registers(r);
}
