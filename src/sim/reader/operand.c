/* Reads an instruction's arguments as its signature describes them (see isa/form.h), and checks
 * each operand's size against its type. */
#include "machine/special.h"
#include "reader.h"

#include <string.h>

enum { MAX_VECTOR = 128, MAX_OPERANDS = 255 };

/* What one operand must be. */
typedef struct {
    Type type;
    bool written, may_be_wider;
} Slot;

static void append(Reader *r, Operand operand)
{
    *PUSH(&r->trap, r->kernel->operands) = operand;
}

static Name *declare_special(Reader *r, Text text)
{
    int special = special_named(text.start, text.length);
    if (special < 0)
        refuse(r, "'%.*s' is not declared", QUOTE(text));
    if (r->target_sm < special_least_sm(special))
        refuse(r, "%.*s needs .target sm_%d or later", QUOTE(text), special_least_sm(special));
    uint32_t number = new_register(r, 4), outermost = r->scope;
    r->registers.items[number].special = true;
    *PUSH(&r->trap, r->kernel->presets) = (Preset){number, special};
    while (r->parents.items[outermost] != MODULE_SCOPE)
        outermost = r->parents.items[outermost];
    return names_add(&r->trap, &r->names, (Name){text, outermost, NAME_REGISTER, number});
}

/* A shared array takes room only in the kernels that use it. */
static uint32_t place_shared(Reader *r, Name *array)
{
    Kernel *kernel = r->kernel;
    if (array->placed_in != r->program->count) {
        array->placed_in = (uint32_t)r->program->count;
        array->value = (uint32_t)round_up(SHARED_BASE + kernel->static_shared, array->alignment);
        kernel->static_shared = array->value + array->bytes - SHARED_BASE;
    }
    uint32_t limit = r->target_sm == 90 && r->target_suffix ? 227 << 10 : 48 << 10;
    if (kernel->static_shared > limit)
        refuse(r, "static shared memory takes %u bytes, more than %u", kernel->static_shared,
               limit);
    return array->value;
}

static Operand register_operand(const Reader *r, uint32_t number)
{
    return (Operand){.kind = REGISTER, .row = number, .bytes = r->registers.items[number].bytes};
}

/* A register, or the address of a parameter or shared array. */
static Operand read_named(Reader *r)
{
    Text text = take_name(r);
    Name *name = look_up(r, text);
    if (!name)
        name = declare_special(r, text);
    switch (name->kind) {
    case NAME_REGISTER:
        return register_operand(r, name->value);
    case NAME_PARAMETER:
        return (Operand){.kind = CONSTANT, .value = name->value};
    case NAME_SHARED:
        return (Operand){.kind = CONSTANT, .value = place_shared(r, name)};
    case NAME_DYNAMIC:
        r->dynamic_alignment = MAX(r->dynamic_alignment, name->alignment);
        return (Operand){.kind = CONSTANT, .dynamic = true};
    default:
        refuse(r, "'%.*s' is not a value", QUOTE(text));
    }
}

static uint64_t read_signed(Reader *r)
{
    return accept(r, "-") ? 0 - take_integer(r) : take_integer(r);
}

/* Reads the "+8" or "+-8" that may follow a name, and adds it to `base`. */
static int64_t add_offset(Reader *r, int64_t base)
{
    return accept(r, "+") ? (int64_t)((uint64_t)base + read_signed(r)) : base;
}

static uint64_t convert_literal(Reader *r, uint64_t bits, unsigned bytes, Type type)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } given = {bits}, converted = {0};
    if (type_bytes(type) == bytes)
        return bits;
    if (type == F64)
        converted.wide = given.narrow;
    else if (type == F32)
        converted.narrow = (float)given.wide;
    else
        refuse(r, "a floating-point literal does not have the size of its operand");
    return converted.bits;
}

/* Reads 0f or 0d and its hexadecimal digits. */
static bool accept_real(Reader *r, Type type, uint64_t *bits)
{
    Text text = r->token;
    char letter = text.length > 2 && *text.start == '0' ? text.start[1] | 0x20 : 0;
    if (letter != 'f' && letter != 'd')
        return false;
    unsigned bytes = letter == 'f' ? 4 : 8;
    if (text.length != 2 + 2 * bytes || !parse_digits((Text){text.start + 2, 2 * bytes}, 16, bits))
        refuse_token(r, "0f and 8 hexadecimal digits, or 0d and 16");
    take(r);
    *bits = convert_literal(r, *bits, bytes, type);
    return true;
}

static Operand read_literal(Reader *r, Type type)
{
    uint64_t bits;
    if (!accept_real(r, type, &bits)) {
        bits = read_signed(r);
        if (bits && type_is_real(type))
            refuse(r, "a floating-point operand cannot be an integer");
    }
    return (Operand){.kind = CONSTANT, .value = (int64_t)(type == PRED ? bits != 0 : bits)};
}

static void check_register(Reader *r, Text text, Operand operand, Slot slot)
{
    unsigned wanted = type_bytes(slot.type);
    if (slot.written && r->registers.items[operand.row].special)
        refuse(r, "%.*s is read-only", QUOTE(text));
    if (operand.bytes == wanted || (slot.may_be_wider && operand.bytes > wanted))
        return;
    if (!wanted)
        refuse(r, "%.*s is not a predicate", QUOTE(text));
    refuse(r, "%.*s is not a %u-bit register", QUOTE(text), 8 * wanted);
}

static Operand read_term(Reader *r, Slot slot)
{
    if (slot.written && accept(r, "_"))
        return register_operand(r, new_register(r, type_bytes(slot.type)));
    return at_name(r) ? read_named(r) : read_literal(r, slot.type);
}

static Operand read_value(Reader *r, Slot slot)
{
    bool negated = slot.type == PRED && !slot.written && accept(r, "!");
    Text text = r->token;
    Operand operand = read_term(r, slot);
    if (operand.kind == REGISTER) {
        check_register(r, text, operand, slot);
    } else if (slot.written) {
        refuse(r, "the destination '%.*s' is not a register", QUOTE(text));
    } else {
        operand.value = add_offset(r, operand.value);
        operand.bytes = (uint8_t)type_bytes(slot.type);
    }
    operand.negated = negated;
    operand.written = slot.written;
    return operand;
}

Operand read_guard(Reader *r)
{
    Operand guard = read_value(r, (Slot){PRED});
    if (guard.kind != REGISTER)
        refuse(r, "a guard must be a predicate register");
    return guard;
}

/* The length of the vector ahead, or 1 if there is none, without consuming it. */
static unsigned length_ahead(Reader *r)
{
    if (!text_is(r->token, "{"))
        return 1;
    unsigned length = 1;
    for (const char *at = r->rest; *at && *at != '}' && length <= MAX_VECTOR; at++)
        length += *at == ',';
    return length;
}

/* Reads {a, b, ...} or a lone value. A `length` of 0 allows any. */
static void read_vector(Reader *r, Slot slot, unsigned length)
{
    bool braced = accept(r, "{");
    unsigned found = 0;
    do {
        if (++found > MAX_VECTOR)
            refuse(r, "a vector has more than %d elements", MAX_VECTOR);
        append(r, read_value(r, slot));
    } while (braced && accept(r, ","));
    if (braced)
        expect(r, "}");
    if (length && found != length)
        refuse(r, "expected a vector of %u elements, found %u", length, found);
}

static void read_address(Reader *r, unsigned coordinates)
{
    expect(r, "[");
    Text text = r->token;
    Operand base = read_term(r, (Slot){U64});
    if (base.kind == REGISTER && base.bytes < 4)
        refuse(r, "the address %.*s has neither 32 nor 64 bits", QUOTE(text));
    base.value = add_offset(r, base.value);
    append(r, base);
    if (coordinates) {
        expect(r, ",");
        read_vector(r, (Slot){S32}, coordinates);
    }
    expect(r, "]");
}

static void read_label(Reader *r)
{
    Text label = take_name(r);
    *PUSH(&r->trap, r->jumps) =
        (Jump){label, r->scope, (uint32_t)r->kernel->operands.count, r->line};
    append(r, (Operand){.kind = LABEL});
}

static Type bits_type(unsigned bytes)
{
    return bytes == 8 ? B64 : bytes == 4 ? B32 : bytes == 2 ? B16 : B8;
}

/* The type of each of the parts into which mov splits a value. */
static Type part_type(Reader *r, Type whole)
{
    unsigned parts = length_ahead(r);
    if (parts == 1)
        return whole;
    if (whole != bits_type(type_bytes(whole)) || type_bytes(whole) % parts)
        refuse(r, "this type cannot be split into %u parts", parts);
    return bits_type(type_bytes(whole) / parts);
}

static Type slot_type(Reader *r, const Instruction *in, char letter)
{
    switch (letter) {
    case 't':
    case 'v':
        return in->type[0];
    case 'u':
    case 'y':
        return in->type[1];
    case 'w':
        return bits_type(2 * type_bytes(in->type[0]));
    case 'k':
        return part_type(r, in->type[0]);
    case 'a':
        return text_is(r->token, "{") ? B32 : B64;
    default:
        return letter == 'p' ? PRED : letter == 'h' ? B16 : letter == 'q' ? B64 : B32;
    }
}

static void read_typed(Reader *r, const Instruction *in, const char *item)
{
    char letter = *item | 0x20;
    Slot slot = {slot_type(r, in, letter), letter != *item, letter == 'v' || letter == 'y'};
    if (item[1] == '*' || item[1] == '#') {
        read_vector(r, slot, item[1] == '#' ? in->mod[MOD_COUNT] : 0);
        return;
    }
    append(r, read_value(r, slot));
    if (item[1] == '|' && accept(r, "|"))
        append(r, read_value(r, (Slot){PRED, .written = true}));
}

static void read_argument(Reader *r, const Instruction *in, const char *item)
{
    if (*item == 'l')
        read_label(r);
    else if (*item == 'm' || *item == 'x')
        read_address(r, *item == 'x' ? in->mod[MOD_COUNT] : 0);
    else if (*item == 'i')
        append(r, (Operand){.kind = CONSTANT, .bytes = 4, .value = (int64_t)read_signed(r)});
    else
        read_typed(r, in, item);
}

static bool is_present(const Reader *r, const Instruction *in, const char *item)
{
    switch (item[strcspn(item, " ") - 1]) {
    case '?':
        return !text_is(r->token, ";");
    case 'I':
        return in->mod[MOD_IM2COL];
    case 'M':
        return in->mod[MOD_MULTICAST];
    case 'C':
        return in->mod[MOD_CACHE_HINT];
    default:
        return true;
    }
}

void read_arguments(Reader *r, Instruction *in, const char *signature)
{
    size_t start = r->kernel->operands.count;
    for (int i = 0; i < MAX_ARGS; i++) {
        if (*signature && is_present(r, in, signature)) {
            if (i)
                expect(r, ",");
            read_argument(r, in, signature);
        }
        if (r->kernel->operands.count - start > MAX_OPERANDS)
            refuse(r, "an instruction has more than %d operands", MAX_OPERANDS);
        in->first[i + 1] = (uint8_t)(r->kernel->operands.count - start);
        signature += strcspn(signature, " ");
        signature += *signature == ' ';
    }
    in->operands = in->first[MAX_ARGS] ? r->kernel->operands.items + start : NULL;
}
