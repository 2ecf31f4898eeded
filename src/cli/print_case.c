/* Prints a case: as a label, as cells of a table, or as the options that state it. */
#include "cli/field_table.h"
#include "cli/operators.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

/* An apostrophe keeps a spreadsheet from taking the label for a formula or a quotation. */
static void print_label_cell(const char *label, FILE *out)
{
    fprintf(out, "%s%s\t", strspn(label, "=+-@\"") ? "'" : "", label);
}

void case_print_cells(const struct cli_case *item, FILE *out)
{
    print_label_cell(item->family, out);
    print_label_cell(item->name, out);
    fprintf(out, "%s\t%s\t", ptx_type_name(case_dtype(item)), case_layout_name(item));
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
