/* The builder's graph.
 *
 * Every call takes one path: check types, fold, look for an equal node, append. Effects are
 * sequenced by C, and each ends a segment. Other nodes only know their segment, which the order
 * of evaluating arguments cannot change; schedule.c orders them within it. So nothing that is
 * printed may depend on a node's index.
 */
#ifndef PTXGEN_PTXGEN_GRAPH_H
#define PTXGEN_PTXGEN_GRAPH_H

#include "ptxgen/text.h"

#include <ptxgen/builder.h>
#include <ptxgen/kernel.h>

enum {
    LITERAL = 0x40, /* the type of ptx_int */
    MAX_DEPTH = 64,
    MAX_PARAMS = 128,
    MAX_ARRAYS = 32,
    MAX_NODES = 1 << 22,
    MAX_WORDS = 8,          /* registers in one value */
    NEVER_RUNS = INT32_MAX, /* the segment of an effect in a dead block */
};

enum node_kind { PURE, PINNED, FRESH, EFFECT };

enum type_set {
    TRUTHS = 1 << PTX_PRED,
    WORDS = 1 << PTX_U32 | 1 << PTX_S32,
    SIGNED = 1 << PTX_S16 | 1 << PTX_S32 | 1 << PTX_S64,
    INTEGERS = SIGNED | 1 << PTX_U16 | 1 << PTX_U32 | 1 << PTX_U64,
    BYTES = 1 << PTX_U8 | 1 << PTX_S8,
    HALVES = 1 << PTX_F16 | 1 << PTX_BF16,
    SINGLES = 1 << PTX_F32,
    REALS = SINGLES | 1 << PTX_F64,
    FLOATS = HALVES | REALS,
};

enum op_flag { COMMUTES = 1, COMPARES = 2, BITWISE = 4, SHIFTS = 8 };

enum op {
#define OP(id, ...) OP_##id,
#include "ptxgen/opcodes.def"
#undef OP
};

struct op_info {
    const char *function;
    enum node_kind kind;
    unsigned types, flags;
    const char *integer, *floating;
};
extern const struct op_info op_table[];

struct node {
    enum op op;
    ptx_type type; /* PTX_NO_TYPE if it has no result */
    int64_t detail;
    const char *text;
    uint32_t first_arg, arg_count;
    uint32_t segment; /* effects before it, plus one; 0 for the kernel's entry */
    uint32_t depth, block;
    uint32_t next_alike; /* in its hash bucket, plus one */
};

struct block {
    enum op op; /* what opened it */
    uint32_t id;
    bool silent; /* its condition is constant, so it prints no branch */
    bool dead;   /* it never runs, so its effects are dropped */
    ptx_val index, limit, step;
};

enum param_kind { PARAM_UNUSED, PARAM_VALUE, PARAM_POINTER, PARAM_INPUT, PARAM_TENSOR_MAP };

struct param {
    enum param_kind kind;
    ptx_type type;
    const char *name;
};

struct shared_array {
    const char *name;
    int bytes; /* 0 for the dynamic one */
};

struct ptx_builder {
    uint32_t owner;
    int sm, ptx_version;
    bool arch_specific, finished, is_exported;
    char name[PTX_NAME_SIZE];
    int max_threads, min_blocks;

    ptx_status status;
    char error[512];
    const char *section;

    struct node *nodes;
    ptx_val *args;
    uint32_t node_count, node_capacity, arg_count, arg_capacity;
    uint32_t *buckets; /* as many as node_capacity */
    uint32_t segment;

    struct block blocks[MAX_DEPTH];
    uint32_t depth, block_count;

    struct param params[MAX_PARAMS];
    struct shared_array arrays[MAX_ARRAYS];
    int param_count, array_count;

    struct string *strings;
    struct text output;
};

static const ptx_val NO_VALUE;

/* An operand list and its length: `add_node(b, node, ARGS(x, y))`. */
#define ARGS(...)                                                                                  \
    (const ptx_val[]){__VA_ARGS__}, (int)(sizeof((const ptx_val[]){__VA_ARGS__}) / sizeof(ptx_val))

/* A pointer as two operands. */
#define PLACE(p) (p).base, ptx_s32((p).displacement)

/* ---- Types and values ---- */

static inline bool in_set(ptx_type type, unsigned set)
{
    return ptx_scalar(type) < 32 && set >> ptx_scalar(type) & 1;
}

static inline bool is_signed(ptx_type type)
{
    return in_set(type, SIGNED | 1 << PTX_S8) || type == LITERAL;
}

static inline bool is_immediate(ptx_val v)
{
    return v.owner == 0 && v.type != PTX_NO_TYPE;
}

static inline bool same_value(ptx_val x, ptx_val y)
{
    return x.bits == y.bits && x.owner == y.owner && x.type == y.type;
}

bool is_value_type(ptx_type type);

/* What one register of a value holds, and how many it has. 16-bit lanes come in pairs. */
ptx_type word_type(ptx_type type);
int word_count(ptx_type type);

/* For messages: "f16x2". */
struct type_text {
    char text[16];
};
struct type_text type_text(ptx_type type);
#define TYPE_TEXT(type) (type_text(type).text)

/* An integer constant, extended by its own sign. */
int64_t const_value(ptx_val v);

/* ---- Checks. Each reports under the name of the public `function`, and fails after any error. */

bool is_usable(ptx_builder *b);
bool check_value(ptx_builder *b, const char *function, ptx_val v);
bool check_pointer(ptx_builder *b, const char *function, ptx_ptr p);
bool check_shared(ptx_builder *b, const char *function, ptx_ptr p);
bool check_global(ptx_builder *b, const char *function, ptx_ptr p);
bool check_writable(ptx_builder *b, const char *function, ptx_ptr p);
bool check_access(ptx_builder *b, const char *function, ptx_ptr p, ptx_type type);
bool check_var(ptx_builder *b, const char *function, ptx_var var);
bool check_pending(ptx_builder *b, const char *function, int pending);

/* Also gives a ptx_int this type. */
bool check_type(ptx_builder *b, const char *function, ptx_val *v, ptx_type type);

/* Brings all to one type, which is `fallback` if all are ptx_int. */
bool unify(ptx_builder *b, const char *function, ptx_val *values, int count, ptx_type fallback);

bool check_target(ptx_builder *b, const char *what, int sm, int ptx_version);

/* Fails unless the condition holds: `if (!EXPECT(b, n > 0, "n is %d", n)) return;`. */
#define EXPECT(b, condition, ...) ((condition) ? is_usable(b) : (ptx_fail(b, __VA_ARGS__), false))

void fail_no_memory(ptx_builder *b);

/* ---- Nodes ---- */

/* Takes op, type, detail and a copy of the text from `node`. Operands are already checked. */
ptx_val add_node(ptx_builder *b, struct node node, const ptx_val *args, int count);

/* The node behind a value, if it has this opcode. Adding a node may move it. */
const struct node *node_if(const ptx_builder *b, ptx_val v, enum op op);

static inline const ptx_val *args_of(const ptx_builder *b, const struct node *node)
{
    return b->args + node->first_arg;
}

/* A copy that lives as long as the builder. */
char *keep_string(ptx_builder *b, const char *string);

/* A node of PTX text: `op` is OP_TEXT_PURE or a later one. */
ptx_val add_text(ptx_builder *b, enum op op, ptx_type type, const ptx_val *args, int count,
                 const char *format, ...) __attribute__((format(printf, 6, 7)));

/* An instruction without operands, from this SM and PTX version on. */
void add_plain(ptx_builder *b, const char *function, int sm, int ptx_version, const char *text);

/* ---- Shared between the files of the builder ---- */

/* Checks, folds and records a row of the arithmetic table. */
ptx_val arithmetic(ptx_builder *b, enum op op, const ptx_val *operands, int count);

/* A simpler value that equals op(args), or NO_VALUE. */
ptx_val fold(ptx_builder *b, enum op op, const ptx_val *args, int count);

/* One register of a vector, and a vector from its registers. */
ptx_val word_of(ptx_builder *b, ptx_val v, int index);
ptx_val join_words(ptx_builder *b, ptx_type type, const ptx_val *words);

ptx_val declare_param(ptx_builder *b, const char *function, int slot, struct param param);
bool is_read_only(const ptx_builder *b, ptx_val address);

/* How a load or store of this type ends: ".v4.b32". */
struct type_text access_suffix(ptx_type type);

/* The live nodes in printing order, to be freed by the caller; NULL when out of memory. */
uint32_t *schedule(const ptx_builder *b, uint32_t *count);

void print_ptx(ptx_builder *b);
void print_source(ptx_builder *b, ptx_language language, ptx_launch *launch);

#endif
