/* A shape of tiles and jobs, laid out for a problem, and its cost. */
#ifndef PTXGEN_OPS_DEPTHWISE_WGRAD_LAYOUT_H
#define PTXGEN_OPS_DEPTHWISE_WGRAD_LAYOUT_H

#include "ops/depthwise_wgrad/planes.h"

struct planes_config {
    struct planes_shape shape;
    int32_t parts;
};

struct planes_layout {
    const struct conv_problem *p;
    const struct planes_kernel *kernel;
    struct planes s;
};

/* The spec has only what follows from the problem and the shape's vector. */
struct planes_layout start_planes(const struct conv_problem *p, const struct planes_kernel *kernel,
                                  struct planes_shape shape);

/* The jobs of a tile. It fills in the spec's pieces. */
int64_t count_jobs(struct planes *s);

/* Fills in the rest. Padding against bank conflicts takes longer, and is a step of its own. */
void lay_out_planes(struct planes_layout *l);
void pad_planes(struct planes *s);

/* Whether an SM holds the shape's resident blocks, if each takes this much. */
bool planes_fit(const struct planes *s, const ptx_target *target, int shared_bytes);

int planes_shared_bytes(const struct planes *s);
int64_t planes_tiles(const struct planes_layout *l);

/* Offers the shape, with the best number of parts, and says whether it will do. */
bool consider_planes(struct planes_layout *l, struct choices *choices);

#endif
