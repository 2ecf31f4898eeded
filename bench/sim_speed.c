/* How fast the simulator runs. Each workload is a loop in one block, which uses one core, and is
 * timed in CPU time so that a busy machine matters less. Fails if scalar code misses its target. */
#include "sim/driver/api.h"

#include <ptxgen/sim.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { THREADS = 128, SHARED_BYTES = 16384, LOOP_INSTRUCTIONS = 3, TINY_LAUNCHES = 20000 };

static const double scalar_target = 200e6;

typedef struct {
    const char *name, *body;
    unsigned rounds;
    double products; /* multiply-adds of the block in one round; 0 for scalar code */
} Workload;

#define SUMS                                                                                       \
    "{%f0,%f1,%f2,%f3,%f4,%f5,%f6,%f7,%f8,%f9,%f10,%f11,%f12,%f13,%f14,%f15,%f16,%f17,%f18,%f19,%" \
    "f20,%f21,%f22,%f23,%f24,%f25,%f26,%f27,%f28,%f29,%f30,%f31}"

static const Workload workloads[] = {
    {"integer",
     "mad.lo.u32 %r1, %t, 7, %i; shr.u32 %r2, %r1, 3; xor.b32 %r3, %r2, %r1; mul.hi.u32 %r4, %r3, "
     "99991;"
     "min.u32 %r5, %r4, %r1; mad.wide.u32 %d1, %r5, 4, %data; setp.lt.u32 %p1, %r5, 9; selp.u32 "
     "%r6, %r5, 0, %p1;",
     200000},
    {"f32",
     "fma.rn.f32 %f0, %f1, %f2, %f0; fma.rn.f32 %f3, %f1, %f2, %f3; add.f32 %f4, %f0, %f3; mul.f32 "
     "%f5, %f4, %f1; max.f32 %f6, %f5, 0f00000000;",
     200000},
    {"f16 conversions",
     "mov.b32 {%h0, %h1}, %i; cvt.f32.f16 %f0, %h0; cvt.f32.f16 %f1, %h1; fma.rn.f32 %f2, %f0, "
     "%f1, %f0; cvt.rn.f16x2.f32 %r1, %f2, %f1;",
     100000},
    {"loads and stores",
     "mad.wide.u32 %d1, %t, 4, %data; ld.global.f32 %f0, [%d1]; mad.lo.u32 %r1, %t, 4, %s; "
     "st.shared.f32 [%r1], %f0;"
     "bar.sync 0; ld.shared.f32 %f1, [%r1+4]; st.global.f32 [%d1], %f1;",
     100000},
    {"divergent",
     "add.u32 %r1, %t, %i; and.b32 %r1, %r1, 1; setp.eq.u32 %p1, %r1, 0; @%p1 bra join; join: "
     "add.u32 %r2, %r1, 1;",
     200000},
    {"mma.sync",
     "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%f0,%f1,%f2,%f3}, {%t,%t,%t,%t}, {%i,%i}, "
     "{%f0,%f1,%f2,%f3};",
     100000, 4 * 16 * 8 * 16},
    {"wgmma",
     "wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 " SUMS
     ", 0x4000004000010040, 0x4000004000010240, 1, 1, 1, 0, 0;"
     "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;",
     20000, 64 * 64 * 16},
};

static void check(CUresult result)
{
    if (result) {
        fprintf(stderr, "sim_speed: %s\n", ptx_sim_report());
        exit(EXIT_FAILURE);
    }
}

static CUfunction load(const char *body, CUmodule *module)
{
    char text[4096];
    snprintf(text, sizeof text, "%s%s%s",
             ".version 8.0 .target sm_90a .address_size 64 .extern .shared .align 1024 .b8 smem[];"
             ".visible .entry k(.param .u64 data, .param .u32 rounds) {"
             ".reg .pred %p<2>; .reg .b16 %h<2>; .reg .b32 %r<8>, %t, %i, %s; .reg .f32 %f<32>; "
             ".reg .b64 %d<2>, %data;"
             "ld.param.u64 %data, [data]; ld.param.u32 %i, [rounds]; mov.u32 %t, %tid.x; mov.u32 "
             "%s, smem; top:",
             body, "sub.u32 %i, %i, 1; setp.ne.u32 %p0, %i, 0; @%p0 bra top; }");
    CUfunction function;
    check(cuModuleLoadData(module, text));
    check(cuModuleGetFunction(&function, *module, "k"));
    return function;
}

static double seconds_for(const char *body, unsigned rounds, unsigned launches, CUdeviceptr data)
{
    CUmodule module;
    CUfunction function = load(body, &module);
    clock_t start = clock();
    for (unsigned i = 0; i < launches; i++)
        check(cuLaunchKernel(function, 1, 1, 1, THREADS, 1, 1, SHARED_BYTES, NULL,
                             (void *[]){&data, &rounds}, NULL));
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    check(cuModuleUnload(module));
    return seconds;
}

/* Prints the workload's speed, and returns whether it misses the target. */
static int measure(const Workload *w, CUdeviceptr data)
{
    double rounds_per_second = w->rounds / seconds_for(w->body, w->rounds, 1, data);
    if (w->products) {
        printf("%-18s %7.1f billion multiply-adds/s\n", w->name,
               rounds_per_second * w->products / 1e9);
        return 0;
    }
    int instructions = LOOP_INSTRUCTIONS;
    for (const char *c = w->body; *c; c++)
        instructions += *c == ';';
    double speed = rounds_per_second * instructions * THREADS;
    printf("%-18s %7.0f million thread-instructions/s\n", w->name, speed / 1e6);
    return speed < scalar_target;
}

int main(void)
{
    CUcontext context;
    CUdeviceptr data;
    int misses = 0;
    ptx_sim_play(90);
    check(cuInit(0));
    check(cuCtxCreate_v2(&context, 0, 0));
    check(cuMemAlloc_v2(&data, THREADS * sizeof(float)));
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
        misses += measure(&workloads[i], data);
    printf("%-18s %7.1f microseconds\n", "tiny launch",
           1e6 * seconds_for("", 1, TINY_LAUNCHES, data) / TINY_LAUNCHES);
    check(cuMemFree_v2(data));
    check(cuCtxDestroy_v2(context));
    return misses ? EXIT_FAILURE : EXIT_SUCCESS;
}
