/* Decoded PTX: what the reader makes and the machine runs.
 *
 * Every operand is a row of 32 values, one for each lane: 32-bit words for predicates (bit 0) and
 * values of up to 4 bytes, else 64-bit words. Registers are rows of a warp's file and immediates
 * are rows of the kernel's pool, so an instruction is a plain loop whatever its operands are. */
#ifndef SIM_PROGRAM_H
#define SIM_PROGRAM_H

#include "support.h"

enum {
    WARP_SIZE = 32,
    MAX_ARGS = 9,
    SHARED_BASE = 1024, /* the address of a block's first shared byte, so that 0 is invalid */
};

/* clang-format off */
typedef enum {
    NO_TYPE, PRED,
    B8, U8, S8,
    B16, U16, S16, F16, BF16,
    B32, U32, S32, F32, TF32, F16X2, BF16X2,
    B64, U64, S64, F64,
} Type;
/* clang-format on */

static inline unsigned type_bytes(Type type)
{
    return type >= B64 ? 8 : type >= B32 ? 4 : type >= B16 ? 2 : type >= B8 ? 1 : 0;
}

static inline bool type_is_signed(Type type)
{
    return type == S8 || type == S16 || type == S32 || type == S64;
}

static inline bool type_is_real(Type type)
{
    return type == F16 || type == BF16 || (type >= F32 && type <= BF16X2) || type == F64;
}

typedef enum { GENERIC, GLOBAL, SHARED, SHARED_CLUSTER, PARAM } Space;
typedef enum { NO_ROUNDING, NEAREST_EVEN, NEAREST_AWAY, TO_ZERO, DOWNWARD, UPWARD } Rounding;
typedef enum { NO_OP, OP_AND, OP_OR, OP_XOR, OP_ADD, OP_MIN, OP_MAX, OP_EXCH, OP_CAS } Operation;
/* A comparison is the set of outcomes for which it holds. */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

/* What the words of an opcode say; 0 where they say nothing. */
typedef enum {
    MOD_NONE,
    MOD_SPACE,
    MOD_ROUNDING,
    MOD_INTEGRAL, /* the Rounding of .rni and its kin */
    MOD_COMPARE,
    MOD_OPERATION,
    MOD_COUNT, /* .v4, .x4 or .4d; 1 by default */
    MOD_FTZ,
    MOD_SAT,
    MOD_RELU,
    MOD_NAN,
    MOD_TRANS,
    MOD_ORDERED, /* .volatile, .relaxed, .acquire or .release */
    MOD_MULTICAST,
    MOD_IM2COL,
    MOD_CACHE_HINT,
    MODIFIERS,
} Modifier;

typedef enum { ABSENT, REGISTER, CONSTANT, LABEL } OperandKind;

typedef struct {
    int64_t value; /* a constant, a label's instruction, or the offset in [register+offset] */
    uint32_t row;  /* its byte offset in the file or pool; before linking, a register's number */
    uint8_t kind;
    uint8_t bytes; /* 0 for a predicate */
    bool negated : 1;
    bool written : 1;
    bool dynamic : 1; /* before linking, relative to the start of dynamic shared memory */
} Operand;

typedef struct Warp Warp;
typedef struct Instruction Instruction;
typedef void Handler(Warp *w, const Instruction *in);

struct Instruction {
    Handler *run;
    Operand guard;
    const Operand *operands;     /* all arguments, with their vectors flattened */
    uint8_t first[MAX_ARGS + 1]; /* where each argument starts among them */
    uint8_t type[2];
    uint8_t mod[MODIFIERS];
    uint16_t m, n, k; /* the shape of a matrix instruction */
    bool outlives;    /* it goes on using its registers after it is issued */
    bool is_target;   /* of a jump */
    uint32_t line;
};

static inline const Operand *arg(const Instruction *in, int index)
{
    return in->operands + in->first[index];
}

/* How many operands an argument has: 0 if it was left out, more than 1 for a vector. */
static inline int arg_length(const Instruction *in, int index)
{
    return in->first[index + 1] - in->first[index];
}

static inline unsigned row_bytes(unsigned value_bytes)
{
    return WARP_SIZE * (value_bytes == 8 ? 8 : 4);
}

typedef struct {
    uint32_t x, y, z;
} Dim3;

static inline uint64_t volume(Dim3 d)
{
    return (uint64_t)d.x * d.y * d.z;
}

typedef struct {
    uint32_t offset, size;
} Parameter;

/* A special register that a kernel reads, and the row that is filled when a warp starts. */
typedef struct {
    uint32_t row;
    int special;
} Preset;

typedef struct {
    char *name;
    VECTOR(Instruction) code;
    VECTOR(Operand) operands;
    VECTOR(Parameter) parameters;
    VECTOR(Preset) presets;
    uint8_t *pool;
    uint32_t parameter_bytes;
    uint32_t file_bytes;     /* one warp's registers */
    uint32_t poisoned_bytes; /* the start of the file: rows that might be read before a write */
    uint32_t static_shared;  /* with the padding that aligns dynamic shared memory */
    uint32_t max_registers;  /* this and the next three are 0 unless a directive sets them */
    Dim3 max_threads, required_threads, required_cluster;
} Kernel;

typedef VECTOR(Kernel) Program;

/* Decodes `text` for a GPU of version `sm`. On failure, says why and leaves the program empty. */
bool program_read(Program *program, const char *text, int sm, Failure *failure);
void program_free(Program *program);

#endif
