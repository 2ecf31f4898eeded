/* The printer of C-like source.
 *
 * It surveys the scheduled graph, and then prints it in order. A value that is used once, close to
 * where it is computed, becomes part of its user's expression; any other gets a name. A pointer is
 * never a value: it is an offset into one parameter or array, which every language can express.
 *
 * A caller's names are printed behind a prefix, so that none is a keyword or a macro anywhere.
 * Strings live as long as the builder. After a failure they are empty, and never NULL.
 */
#ifndef PTXGEN_PTXGEN_SOURCE_PRINTER_H
#define PTXGEN_PTXGEN_SOURCE_PRINTER_H

#include "base/types.h"
#include "ptxgen/source/language.h"

/* A buffer or a shared array. */
struct root {
    const char *name;
    ptx_type cell; /* the type that it is declared with */
    bool is_shared, is_read_only, is_used;
    bool is_atomic; /* parts of a cell are stored, in a language that cannot point to them */
};

/* An offset of `unit` bytes each, of type s32 or s64. Without text, it is zero. */
struct offset {
    const char *text;
    ptx_type type;
    int unit;
};

/* What is known of a node. Positions count along the schedule, from 1. */
struct note {
    uint32_t position;
    uint32_t scope;       /* the position of the if, else or loop that it is in, or 0 */
    uint32_t closer;      /* of an if or a loop: the node that ends it */
    uint32_t uses, last;  /* how often it is used, and the last position that its text appears at */
    uint32_t next_set;    /* of a variable, as the survey walks backwards */
    int size;             /* of its expression, in operations */
    bool is_read;         /* of a variable; one that is only set is not printed */
    bool is_far;          /* its text appears in another scope */
    bool is_inline;       /* its expression stands wherever it is used */
    bool varies;          /* between the threads of a block */
    bool is_divergent;    /* some threads of a block may get here without the others */
    const char *text;     /* its name or expression */
    struct root *root;    /* if it is an address */
    struct offset offset; /* from there */
};

struct printer {
    ptx_builder *b;
    const struct language *language;
    const struct language_facts *facts;
    ptx_launch launch;
    uint32_t folded_blocks; /* how many there are, if their row is folded into two axes; else 0 */
    const uint32_t *order;
    uint32_t count;
    struct note *notes; /* by node */
    struct root buffers[MAX_PARAMS], arrays[MAX_ARRAYS];
    bool reads_position[POSITIONS][3];
    bool has_scalars, reads_scalars;
    bool shares_global; /* it loads from a buffer that it may also store to */
    struct text body;
    int indent;
    uint32_t names['z' + 1]; /* given so far, by their letter */
};

/* The operands of a template. */
#define WITH(...) ((const char *const[]){__VA_ARGS__})

static inline const struct node *node_of(const struct printer *p, ptx_val v)
{
    return &p->b->nodes[v.bits];
}

static inline const struct node *node_at(const struct printer *p, uint32_t position)
{
    return &p->b->nodes[p->order[position - 1]];
}

static inline struct note *note_of(const struct printer *p, const struct node *node)
{
    return &p->notes[node - p->b->nodes];
}

/* ---- survey.c ---- */

/* Fills in the notes, but for their texts and offsets. */
void survey(struct printer *p);

/* Looks through ptx_ordered, which means nothing here. */
ptx_val operand_of(const struct printer *p, const struct node *node, int index);

/* Whether that operand is where the node loads, stores or points. */
bool takes_address(const struct node *node, int index);

bool is_printed(const struct printer *p, const struct node *node);

/* ---- uniformity.c ---- */

void find_divergence(struct printer *p);

/* ---- strings.c ---- */

const char *format(struct printer *p, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
const char *fill(struct printer *p, const char *template, const char *type,
                 const char *const *operands);

/* Prints one indented line. */
void statement(struct printer *p, const char *format, ...) __attribute__((format(printf, 2, 3)));

void open_block(struct printer *p, const char *head);
void close_block(struct printer *p);

/* "t7" */
const char *new_name(struct printer *p, char letter);

/* Each declares a name, and gives it. */
const char *name_value(struct printer *p, char letter, ptx_type type, const char *text);
const char *name_variable(struct printer *p, char letter, ptx_type type, const char *initial);

/* Fails, as the language cannot express `what`. */
const char *refuse(struct printer *p, const char *what);

/* ---- expression.c ---- */

/* The scalar type that one word of a value has in memory. */
ptx_type stored_type(ptx_type type);

const char *type_name(struct printer *p, ptx_type type);
const char *value_text(struct printer *p, ptx_val v);
const char *operand_text(struct printer *p, const struct node *node, int index);

/* A vector that is not a constant or a join must have a name. */
const char *word_text(struct printer *p, ptx_val v, int index);
const char *vector_text(struct printer *p, ptx_type type, const char *const *words);

/* An opcode on operands of type `from`. */
const char *spell(struct printer *p, enum op op, ptx_type from, ptx_type to,
                  const char *const *operands);

/* The bits of one word as another type of word. */
const char *reinterpret(struct printer *p, const char *text, ptx_type from, ptx_type to);

/* "thread_x" */
const char *position_name(struct printer *p, enum position position, int axis);

/* Of a node that only computes. */
const char *expression_of(struct printer *p, const struct node *node);

/* ---- access.c ---- */

void find_offset(struct printer *p, const struct node *node);

/* The place whose address is this operand, as a C pointer. */
const char *pointer_text(struct printer *p, const struct node *node, int index);

void print_load(struct printer *p, const struct node *node);
void print_store(struct printer *p, const struct node *node);

/* ---- statements.c ---- */

void print_statements(struct printer *p);

#endif
