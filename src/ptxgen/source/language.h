/* How a C-like language spells what the printer has to say.
 *
 * In a template, $0 to $5 stand for operands and $T for a type. A mark between the two characters
 * says what may stand there without parentheses:
 *
 *     $.0  a name, call or cast     $*0  also a product     $+0  also a sum
 *     $<0  also a comparison        $&0  also an &&         $0   anything
 *
 * Binary operators have a space on each side, which is how the printer finds them.
 */
#ifndef PTXGEN_PTXGEN_SOURCE_LANGUAGE_H
#define PTXGEN_PTXGEN_SOURCE_LANGUAGE_H

#include "ptxgen/graph.h"

/* One way to write an opcode. */
struct spelling {
    enum op op;
    unsigned from, to; /* the type sets of its first operand and of its result */
    const char *text;
};

/* A definition that is printed if the text after it calls `name`. */
struct helper {
    const char *name, *text;
};

/* A thread in its block, a block in the grid, and the size of the grid. */
enum position { THREAD, BLOCK, BLOCKS, POSITIONS };

struct language {
    const char *prelude;
    const char *const *types; /* by ptx_type */

    /* Each list ends with a zeroed row, and takes precedence over the shared ones. A helper calls
     * only those before it; in its text, $0 is `function` and $1 the bits of a float x. */
    const struct spelling *spellings;
    const struct helper *helpers;
    const char *function;

    const char *vector_type;            /* of $0 times $T */
    const char *vector;                 /* a $T from the list $0 */
    const char *long_literal;           /* a $T of value $0, whose halves are $1 and $2 */
    const char *constant, *variable;    /* $T $0, which starts as $1 */
    const char *keep_rolled;            /* a line before each loop, or NULL */
    const char *barrier, *global_fence; /* the second is $0 of the first, where that is needed */
    const char *positions[POSITIONS];   /* along the axis of letter $0 and number $1 */

    /* The entry point $0 up to its first parameter, with $1 threads as the list $2, and with
     * ", N" in $3 if N blocks should fit one SM. Then its last parameters, or NULL. */
    const char *entry, *built_ins;

    /* Parameters $0 of $T, numbered $1. With a `block`, scalars are members of one struct. */
    const char *input, *output, *scalar, *block;

    /* Shared memory $0, of $1 elements of $T. */
    const char *array, *dynamic_array;

    /* What precedes a type in a pointer to global and to shared memory. */
    const char *global_space, *shared_space;

    /* Without pointers, memory is declared outside the entry point, as arrays of 32-bit words. */
    bool has_pointers;

    /* It takes inline PTX, and barriers that threads reach by different paths. */
    bool is_nvidia;
};

const struct language *language_of(ptx_language language);

/* The template for an opcode, or NULL. */
const char *find_spelling(const struct language *language, enum op op, ptx_type from, ptx_type to);

extern const struct language cuda_language, hip_language, opencl_language, metal_language,
    wgsl_language;

/* What the languages with pointers share. */
extern const struct helper c_helpers[];
extern const char *const c_types[PTX_TF32];

enum {
    ANY = -1,
    U32S = 1 << PTX_U32,
    S32S = 1 << PTX_S32,
    U64S = 1 << PTX_U64,
    LONGS = U64S | 1 << PTX_S64,
    WHOLES = WORDS | LONGS,
    NUMBERS = WHOLES | REALS,
    F16S = 1 << PTX_F16,
    BF16S = 1 << PTX_BF16,
    DOUBLES = 1 << PTX_F64,
    SHORTS = 1 << PTX_U16,
    NARROWS = SHORTS | 1 << PTX_U8,
};

#endif
