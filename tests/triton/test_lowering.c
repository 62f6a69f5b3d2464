#include "lowering_rig.h"

static Rig rig;

static void tear_down(void) {
    rig_free(&rig);
}

TestSuite(triton_lowering, .fini = tear_down);

static void assert_prints(const char *expression, const char *expected) {
    Buffer body = {0};
    buffer_format(&body, " tl.static_print(%s, end='')", expression);
    rig_compile(&rig, buffer_string(&body), false);
    buffer_free(&body);
    cr_assert_str_eq(buffer_string(&rig.kernel.printed), expected, "%s gave %s", expression,
                     buffer_string(&rig.kernel.printed));
}

static int32_t first_output(int32_t n) {
    rig_run(&rig, n, 1);
    return rig.out[0];
}

Test(triton_lowering, constants_follow_python) {
    static const char *const CASES[][2] = {
        {"-7 // 2, -7 % 2, 7 % -2, 7 / 2, 2 ** -1, -7.5 // 2, -7.5 % 2",
         "-4 1 -1 3.5 0.5 -4.0 0.5"},
        {"(1 << 64) - 1, -1 >> 200, ~5, True + True, True & False",
         "18446744073709551615 -1 -6 2 False"},
        {"0 or 'a', 1 and None, not (), 1 < 2 < 2, 1 == 1.0, 1 is True",
         "a None True False True False"},
        {"(1, 2, 3)[::-1], (1, 2, 3)[-2:], [1] * 2 + [3], 2 in (1, 2), 'b' in 'abc'",
         "(3, 2, 1) (2, 3) (1, 1, 3) True True"},
        {"[a * b for a in (1, 2) for b in range(3) if b]", "(1, 2, 2, 4)"},
        {"min(3, 2.5), max((1, 4)), int(-2.7), float('-inf'), round(2.5), abs(-3), len((1, 2))",
         "2.5 4 -2 -inf 2 3 2"},
        {"math.ceil(math.log2(5)), triton.cdiv(7, 2), triton.next_power_of_2(17)", "3 4 32"},
        {"out.dtype.element_ty, tl.float16.primitive_bitwidth, tl.bfloat16.is_floating()",
         "int32 16 True"},
        {"isinstance(n, tl.tensor), isinstance(1, (float, str)), n.dtype == tl.int32",
         "True False True"},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        assert_prints(CASES[index][0], CASES[index][1]);
    }
}

Test(triton_lowering, types_are_promoted_as_in_triton) {
    static const char *const CASES[][2] = {
        {"n.to(tl.int8) + 1", "int8"},
        {"n.to(tl.int8) + n.to(tl.uint8)", "uint8"},
        {"n.to(tl.uint16) * n", "int32"},
        {"n + 0.5", "fp32"},
        {"n / n", "fp32"},
        {"(n > 0) + 1", "int32"},
        {"n.to(tl.float16) * 1e300", "fp16"},
        {"n.to(tl.float16) / 2", "fp32"},
        {"n.to(tl.float16) + n.to(tl.bfloat16)", "fp16"},
        {"n.to(tl.bfloat16) + n", "fp32"},
        {"n.to(tl.float8e5) + n.to(tl.float8e4nv)", "fp16"},
        {"tl.maximum(n.to(tl.float16), 0.0)", "fp32"},
        {"tl.where(n > 0, 1, 1 << 40)", "int64"},
        {"tl.to_tensor(1 << 31), tl.to_tensor(1e-40)", "uint32 fp64"},
        {"tl.sum(tl.arange(0, 4) > 0), tl.max(tl.zeros([2, 4], tl.float16), 0)", "uint32 fp32[4]"},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        assert_prints(CASES[index][0], CASES[index][1]);
    }
}

Test(triton_lowering, a_loop_carries_names_that_start_as_one_value) {
    rig_compile(&rig,
                " a = 0\n b = 0\n c = 0\n"
                " for i in range(n):\n  a, b, c = b, c, c + 1\n"
                " tl.store(out, 100 * a + 10 * b + c)",
                false);
    cr_assert_eq(first_output(0), 0);
    cr_assert_eq(first_output(5), 345);
}

Test(triton_lowering, a_run_time_step_may_be_negative_or_zero) {
    rig_compile(&rig,
                " total = 0\n"
                " for i in range(9, 2, n):\n  total = total * 10 + i\n"
                " for i in range(1, 6, n):\n  total = total * 10 + i\n"
                " tl.store(out, total)",
                false);
    cr_assert_eq(first_output(-3), 963);
    cr_assert_eq(first_output(2), 135);
    cr_assert_eq(first_output(0), 0);
}

Test(triton_lowering, a_function_returns_early) {
    rig_compile(&rig,
                " tl.store(out, first_divisor(n, other))\n"
                "def first_divisor(n, calls):\n"
                " for d in tl.static_range(2, 6):\n"
                "  if n % d == 0:\n"
                "   if n > d:\n    return d\n"
                "  tl.atomic_add(calls, 1)\n"
                " return -n",
                false);
    cr_assert_eq(first_output(15), 3);
    cr_assert_eq(rig.other[0], 1);
    cr_assert_eq(first_output(5), -5);
    cr_assert_eq(rig.other[0], 5);
}

Test(triton_lowering, a_function_of_elements_may_branch) {
    rig_compile(&rig,
                " i = tl.arange(0, 8)\n"
                " tl.store(out + i, tl.associative_scan(i * 5 % 7, 0, larger))\n"
                " tl.store(out + 8 + i, tl.map_elementwise(larger, i * 5 % 7, n))\n"
                "def larger(a, b):\n"
                " if a > b:\n  return a\n"
                " return b",
                false);
    rig_run(&rig, 3, 1);
    static const int32_t EXPECTED[] = {0, 5, 5, 5, 6, 6, 6, 6, 3, 5, 3, 3, 6, 4, 3, 3};
    cr_assert_arr_eq(rig.out, EXPECTED, sizeof EXPECTED);
}

Test(triton_lowering, only_what_a_loop_changes_becomes_a_variable) {
    rig_compile(
        &rig,
        " p = tl.make_block_ptr(other, (4, 4), (4, 1), (0, 0), (1, 4), (1, 0))\n"
        " fixed = n + 1\n"
        " for i in range(n):\n"
        "  if False:\n   fixed = 0\n"
        "  tl.store(out + tl.arange(0, 4)[None, :], tl.load(p, boundary_check=(0,)) + fixed)\n"
        "  p = tl.advance(p, (1, 0))",
        false);
    cr_assert_eq(rig_count(&rig, TILE_VARIABLE), 1);
    cr_assert_eq(rig_count(&rig, TILE_FOR), 1);
    cr_assert_eq(rig.kernel.written, 1);
    rig.other[8] = 7;
    cr_assert_eq(first_output(3), 11);
    cr_assert_eq(first_output(5), 6);
}

Test(triton_lowering, a_volatile_load_is_an_atomic_that_changes_nothing) {
    rig_compile(&rig, " tl.store(out, tl.load(other, mask=n > 0, other=3, volatile=True))", false);
    cr_assert_eq(rig_count(&rig, TILE_LOAD_AT), 0);
    rig.other[0] = -9;
    cr_assert_eq(first_output(0), 3);
    cr_assert_eq(first_output(1), -9);
    cr_assert_eq(rig.other[0], -9);
    rig_compile(&rig,
                " tl.store(out, tl.load(other.to(tl.pointer_type(tl.int8)) + n, volatile=True))",
                false);
    rig.other[1] = 0x01FE0304;
    cr_assert_eq(first_output(6), -2);
}

Test(triton_lowering, checking_skips_and_records_the_first_fault) {
    rig_compile(&rig,
                " i = tl.program_id(0) * 8 + tl.arange(0, 8)\n"
                " for repeat in range(2):\n"
                "  tl.store(out + i + n, 1)\n"
                "  n += 0\n"
                " tl.device_assert(i < 100, 'small')",
                true);
    cr_assert_eq(rig.kernel.sites.count, 2);
    cr_assert_str_eq(rig.kernel.sites.items[0].place, "k.py:4:3");
    cr_assert_eq(rig.kernel.sites.items[0].pointer, 0);
    cr_assert_str_eq(rig.kernel.sites.items[1].what, "small");
    rig_run(&rig, 0, 2);
    cr_assert_eq(rig.fault.site, 0);
    rig_run(&rig, 3, 2);
    cr_assert_eq(rig.fault.site, 1);
    cr_assert_eq(rig.fault.program, 1);
    cr_assert_eq(rig.fault.address, (int64_t)(rig.out + RIG_ELEMENTS));
    cr_assert_eq(rig.out[RIG_ELEMENTS - 1], 1);
    cr_assert_eq(rig.other[0], 0);
}

Test(triton_lowering, pointers_that_swap_may_come_from_either_argument) {
    rig_compile(&rig,
                " a, b, c = out, out, other\n"
                " for i in range(n):\n  tl.store(a + i, 1)\n  a, b, c = b, c, a",
                true);
    cr_assert_eq(rig.kernel.sites.items[0].pointer, -1);
    cr_assert_eq(rig.kernel.written, 3);
    rig_run(&rig, 3, 1);
    cr_assert_eq(rig.fault.site, 0);
    cr_assert_eq(rig.other[2], 1);
}
