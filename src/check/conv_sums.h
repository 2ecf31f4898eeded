/* The sums that define a convolution and its gradients.
 *
 * Three tensors meet in each product: the filter, a coarse tensor and a fine one. Coarse position
 * q and tap t meet the fine position q * stride + t * dilation - pad. The fine tensor is a plain
 * convolution's input and a transposed one's output. Each pass gives one of the three from the
 * other two. */
#ifndef CHECK_CONV_SUMS_H
#define CHECK_CONV_SUMS_H

#include "check/fixture.h"

enum { SPATIAL_AXES = 3, BATCH = 0, CHANNEL = 1, DEPTH = 2 };

enum party { COARSE, FINE, FILTER, PARTIES };

/* Those that a lower rank lacks have one position and one tap. */
struct conv_axis {
    int64_t extent[PARTIES];
    int64_t stride, dilation, pad_lo, pad_hi;
};

struct convolution {
    struct conv_axis axes[SPATIAL_AXES];
    int64_t batch, groups;
    int64_t group_channels[2]; /* of the coarse and the fine tensor */
    uint32_t pad_mode;
};

/* The element at `at` of the party whose tensor is NULL. */
struct check_sum conv_sum(const struct convolution *conv,
                          const struct check_tensor *const tensors[PARTIES], const int64_t at[]);

/* The sum of a channel over the batch and all positions. */
struct check_sum channel_sum(const struct check_tensor *tensor, int64_t channel);

#endif
