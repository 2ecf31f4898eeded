/* The instruction tables. Each file of isa/ holds one family's handlers and ends with its rows.
 *
 * A pattern is groups of choices: "ld global|shared? v2|v4? b32|f32". The first group starts the
 * opcode. The others may come in any order, each once, or not at all if it ends in '?'. A choice
 * with dots is a run of words, and one that ends in '*' is a prefix. The first row that fits wins.
 *
 * A signature has an item for each argument: a letter, in upper case for a destination, then marks.
 *
 *   t u    of the first or second type        p h r q  a predicate, or 16, 32 or 64 bits
 *   v y    the same, or a wider register      i  an immediate      l  a label
 *   w      twice as wide as the first type    m  [address]         x  [map, {coordinates}]
 *   k      the first type, or parts of it     a  a descriptor, or a vector of 32-bit registers
 *
 *   *  a vector of any length      #  a vector of MOD_COUNT      |  may be followed by |predicate
 *   ?  may be left out             I M C  only with .im2col, .multicast or .L2::cache_hint */
#ifndef SIM_FORM_H
#define SIM_FORM_H

#include "program.h"

enum {
    ONLY_SM_90A = 1,
    ONLY_SUFFIXED = 2, /* needs an 'a' or 'f' target */
    OUTLIVES = 4,      /* see Instruction.outlives */
};

typedef struct {
    const char *pattern, *signature;
    Handler *run;
    int sm, version; /* the least .target, and .version times 10 */
    /* Returns the rule that the decoded instruction breaks, or NULL. */
    const char *(*check)(const Instruction *in);
    int traits;
} Form;

/* Groups that several families use. */
#define BITS       "b16|b32|b64"
#define INTEGERS   "u16|u32|u64|s16|s32|s64"
#define SCOPE      "cta|cluster|gpu|sys"
#define OWN_SHARED "shared|shared::cta"

/* Each table ends with an empty row. */
extern const Form atomic_forms[], barrier_forms[], bulk_forms[], collective_forms[],
    compare_forms[], control_forms[], convert_forms[], cp_async_forms[], integer_forms[],
    mbarrier_forms[], mma_forms[], move_forms[], real_forms[], tensor_forms[], wgmma_forms[];

#endif
