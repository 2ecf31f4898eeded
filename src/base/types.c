/* Facts about element types and SM versions. */
#include "base/types.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/util.h"

static const struct {
    const char *name;
    int size;
} types[] = {
    [PTX_PRED] = {"pred", 0}, [PTX_U8] = {"u8", 1},     [PTX_S8] = {"s8", 1},
    [PTX_U16] = {"u16", 2},   [PTX_S16] = {"s16", 2},   [PTX_U32] = {"u32", 4},
    [PTX_S32] = {"s32", 4},   [PTX_U64] = {"u64", 8},   [PTX_S64] = {"s64", 8},
    [PTX_F16] = {"f16", 2},   [PTX_BF16] = {"bf16", 2}, [PTX_F32] = {"f32", 4},
    [PTX_F64] = {"f64", 8},   [PTX_TF32] = {"tf32", 4},
};

int ptx_type_size(ptx_type type)
{
    return ptx_type_name(type) ? types[ptx_scalar(type)].size * ptx_lanes(type) : 0;
}

const char *ptx_type_name(ptx_type type)
{
    return ptx_scalar(type) < COUNT_OF(types) ? types[ptx_scalar(type)].name : NULL;
}

static const struct architecture architectures[] = {
    {70, 60, 80, 96, 96, 900},     {75, 63, 40, 64, 64, 320},      {80, 70, 108, 163, 164, 2039},
    {86, 71, 84, 99, 100, 936},    {87, 74, 16, 163, 164, 205},    {89, 78, 128, 99, 100, 1008},
    {90, 78, 132, 227, 228, 3352}, {100, 86, 148, 227, 228, 8000}, {103, 88, 148, 227, 228, 8000},
    {110, 90, 20, 227, 228, 273},  {120, 87, 170, 99, 100, 1792},  {121, 88, 48, 99, 100, 273},
};

const struct architecture *architecture_for(int sm)
{
    for (int i = COUNT_OF(architectures) - 1; i >= 0; i--)
        if (architectures[i].sm <= sm)
            return &architectures[i];
    return NULL;
}

/* clang-format off */
static const struct language_facts languages[] = {
    /* name    threads  shared     wave  buffers  blocks         f64    long   addresses */
    {"ptx",    1024,    INT32_MAX, 32,   128,     INT32_MAX,     true,  true,  true},
    {"cuda",   1024,    INT32_MAX, 32,   128,     INT32_MAX,     true,  true,  true},
    {"hip",    1024,    65536,     64,   128,     (1 << 22) - 1, true,  true,  true},
    {"opencl", 256,     32768,     1,    128,     INT32_MAX,     true,  true,  false},
    {"wgsl",   256,     16384,     1,    8,       65535,         false, false, false},
    {"metal",  512,     32768,     32,   30,      INT32_MAX,     false, true,  false},
};
/* clang-format on */

const struct language_facts *language_facts(uint32_t language)
{
    return language < COUNT_OF(languages) ? &languages[language] : NULL;
}

const char *ptx_language_name(int language)
{
    const struct language_facts *facts = language_facts((uint32_t)language);
    return facts ? facts->name : NULL;
}

ptx_status ptx_target_init(ptx_target *target, size_t size, int sm)
{
    REQUIRE_POINTER(target);
    const struct architecture *known = architecture_for(sm);
    if (!known || known->sm != sm)
        return FAIL(PTX_ERROR_INVALID,
                    "sm is %d; known are 70, 75, 80, 86, 87, 89, 90, 100, 103, 110, 120 and 121",
                    sm);
    ptx_target typical = {
        .sm = sm,
        .sm_count = known->sm_count,
        .shared_per_block = known->kib_per_block * 1024,
        .shared_per_sm = known->kib_per_sm * 1024,
        .gigabytes_per_s = known->gigabytes_per_s,
    };
    sized_write(target, size, &typical, sizeof typical);
    return PTX_OK;
}
