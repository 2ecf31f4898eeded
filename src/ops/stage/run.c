#include "ops/stage/run.h"

#include "base/util.h"

#include <ptxgen/tensor_core.h>

int64_t run_bytes(ptx_type type, int64_t elements)
{
    return round_up(elements * ptx_type_size(type), VECTOR_BYTES) + VECTOR_BYTES;
}

static int vector_of(ptx_ptr place)
{
    return VECTOR_BYTES / ptx_type_size(place.element);
}

/* Elements since the last aligned vector. */
static ptx_val phase_of(ptx_builder *b, ptx_ptr place)
{
    ptx_val address = ptx_convert(b, ptx_address(b, place), PTX_U32);
    return ptx_div31(b, ptx_and(b, address, ptx_int(VECTOR_BYTES - 1)),
                     ptx_int(ptx_type_size(place.element)));
}

struct run run_of(ptx_builder *b, const struct tensor *tensor, const ptx_val first[AXES],
                  ptx_val length, ptx_ptr room)
{
    struct run run = {.global = tensor_at(b, tensor, first), .length = length};
    run.shared = ptx_at(b, ptx_as(room, run.global.element), phase_of(b, run.global));
    run.base = ptx_at(b, run.shared, ptx_neg(b, tensor_offset(b, tensor, first)));
    return run;
}

struct parts {
    ptx_val head;         /* elements before the first whole vector */
    ptx_val bytes;        /* of the whole vectors */
    ptx_val end, has_end; /* the element at either end that this thread moves */
};

static struct parts parts_of(ptx_builder *b, const struct run *run)
{
    int vector = vector_of(run->global);
    ptx_val to_vector = ptx_sub(b, ptx_u32(0), phase_of(b, run->global));
    ptx_val head = ptx_min(b, ptx_and(b, to_vector, ptx_int(vector - 1)), run->length);
    ptx_val body = ptx_and(b, ptx_sub(b, run->length, head), ptx_u32(-vector));
    ptx_val thread = ptx_thread_id(b, 0);
    ptx_val end = ptx_select(b, ptx_lt(b, thread, head), thread, ptx_add(b, thread, body));
    return (struct parts){head, ptx_mul(b, body, ptx_int(VECTOR_BYTES / vector)), end,
                          ptx_lt(b, end, run->length)};
}

static void copy_ends(ptx_builder *b, const struct parts *parts, ptx_ptr to, ptx_ptr from)
{
    ptx_val value =
        ptx_load_or(b, parts->has_end, ptx_at(b, from, parts->end), ptx_zero(from.element));
    ptx_store_if(b, parts->has_end, ptx_at(b, to, parts->end), value);
}

void run_load(ptx_builder *b, const struct run *run, ptx_ptr barrier)
{
    struct parts parts = parts_of(b, run);
    ptx_if(b, is_first_thread(b));
    ptx_mbarrier_init(b, barrier, 1);
    ptx_async_fence(b);
    ptx_mbarrier_expect(b, barrier, parts.bytes);
    ptx_if(b, ptx_ne(b, parts.bytes, ptx_int(0)));
    ptx_bulk_load(b, ptx_at(b, run->shared, parts.head), ptx_at(b, run->global, parts.head),
                  parts.bytes, barrier);
    ptx_end_if(b);
    ptx_end_if(b);
}

void run_await(ptx_builder *b, const struct run *run, ptx_ptr barrier)
{
    struct parts parts = parts_of(b, run);
    copy_ends(b, &parts, run->shared, run->global);
    ptx_barrier(b);
    ptx_mbarrier_wait(b, barrier, ptx_u32(0));
}

void run_store(ptx_builder *b, const struct run *run)
{
    struct parts parts = parts_of(b, run);
    ptx_async_fence(b);
    ptx_barrier(b);
    copy_ends(b, &parts, run->global, run->shared);
    ptx_if(b, ptx_and(b, is_first_thread(b), ptx_ne(b, parts.bytes, ptx_int(0))));
    ptx_bulk_store(b, ptx_at(b, run->global, parts.head), ptx_at(b, run->shared, parts.head),
                   parts.bytes);
    ptx_bulk_commit(b);
    ptx_bulk_wait_read(b, 0);
    ptx_end_if(b);
}
