/* Decodes an opcode such as ld.global.nc.v4.f32: finds the Form whose pattern it fits, notes what
 * its words mean, and checks that the target has it. Each distinct opcode is decoded once. */
#include "reader.h"

#include <stdio.h>
#include <string.h>

enum { MAX_OPCODE = 200 };

static const Form *const families[] = {
    integer_forms,  real_forms,   compare_forms, convert_forms,    move_forms,
    control_forms,  atomic_forms, barrier_forms, collective_forms, mbarrier_forms,
    cp_async_forms, bulk_forms,   tensor_forms,  mma_forms,        wgmma_forms,
};

static const char *const type_names[] = {
    "",    "pred", "b8",  "u8",   "s8",    "b16",    "u16", "s16", "f16", "bf16", "b32",
    "u32", "s32",  "f32", "tf32", "f16x2", "bf16x2", "b64", "u64", "s64", "f64",
};

/* Words that set a modifier, or that need a later target in whichever instruction they appear. */
static const struct {
    const char *text;
    Modifier modifier;
    uint8_t value;
    int sm, version;
} words[] = {
    {"global", MOD_SPACE, GLOBAL},
    {"param", MOD_SPACE, PARAM},
    {"shared", MOD_SPACE, SHARED},
    {"shared::cta", MOD_SPACE, SHARED, 0, 78},
    {"shared::cluster", MOD_SPACE, SHARED_CLUSTER, 90, 78},
    {"rn", MOD_ROUNDING, NEAREST_EVEN},
    {"rna", MOD_ROUNDING, NEAREST_AWAY},
    {"rz", MOD_ROUNDING, TO_ZERO},
    {"rm", MOD_ROUNDING, DOWNWARD},
    {"rp", MOD_ROUNDING, UPWARD},
    {"rni", MOD_INTEGRAL, NEAREST_EVEN},
    {"rzi", MOD_INTEGRAL, TO_ZERO},
    {"rmi", MOD_INTEGRAL, DOWNWARD},
    {"rpi", MOD_INTEGRAL, UPWARD},
    {"eq", MOD_COMPARE, EQUAL},
    {"ne", MOD_COMPARE, LESS | GREATER},
    {"lt", MOD_COMPARE, LESS},
    {"le", MOD_COMPARE, LESS | EQUAL},
    {"gt", MOD_COMPARE, GREATER},
    {"ge", MOD_COMPARE, GREATER | EQUAL},
    {"lo", MOD_COMPARE, LESS},
    {"ls", MOD_COMPARE, LESS | EQUAL},
    {"hi", MOD_COMPARE, GREATER},
    {"hs", MOD_COMPARE, GREATER | EQUAL},
    {"equ", MOD_COMPARE, UNORDERED | EQUAL},
    {"neu", MOD_COMPARE, UNORDERED | LESS | GREATER},
    {"ltu", MOD_COMPARE, UNORDERED | LESS},
    {"leu", MOD_COMPARE, UNORDERED | LESS | EQUAL},
    {"gtu", MOD_COMPARE, UNORDERED | GREATER},
    {"geu", MOD_COMPARE, UNORDERED | GREATER | EQUAL},
    {"num", MOD_COMPARE, LESS | EQUAL | GREATER},
    {"nan", MOD_COMPARE, UNORDERED},
    {"and", MOD_OPERATION, OP_AND},
    {"or", MOD_OPERATION, OP_OR},
    {"xor", MOD_OPERATION, OP_XOR},
    {"add", MOD_OPERATION, OP_ADD},
    {"min", MOD_OPERATION, OP_MIN},
    {"max", MOD_OPERATION, OP_MAX},
    {"exch", MOD_OPERATION, OP_EXCH},
    {"cas", MOD_OPERATION, OP_CAS},
    {"v2", MOD_COUNT, 2},
    {"v4", MOD_COUNT, 4},
    {"x2", MOD_COUNT, 2},
    {"x4", MOD_COUNT, 4},
    {"2d", MOD_COUNT, 2},
    {"3d", MOD_COUNT, 3},
    {"4d", MOD_COUNT, 4},
    {"5d", MOD_COUNT, 5},
    {"ftz", MOD_FTZ, true},
    {"sat", MOD_SAT, true},
    {"relu", MOD_RELU, true, 80, 70},
    {"NaN", MOD_NAN, true, 80, 70},
    {"trans", MOD_TRANS, true},
    {"volatile", MOD_ORDERED, true},
    {"relaxed", MOD_ORDERED, true},
    {"acquire", MOD_ORDERED, true},
    {"release", MOD_ORDERED, true},
    {"multicast::cluster", MOD_MULTICAST, true},
    {"im2col", MOD_IM2COL, true},
    {"L2::cache_hint", MOD_CACHE_HINT, true, 80, 74},
    {"bf16", .sm = 80, .version = 70},
    {"bf16x2", .sm = 80, .version = 70},
    {"tf32", .sm = 80, .version = 70},
    {"cluster", .sm = 90, .version = 78},
    {"L1::evict_normal", .version = 74},
    {"L1::evict_unchanged", .version = 74},
    {"L1::evict_first", .version = 74},
    {"L1::evict_last", .version = 74},
    {"L1::no_allocate", .version = 74},
    {"L2::64B", .sm = 75, .version = 74},
    {"L2::128B", .sm = 75, .version = 74},
    {"L2::256B", .sm = 80, .version = 74},
};

Type type_named(Text word)
{
    for (size_t i = 1; i < COUNT_OF(type_names); i++)
        if (text_is(word, type_names[i]))
            return (Type)i;
    return NO_TYPE;
}

/* The length of the choice in `group` that `text` starts with, as whole words; else 0. */
static size_t choice_at(const char *text, Text group)
{
    for (const char *choice = group.start; choice < group.start + group.length;) {
        size_t length = strcspn(choice, "|? *");
        bool open_ended = choice[length] == '*';
        if (!strncmp(text, choice, length) && (open_ended || !text[length] || text[length] == '.'))
            return length + strcspn(text + length, ".");
        choice += length + open_ended + 1;
    }
    return 0;
}

/* Removes the earliest of the group's choices from `rest`, which has the form ".word.word". */
static bool cut_choice(char *rest, Text group)
{
    for (char *dot = rest; dot && *dot; dot = strchr(dot + 1, '.')) {
        size_t length = choice_at(dot + 1, group);
        if (length) {
            memmove(dot, dot + 1 + length, strlen(dot + 1 + length) + 1);
            return true;
        }
    }
    return false;
}

static bool fits(const char *opcode, const char *pattern)
{
    Text group = {pattern, strcspn(pattern, " ")};
    size_t head = choice_at(opcode, group);
    if (!head)
        return false;
    char rest[MAX_OPCODE];
    snprintf(rest, sizeof rest, "%s", opcode + head);
    while (group.start[group.length]) {
        group.start += group.length + 1;
        group.length = strcspn(group.start, " ");
        if (!cut_choice(rest, group) && group.start[group.length - 1] != '?')
            return false;
    }
    return !*rest;
}

static const Form *find_form(Reader *r, Text text)
{
    char opcode[MAX_OPCODE];
    if (snprintf(opcode, sizeof opcode, "%.*s", (int)text.length, text.start) < MAX_OPCODE)
        for (size_t i = 0; i < COUNT_OF(families); i++)
            for (const Form *form = families[i]; form->pattern; form++)
                if (fits(opcode, form->pattern))
                    return form;
    refuse(r, "unknown instruction '%.*s'", QUOTE(text));
}

static void require(Reader *r, Text what, int sm, int version)
{
    if (r->target_sm < sm)
        refuse(r, "%.*s needs .target sm_%d or later", QUOTE(what), sm);
    if (r->version < version)
        refuse(r, "%.*s needs .version %d.%d or later", QUOTE(what), version / 10, version % 10);
}

/* Reads a word such as m16n8k16, and leaves the shape alone on any other. */
static void note_shape(Instruction *in, Text word)
{
    const char *n = memchr(word.start, 'n', word.length), *k = memchr(word.start, 'k', word.length);
    uint64_t rows, columns, depth;
    if (*word.start != 'm' || !n || !k || k < n ||
        !parse_digits((Text){word.start + 1, (size_t)(n - word.start - 1)}, 10, &rows) ||
        !parse_digits((Text){n + 1, (size_t)(k - n - 1)}, 10, &columns) ||
        !parse_digits((Text){k + 1, (size_t)(word.start + word.length - k - 1)}, 10, &depth) ||
        (rows | columns | depth) > UINT16_MAX)
        return;
    in->m = (uint16_t)rows;
    in->n = (uint16_t)columns;
    in->k = (uint16_t)depth;
}

static void note_word(Reader *r, Instruction *in, Text word)
{
    if (!in->type[1])
        in->type[in->type[0] != NO_TYPE] = (uint8_t)type_named(word);
    note_shape(in, word);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (text_is(word, words[i].text)) {
            require(r, word, words[i].sm, words[i].version);
            in->mod[words[i].modifier] = words[i].value;
        }
    }
}

static Opcode decode(Reader *r, Text text)
{
    const Form *form = find_form(r, text);
    require(r, text, form->sm, form->version);
    if (form->traits & ONLY_SM_90A && (r->target_sm != 90 || r->target_suffix != 'a'))
        refuse(r, "%.*s needs .target sm_90a", QUOTE(text));
    if (form->traits & ONLY_SUFFIXED && !r->target_suffix)
        refuse(r, "%.*s needs a target such as sm_90a", QUOTE(text));
    Instruction in = {.run = form->run, .mod[MOD_COUNT] = 1, .outlives = form->traits & OUTLIVES};
    for (const char *at = text.start, *end = at + text.length; at < end;) {
        const char *dot = memchr(at, '.', (size_t)(end - at));
        Text word = {at, (size_t)((dot ? dot : end) - at)};
        note_word(r, &in, word);
        at += word.length + 1;
    }
    return (Opcode){form, in};
}

const Opcode *decode_opcode(Reader *r, Text text)
{
    const Name *known = names_find(&r->opcode_names, text, 0, false);
    if (!known) {
        Opcode opcode = decode(r, text);
        known = names_add(&r->trap, &r->opcode_names,
                          (Name){text, .value = (uint32_t)r->opcodes.count});
        *PUSH(&r->trap, r->opcodes) = opcode;
    }
    return &r->opcodes.items[known->value];
}
