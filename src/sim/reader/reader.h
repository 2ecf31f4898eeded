/* The PTX reader's state, and how its stages call each other.
 *
 * module.c reads directives and statements. For an instruction, opcode.c finds its row in the
 * instruction tables and operand.c reads the arguments which that row describes. link.c then gives
 * the finished kernel's operands their rows. Any error leaves through refuse(). */
#ifndef SIM_READER_H
#define SIM_READER_H

#include "isa/form.h"

typedef struct {
    const char *start;
    size_t length;
} Text;

/* The arguments for "%.*s", cut short so that a message keeps its end. */
#define QUOTE(text) (int)MIN((text).length, 120), (text).start

typedef enum {
    NAME_REGISTER,
    NAME_FAMILY,
    NAME_LABEL,
    NAME_PARAMETER,
    NAME_SHARED,
    NAME_DYNAMIC
} NameKind;

typedef struct {
    Text text;
    uint32_t scope;
    NameKind kind;
    uint32_t value; /* a register's number, a family's length, an instruction, or an address */
    uint32_t bytes, alignment;
    uint32_t placed_in; /* for a shared array, 1 + the kernel in which `value` is its address */
} Name;

typedef struct {
    Name *slots;
    size_t count, capacity;
} Names;

/* A family such as %r<9> is filed under its prefix, apart from a plain name of the same text. */
Name *names_find(const Names *names, Text text, uint32_t scope, bool family);
/* The result is valid until the next addition. */
Name *names_add(Trap *trap, Names *names, Name name);
void names_clear(Names *names);

typedef struct {
    uint8_t bytes;
    bool special;
    /* The rest is the linker's. */
    bool seen, lasting, placed;
    uint32_t stretch, last_use, row;
} Register;

typedef struct {
    Text label;
    uint32_t scope, operand, line;
} Jump;

typedef struct {
    const Form *form;
    Instruction blank; /* all that the opcode alone decides */
} Opcode;

enum { MODULE_SCOPE };

typedef struct {
    Trap trap;
    const char *rest;
    Text token;                /* the next one; empty at the end of the text */
    uint32_t token_line, line; /* of the next token, and of the last one taken */

    int gpu_sm, target_sm, version; /* a version is 10 * major + minor */
    char target_suffix;
    Program *program;
    Names names, opcode_names, constants;
    VECTOR(Opcode) opcodes;
    VECTOR(uint32_t) parents; /* of each scope */
    uint32_t scope;

    Kernel *kernel;
    uint32_t dynamic_alignment;
    VECTOR(Register) registers;
    VECTOR(Jump) jumps;
    VECTOR(uint32_t) free_rows[2]; /* narrow and wide */
} Reader;

/* lexer.c */
_Noreturn void refuse(Reader *r, const char *format, ...) PRINTF(2, 3);
_Noreturn void refuse_token(Reader *r, const char *wanted);
bool text_is(Text text, const char *string);
Text take(Reader *r);
bool accept(Reader *r, const char *token);
void expect(Reader *r, const char *token);
bool at_name(const Reader *r);
Text take_name(Reader *r);
/* Returns false unless all of `text` is digits of that base, whose value fits. */
bool parse_digits(Text text, unsigned base, uint64_t *value);
uint64_t take_integer(Reader *r);
uint32_t take_count(Reader *r, uint32_t least, uint32_t most);

/* names.c */
Name *declare(Reader *r, Name name);
/* Looks outwards from the current scope. Returns NULL for an undeclared name. */
Name *look_up(Reader *r, Text text);
uint32_t new_register(Reader *r, unsigned bytes);

/* opcode.c */
Type type_named(Text word);
const Opcode *decode_opcode(Reader *r, Text text);

/* operand.c */
Operand read_guard(Reader *r);
void read_arguments(Reader *r, Instruction *in, const char *signature);

/* link.c */
void link_kernel(Reader *r);

#endif
