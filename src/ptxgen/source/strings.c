/* Templates, lines and names. */
#include "ptxgen/source/printer.h"

#include <stdlib.h>
#include <string.h>

/* The marks of a template, from the tightest binding to the loosest. */
static const char marks[] = ".*+<&?";

static const char *keep(struct printer *p, struct text *text)
{
    if (text->failed)
        fail_no_memory(p->b);
    const char *kept = text->chars && is_usable(p->b) ? keep_string(p->b, text->chars) : NULL;
    free(text->chars);
    return kept ? kept : "";
}

const char *format(struct printer *p, const char *format, ...)
{
    struct text text = {0};
    va_list args;
    va_start(args, format);
    text_add_list(&text, format, args);
    va_end(args);
    return keep(p, &text);
}

static char mark_of_operator(const char *token, size_t length)
{
    if (length == 1)
        return strchr("*/%", *token)  ? '*'
               : strchr("+-", *token) ? '+'
               : strchr("<>", *token) ? '<'
                                      : '?';
    return token[1] == '=' ? '<' : *token == '&' ? '&' : '?';
}

/* The mark of the loosest operator outside all brackets. A sign binds as a product does. */
static const char *looseness(const char *text)
{
    const char *loosest = marks + (*text == '-');
    for (int depth = 0; *text; text++) {
        depth += (*text == '(' || *text == '[') - (*text == ')' || *text == ']');
        if (depth || *text != ' ')
            continue;
        size_t length = strcspn(text + 1, " ");
        const char *mark = strchr(marks, mark_of_operator(text + 1, length));
        loosest = mark > loosest ? mark : loosest;
        text += length + (text[length + 1] != '\0');
    }
    return loosest;
}

const char *fill(struct printer *p, const char *template, const char *type,
                 const char *const *operands)
{
    struct text text = {0};
    for (const char *c = template; *c; c++) {
        if (*c != '$') {
            text_append(&text, c, 1);
            continue;
        }
        const char *allowed = strchr(marks, *++c);
        c += allowed != NULL;
        const char *operand = *c == 'T' ? type : operands[*c - '0'];
        text_add(&text, allowed && looseness(operand) > allowed ? "(%s)" : "%s", operand);
    }
    return keep(p, &text);
}

void statement(struct printer *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_add_line(&p->body, p->indent, format, args);
    va_end(args);
}

void open_block(struct printer *p, const char *head)
{
    statement(p, "%s {", head);
    p->indent++;
}

void close_block(struct printer *p)
{
    p->indent--;
    statement(p, "}");
}

const char *new_name(struct printer *p, char letter)
{
    return format(p, "%c%u", letter, p->names[(int)letter]++);
}

const char *name_value(struct printer *p, char letter, ptx_type type, const char *text)
{
    const char *name = new_name(p, letter);
    statement(p, "%s;", fill(p, p->language->constant, type_name(p, type), WITH(name, text)));
    return name;
}

const char *name_variable(struct printer *p, char letter, ptx_type type, const char *initial)
{
    const char *name = new_name(p, letter);
    statement(p, "%s;", fill(p, p->language->variable, type_name(p, type), WITH(name, initial)));
    return name;
}

const char *refuse(struct printer *p, const char *what)
{
    ptx_fail(p->b, "%s cannot be exported as %s", what, p->facts->name);
    return "";
}
