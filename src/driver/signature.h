/* A kernel's parameter list. The driver copies arguments blindly, so a wrong one would corrupt
 * memory silently: every launch is checked against this first. */
#ifndef PTXGEN_DRIVER_SIGNATURE_H
#define PTXGEN_DRIVER_SIGNATURE_H

#include <ptxgen/kernel.h>

/* As many 32-bit scalars as fill the 4 KiB of parameter space that every driver has. */
enum { MAX_PARAMETERS = 1024 };

struct parameter {
    char kind; /* 'b' for untyped bits, 'f' for a float, 'u' or 's' for an integer */
    int element_bytes;
    int elements;
    char name[48]; /* cut short if need be: it serves messages alone */
};

struct entry_signature {
    struct parameter *parameters;
    int count;
};

/* Reads the parameters of the entry of this name into a zeroed signature, which must be freed even
 * after a failure. */
ptx_status signature_parse(struct entry_signature *signature, const char *name, const char *ptx);
void signature_free(struct entry_signature *signature);

ptx_status signature_check(const struct entry_signature *signature, const char *name,
                           const ptx_arg *args, int count);

#endif
