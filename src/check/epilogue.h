/* The reference for what a convolution does with a finished sum. */
#ifndef CHECK_EPILOGUE_H
#define CHECK_EPILOGUE_H

#include "check/fixture.h"

/* Adds the epilogue's tensors to a problem that has its output. */
void check_epilogue_describe(const ptx_conv_desc *desc, struct check_problem *problem);

struct check_sum check_epilogue_apply(const ptx_conv_desc *desc,
                                      const struct check_tensor tensors[CHECK_ROLES],
                                      const int64_t at[CHECK_AXES], struct check_sum sum);

#endif
