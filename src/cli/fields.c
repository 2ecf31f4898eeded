/* One table of fields drives the options, the columns, and the printing of a case. */
#include "cli/fields.h"

#include "cli/operators.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum kind { LABEL, TEXT, INT64, INT32, BYTES, DIMS, PADDING, STRIDES, REAL, SCALES, CHOICE, FLAG };

struct field {
    const char *name;
    enum kind kind;
    size_t offset[OPERATOR_COUNT]; /* into a case; 0 if the operator has no such field */
    bool required;
    uint32_t flag;                    /* of a FLAG */
    const char *(*choice)(int value); /* of a CHOICE: a value's name, or NULL if it has none */
};

enum { CHOICE_VALUES = 16, MOST_SCALES = 3 };

const char *const operator_names[OPERATOR_COUNT] = {"conv", "resize"};

const char *layout_name(int layout)
{
    return layout == PTX_NCHW ? "nchw" : layout == PTX_NHWC ? "nhwc" : NULL;
}

static const char *float_name(int type)
{
    return type >= PTX_F16 ? ptx_type_name(type) : NULL;
}

#define AT(member) offsetof(struct cli_case, member)

/* clang-format off */
#define CONV(member)   {[OPERATOR_CONV] = AT(conv.member)}
#define RESIZE(member) {[OPERATOR_RESIZE] = AT(resize.member)}
#define BOTH(member)   {AT(conv.member), AT(resize.member)}
/* clang-format on */

_Static_assert((int)PTX_CONV_SPECIALIZE == (int)PTX_RESIZE_SPECIALIZE &&
                   (int)PTX_CONV_DATA_GRADIENT == (int)PTX_RESIZE_GRADIENT,
               "one row serves both operators");

/* Fields are set in this order, so pad-lo and pad-hi refine pad. */
static const struct field fields[] = {
    {"family", LABEL, {AT(family), AT(family)}},
    {"name", LABEL, {AT(name), AT(name)}},
    {"n", INT64, BOTH(batch)},
    {"c", INT64, {AT(conv.in_channels), AT(resize.channels)}, .required = true},
    {"in", DIMS, BOTH(in), .required = true},
    {"k", INT64, CONV(out_channels), .required = true},
    {"filter", DIMS, CONV(filter), .required = true},
    {"stride", DIMS, CONV(stride)},
    {"pad", PADDING, CONV(pad_lo)},
    {"pad-lo", DIMS, CONV(pad_lo)},
    {"pad-hi", DIMS, CONV(pad_hi)},
    {"pad-mode", CHOICE, CONV(pad_mode), .choice = ptx_pad_mode_name},
    {"dilation", DIMS, CONV(dilation)},
    {"groups", INT64, CONV(groups)},
    {"transposed", FLAG, CONV(flags), .flag = PTX_CONV_TRANSPOSED},
    {"output-padding", DIMS, CONV(output_padding)},
    {"bias", FLAG, CONV(flags), .flag = PTX_CONV_BIAS},
    {"channel-scale", FLAG, CONV(flags), .flag = PTX_CONV_SCALE},
    {"bias-dtype", CHOICE, CONV(bias_dtype), .choice = float_name},
    {"act", CHOICE, CONV(activation), .choice = ptx_activation_name},
    {"negative-slope", REAL, CONV(negative_slope)},
    {"residual", FLAG, CONV(flags), .flag = PTX_CONV_RESIDUAL},
    {"residual-last", FLAG, CONV(flags), .flag = PTX_CONV_RESIDUAL_LAST},
    {"residual-strides", STRIDES, CONV(residual_strides)},

    {"out", DIMS, RESIZE(out)},
    {"scale", SCALES, RESIZE(scales)},
    {"mode", CHOICE, RESIZE(mode), .choice = ptx_resize_mode_name},
    {"coordinates", CHOICE, RESIZE(coordinates), .choice = ptx_resize_coordinates_name},
    {"rounding", CHOICE, RESIZE(rounding), .choice = ptx_resize_rounding_name},
    {"cubic-a", REAL, RESIZE(cubic_a)},
    {"antialias", FLAG, RESIZE(flags), .flag = PTX_RESIZE_ANTIALIAS},
    {"torch-indices", FLAG, RESIZE(flags), .flag = PTX_RESIZE_TORCH_INDICES},
    {"dtype", CHOICE, BOTH(dtype), .choice = float_name},
    {"out-dtype", CHOICE, CONV(out_dtype), .choice = float_name},
    {"layout", CHOICE, BOTH(layout), .choice = layout_name},
    {"alignment", INT32, BOTH(alignment)},
    {"x-strides", STRIDES, BOTH(x_strides)},
    {"w-strides", STRIDES, CONV(w_strides)},
    {"y-strides", STRIDES, BOTH(y_strides)},
    {"pass", CHOICE, BOTH(pass), .choice = ptx_conv_pass_name},
    {"algo", CHOICE, CONV(algorithm), .choice = ptx_conv_algorithm_name},
    {"strict", FLAG, CONV(flags), .flag = PTX_CONV_STRICT},
    {"batch-invariant", FLAG, CONV(flags), .flag = PTX_CONV_BATCH_INVARIANT},
    {"specialize", FLAG, BOTH(flags), .flag = PTX_CONV_SPECIALIZE},
    {"workspace-limit", BYTES, CONV(workspace_limit)},
    {"engine", TEXT, BOTH(engine)},
    {"config", INT32, BOTH(config)},
};
_Static_assert(sizeof fields / sizeof fields[0] == FIELD_COUNT, "FIELD_COUNT counts the fields");

struct cli_case case_defaults(enum operator_kind kind)
{
    return (struct cli_case){.family = "",
                             .name = "",
                             .kind = kind,
                             .conv = ptx_conv_defaults(),
                             .resize = ptx_resize_defaults()};
}

const char *field_name(int field)
{
    return fields[field].name;
}

bool field_is_flag(int field)
{
    return fields[field].kind == FLAG;
}

bool field_applies(int field, enum operator_kind kind)
{
    return fields[field].offset[kind] != 0;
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

static bool reject(const struct cli_case *item, const struct field *field, const char *text,
                   const char *expected)
{
    return complain(item->origin, "%s is \"%.60s\"; expected %s", field->name, text, expected);
}

static void *member_of(const struct cli_case *item, const struct field *field)
{
    return (char *)item + field->offset[item->kind];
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
    return length && end == digits + length;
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
        *(const char **)member_of(item, row) = *text || row->kind == LABEL ? text : NULL;
        return true;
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

bool case_validate(const struct cli_case *item)
{
    for (int field = 0; field < FIELD_COUNT; field++)
        if (fields[field].required && field_applies(field, item->kind) &&
            !(item->given >> field & 1))
            return complain(item->origin, "--%s is missing%s", fields[field].name,
                            item->origin.path ? ", and the table has no such column" : "");
    if (item->resize.pass > PTX_RESIZE_GRADIENT)
        return complain(item->origin, "pass is %s, but resize has only fwd and dgrad",
                        ptx_conv_pass_name((int)item->resize.pass));

    ptx_dims out;
    return report_status(item->origin, case_output_size(item, &out)) == OUTCOME_DONE;
}

void case_print_label(const struct cli_case *item, FILE *out)
{
    if (*item->family || *item->name)
        fprintf(out, "%s%s%s", item->family, *item->family && *item->name ? "/" : "", item->name);
    else if (item->origin.path)
        fprintf(out, "line %d", item->origin.line);
    else
        fputs(operator_names[item->kind], out);
    fprintf(out, " %s %s", ptx_type_name(case_dtype(item)), case_layout_name(item));
}

/* With the fewest digits that read back as the same number. */
static void print_real(char before, double value, FILE *out)
{
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    fprintf(out, "%c%s", before, text);
}

static void print_value(const struct cli_case *item, const struct field *field, FILE *out)
{
    const void *member = member_of(item, field);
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
    else if (field->kind == REAL || field->kind == SCALES)
        for (int i = 0; i < (field->kind == REAL ? 1 : item->resize.in.rank); i++)
            print_real(i ? 'x' : ' ', ((const double *)member)[i], out);
}

static bool is_default(const struct cli_case *item, const struct field *field)
{
    static const size_t sizes[] = {
        [TEXT] = sizeof(char *),
        [INT64] = sizeof(int64_t),
        [INT32] = sizeof(int32_t),
        [BYTES] = sizeof(int64_t),
        [DIMS] = sizeof(ptx_dims),
        [CHOICE] = sizeof(uint32_t),
        [STRIDES] = sizeof(ptx_strides),
        [REAL] = sizeof(double),
        [SCALES] = MOST_SCALES * sizeof(double),
    };
    if (field->kind == FLAG)
        return !(*(const uint32_t *)member_of(item, field) & field->flag);
    struct cli_case defaults = case_defaults(item->kind);
    return !field->required &&
           memcmp(member_of(item, field), member_of(&defaults, field), sizes[field->kind]) == 0;
}

void case_print_problem(const struct cli_case *item, FILE *out)
{
    fputs(operator_names[item->kind], out);
    for (const struct field *field = fields; field < fields + FIELD_COUNT; field++) {
        if (!field->offset[item->kind] || field->kind == LABEL || field->kind == PADDING ||
            is_default(item, field))
            continue;
        fprintf(out, " --%s", field->name);
        print_value(item, field, out);
    }
}
