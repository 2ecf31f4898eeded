#include "ops/plan/profile.h"

#include "ops/plan/plan.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { USUAL_ALIGNMENT = 16 };

void profile_add(struct profile *profile, const char *format, ...)
{
    size_t length = strlen(profile->key);
    va_list args;
    va_start(args, format);
    vsnprintf(profile->key + length, sizeof profile->key - length, format, args);
    va_end(args);
}

void profile_add_dims(struct profile *profile, const char *name, ptx_dims dims, int rank,
                      int64_t usual)
{
    bool is_usual = true;
    for (int i = 0; i < rank; i++)
        is_usual &= dims.at[dims.rank ? i : 0] == usual;
    for (int i = 0; i < rank && !is_usual; i++)
        profile_add(profile, "%s%s%c%" PRId64, i ? "" : " ", i ? "" : name, i ? 'x' : '=',
                    dims.at[dims.rank ? i : 0]);
}

static bool is_dense(const struct view *view, ptx_layout layout)
{
    struct view dense = *view;
    view_make_dense(&dense, layout);
    return view_has_strides_of(view, &dense);
}

static int count_dense(const struct profile *profile, ptx_layout layout)
{
    int count = 0;
    for (int role = 0; role < ROLE_COUNT; role++)
        count += is_dense(&profile->tensors[role], layout);
    return count;
}

static void add_strides(struct profile *profile, const char *name, const struct view *view)
{
    profile_add(profile, " %s_strides", name);
    for (int axis = 0; axis < AXES; axis++)
        if (has_axis(view->rank, axis))
            profile_add(profile, "%c%" PRId64, axis ? 'x' : '=',
                        view->extent[axis] > 1 ? view->stride[axis] : 0);
}

/* Equal storage gets equal words, whether a descriptor states it by a layout or by strides. */
void profile_add_storage(struct profile *profile)
{
    ptx_layout layout =
        count_dense(profile, PTX_NHWC) > count_dense(profile, PTX_NCHW) ? PTX_NHWC : PTX_NCHW;
    profile_add(profile, " layout=%s", layout == PTX_NCHW ? "nchw" : "nhwc");
    for (int role = 0; role < ROLE_COUNT; role++)
        if (!is_dense(&profile->tensors[role], layout))
            add_strides(profile, role_names[role], &profile->tensors[role]);
    if (profile->tensors[ROLE_X].alignment < USUAL_ALIGNMENT)
        profile_add(profile, " alignment=%d", profile->tensors[ROLE_X].alignment);
    profile->problem_length = strlen(profile->key);
}
