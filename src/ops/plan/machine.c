#include "ops/plan/machine.h"

#include "base/util.h"

/* Kernels that read and write reach 85% of the nominal bandwidth. */
double memory_us(const ptx_target *target, double bytes)
{
    return bytes / (0.85e3 * target->gigabytes_per_s);
}

double fma_rate(int sm, ptx_type sum)
{
    double single = sm > 80 ? 128 : 64;
    return sum != PTX_F64 ? single : is_server_gpu(sm) ? single / 2 : 2;
}

bool is_compute_bound(const ptx_target *target, ptx_type sum, double flops, double bytes)
{
    double clocks = flops / 2 / (fma_rate(target->sm, sum) * target->sm_count);
    return clocks / CLOCKS_PER_US > memory_us(target, bytes);
}

int resident_blocks(const ptx_target *target, int threads, int registers, int shared_bytes)
{
    enum { RESERVED_SHARED = 1024, SCHEDULER_REGISTERS = 16384 };
    if (shared_bytes > target->shared_per_block || registers > 255)
        return 0;
    int64_t most_warps = target->sm == 75 ? 32 : target->shared_per_sm == 100 * 1024 ? 48 : 64;
    int64_t fitting = SCHEDULERS * (SCHEDULER_REGISTERS / (WARP * round_up(registers, 8)));
    int64_t by_warps = min64(most_warps, fitting) / ceil_div(threads, WARP);
    int reserved = target->sm >= 80 ? RESERVED_SHARED : 0;
    int64_t by_shared = target->shared_per_sm / max64(shared_bytes + reserved, 1);
    return (int)min64(min64(by_warps, by_shared), most_warps / 2);
}

double overlapped(double a, double b)
{
    double longer = a > b ? a : b, ratio = longer > 0 ? (a + b - longer) / longer : 0;
    return longer * (1 + 0.3 * ratio * ratio);
}
