/* The PTX printer's state, and its naming of operands. */
#ifndef PTXGEN_PTXGEN_PRINT_H
#define PTXGEN_PTXGEN_PRINT_H

#include "ptxgen/graph.h"

/* Every register is declared as plain bits, so a cast needs no instruction. Floats get names of
 * their own only for the reader. */
enum register_class { REG_PRED, REG_16, REG_32, REG_F32, REG_64, REG_F64, REG_CLASSES };

struct printer {
    const ptx_builder *b;
    struct text body;
    int indent;
    uint32_t *first_register; /* for each node that has been printed */
    uint32_t used[REG_CLASSES];
};

struct operand {
    char text[24 * MAX_WORDS];
};

/* Prints one indented line. */
void line(struct printer *p, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Numbers the registers of a node's result. */
void allocate_registers(struct printer *p, ptx_val result);
struct operand scratch_register(struct printer *p, ptx_type type);
void declare_registers(const struct printer *p, struct text *out);

/* One word of a value: a register, or a constant where PTX has a literal of that type. Any other
 * constant is first moved to a register, on a line of its own; so that such lines keep their
 * order, a statement names one operand at most. */
struct operand word_operand(struct printer *p, ptx_val v, int index);

/* The same for an instruction that only moves bits, and so takes every constant. */
struct operand bits_operand(const struct printer *p, ptx_val v, int index);

/* All its words, in braces if there are several. */
struct operand value_operand(struct printer *p, ptx_val v);

/* "pred", "b16", "b32" or "b64": the width of one word. */
const char *bits_suffix(ptx_type type);

#endif
