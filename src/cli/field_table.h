/* The table behind cli/fields.h, for the files that read and print a field's value. */
#ifndef CLI_FIELD_TABLE_H
#define CLI_FIELD_TABLE_H

#include "cli/fields.h"

enum kind { LABEL, TEXT, INT64, INT32, BYTES, DIMS, PADDING, STRIDES, REAL, SCALES, CHOICE, FLAG };

struct field {
    const char *name;
    enum kind kind;
    size_t offset[OPERATOR_COUNT]; /* into a case; 0 if the operator has no such field */
    bool required;
    uint32_t flag;                    /* of a FLAG */
    const char *(*choice)(int value); /* of a CHOICE: a value's name, or NULL if it has none */
};

enum { MOST_SCALES = 3 };

extern const struct field fields[];

static inline void *member_of(const struct cli_case *item, const struct field *field)
{
    return (char *)item + field->offset[item->kind];
}

#endif
