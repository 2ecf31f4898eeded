/* The two routes to a loaded kernel, the module loader and the linker, and compiling ahead. */
#include "driver/fixture.h"
#include "driver/handle.h"
#include "driver/prefetch.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static struct driver real, watched;
static atomic_int links;

static cu_result count_link(cu_link link, void **image, size_t *size)
{
    links++;
    return real.cuLinkComplete(link, image, size);
}

static ptx_handle *watched_handle(bool use_linker)
{
    ptx_handle_options options = test_options();
    options.use_linker = use_linker;
    ptx_handle *handle = test_handle_with(&options);
    real = watched = *handle->context.driver;
    watched.cuLinkComplete = count_link;
    handle->context.driver = &watched;
    links = 0;
    return handle;
}

static void the_linker_serves_many_problems_or_a_handle_that_asks(void **state)
{
    (void)state;
    ptx_resize_desc alone = ptx_resize_defaults();
    alone.in = ptx_dims1(4);
    alone.out = ptx_dims1(8);
    ptx_resize_desc among_many = alone;
    among_many.dtype = PTX_F16;
    const ptx_resize_desc *descs[] = {&among_many};
    for (int use_linker = 0; use_linker < 2; use_linker++) {
        ptx_handle *handle = watched_handle(use_linker);
        ptx_plan *plan;
        assert_ok(ptx_resize_plan(handle, &alone, &plan));
        assert_int_equal(links, use_linker);
        assert_ok(ptx_resize_plan_many(handle, descs, 1, NULL, NULL));
        assert_int_equal(links, use_linker + 1);
        ptx_plan_destroy(plan);
        ptx_handle_destroy(handle);
    }
}

static void the_linker_gives_its_log_and_never_gets_setmaxnreg(void **state)
{
    (void)state;
    ptx_handle *handle = watched_handle(true);
    const char *broken = ".version 6.0\n.target sm_70\n.address_size 64\n"
                         ".visible .entry broken()\n{\n    frobnicate;\n}\n";
    ptx_kernel *kernel;
    assert_fails(ptx_kernel_get_text(handle, "broken", broken, &kernel), PTX_ERROR_COMPILE,
                 "frobnicate");
    char text[1024];
    snprintf(text, sizeof text, "%s// setmaxnreg\n", store_ptx);
    assert_ok(ptx_kernel_get_text(handle, "store", text, &kernel));
    assert_int_equal(links, 0);
    ptx_kernel_release(kernel);
    ptx_handle_destroy(handle);
}

static void build_and_note(ptx_builder *b, const void *user)
{
    *(_Atomic pthread_t *)user = pthread_self();
    build_store(b, NULL);
}

static void a_prefetch_compiles_with_no_help_from_its_caller(void **state)
{
    _Atomic pthread_t builder = pthread_self();
    struct source source = {"store", NULL, build_and_note, (void *)&builder, ROUTE_LINKER};
    struct prefetch *prefetch = prefetch_create(*state, 2);
    prefetch_add(prefetch, &source);
    prefetch_add(prefetch, &source);
    prefetch_start(prefetch);
    for (int naps = 0; naps < 60000 && !info_of(*state).cache_size; naps++)
        usleep(1000);
    prefetch_end(prefetch);
    assert_false(pthread_equal(builder, pthread_self()));
    assert_int_equal(info_of(*state).cache_size, 1);
    assert_int_equal(info_of(*state).cache_hits, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_linker_serves_many_problems_or_a_handle_that_asks),
        cmocka_unit_test(the_linker_gives_its_log_and_never_gets_setmaxnreg),
        device_test(a_prefetch_compiles_with_no_help_from_its_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
