/* One table of fields drives the options, the columns, and the printing of a case. */
#include "cli/field_table.h"
#include "cli/operators.h"

#include <ctype.h>
#include <string.h>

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
const struct field fields[] = {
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
