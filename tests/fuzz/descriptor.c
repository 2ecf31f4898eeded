#include "fuzz/descriptor.h"

#include "base/util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RARE = 250, LONGEST_TEXT = 4 << 20 };

/* libFuzzer's own mutations would mostly shift the fields. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    (void)room;
    for (int changes = 1 + rand_r(&seed) % 4; size && changes; changes--) {
        size_t at = (size_t)rand_r(&seed) % size;
        for (size_t end = at + 1 + (size_t)rand_r(&seed) % 2; at < end && at < size; at++)
            data[at] = (uint8_t)(rand_r(&seed) % 4 ? rand_r(&seed) : 0);
    }
    return size;
}

uint8_t take_byte(struct bytes *in)
{
    return in->next < in->end ? *in->next++ : 0;
}

uint32_t take_choice(struct bytes *in, uint32_t count)
{
    uint8_t byte = take_byte(in);
    return byte < RARE ? byte % count : (uint32_t)(int8_t)byte;
}

int64_t take_number(struct bytes *in, int64_t usual)
{
    int form = take_byte(in) % 16, n = take_byte(in);
    int64_t power = INT64_C(1) << n % 32;
    uint64_t wide = UINT64_C(1) << n % 64;
    /* clang-format off */
    const int64_t forms[16] = {
        usual, usual, usual, usual, n % 4 + 1, n % 8, n % 16, n, INT64_C(8) * n,
        power, power - 1, power + n / 32, n / 64 - power, -(n % 8),
        (int64_t)(wide - n / 128), (int64_t)(n / 128 - wide)};
    /* clang-format on */
    return forms[form];
}

double take_real(struct bytes *in, double usual)
{
    int form = take_byte(in) % 8;
    double n = (int8_t)take_byte(in);
    const double forms[8] = {usual,         usual,         usual,           n / 10,
                             1 / (n + 0.1), exp2(n / 3.1), exp2(n * 8.375), n * INFINITY};
    return forms[form];
}

ptx_dims take_dims(struct bytes *in, int64_t rank, int64_t usual)
{
    const int64_t ranks[] = {0, rank, rank + 1};
    ptx_dims dims = {ranks[take_byte(in) / 127]};
    for (int i = 0; i < COUNT_OF(dims.at); i++)
        dims.at[i] = take_number(in, usual);
    return dims;
}

ptx_strides take_strides(struct bytes *in, int64_t rank)
{
    static const int64_t usual[] = {1 << 24, 1, 1 << 18, 1 << 12, 1 << 6};
    const int64_t counts[] = {0, rank + 2, rank + 3};
    ptx_strides strides = {counts[take_byte(in) / 127]};
    for (int i = 0; i < COUNT_OF(strides.at); i++)
        strides.at[i] = take_number(in, usual[i]);
    return strides;
}

ptx_type take_type(struct bytes *in)
{
    return PTX_F16 + take_choice(in, PTX_TF32 - PTX_F16 + 1);
}

ptx_target take_target(struct bytes *in)
{
    static const int versions[] = {90, 90, 90, 90, 70, 75, 80, 120};
    ptx_target target;
    PROMISE(ptx_target_init(&target, sizeof target, versions[take_byte(in) % 8]) == PTX_OK);
    target.sm_count = (int32_t)take_number(in, target.sm_count);
    target.shared_per_block = (int32_t)take_number(in, target.shared_per_block);
    target.shared_per_sm = (int32_t)take_number(in, target.shared_per_sm);
    target.gigabytes_per_s = (int32_t)take_number(in, target.gigabytes_per_s);
    uint32_t language = take_choice(in, 32);
    target.language = language > PTX_LANGUAGE_METAL + 1 ? PTX_LANGUAGE_PTX : language;
    return target;
}

static void judge_launch(const ptx_launch *launch, const ptx_target *target)
{
    uint64_t threads = (uint64_t)launch->block[0] * launch->block[1] * launch->block[2];
    PROMISE(threads >= 1 && threads <= 1024);
    PROMISE(launch->grid[0] >= 1 && launch->grid[0] <= INT32_MAX);
    PROMISE(launch->grid[1] <= UINT16_MAX && launch->grid[2] <= UINT16_MAX);
    PROMISE(launch->shared_bytes <= (uint32_t)target->shared_per_block);
    PROMISE(launch->cluster <= 1 || launch->grid[0] % launch->cluster == 0);
}

void judge_and_destroy(ptx_plan *plan, const ptx_target *target)
{
    ptx_plan_info info;
    PROMISE(ptx_plan_get_info(plan, &info, sizeof info) == PTX_OK);
    for (int i = 0; i < info.kernel_count; i++) {
        ptx_plan_kernel_info kernel;
        char *text = NULL;
        PROMISE(ptx_plan_get_kernel(plan, i, &kernel, sizeof kernel) == PTX_OK);
        judge_launch(kernel.launch, target);
        PROMISE(kernel.source || ptx_plan_get_ptx(plan, i, &text) == PTX_OK);
        const char *printed = text ? text : kernel.source;
        PROMISE(printed && strlen(printed) < LONGEST_TEXT);
        free(text);
    }
    ptx_plan_destroy(plan);
}
