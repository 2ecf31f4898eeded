/* Copying a tensor to the workspace with its channels last, for engines that need them so. */
#ifndef PTXGEN_OPS_STAGE_REPACK_H
#define PTXGEN_OPS_STAGE_REPACK_H

#include "ops/plan/view.h"

/* The copy, with every pixel 16-byte aligned. It has no place yet. */
struct view repacked(const struct view *view);
int64_t repacked_bytes(const struct view *view);

double repack_us(const ptx_target *target, const struct view *view);

/* Appends the copy, and turns `view` into its result. */
void append_repack(struct recipe *recipe, struct view *view);

#endif
