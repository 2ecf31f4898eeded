/* The body of a kernel, a node at a time. */
#include "ptxgen/source/printer.h"

#include <string.h>

static void print_value(struct printer *p, const struct node *node)
{
    struct note *note = note_of(p, node);
    note->text = expression_of(p, node);
    if (!note->is_inline)
        note->text = name_value(p, node->type == PTX_PRED ? 'p' : 't', node->type, note->text);
}

static void print_variable(struct printer *p, const struct node *node)
{
    note_of(p, node)->text = name_variable(p, 'v', node->type, operand_text(p, node, 0));
}

static void print_set(struct printer *p, const struct node *node)
{
    statement(p, "%s = %s;", operand_text(p, node, 0), operand_text(p, node, 1));
}

static void open_loop(struct printer *p, const char *head)
{
    if (p->language->keep_rolled)
        statement(p, "%s", p->language->keep_rolled);
    open_block(p, format(p, "for (%s)", head));
}

static void print_for(struct printer *p, const struct node *node)
{
    const struct node *end = &p->b->nodes[note_of(p, node)->closer];
    const char *index = note_of(p, node)->text = new_name(p, 'i');
    const char *start = fill(p, p->language->variable, type_name(p, node->type),
                             WITH(index, operand_text(p, node, 0)));
    const char *test = spell(p, OP_LT, node->type, PTX_PRED, WITH(index, operand_text(p, end, 1)));
    open_loop(p, format(p, "%s; %s; %s += %s", start, test, index, operand_text(p, end, 2)));
}

static void print_exit(struct printer *p, const struct node *node, const char *keyword)
{
    statement(p, "if (%s) { %s; }", operand_text(p, node, 0), keyword);
}

static void print_barrier(struct printer *p, const struct node *node)
{
    if (note_of(p, node)->is_divergent)
        refuse(p, "a barrier that some threads of a block may not reach");
    statement(p, "%s",
              fill(p, p->language->barrier, NULL,
                   WITH(p->shares_global ? p->language->global_fence : "")));
}

/* The closing dashes keep a title's last backslash from joining the next line to the comment. */
static void print_comment(struct printer *p, const struct node *node)
{
    text_add(&p->body, "\n");
    statement(p, "// -- %s --", p->b->section = node->text);
}

/* ---- PTX text ---- */

static const char *constraint_of(ptx_type type)
{
    if (word_count(type) > 1 || ptx_type_size(type) < 4)
        return NULL;
    return type == PTX_F32 ? "f" : type == PTX_F64 ? "d" : ptx_type_size(type) == 4 ? "r" : "l";
}

static bool suits_inline_ptx(const struct printer *p, const struct node *node)
{
    bool suits = p->language->is_nvidia && node->op == OP_TEXT_PURE &&
                 !strpbrk(node->text, "\n\"\\%?") && constraint_of(node->type);
    for (int i = 0; i < (int)node->arg_count; i++)
        suits &= constraint_of(operand_of(p, node, i).type) != NULL;
    return suits;
}

static void print_inline_ptx(struct printer *p, const struct node *node)
{
    const char *name = note_of(p, node)->text = new_name(p, 't'), *inputs = "";
    for (int i = 0; i < (int)node->arg_count; i++)
        inputs = format(p, "%s%s\"%s\"(%s)", inputs, i ? ", " : "",
                        constraint_of(operand_of(p, node, i).type), operand_text(p, node, i));
    char *text = keep_string(p->b, node->text);
    for (char *c = text; c && (c = strchr(c, '$'));)
        *c = '%';
    statement(p, "%s %s;", type_name(p, node->type), name);
    statement(p, "asm(\"%s\" : \"=%s\"(%s) : %s);", text ? text : "", constraint_of(node->type),
              name, inputs);
}

static void print_spelled(struct printer *p, const struct node *node, const char *template)
{
    const char *operands[4] = {0};
    for (int i = 0, count = 0; i < (int)node->arg_count; i += 1 + takes_address(node, i))
        operands[count++] =
            takes_address(node, i) ? pointer_text(p, node, i) : operand_text(p, node, i);
    statement(p, "%s", fill(p, template, NULL, operands));
}

/* Where warps are not known to have 32 threads, the whole block waits in a warp's place. */
static void print_text(struct printer *p, const struct node *node)
{
    const char *template = find_spelling(p->language, node->op, 0, 0);
    if (template)
        print_spelled(p, node, template);
    else if (node->op == OP_WARP_BARRIER)
        print_barrier(p, node);
    else if (suits_inline_ptx(p, node))
        print_inline_ptx(p, node);
    else
        refuse(p, format(p, "the instruction %.*s", (int)strcspn(node->text, " ;\n"), node->text));
}

static void print_node(struct printer *p, const struct node *node)
{
    /* clang-format off */
    switch (node->op) {
    case OP_LOAD:      print_load(p, node); break;
    case OP_STORE:     print_store(p, node); break;
    case OP_VAR:       print_variable(p, node); break;
    case OP_SET:       print_set(p, node); break;
    case OP_IF:        open_block(p, format(p, "if (%s)", operand_text(p, node, 0))); break;
    case OP_ELSE:      p->indent--; open_block(p, "} else"); break;
    case OP_FOR:       print_for(p, node); break;
    case OP_LOOP:      open_loop(p, ";;"); break;
    case OP_END_IF:
    case OP_END_FOR:
    case OP_END_LOOP:  close_block(p); break;
    case OP_BREAK_IF:  print_exit(p, node, "break"); break;
    case OP_RETURN_IF: print_exit(p, node, "return"); break;
    case OP_BARRIER:   print_barrier(p, node); break;
    case OP_COMMENT:   print_comment(p, node); break;
    default:
        (note_of(p, node)->root     ? find_offset
         : node->op >= OP_TEXT_PURE ? print_text : print_value)(p, node);
    }
    /* clang-format on */
}

void print_statements(struct printer *p)
{
    p->indent = 1;
    for (uint32_t position = 1; position <= p->count && is_usable(p->b); position++)
        if (is_printed(p, node_at(p, position)))
            print_node(p, node_at(p, position));
}
