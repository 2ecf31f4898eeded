/* Reading a parameter list from PTX, and which arguments it then takes. */
#include "base/util.h"
#include "driver/signature.h"
#include "support/device.h"

#include <stdio.h>

static ptx_status check(const char *ptx, const ptx_arg *args, int count)
{
    struct entry_signature signature = {0};
    ptx_status status = signature_parse(&signature, "k", ptx);
    if (status == PTX_OK)
        status = signature_check(&signature, "k", args, count);
    signature_free(&signature);
    return status;
}

static ptx_status pass(const char *declaration, ptx_type type)
{
    char ptx[128];
    snprintf(ptx, sizeof ptx, ".visible .entry k(\n    .param %s\n)\n{\n}\n", declaration);
    return check(ptx, &(ptx_arg){type, ptx}, 1);
}

static void signedness_need_not_match(void **state)
{
    (void)state;
    assert_ok(pass(".u32 n", PTX_S32));
    assert_ok(pass(".s64 n", PTX_U64));
}

static void untyped_bits_take_any_type_of_their_size(void **state)
{
    (void)state;
    assert_ok(pass(".b16 h", PTX_F16));
    assert_ok(pass(".b16 h", PTX_BF16));
    assert_ok(pass(".align 16 .b8 v[16]", ptx_vec(PTX_F32, 4)));
    assert_fails(pass(".b16 h", PTX_F32), PTX_ERROR_INVALID, "is f32, but parameter h is b16");
}

static void size_and_kind_must_match(void **state)
{
    (void)state;
    assert_fails(pass(".u64 x", PTX_U32), PTX_ERROR_INVALID, "is u32, but parameter x is u64");
    assert_fails(pass(".f32 a", PTX_U32), PTX_ERROR_INVALID, "is u32, but parameter a is f32");
    assert_fails(pass(".u32 n", PTX_F32), PTX_ERROR_INVALID, "is f32, but parameter n is u32");
    assert_fails(pass(".u32 n", 99), PTX_ERROR_INVALID, "unknown type");
}

static void a_tensor_map_fits_only_its_own_size(void **state)
{
    (void)state;
    assert_ok(pass(".align 64 .b8 map[128]", PTX_NO_TYPE));
    assert_fails(pass(".align 64 .b8 map[128]", PTX_U64), PTX_ERROR_INVALID, "map is b8[128]");
    assert_fails(pass(".u64 x", PTX_NO_TYPE), PTX_ERROR_INVALID, "is a tensor map");
}

static void pointer_attributes_are_passed_over(void **state)
{
    (void)state;
    assert_ok(pass(".u64 .ptr .global .align 16 x", PTX_U64));
    assert_fails(pass(".u64 .ptr.global.align 16 x", PTX_F64), PTX_ERROR_INVALID, "x is u64");
}

static void comments_strings_and_other_entries_do_not_mislead(void **state)
{
    const char *ptx = "// .entry k(.param .u8 a)\n"
                      ".file 1 \".entry k(/*\"\n"
                      ".entry k2(.param .u16 b) { }\n"
                      ".entry /* k() */ k(.param .f32 c, // .param .u64 d, )\n"
                      "                   .param .f64 e) { }";
    assert_ok(check(ptx, (ptx_arg[]){{PTX_F32, state}, {PTX_F64, state}}, 2));
}

static void the_list_may_be_empty_or_absent(void **state)
{
    (void)state;
    assert_ok(check(".entry k() { }", NULL, 0));
    assert_ok(check(".entry k { call f, (.param); }", NULL, 0));
}

static void text_that_ends_early_is_survived(void **state)
{
    (void)state;
    const char *texts[] = {"", ".entry", "/* .entry k()", "\" .entry k()"};
    for (int i = 0; i < COUNT_OF(texts); i++)
        assert_fails(check(texts[i], NULL, 0), PTX_ERROR_COMPILE, "no entry named k");
    assert_fails(check(".entry k(.param .b8 m[", NULL, 0), PTX_ERROR_INVALID, "1 parameters");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signedness_need_not_match),
        cmocka_unit_test(untyped_bits_take_any_type_of_their_size),
        cmocka_unit_test(size_and_kind_must_match),
        cmocka_unit_test(a_tensor_map_fits_only_its_own_size),
        cmocka_unit_test(pointer_attributes_are_passed_over),
        cmocka_unit_test(comments_strings_and_other_entries_do_not_mislead),
        cmocka_unit_test(the_list_may_be_empty_or_absent),
        cmocka_unit_test(text_that_ends_early_is_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
