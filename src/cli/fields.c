/* One table of fields drives the options, the columns, and the printing of a case. */
#include "cli/fields.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum kind { LABEL, TEXT, INT64, INT32, BYTES, DIMS, PADDING, STRIDES, CHOICE, FLAG };

struct field {
    const char *name;
    enum kind kind;
    size_t offset;
    bool required;
    uint32_t flag;                    /* of a FLAG */
    const char *(*choice)(int value); /* of a CHOICE: a value's name, or NULL if it has none */
};

enum { CHOICE_VALUES = 16 };

const char *layout_name(int layout)
{
    return layout == PTX_NCHW ? "nchw" : layout == PTX_NHWC ? "nhwc" : NULL;
}

static const char *float_name(int type)
{
    return type >= PTX_F16 ? ptx_type_name(type) : NULL;
}

static const char *pass_name(int pass)
{
    static const char *const names[CHOICE_VALUES] = {"fwd", "dgrad", "wgrad"};
    return names[pass];
}

#define AT(member) offsetof(struct conv_case, member)

/* Fields are set in this order, so pad-lo and pad-hi refine pad. */
static const struct field fields[] = {
    {"family", LABEL, AT(family)},
    {"name", LABEL, AT(name)},
    {"n", INT64, AT(desc.batch)},
    {"c", INT64, AT(desc.in_channels), .required = true},
    {"in", DIMS, AT(desc.in), .required = true},
    {"k", INT64, AT(desc.out_channels), .required = true},
    {"filter", DIMS, AT(desc.filter), .required = true},
    {"stride", DIMS, AT(desc.stride)},
    {"pad", PADDING, AT(desc.pad_lo)},
    {"pad-lo", DIMS, AT(desc.pad_lo)},
    {"pad-hi", DIMS, AT(desc.pad_hi)},
    {"dilation", DIMS, AT(desc.dilation)},
    {"groups", INT64, AT(desc.groups)},
    {"bias", FLAG, AT(desc.flags), .flag = PTX_CONV_BIAS},
    {"dtype", CHOICE, AT(desc.dtype), .choice = float_name},
    {"out-dtype", CHOICE, AT(desc.out_dtype), .choice = float_name},
    {"layout", CHOICE, AT(desc.layout), .choice = layout_name},
    {"alignment", INT32, AT(desc.alignment)},
    {"x-strides", STRIDES, AT(desc.x_strides)},
    {"w-strides", STRIDES, AT(desc.w_strides)},
    {"y-strides", STRIDES, AT(desc.y_strides)},
    {"pass", CHOICE, AT(pass), .choice = pass_name},
    {"algo", CHOICE, AT(desc.algorithm), .choice = ptx_conv_algorithm_name},
    {"strict", FLAG, AT(desc.flags), .flag = PTX_CONV_STRICT},
    {"specialize", FLAG, AT(desc.flags), .flag = PTX_CONV_SPECIALIZE},
    {"workspace-limit", BYTES, AT(desc.workspace_limit)},
    {"engine", TEXT, AT(desc.engine)},
    {"config", INT32, AT(desc.config)},
};
_Static_assert(sizeof fields / sizeof fields[0] == FIELD_COUNT, "FIELD_COUNT counts the fields");

struct conv_case case_defaults(void)
{
    return (struct conv_case){.family = "", .name = "", .desc = ptx_conv_defaults()};
}

const char *field_name(int field)
{
    return fields[field].name;
}

bool field_is_flag(int field)
{
    return fields[field].kind == FLAG;
}

int field_find(const char *name, size_t length)
{
    for (int field = 0; field < FIELD_COUNT; field++) {
        const char *known = fields[field].name;
        size_t i = 0;
        while (i < length &&
               known[i] == (strchr(" _", name[i]) ? '-' : tolower((unsigned char)name[i])))
            i++;
        if (i == length && known[i] == '\0')
            return field;
    }
    return -1;
}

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

static bool reject(const struct conv_case *item, const struct field *field, const char *text,
                   const char *expected)
{
    return complain(item->origin, "%s is \"%.60s\"; expected %s", field->name, text, expected);
}

static void *member_of(struct conv_case *item, const struct field *field)
{
    return (char *)item + field->offset;
}

static bool set_integer(struct conv_case *item, const struct field *field, const char *text)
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
static bool set_dims(struct conv_case *item, const struct field *field, const char *text)
{
    ptx_dims *dims = member_of(item, field);
    *dims = (ptx_dims){0};
    if (!parse_list(text, 3, &dims->rank, dims->at))
        return reject(item, field, text, "one to three whole numbers, as in 3 or 56x56");
    if (dims->rank == 1 && dims != &item->desc.in)
        dims->rank = 0;
    if (field->kind == PADDING)
        item->desc.pad_hi = *dims;
    return true;
}

static bool set_strides(struct conv_case *item, const struct field *field, const char *text)
{
    ptx_strides *strides = member_of(item, field);
    return parse_list(text, 5, &strides->count, strides->at) ||
           reject(item, field, text, "three to five whole numbers, as in 640x1x80x10");
}

static bool set_choice(struct conv_case *item, const struct field *field, const char *text)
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

static bool set_flag(struct conv_case *item, const struct field *field, const char *text)
{
    static const char *const words[] = {"0", "1", "no", "yes", "false", "true"};
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++) {
        if (strcasecmp(words[i], text) == 0) {
            item->desc.flags = (item->desc.flags & ~field->flag) | (i % 2 ? field->flag : 0);
            return true;
        }
    }
    return reject(item, field, text, "1, 0, yes, no, true or false");
}

bool case_set(struct conv_case *item, int field, const char *text)
{
    const struct field *row = &fields[field];
    item->given |= 1U << field;
    switch (row->kind) {
    case LABEL:
    case TEXT:
        *(const char **)member_of(item, row) = *text || row->kind == LABEL ? text : NULL;
        return true;
    case DIMS:
    case PADDING:
        return set_dims(item, row, text);
    case STRIDES:
        return set_strides(item, row, text);
    case CHOICE:
        return set_choice(item, row, text);
    case FLAG:
        return set_flag(item, row, text);
    default:
        return set_integer(item, row, text);
    }
}

bool case_validate(const struct conv_case *item)
{
    for (int field = 0; field < FIELD_COUNT; field++)
        if (fields[field].required && !(item->given >> field & 1))
            return complain(item->origin, "--%s is missing%s", fields[field].name,
                            item->origin.path ? ", and the table has no such column" : "");
    if (item->pass != PASS_FORWARD)
        return complain(item->origin, "pass is %s, but only fwd is implemented%s",
                        pass_name((int)item->pass),
                        item->origin.path ? "; --select pass=fwd leaves the others out" : "");
    ptx_dims out;
    return report_status(item->origin, ptx_conv_output_size(&item->desc, &out)) == OUTCOME_DONE;
}

void case_print_label(const struct conv_case *item, FILE *out)
{
    if (*item->family || *item->name)
        fprintf(out, "%s%s%s", item->family, *item->family && *item->name ? "/" : "", item->name);
    else if (item->origin.path)
        fprintf(out, "line %d", item->origin.line);
    else
        fputs("conv", out);
    fprintf(out, " %s %s", ptx_type_name(item->desc.dtype), layout_name((int)item->desc.layout));
}

static void print_value(const struct field *field, const void *member, FILE *out)
{
    const ptx_dims *dims = member;
    const ptx_strides *strides = member;
    if (field->kind == TEXT)
        fprintf(out, " %s", *(const char *const *)member);
    else if (field->kind == INT64 || field->kind == BYTES)
        fprintf(out, " %" PRId64, *(const int64_t *)member);
    else if (field->kind == INT32)
        fprintf(out, " %" PRId32, *(const int32_t *)member);
    else if (field->kind == CHOICE)
        fprintf(out, " %s", field->choice(*(const int *)member));
    else if (field->kind == DIMS)
        for (int axis = 0; axis == 0 || axis < dims->rank; axis++)
            fprintf(out, "%c%" PRId64, axis ? 'x' : ' ', dims->at[axis]);
    else if (field->kind == STRIDES)
        for (int axis = 0; axis < strides->count; axis++)
            fprintf(out, "%c%" PRId64, axis ? 'x' : ' ', strides->at[axis]);
}

static bool is_default(const struct conv_case *item, const struct field *field)
{
    static const size_t sizes[] = {
        [TEXT] = sizeof(char *),         [INT64] = sizeof(int64_t), [INT32] = sizeof(int32_t),
        [BYTES] = sizeof(int64_t),       [DIMS] = sizeof(ptx_dims), [CHOICE] = sizeof(uint32_t),
        [STRIDES] = sizeof(ptx_strides),
    };
    if (field->kind == FLAG)
        return !(item->desc.flags & field->flag);
    struct conv_case defaults = case_defaults();
    return memcmp((const char *)item + field->offset, member_of(&defaults, field),
                  sizes[field->kind]) == 0;
}

void case_print_options(const struct conv_case *item, FILE *out)
{
    for (const struct field *field = fields; field < fields + FIELD_COUNT; field++) {
        if (field->kind == LABEL || field->kind == PADDING || is_default(item, field))
            continue;
        fprintf(out, " --%s", field->name);
        print_value(field, (const char *)item + field->offset, out);
    }
}
