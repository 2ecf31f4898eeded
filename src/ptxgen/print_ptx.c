/* Prints a finished graph as PTX, indented by its blocks. */
#include "base/types.h"
#include "ptxgen/print.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A node being printed. */
struct statement {
    const struct node *node;
    const ptx_val *args;
    ptx_val result;
};

/* "mnemonic.suffix result, operands;" */
static void print_instruction(struct printer *p, const struct statement *s, const char *mnemonic,
                              const char *suffix)
{
    struct operand operands[3] = {0};
    for (uint32_t i = 0; i < s->node->arg_count; i++)
        operands[i] = word_operand(p, s->args[i], 0);
    line(p, "%s.%s %s, %s%s%s%s%s;", mnemonic, suffix, bits_operand(p, s->result, 0).text,
         operands[0].text, *operands[1].text ? ", " : "", operands[1].text,
         *operands[2].text ? ", " : "", operands[2].text);
}

static void print_arithmetic(struct printer *p, const struct statement *s)
{
    const struct op_info *info = &op_table[s->node->op];
    ptx_type type = s->args[0].type;
    print_instruction(p, s, in_set(type, FLOATS) ? info->floating : info->integer,
                      info->flags & BITWISE ? bits_suffix(type) : TYPE_TEXT(type));
}

static void print_convert(struct printer *p, const struct statement *s)
{
    ptx_type from = s->args[0].type, to = s->result.type;
    bool widens = in_set(from, FLOATS) && ptx_type_size(ptx_scalar(to)) > ptx_type_size(from);
    const char *rounding = s->node->detail        ? ".rna"
                           : in_set(to, FLOATS)   ? (widens ? "" : ".rn")
                           : in_set(from, FLOATS) ? ".rzi"
                                                  : "";
    char mnemonic[32];
    snprintf(mnemonic, sizeof mnemonic, "cvt%s.%s", rounding,
             s->node->detail ? "tf32" : TYPE_TEXT(to));
    print_instruction(p, s, mnemonic, TYPE_TEXT(from));
}

static void print_move(struct printer *p, ptx_val to, ptx_val from)
{
    for (int i = 0; i < word_count(to.type); i++)
        line(p, "mov.%s %s, %s;", bits_suffix(to.type), bits_operand(p, to, i).text,
             bits_operand(p, from, i).text);
}

static void print_named(struct printer *p, ptx_val to, const char *prefix, const char *name)
{
    line(p, "mov.u32 %s, %s%s;", bits_operand(p, to, 0).text, prefix, name);
}

static void print_select(struct printer *p, const struct statement *s)
{
    for (int i = 0; i < word_count(s->result.type); i++)
        line(p, "selp.%s %s, %s, %s, %s;", bits_suffix(s->result.type),
             bits_operand(p, s->result, i).text, bits_operand(p, s->args[1], i).text,
             bits_operand(p, s->args[2], i).text, bits_operand(p, s->args[0], 0).text);
}

static void print_part(struct printer *p, const struct statement *s)
{
    struct operand halves[2], whole = word_operand(p, s->args[0], 0);
    halves[s->node->detail] = bits_operand(p, s->result, 0);
    halves[!s->node->detail] = scratch_register(p, s->result.type);
    line(p, "mov.%s {%s, %s}, %s;", bits_suffix(s->args[0].type), halves[0].text, halves[1].text,
         whole.text);
}

static void print_pair(struct printer *p, const struct statement *s)
{
    line(p, "mov.%s %s, {%s, %s};", bits_suffix(s->result.type), bits_operand(p, s->result, 0).text,
         bits_operand(p, s->args[0], 0).text, bits_operand(p, s->args[1], 0).text);
}

static const char *param_type(const struct param *param)
{
    if (param->kind != PARAM_VALUE)
        return "u64";
    return in_set(param->type, HALVES) ? "b16" : ptx_type_name(param->type);
}

static void print_param(struct printer *p, const struct statement *s)
{
    const struct param *param = &p->b->params[s->node->detail];
    struct operand to = bits_operand(p, s->result, 0);
    if (param->kind == PARAM_TENSOR_MAP)
        line(p, "mov.u64 %s, %s;", to.text, param->name);
    else
        line(p, "ld.param.%s %s, [%s];", param_type(param), to.text, param->name);
    if (param->kind != PARAM_VALUE)
        line(p, "cvta.%s.u64 %s, %s;", param->kind == PARAM_TENSOR_MAP ? "param" : "to.global",
             to.text, to.text);
}

static void print_at(struct printer *p, const struct statement *s)
{
    ptx_val base = s->args[0], index = s->args[1];
    line(p, "mad.%s.%s %s, %s, %d, %s;",
         ptx_type_size(index.type) < ptx_type_size(base.type) ? "wide" : "lo",
         ptx_type_name(index.type), bits_operand(p, s->result, 0).text,
         bits_operand(p, index, 0).text, (int)s->node->detail, bits_operand(p, base, 0).text);
}

/* "@%p1 ", or nothing for a condition that always holds. */
static struct operand guard(const struct printer *p, ptx_val condition, const char *negation)
{
    struct operand out = {""};
    if (!is_immediate(condition))
        snprintf(out.text, sizeof out.text, "@%s%.20s ", negation,
                 bits_operand(p, condition, 0).text);
    return out;
}

static const char *space_of(ptx_val address)
{
    return address.type == PTX_U32 ? "shared" : "global";
}

static void print_load(struct printer *p, const struct statement *s)
{
    bool guarded = s->node->arg_count > 1;
    if (guarded)
        print_move(p, s->result, s->args[2]);
    struct operand to = value_operand(p, s->result);
    line(p, "%sld.%s%s%s %s, [%s+%d];", guard(p, guarded ? s->args[1] : ptx_bool(true), "").text,
         space_of(s->args[0]), is_read_only(p->b, s->args[0]) ? ".nc" : "",
         access_suffix(s->result.type).text, to.text, bits_operand(p, s->args[0], 0).text,
         (int)s->node->detail);
}

static void print_store(struct printer *p, const struct statement *s)
{
    struct operand value = value_operand(p, s->args[2]);
    line(p, "%sst.%s%s [%s+%d], %s;", guard(p, s->args[1], "").text, space_of(s->args[0]),
         access_suffix(s->args[2].type).text, bits_operand(p, s->args[0], 0).text,
         (int)s->node->detail, value.text);
}

static void open_loop(struct printer *p, int block)
{
    line(p, "$top%d:", block);
    p->indent++;
    line(p, ".pragma \"nounroll\";");
}

static void close_block(struct printer *p, int block)
{
    p->indent--;
    line(p, "$end%d:", block);
}

/* The test stands before the loop and at its foot, so that a turn costs one branch. */
static void print_for(struct printer *p, const struct statement *s, int block)
{
    print_move(p, s->result, s->args[0]);
    if (!same_value(s->args[1], ptx_bool(true)))
        line(p, "%sbra $end%d;", guard(p, s->args[1], "!").text, block);
    open_loop(p, block);
}

static void print_end_for(struct printer *p, const struct statement *s, int block)
{
    const char *type = ptx_type_name(s->args[0].type);
    struct operand index = bits_operand(p, s->args[0], 0), again = scratch_register(p, PTX_PRED);
    line(p, "add.%s %s, %s, %s;", type, index.text, index.text,
         bits_operand(p, s->args[2], 0).text);
    line(p, "setp.lt.%s %s, %s, %s;", type, again.text, index.text,
         bits_operand(p, s->args[1], 0).text);
    line(p, "@%s bra $top%d;", again.text, block);
    close_block(p, block);
}

static void print_control(struct printer *p, const struct statement *s)
{
    int block = (int)s->node->detail;
    switch (s->node->op) {
    case OP_IF:
        line(p, "%sbra $end%d;", guard(p, s->args[0], "!").text, block);
        p->indent++;
        break;
    case OP_ELSE:
        line(p, "bra $end%d;", block);
        close_block(p, (int)s->args[0].bits);
        p->indent++;
        break;
    case OP_END_LOOP:
        line(p, "bra $top%d;", block);
        close_block(p, block);
        break;
        /* clang-format off */
    case OP_END_IF:   close_block(p, block); break;
    case OP_FOR:      print_for(p, s, block); break;
    case OP_END_FOR:  print_end_for(p, s, block); break;
    case OP_LOOP:     open_loop(p, block); break;
    case OP_BREAK_IF: line(p, "%sbra $end%d;", guard(p, s->args[0], "").text, block); break;
    default:          line(p, "%sret;", guard(p, s->args[0], "").text); break;
        /* clang-format on */
    }
}

/* Appends one line of a node's text with its operands filled in, and gives the next line. */
static const char *expand_line(struct printer *p, const struct statement *s, const char *c,
                               struct text *out)
{
    int results = s->result.type != PTX_NO_TYPE;
    text_append(out, "", 0);
    while (*c && *c != '\n') {
        if (c[0] == '$' && c[1] >= '0' && c[1] <= '9') {
            char *end;
            long n = strtol(c + 1, &end, 10);
            text_add(out, "%s",
                     value_operand(p, n < results ? s->result : s->args[n - results]).text);
            c = end;
        } else {
            text_append(out, c++, 1);
        }
    }
    return *c ? c + 1 : c;
}

static void print_text(struct printer *p, const struct statement *s)
{
    bool scoped = strchr(s->node->text, '\n') != NULL;
    struct text expanded = {0};
    if (scoped)
        line(p, "{");
    p->indent += scoped;
    for (const char *c = s->node->text; *c && !expanded.failed; expanded.length = 0) {
        c = expand_line(p, s, c, &expanded);
        line(p, "%s", expanded.failed ? "" : expanded.chars);
    }
    p->indent -= scoped;
    if (scoped)
        line(p, "}");
    p->body.failed |= expanded.failed;
    free(expanded.chars);
}

static void print_node(struct printer *p, uint32_t index)
{
    const struct node *node = &p->b->nodes[index];
    struct statement s = {node, args_of(p->b, node), {index, p->b->owner, node->type}};
    if (node->op == OP_CAST || node->op == OP_WORD || node->op == OP_JOIN)
        return;
    if (node->type)
        allocate_registers(p, s.result);
    /* clang-format off */
    switch (node->op) {
    case OP_SELECT:  print_select(p, &s); break;
    case OP_CONVERT: print_convert(p, &s); break;
    case OP_PART:    print_part(p, &s); break;
    case OP_PAIR:    print_pair(p, &s); break;
    case OP_PARAM:   print_param(p, &s); break;
    case OP_AT:      print_at(p, &s); break;
    case OP_LOAD:    print_load(p, &s); break;
    case OP_STORE:   print_store(p, &s); break;
    case OP_VAR:
    case OP_GET:     print_move(p, s.result, s.args[0]); break;
    case OP_SET:     print_move(p, s.args[0], s.args[1]); break;
    case OP_SPECIAL: print_named(p, s.result, "%", node->text); break;
    case OP_SHARED:  print_named(p, s.result, "", node->text); break;
    case OP_BARRIER: line(p, "bar.sync 0;"); break;
    case OP_COMMENT: text_add(&p->body, "\n"); line(p, "// %s", node->text); break;
    default: (op_table[node->op].function ? print_arithmetic
              : node->text                ? print_text : print_control)(p, &s); break;
    }
    /* clang-format on */
}

static void print_head(const ptx_builder *b, struct text *out)
{
    text_add(out, "// Generated by ptxgen\n.version %d.%d\n.target sm_%d%s\n.address_size 64\n\n",
             b->ptx_version / 10, b->ptx_version % 10, architecture_for(b->sm)->sm,
             b->arch_specific ? "a" : "");
    for (int i = 0; i < b->array_count; i++)
        if (!b->arrays[i].bytes)
            text_add(out, ".extern .shared .align 1024 .b8 %s[];\n\n", b->arrays[i].name);
    text_add(out, ".visible .entry %s(", b->name);
    for (int i = 0; i < b->param_count; i++) {
        const struct param *param = &b->params[i];
        bool map = param->kind == PARAM_TENSOR_MAP;
        text_add(out, "%s\n    .param .%s %s%s", i ? "," : "",
                 map ? "align 64 .b8" : param_type(param), param->name, map ? "[128]" : "");
    }
    text_add(out, "\n)\n");
    if (b->max_threads)
        text_add(out, ".maxntid %d, 1, 1\n.minnctapersm %d\n", b->max_threads, b->min_blocks);
    text_add(out, "{\n");
    for (int i = 0; i < b->array_count; i++)
        if (b->arrays[i].bytes)
            text_add(out, "    .shared .align 16 .b8 %s[%d];\n", b->arrays[i].name,
                     b->arrays[i].bytes);
}

void print_ptx(ptx_builder *b)
{
    uint32_t count = 0, *order = schedule(b, &count);
    struct printer p = {.b = b, .indent = 1};
    p.first_register = calloc(b->node_count + 1, sizeof *p.first_register);
    bool ready = order && p.first_register;
    for (uint32_t i = 0; ready && i < count; i++)
        print_node(&p, order[i]);
    line(&p, "ret;\n}");

    print_head(b, &b->output);
    declare_registers(&p, &b->output);
    text_add(&b->output, "\n");
    text_append(&b->output, p.body.chars, p.body.length);
    if (!ready || p.body.failed || b->output.failed)
        fail_no_memory(b);
    free(order);
    free(p.first_register);
    free(p.body.chars);
}
