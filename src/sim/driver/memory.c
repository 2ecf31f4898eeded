/* Global memory: allocations and registered host ranges, whose device addresses are their host
 * addresses. The set is locked for reading throughout a launch, so kernels search it freely. */
#include "driver.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An unowned gap follows each allocation, so that a small overrun cannot land in the next one. */
enum { ALIGNMENT = 256, GAP = 256 };
enum { ALLOCATED, REGISTERED };

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static Ranges memory;
static _Atomic uint64_t allocated_bytes;

const Ranges *memory_pin(void)
{
    pthread_rwlock_rdlock(&lock);
    return &memory;
}

void memory_unpin(void)
{
    pthread_rwlock_unlock(&lock);
}

uint64_t memory_range_count(void)
{
    uint64_t count = memory_pin()->count;
    memory_unpin();
    return count;
}

/* Poisoning touches every page, so the device offers only half of the host's memory. */
static uint64_t total_bytes(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / 2;
}

static uint64_t available_bytes(void)
{
    uint64_t total = total_bytes(), used = allocated_bytes;
    return total - MIN(total, used);
}

static CUresult add_range(Range range)
{
    CUresult result = CUDA_SUCCESS;
    pthread_rwlock_wrlock(&lock);
    if (ranges_overlap(&memory, range))
        result = FAIL(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
                      "the %" PRIu64 " bytes at 0x%" PRIx64 " overlap registered memory",
                      range.size, range.start);
    else if (!ranges_add(&memory, range))
        result = out_of_memory();
    pthread_rwlock_unlock(&lock);
    return result;
}

/* Returns the size of the range that was removed, or 0 if there is none. */
static uint64_t remove_range(uint64_t start, int kind)
{
    pthread_rwlock_wrlock(&lock);
    const Range *range = ranges_at(&memory, start, kind);
    uint64_t size = range ? range->size : 0;
    if (range)
        ranges_remove(&memory, range);
    pthread_rwlock_unlock(&lock);
    return size;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    TRY(enter(NEEDS_CONTEXT));
    REQUIRE_POINTER(address);
    REQUIRE(size, "the size is 0");
    TRY(refuse_during_capture("cuMemAlloc"));
    void *start = size <= available_bytes()
                      ? aligned_alloc(ALIGNMENT, round_up(size + GAP, ALIGNMENT))
                      : NULL;
    if (!start)
        return FAIL(CUDA_ERROR_OUT_OF_MEMORY, "%zu bytes are more than the simulator has left",
                    size);
    memset(start, POISON, size);
    CUresult result = add_range((Range){(uintptr_t)start, size, ALLOCATED});
    if (result) {
        free(start);
        return result;
    }
    allocated_bytes += size;
    *address = (uintptr_t)start;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    TRY(enter(NEEDS_CONTEXT));
    TRY(refuse_during_capture("cuMemFree"));
    uint64_t size = remove_range(address, ALLOCATED);
    REQUIRE(size || !address, "0x%" PRIx64 " is not the start of an allocation", address);
    allocated_bytes -= size;
    free((void *)(uintptr_t)address);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
    TRY(enter(NEEDS_CONTEXT));
    if (available)
        *available = available_bytes();
    if (total)
        *total = total_bytes();
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *start, size_t size, unsigned flags UNUSED)
{
    TRY(enter(NEEDS_CONTEXT));
    REQUIRE(start && size && size <= UINTPTR_MAX - (uintptr_t)start,
            "%zu bytes at %p are not a range of memory", size, start);
    return add_range((Range){(uintptr_t)start, size, REGISTERED});
}

CUresult cuMemHostUnregister(void *start)
{
    TRY(enter(NEEDS_CONTEXT));
    if (!remove_range((uintptr_t)start, REGISTERED))
        return FAIL(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "no registered range starts at %p",
                    start);
    return CUDA_SUCCESS;
}

static CUresult check_end(uint64_t address, uint64_t size, bool on_device)
{
    const Range *range = ranges_before(&memory, address);
    REQUIRE(on_device ? range && range_holds(range, address, size) : address != 0,
            "out of bounds: the %" PRIu64 " bytes at 0x%" PRIx64 " are not inside one allocation",
            size, address);
    return CUDA_SUCCESS;
}

static CUresult copy_or_fill(const Work *work)
{
    void *to = (void *)(uintptr_t)work->to;
    TRY(check_end(work->to, work->size, work->kind != COPY_OUT));
    if (work->kind == FILL) {
        memset(to, (int)work->from, work->size);
        return CUDA_SUCCESS;
    }
    TRY(check_end(work->from, work->size, work->kind != COPY_IN));
    memmove(to, (void *)(uintptr_t)work->from, work->size);
    return CUDA_SUCCESS;
}

CUresult memory_run(const Work *work)
{
    memory_pin();
    CUresult result = work->size ? copy_or_fill(work) : CUDA_SUCCESS;
    memory_unpin();
    return result;
}

static CUresult submit(CUstream stream, Work work)
{
    TRY(enter(NEEDS_CONTEXT));
    return stream_submit(stream, &work);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    return submit(stream, (Work){COPY_IN, .to = to, .from = (uintptr_t)from, .size = size});
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    return submit(stream, (Work){COPY_OUT, .to = (uintptr_t)to, .from = from, .size = size});
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return submit(stream, (Work){COPY_WITHIN, .to = to, .from = from, .size = size});
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream)
{
    return submit(stream, (Work){FILL, .to = to, .from = byte, .size = size});
}
