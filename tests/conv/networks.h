/* The convolutions of well-known image classifiers, with the sizes that torchvision gives them. */
#ifndef PTXGEN_TESTS_CONV_NETWORKS_H
#define PTXGEN_TESTS_CONV_NETWORKS_H

#include <ptxgen/conv.h>

enum { MAX_LAYERS = 1024 };

/* The input is square. */
struct layer {
    int side, in_channels, out_channels, rows, columns, stride, groups;
    enum padding { SAME, VALID } padding;
};

/* Holds each shape once. */
struct layers {
    int count;
    struct layer at[MAX_LAYERS];
};

/* Each adds every model of a family. */
void add_resnets(struct layers *layers);
void add_resnexts(struct layers *layers);
void add_regnets(struct layers *layers);
void add_densenets(struct layers *layers);
void add_inceptions(struct layers *layers);

ptx_conv_desc problem_of(const struct layer *layer, int64_t batch);

#endif
