/* Sets a field of a case from the text of an option or a cell. */
#include "cli/field_table.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { CHOICE_VALUES = 16 };

/* Reads a decimal integer and the spaces after it. */
static bool scan_integer(const char **text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(*text, &end, 10);
    bool found = end != *text && errno == 0;
    *text = end + strspn(end, " ");
    return found;
}

bool parse_integer(const char *text, int64_t least, int64_t most, int64_t *value)
{
    return scan_integer(&text, value) && *text == '\0' && least <= *value && *value <= most;
}

/* Up to `most` integers with an x between them. */
static bool parse_list(const char *text, int most, int64_t *count, int64_t *values)
{
    *count = 0;
    while (*count < most && scan_integer(&text, &values[(*count)++])) {
        if (*text == '\0')
            return true;
        if (*text != 'x' && *text != 'X')
            break;
        text++;
    }
    return false;
}

static bool reject(const struct cli_case *item, const struct field *field, const char *text,
                   const char *expected)
{
    return complain(item->origin, "%s is \"%.60s\"; expected %s", field->name, text, expected);
}

/* A control character would break the line or the table that the text is printed in. */
static bool set_text(struct cli_case *item, const struct field *field, const char *text)
{
    for (const char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at))
            return complain(item->origin, "%s holds a tab, a line break or the like", field->name);
    *(const char **)member_of(item, field) = *text || field->kind == LABEL ? text : NULL;
    return true;
}

static bool set_integer(struct cli_case *item, const struct field *field, const char *text)
{
    int64_t least = field->kind == INT64 ? INT64_MIN : 0;
    int64_t most = field->kind == INT32 ? INT32_MAX : INT64_MAX;
    int64_t value;
    if (!parse_integer(text, INT64_MIN, INT64_MAX, &value))
        return reject(item, field, text, "a whole number in plain digits, below 2^63");
    if (value < least || value > most)
        return reject(item, field, text, value < least ? "0 or more" : "less than 2^31");
    if (field->kind == INT32)
        *(int32_t *)member_of(item, field) = (int32_t)value;
    else
        *(int64_t *)member_of(item, field) = value;
    return true;
}

/* The input's size gives the rank. Elsewhere one number serves every axis. */
static bool set_dims(struct cli_case *item, const struct field *field, const char *text)
{
    ptx_dims *dims = member_of(item, field);
    *dims = (ptx_dims){0};
    if (!parse_list(text, 3, &dims->rank, dims->at))
        return reject(item, field, text, "one to three whole numbers, as in 3 or 56x56");
    if (dims->rank == 1 && dims != &item->conv.in && dims != &item->resize.in)
        dims->rank = 0;
    if (field->kind == PADDING)
        item->conv.pad_hi = *dims;
    return true;
}

static bool set_strides(struct cli_case *item, const struct field *field, const char *text)
{
    ptx_strides *strides = member_of(item, field);
    return parse_list(text, 5, &strides->count, strides->at) ||
           reject(item, field, text, "three to five whole numbers, as in 640x1x80x10");
}

/* Reads up to an x, which strtod would take for part of a hexadecimal number. */
static bool scan_real(const char **text, double *value)
{
    char digits[64], *end;
    size_t length = strcspn(*text, "xX");
    snprintf(digits, sizeof digits, "%.*s", (int)length, *text);
    *value = strtod(digits, &end);
    *text += length;
    return end != digits && (size_t)(end - digits) + strspn(end, " ") == length;
}

static bool set_real(struct cli_case *item, const struct field *field, const char *text)
{
    const char *rest = text;
    return (scan_real(&rest, member_of(item, field)) && !*rest) ||
           reject(item, field, text, "a number, as in -0.5");
}

/* One scale serves every axis. */
static bool set_scales(struct cli_case *item, const struct field *field, const char *text)
{
    double *scales = member_of(item, field);
    const char *rest = text;
    for (int count = 1; count <= MOST_SCALES && scan_real(&rest, &scales[count - 1]); count++) {
        if (*rest++)
            continue;
        for (int i = count; i < MOST_SCALES; i++)
            scales[i] = count == 1 ? scales[0] : 0;
        if (count == 1 || !item->resize.in.rank || count == item->resize.in.rank)
            return true;
        break;
    }
    return reject(item, field, text, "one number, or one for each axis, as in 1.5x2");
}

static bool set_choice(struct cli_case *item, const struct field *field, const char *text)
{
    char expected[128] = "one of";
    for (int value = 0; value < CHOICE_VALUES; value++) {
        const char *name = field->choice(value);
        if (!name)
            continue;
        if (strcasecmp(name, text) == 0) {
            *(uint32_t *)member_of(item, field) = value;
            return true;
        }
        snprintf(expected + strlen(expected), sizeof expected - strlen(expected), " %s", name);
    }
    return reject(item, field, text, expected);
}

static bool set_flag(struct cli_case *item, const struct field *field, const char *text)
{
    static const char *const words[] = {"0", "1", "no", "yes", "false", "true"};
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++) {
        if (strcasecmp(words[i], text) == 0) {
            uint32_t *flags = member_of(item, field);
            *flags = (*flags & ~field->flag) | (i % 2 ? field->flag : 0);
            return true;
        }
    }
    return reject(item, field, text, "1, 0, yes, no, true or false");
}

bool case_set(struct cli_case *item, int field, const char *text)
{
    const struct field *row = &fields[field];
    if (!field_applies(field, item->kind))
        return complain(item->origin, "%s takes no --%s", operator_names[item->kind], row->name);
    item->given |= UINT64_C(1) << field;
    switch (row->kind) {
    case LABEL:
    case TEXT:
        return set_text(item, row, text);
    case DIMS:
    case PADDING:
        return set_dims(item, row, text);
    case STRIDES:
        return set_strides(item, row, text);
    case REAL:
        return set_real(item, row, text);
    case SCALES:
        return set_scales(item, row, text);
    case CHOICE:
        return set_choice(item, row, text);
    case FLAG:
        return set_flag(item, row, text);
    default:
        return set_integer(item, row, text);
    }
}
