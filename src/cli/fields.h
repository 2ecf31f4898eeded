/* The fields of a case. Each is both an option (--pad-lo) and a column of a table (pad_lo). */
#ifndef CLI_FIELDS_H
#define CLI_FIELDS_H

#include "cli/report.h"

#include <ptxgen/conv.h>
#include <ptxgen/resize.h>

#include <stdio.h>

enum { FIELD_COUNT = 47 };

enum operator_kind { OPERATOR_CONV, OPERATOR_RESIZE, OPERATOR_COUNT };

extern const char *const operator_names[OPERATOR_COUNT];

/* Its strings belong to the command line or to the table. */
struct cli_case {
    struct origin origin;
    const char *family, *name;
    enum operator_kind kind; /* which of the descriptors counts */
    ptx_conv_desc conv;
    ptx_resize_desc resize;
    uint64_t given; /* a bit for each field that was set */
};

struct cli_case case_defaults(enum operator_kind kind);

/* The option's name, such as "pad-lo". */
const char *field_name(int field);

/* Whether the option stands alone, as --bias does. */
bool field_is_flag(int field);

/* Whether an operator has the field. */
bool field_applies(int field, enum operator_kind kind);

/* Ignores case, and takes a space, a hyphen and an underscore alike. -1 if there is none. */
int field_find(const char *name, size_t length);

/* Complains and returns false if the text does not fit the field. */
bool case_set(struct cli_case *item, int field, const char *text);

/* Complains and returns false if a field is missing or the library refuses the problem. */
bool case_validate(const struct cli_case *item);

/* Prints the labels, type and layout, such as "dense/resnet50_56 f16 nhwc". */
void case_print_label(const struct cli_case *item, FILE *out);

/* Prints the first cells of a table's row: family, name, dtype and layout. */
void case_print_cells(const struct cli_case *item, FILE *out);

/* Prints the operator and the options that state the same problem. */
void case_print_problem(const struct cli_case *item, FILE *out);

const char *layout_name(int layout);

/* A decimal integer that fills the text. */
bool parse_integer(const char *text, int64_t least, int64_t most, int64_t *value);

#endif
