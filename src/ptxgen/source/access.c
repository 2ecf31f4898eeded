/* Loads and stores. With pointers, an access of another type than its root's is a cast. Without,
 * memory is an array of words: a vector takes several, and a narrow value some bits of one. */
#include "ptxgen/source/printer.h"

#include "base/util.h"

#include <stdlib.h>

enum { WORD_BYTES = 4 };

/* An offset from a root, in units of at most one cell. */
struct place {
    const struct root *root;
    struct offset offset;
    int64_t more;
};

static const char *in_units(struct printer *p, struct offset offset, ptx_type type, int unit)
{
    const char *text = offset.text;
    if (offset.type != type)
        text = spell(p, ptx_type_size(offset.type) == ptx_type_size(type) ? OP_CAST : OP_CONVERT,
                     offset.type, type, WITH(text));
    if (offset.unit == unit)
        return text;
    return fill(p, "$*0 * $1", NULL, WITH(text, format(p, "%d", offset.unit / unit)));
}

static const struct note *address_of(struct printer *p, const struct node *node, int index)
{
    return &p->notes[operand_of(p, node, index).bits];
}

void find_offset(struct printer *p, const struct node *node)
{
    struct note *note = note_of(p, node);
    if (node->op != OP_AT) {
        note->offset = (struct offset){NULL, PTX_S32, ptx_type_size(note->root->cell)};
        return;
    }
    struct offset base = address_of(p, node, 0)->offset, *sum = &note->offset;
    ptx_val index = operand_of(p, node, 1);
    bool is_long = base.type == PTX_S64 || ptx_type_size(index.type) == 8;
    sum->type = is_long && p->facts->has_long_integers ? PTX_S64 : PTX_S32;
    sum->unit = (int)min64(base.unit, node->detail);
    sum->text = in_units(p, (struct offset){value_text(p, index), index.type, (int)node->detail},
                         sum->type, sum->unit);
    if (base.text)
        sum->text = spell(p, OP_ADD, sum->type, sum->type,
                          WITH(in_units(p, base, sum->type, sum->unit), sum->text));
    if (!note->is_inline)
        sum->text = name_value(p, 'a', sum->type, sum->text);
}

static struct place place_of(struct printer *p, const struct note *address, int64_t displacement)
{
    struct offset offset = address->offset;
    int unit = (int)lowest_bit(offset.unit | displacement);
    if (offset.text)
        offset.text = in_units(p, offset, offset.type, unit);
    offset.unit = unit;
    return (struct place){address->root, offset, displacement / unit};
}

static const char *index_text(struct printer *p, struct place at)
{
    const char *more = format(p, "%lld", llabs(at.more));
    if (!at.offset.text)
        return format(p, "%lld", (long long)at.more);
    if (!at.more)
        return at.offset.text;
    return fill(p, at.more < 0 ? "$+0 - $1" : "$+0 + $1", NULL, WITH(at.offset.text, more));
}

/* ---- With pointers ---- */

static const char *cast_to(struct printer *p, const struct root *root, const char *type)
{
    return format(p, "(%s%s%s *)", root->is_read_only ? "const " : "",
                  root->is_shared ? p->language->shared_space : p->language->global_space, type);
}

static bool counts_cells(struct place at)
{
    return at.offset.unit == ptx_type_size(at.root->cell);
}

static const char *cell_text(struct printer *p, struct place at)
{
    if (counts_cells(at))
        return format(p, "%s[%s]", at.root->name, index_text(p, at));
    struct offset index = {index_text(p, at), at.offset.type, at.offset.unit};
    return format(p, "(%s%s)[%s]", cast_to(p, at.root, p->language->types[PTX_U8]), at.root->name,
                  in_units(p, index, index.type, 1));
}

const char *pointer_text(struct printer *p, const struct node *node, int index)
{
    int64_t displacement = const_value(operand_of(p, node, index + 1));
    return format(p, "&%s", cell_text(p, place_of(p, address_of(p, node, index), displacement)));
}

static const char *object_text(struct printer *p, struct place at, ptx_type type)
{
    const char *name = type_name(p, type), *cell = cell_text(p, at);
    if (counts_cells(at) && word_count(type) == 1 && stored_type(type) == at.root->cell)
        return cell;
    if (ptx_type_size(type) < WORD_BYTES)
        name = p->language->types[stored_type(type)];
    return format(p, "*%s&%s", cast_to(p, at.root, name), cell);
}

/* ---- Without ---- */

/* Gives the index a name, as it is about to be used several times. */
static struct place named(struct printer *p, struct place at)
{
    at.offset.text = name_value(p, 'a', at.offset.type, index_text(p, at));
    at.more = 0;
    return at;
}

static struct place in_words(struct printer *p, struct place at)
{
    if (counts_cells(at))
        return at;
    const char *shift = format(p, "%du", floor_log2((uint64_t)(WORD_BYTES / at.offset.unit)));
    at.offset.text = fill(p, "$.0 >> $1", NULL, WITH(index_text(p, at), shift));
    return (struct place){at.root, {at.offset.text, at.offset.type, WORD_BYTES}};
}

static struct place first_word(struct printer *p, struct place at, ptx_type type)
{
    if (ptx_type_size(ptx_scalar(type)) > WORD_BYTES)
        refuse(p, format(p, "%s in memory", TYPE_TEXT(ptx_scalar(type))));
    at = in_words(p, at);
    return word_count(type) > 1 && at.offset.text && !is_identifier(at.offset.text) ? named(p, at)
                                                                                    : at;
}

static const char *first_bit(struct printer *p, struct place at)
{
    return format(p, "u32(%s & %d) * %du", at.offset.text, WORD_BYTES / at.offset.unit - 1,
                  8 * at.offset.unit);
}

static const char *read_cell(struct printer *p, struct place at)
{
    return fill(p, at.root->is_atomic ? "atomicLoad(&$0)" : "$0", NULL, WITH(cell_text(p, at)));
}

static const char *read_words(struct printer *p, struct place at, ptx_type type)
{
    if (ptx_type_size(type) < WORD_BYTES) {
        at = named(p, at);
        const char *word = reinterpret(p, read_cell(p, in_words(p, at)), at.root->cell, PTX_U32);
        return format(p, "extractBits(%s, %s, %du)", word, first_bit(p, at),
                      8 * ptx_type_size(type));
    }
    const char *words[MAX_WORDS] = {""};
    at = first_word(p, at, type);
    for (int i = 0; i < word_count(type); i++, at.more++)
        words[i] = reinterpret(p, read_cell(p, at), at.root->cell, type);
    return vector_text(p, type, words);
}

/* Neighbouring threads may be storing the rest of the word. */
static void write_bits(struct printer *p, struct place at, ptx_val value)
{
    at = named(p, at);
    const char *cell = cell_text(p, in_words(p, at)), *bit = first_bit(p, at);
    statement(p, "atomicAnd(&%s, ~(%#xu << (%s)));", cell,
              (1U << 8 * ptx_type_size(value.type)) - 1, bit);
    statement(p, "atomicOr(&%s, %s);", cell,
              fill(p, "$.0 << $.1", NULL, WITH(value_text(p, value), bit)));
}

static void write_words(struct printer *p, struct place at, ptx_val value)
{
    at = first_word(p, at, value.type);
    for (int i = 0; i < word_count(value.type); i++, at.more++) {
        const char *word = reinterpret(p, word_text(p, value, i), value.type, at.root->cell);
        statement(p, at.root->is_atomic ? "atomicStore(&%s, %s);" : "%s = %s;", cell_text(p, at),
                  word);
    }
}

/* ---- Statements ---- */

/* A narrow access to words counts in units of its own size, or less. */
static struct place place_for(struct printer *p, const struct node *node, ptx_type type)
{
    struct place at = place_of(p, address_of(p, node, 0), node->detail);
    int size = ptx_type_size(type);
    if (p->language->has_pointers || size >= at.offset.unit)
        return at;
    struct offset index = {index_text(p, at), at.offset.type, at.offset.unit};
    return (struct place){at.root, {in_units(p, index, index.type, size), index.type, size}};
}

static void open_guard(struct printer *p, ptx_val condition)
{
    open_block(p, format(p, "if (%s)", value_text(p, condition)));
}

/* WGSL's select would load whatever the condition. */
void print_load(struct printer *p, const struct node *node)
{
    struct place at = place_for(p, node, node->type);
    struct note *note = note_of(p, node);
    bool is_guarded = node->arg_count > 1;
    const char *otherwise = is_guarded ? value_text(p, operand_of(p, node, 2)) : NULL;
    if (p->language->has_pointers) {
        const char *text = object_text(p, at, node->type);
        if (is_guarded)
            text = fill(p, "$&0 ? $1 : $+2", NULL,
                        WITH(value_text(p, operand_of(p, node, 1)), text, otherwise));
        note->text = name_value(p, 't', node->type, text);
    } else if (is_guarded) {
        note->text = name_variable(p, 't', node->type, otherwise);
        open_guard(p, operand_of(p, node, 1));
        statement(p, "%s = %s;", note->text, read_words(p, at, node->type));
        close_block(p);
    } else {
        note->text = name_value(p, 't', node->type, read_words(p, at, node->type));
    }
}

void print_store(struct printer *p, const struct node *node)
{
    ptx_val condition = operand_of(p, node, 1), value = operand_of(p, node, 2);
    struct place at = place_for(p, node, value.type);
    if (!is_immediate(condition))
        open_guard(p, condition);
    if (p->language->has_pointers) {
        const char *object = object_text(p, at, value.type);
        statement(p, "%s = %s;", object, value_text(p, value));
    } else {
        (ptx_type_size(value.type) < WORD_BYTES ? write_bits : write_words)(p, at, value);
    }
    if (!is_immediate(condition))
        close_block(p);
}
