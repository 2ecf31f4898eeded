/* Checking the fields that descriptors have in common. Messages name the field. */
#ifndef PTXGEN_OPS_PLAN_FIELDS_H
#define PTXGEN_OPS_PLAN_FIELDS_H

#include "ops/plan/view.h"

#define MAX_AXIS INT64_C(0x7fffffff)

/* From `least` to MAX_AXIS. */
ptx_status check_range(const char *field, int64_t value, int64_t least);

/* The input's size sets the problem's rank, so it needs one of its own. */
ptx_status check_rank(ptx_dims in);

ptx_status check_flags(uint32_t flags, uint32_t known);
ptx_status check_layout(uint32_t layout);
ptx_status check_alignment(uint32_t alignment, ptx_type element);

/* A type's name for a message, whatever the number. */
const char *name_or_unknown(ptx_type type);

/* Spreads a field over the spatial axes that the problem has; the rest keep their value. */
ptx_status read_dims(const char *field, ptx_dims dims, int rank, int64_t least, int32_t out[AXES]);

/* How a descriptor lays out its tensors. */
struct storage {
    uint32_t layout, alignment;
};

/* Completes a view that has its type, rank and extents. */
ptx_status read_view(struct storage storage, const ptx_strides *strides, enum role role,
                     struct view *view);

ptx_status check_outputs_are_apart(const struct view *output);

#endif
