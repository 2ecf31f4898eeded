#include "conv/networks.h"

#include "conv/problems.h"

#include <string.h>

enum { STAGES = 4, IMAGE = 224, FIRST_STAGE = 56 };

static void add(struct layers *layers, struct layer layer)
{
    for (int i = 0; i < layers->count; i++)
        if (memcmp(&layers->at[i], &layer, sizeof layer) == 0)
            return;
    assert_true(layers->count < MAX_LAYERS);
    layers->at[layers->count++] = layer;
}

static void add_square(struct layers *layers, int side, int in, int out, int taps, int stride)
{
    add(layers, (struct layer){side, in, out, taps, taps, stride, 1, SAME});
}

static void add_1x1(struct layers *layers, int side, int in, int out)
{
    add_square(layers, side, in, out, 1, 1);
}

/* A run of bottleneck blocks. The first has the stride, and a projection beside it. */
struct stage {
    int side, stride, in, width, groups, out;
};

static void add_bottlenecks(struct layers *layers, struct stage s)
{
    int after = s.side / s.stride;
    add_square(layers, s.side, s.in, s.out, 1, s.stride);
    add_1x1(layers, s.side, s.in, s.width);
    add(layers, (struct layer){s.side, s.width, s.width, 3, 3, s.stride, s.groups, SAME});
    add_1x1(layers, after, s.width, s.out);
    add_1x1(layers, after, s.out, s.width);
    add(layers, (struct layer){after, s.width, s.width, 3, 3, 1, s.groups, SAME});
}

/* Models of any depth from 50 on have the same shapes. */
static void add_deep_resnet(struct layers *layers, int groups, int group_width)
{
    add_square(layers, IMAGE, 3, 64, 7, 2);
    struct stage s = {FIRST_STAGE, 1, 64, groups * group_width, groups, 256};
    for (int i = 0; i < STAGES; i++) {
        add_bottlenecks(layers, s);
        s = (struct stage){s.side / s.stride, 2, s.out, 2 * s.width, groups, 2 * s.out};
    }
}

void add_resnets(struct layers *layers)
{
    add_deep_resnet(layers, 1, 64);
    add_deep_resnet(layers, 1, 128); /* the wide ones */
    /* ResNet-18 and -34 differ only in how they step down to the next stage. */
    for (int i = 0; i < STAGES - 1; i++) {
        add_square(layers, FIRST_STAGE >> i, 64 << i, 128 << i, 3, 2);
        add_square(layers, FIRST_STAGE >> i, 64 << i, 128 << i, 1, 2);
    }
}

void add_resnexts(struct layers *layers)
{
    add_deep_resnet(layers, 32, 4);
    add_deep_resnet(layers, 32, 8);
    add_deep_resnet(layers, 64, 4);
}

/* From 400 MFLOP to 32 GFLOP, and RegNetY also at 128. */
static const struct regnet {
    enum { X, Y } kind;
    int group_width, widths[STAGES];
} regnets[] = {
    {X, 16, {32, 64, 160, 400}},       {X, 16, {64, 128, 288, 672}},
    {X, 24, {72, 168, 408, 912}},      {X, 48, {96, 192, 432, 1008}},
    {X, 120, {80, 240, 720, 1920}},    {X, 128, {256, 512, 896, 2048}},
    {X, 168, {336, 672, 1344, 2520}},  {Y, 8, {48, 104, 208, 440}},
    {Y, 16, {64, 144, 320, 784}},      {Y, 24, {48, 120, 336, 888}},
    {Y, 24, {72, 216, 576, 1512}},     {Y, 56, {224, 448, 896, 2016}},
    {Y, 112, {224, 448, 1232, 3024}},  {Y, 232, {232, 696, 1392, 3712}},
    {Y, 264, {528, 1056, 2904, 7392}},
};

static void add_squeeze_and_excite(struct layers *layers, int width, int block_input)
{
    add_1x1(layers, 1, width, block_input / 4);
    add_1x1(layers, 1, block_input / 4, width);
}

static void add_regnet(struct layers *layers, const struct regnet *net)
{
    int in = 32;
    add_square(layers, IMAGE, 3, in, 3, 2);
    for (int i = 0; i < STAGES; in = net->widths[i++]) {
        int width = net->widths[i], groups = (int)max64(width / net->group_width, 1);
        add_bottlenecks(layers, (struct stage){IMAGE / 2 >> i, 2, in, width, groups, width});
        if (net->kind == Y) {
            add_squeeze_and_excite(layers, width, in);
            add_squeeze_and_excite(layers, width, width);
        }
    }
}

void add_regnets(struct layers *layers)
{
    for (int i = 0; i < COUNT_OF(regnets); i++)
        add_regnet(layers, &regnets[i]);
}

static void add_densenet(struct layers *layers, int growth, const int depths[STAGES])
{
    int channels = 2 * growth;
    add_square(layers, IMAGE, 3, channels, 7, 2);
    for (int i = 0; i < STAGES; i++, channels /= 2) {
        int side = FIRST_STAGE >> i;
        for (int j = 0; j < depths[i]; j++, channels += growth)
            add_1x1(layers, side, channels, 4 * growth);
        add_square(layers, side, 4 * growth, growth, 3, 1);
        if (i < STAGES - 1)
            add_1x1(layers, side, channels, channels / 2);
    }
}

void add_densenets(struct layers *layers)
{
    add_densenet(layers, 32, (int[]){6, 12, 24, 16});
    add_densenet(layers, 48, (int[]){6, 12, 36, 24});
    add_densenet(layers, 32, (int[]){6, 12, 32, 32});
    add_densenet(layers, 32, (int[]){6, 12, 48, 32});
}

/* Inception v3's layers other than 1x1. Of 1xN and Nx1 with the same channels, one is listed. */
static const struct layer inception_filters[] = {
    {299, 3, 32, 3, 3, 2, 1, VALID},   {149, 32, 32, 3, 3, 1, 1, VALID},
    {147, 32, 64, 3, 3, 1, 1, SAME},   {73, 80, 192, 3, 3, 1, 1, VALID},
    {35, 48, 64, 5, 5, 1, 1, SAME},    {35, 64, 96, 3, 3, 1, 1, SAME},
    {35, 96, 96, 3, 3, 1, 1, SAME},    {35, 288, 384, 3, 3, 2, 1, VALID},
    {35, 96, 96, 3, 3, 2, 1, VALID},   {17, 128, 128, 1, 7, 1, 1, SAME},
    {17, 128, 192, 1, 7, 1, 1, SAME},  {17, 160, 160, 1, 7, 1, 1, SAME},
    {17, 160, 192, 1, 7, 1, 1, SAME},  {17, 192, 192, 1, 7, 1, 1, SAME},
    {17, 192, 320, 3, 3, 2, 1, VALID}, {17, 192, 192, 3, 3, 2, 1, VALID},
    {5, 128, 768, 5, 5, 1, 1, VALID},  {8, 384, 384, 1, 3, 1, 1, SAME},
    {8, 448, 384, 3, 3, 1, 1, SAME},
};

/* An input, and the widths of the 1x1 layers that read it. */
static const struct branches {
    int side, in, out[4];
} inception_branches[] = {
    {73, 64, {80}},
    {35, 192, {32, 48, 64}},
    {35, 256, {48, 64}},
    {35, 288, {48, 64}},
    {17, 768, {128, 160, 192}},
    {5, 768, {128}},
    {8, 1280, {192, 320, 384, 448}},
    {8, 2048, {192, 320, 384, 448}},
};

static void add_inception_v3(struct layers *layers)
{
    for (int i = 0; i < COUNT_OF(inception_filters); i++) {
        struct layer turned = inception_filters[i];
        turned.rows = inception_filters[i].columns;
        turned.columns = inception_filters[i].rows;
        add(layers, inception_filters[i]);
        add(layers, turned);
    }
    for (int i = 0; i < COUNT_OF(inception_branches); i++) {
        const struct branches *b = &inception_branches[i];
        for (int j = 0; j < COUNT_OF(b->out) && b->out[j]; j++)
            add_1x1(layers, b->side, b->in, b->out[j]);
    }
}

/* The paper's 5x5 branch is 3x3 in torchvision. */
static const struct googlenet_module {
    int side, in, plain, after_pool;
    struct {
        int reduced, out;
    } filtered[2];
} googlenet_modules[] = {
    {28, 192, 64, 32, {{96, 128}, {16, 32}}},     {28, 256, 128, 64, {{128, 192}, {32, 96}}},
    {14, 480, 192, 64, {{96, 208}, {16, 48}}},    {14, 512, 160, 64, {{112, 224}, {24, 64}}},
    {14, 512, 128, 64, {{128, 256}, {24, 64}}},   {14, 512, 112, 64, {{144, 288}, {32, 64}}},
    {14, 528, 256, 128, {{160, 320}, {32, 128}}}, {7, 832, 256, 128, {{160, 320}, {32, 128}}},
    {7, 832, 384, 128, {{192, 384}, {48, 128}}},
};

static void add_googlenet(struct layers *layers)
{
    add_square(layers, IMAGE, 3, 64, 7, 2);
    add_1x1(layers, FIRST_STAGE, 64, 64);
    add_square(layers, FIRST_STAGE, 64, 192, 3, 1);
    for (int i = 0; i < COUNT_OF(googlenet_modules); i++) {
        const struct googlenet_module *m = &googlenet_modules[i];
        add_1x1(layers, m->side, m->in, m->plain);
        add_1x1(layers, m->side, m->in, m->after_pool);
        for (int j = 0; j < COUNT_OF(m->filtered); j++) {
            add_1x1(layers, m->side, m->in, m->filtered[j].reduced);
            add_square(layers, m->side, m->filtered[j].reduced, m->filtered[j].out, 3, 1);
        }
    }
    add_1x1(layers, 4, 512, 128); /* the two auxiliary heads */
    add_1x1(layers, 4, 528, 128);
}

void add_inceptions(struct layers *layers)
{
    add_inception_v3(layers);
    add_googlenet(layers);
}

ptx_conv_desc problem_of(const struct layer *layer, int64_t batch)
{
    ptx_conv_desc desc = problem(batch, layer->in_channels, ptx_dims2(layer->side, layer->side),
                                 layer->out_channels, 1);
    desc.filter = ptx_dims2(layer->rows, layer->columns);
    desc.stride = ptx_dims_all(layer->stride);
    desc.groups = layer->groups;
    if (layer->padding == SAME)
        desc.pad_lo = desc.pad_hi = ptx_dims2(layer->rows / 2, layer->columns / 2);
    return desc;
}
