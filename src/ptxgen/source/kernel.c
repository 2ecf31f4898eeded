/* A whole source file: limits, helpers, parameters and memory, around the body. */
#include "ptxgen/source/printer.h"

#include "base/util.h"

#include <stdlib.h>
#include <string.h>

enum { FOLDED_ROW = 32768, ARRAY_ALIGNMENT = 16 };

static bool is_buffer(const struct param *param)
{
    return param->kind != PARAM_VALUE;
}

static ptx_type cell_for(const struct printer *p, ptx_type element)
{
    if (p->language->has_pointers)
        return stored_type(element);
    return in_set(element, WORDS | SINGLES) ? element : PTX_U32;
}

static void declare_roots(struct printer *p)
{
    for (int i = 0; i < p->b->param_count; i++) {
        const struct param *param = &p->b->params[i];
        bool reads = param->kind == PARAM_INPUT;
        if (param->kind == PARAM_TENSOR_MAP)
            refuse(p, "a tensor map");
        else if (!is_buffer(param) && ptx_type_size(param->type) < 4)
            refuse(p, format(p, "a parameter of %s", TYPE_TEXT(param->type)));
        type_name(p, param->type);
        p->has_scalars |= !is_buffer(param);
        p->buffers[i] = (struct root){format(p, "%s_%s", reads ? "in" : "out", param->name),
                                      cell_for(p, param->type), .is_read_only = reads};
    }
    for (int i = 0; i < p->b->array_count; i++) {
        const struct shared_array *array = &p->b->arrays[i];
        const char *name = array->bytes ? format(p, "shared_%s", array->name) : "smem";
        p->arrays[i] = (struct root){name, cell_for(p, PTX_U8), .is_shared = true};
    }
}

static int64_t array_bytes(const struct printer *p, const struct shared_array *array)
{
    return round_up(array->bytes ? array->bytes : max64(p->launch.shared_bytes, 1),
                    ARRAY_ALIGNMENT);
}

static void check_limit(struct printer *p, const char *what, int64_t count, int64_t limit)
{
    if (count > limit)
        ptx_fail(p->b, "the kernel has %lld %s, and %s allows %lld", (long long)count, what,
                 p->facts->name, (long long)limit);
}

static uint32_t count_threads(const ptx_launch *launch)
{
    return launch->block[0] * launch->block[1] * launch->block[2];
}

static void check_limits(struct printer *p)
{
    enum { DEEPEST_BLOCK = 64 };
    int64_t shared = 0, buffers = 0;
    for (int i = 0; i < p->b->array_count; i++)
        shared += array_bytes(p, &p->b->arrays[i]);
    for (int i = 0; i < p->b->param_count; i++)
        buffers += is_buffer(&p->b->params[i]);
    check_limit(p, "bytes of shared memory", shared, p->facts->shared_bytes);
    check_limit(p, "buffers", buffers, p->facts->buffers);
    for (int axis = 0; axis < 3; axis++) {
        if (!p->launch.block[axis])
            ptx_fail(p->b, "the launch's block has no threads");
        check_limit(p, "threads along an axis", p->launch.block[axis],
                    axis == 2 ? DEEPEST_BLOCK : p->facts->threads);
        check_limit(p, "blocks along an axis", p->launch.grid[axis], p->facts->blocks);
    }
    check_limit(p, "threads in a block", count_threads(&p->launch), p->facts->threads);
    if (p->launch.cluster > 1)
        refuse(p, "a cluster");
}

static void fold_grid(struct printer *p)
{
    uint32_t *grid = p->launch.grid;
    if (grid[0] <= p->facts->blocks || grid[1] != 1 || grid[2] != 1)
        return;
    p->folded_blocks = grid[0];
    grid[1] = (uint32_t)ceil_div(grid[0], FOLDED_ROW);
    grid[0] = (uint32_t)ceil_div(grid[0], grid[1]);
}

/* ---- The text before the body ---- */

static const char *cell_name(struct printer *p, const struct root *root)
{
    return root->is_atomic ? "atomic<u32>" : p->language->types[root->cell];
}

/* Gives every declaration a line, after `before` and with `between` ahead of all but the first. */
struct list {
    struct text *text;
    const char *before, *between;
    int count;
};

static void add_item(struct list *list, const char *item)
{
    text_add(list->text, "%s%s%s", list->count++ ? list->between : "", list->before, item);
}

static const char *scalar_declaration(struct printer *p, const struct param *param)
{
    return fill(p, p->language->scalar, type_name(p, param->type),
                WITH(format(p, "arg_%s", param->name)));
}

static void list_parameters(struct printer *p, struct list *list)
{
    const struct language *language = p->language;
    for (int i = 0; i < p->b->param_count; i++) {
        const struct root *root = &p->buffers[i];
        if (is_buffer(&p->b->params[i]))
            add_item(list,
                     fill(p, root->is_read_only ? language->input : language->output,
                          cell_name(p, root), WITH(root->name, format(p, "%d", list->count))));
        else if (!language->block)
            add_item(list, scalar_declaration(p, &p->b->params[i]));
    }
    if (language->block && p->has_scalars)
        add_item(list,
                 fill(p, language->block, "Scalars", WITH("given", format(p, "%d", list->count))));
}

static void print_scalars(struct printer *p, struct text *out)
{
    text_add(out, "struct Scalars {\n");
    for (int i = 0; i < p->b->param_count; i++)
        if (!is_buffer(&p->b->params[i]))
            text_add(out, "    %s\n", scalar_declaration(p, &p->b->params[i]));
    text_add(out, "}%s\n\n", p->language->has_pointers ? ";" : "");
}

static void print_arrays(struct printer *p, struct text *out, const char *indent)
{
    for (int i = 0; i < p->b->array_count; i++) {
        const struct root *root = &p->arrays[i];
        bool at_launch = !p->b->arrays[i].bytes && p->language->dynamic_array;
        int64_t cells = array_bytes(p, &p->b->arrays[i]) / ptx_type_size(root->cell);
        text_add(out, "%s%s\n", indent,
                 fill(p, at_launch ? p->language->dynamic_array : p->language->array,
                      cell_name(p, root), WITH(root->name, format(p, "%d", (int)cells))));
    }
}

static void print_entry(struct printer *p, struct text *out)
{
    const uint32_t *block = p->launch.block;
    const char *sizes[] = {
        format(p, "%s_%s", p->b->name, p->facts->name),
        format(p, "%u", count_threads(&p->launch)),
        format(p, "%u, %u, %u", block[0], block[1], block[2]),
        p->b->min_blocks ? format(p, ", %d", p->b->min_blocks) : "",
    };
    struct list parameters = {out, "\n    ", ","};
    text_add(out, "%s", fill(p, p->language->entry, NULL, sizes));
    if (p->language->has_pointers)
        list_parameters(p, &parameters);
    if (p->language->built_ins)
        add_item(&parameters, p->language->built_ins);
    text_add(out, ")\n{\n");
}

static const char *built_in(struct printer *p, enum position position, int axis)
{
    return fill(p, p->language->positions[position], NULL,
                WITH(format(p, "%c", 'x' + axis), format(p, "%d", axis)));
}

/* The body sees a folded grid as the one row that it was. */
static const char *position_text(struct printer *p, enum position position, int axis)
{
    if (position == THREAD || !p->folded_blocks)
        return built_in(p, position, axis);
    if (position == BLOCKS)
        return format(p, "%uu", axis ? 1 : p->folded_blocks);
    return axis ? "0u"
                : format(p, "%s * %uu + %s", built_in(p, BLOCK, 1), p->launch.grid[0],
                         built_in(p, BLOCK, 0));
}

static void print_position(struct printer *p, struct text *out, enum position position, int axis)
{
    const char *parts[] = {position_name(p, position, axis), position_text(p, position, axis)};
    text_add(out, "    %s;\n", fill(p, p->language->constant, type_name(p, PTX_U32), parts));
}

static void print_positions(struct printer *p, struct text *out)
{
    p->reads_position[BLOCK][0] |= p->folded_blocks != 0;
    for (int position = 0; position < POSITIONS; position++)
        for (int axis = 0; axis < 3; axis++)
            if (p->reads_position[position][axis])
                print_position(p, out, position, axis);
    if (p->folded_blocks)
        text_add(out, "    if (%s >= %uu) { return; }\n", position_name(p, BLOCK, 0),
                 p->folded_blocks);
}

/* A layout that WebGPU derives from the text has only the bindings that are mentioned. */
static void mention_unused(struct printer *p, struct text *out)
{
    for (int i = 0; i < p->b->param_count; i++)
        if (is_buffer(&p->b->params[i]) && !p->buffers[i].is_used)
            text_add(out, "    _ = arrayLength(&%s);\n", p->buffers[i].name);
    if (p->has_scalars && !p->reads_scalars)
        text_add(out, "    _ = given;\n");
}

static void print_kernel(struct printer *p, struct text *out)
{
    if (p->language->block && p->has_scalars)
        print_scalars(p, out);
    if (p->language->has_pointers) {
        print_entry(p, out);
        print_arrays(p, out, "    ");
    } else {
        list_parameters(p, &(struct list){out, "", "\n"});
        text_add(out, "\n");
        print_arrays(p, out, "");
        text_add(out, "\n");
        print_entry(p, out);
        mention_unused(p, out);
    }
    print_positions(p, out);
    text_append(out, p->body.chars, p->body.length);
    text_add(out, "}\n");
}

/* Puts the helpers that `text` calls ahead of it. */
static const char *with_helpers(struct printer *p, const struct helper *helper, const char *text)
{
    if (!helper->name)
        return text;
    text = with_helpers(p, helper + 1, text);
    if (!strstr(text, format(p, "%s(", helper->name)))
        return text;
    const char *operands[] = {p->language->function, reinterpret(p, "x", PTX_F32, PTX_U32)};
    return format(p, "%s\n%s", fill(p, helper->text, NULL, operands), text);
}

static void print_file(struct printer *p)
{
    struct text kernel = {0};
    print_kernel(p, &kernel);
    if (kernel.failed || p->body.failed)
        fail_no_memory(p->b);
    const char *text = with_helpers(p, p->language->helpers, kernel.failed ? "" : kernel.chars);
    if (p->language->has_pointers)
        text = with_helpers(p, c_helpers, text);
    text_add(&p->b->output, "// Generated by ptxgen\n%s%s", p->language->prelude, text);
    free(kernel.chars);
}

void print_source(ptx_builder *b, ptx_language language, ptx_launch *launch)
{
    struct printer p = {b, language_of(language), language_facts(language), *launch};
    uint32_t *order = schedule(b, &p.count);
    p.order = order;
    p.notes = calloc(b->node_count + 1, sizeof *p.notes);
    b->section = NULL;
    if (b->name[0] == '_')
        refuse(&p, "a kernel whose name starts with an underscore");
    fold_grid(&p);
    check_limits(&p);
    declare_roots(&p);
    if (order && p.notes && is_usable(b)) {
        survey(&p);
        print_statements(&p);
        print_file(&p);
    }
    if (!order || !p.notes || b->output.failed)
        fail_no_memory(b);
    *launch = p.launch;
    free(order);
    free(p.notes);
    free(p.body.chars);
}
