#include "lowering_rig.h"

static Rig rig;

static void tear_down(void) {
    rig_free(&rig);
}

TestSuite(triton_refusals, .fini = tear_down);

static void assert_body_refused(const char *body, const char *message) {
    cr_assert_not(rig_lower(&rig, body, false), "%s", body);
    assert_refused(&rig.error, message);
}

Test(triton_refusals, a_message_has_the_place_a_caret_and_the_calls) {
    cr_assert_not(rig_lower(&rig,
                            " x = outer(n)\n"
                            "def outer(n):\n"
                            " return 1 + inner(n)\n"
                            "def inner(n):\n"
                            " return tl.arange(0, 3)",
                            false));
    cr_assert_str_eq(rig.error.message, "k.py:6:9: a block's extent must be a power of two, not 3\n"
                                        " return tl.arange(0, 3)\n"
                                        "        ^\n"
                                        "k.py:4:13: in this call of inner\n"
                                        " return 1 + inner(n)\n"
                                        "            ^\n"
                                        "k.py:2:6: in this call of outer\n"
                                        " x = outer(n)\n"
                                        "     ^");
}

Test(triton_refusals, what_is_not_supported_is_named) {
    static const char *const CASES[][2] = {
        {" tl.inline_asm_elementwise(a)", "2:2: triton.language.inline_asm_elementwise is not"},
        {" x = libdevice.j0(1.0)", "2:6: triton.language.extra.libdevice.j0 is not supported"},
        {" x = n.to(tl.float8e4b15)", "not the import triton.language.float8e4b15"},
        {" x = triton.runtime.hip is None", "triton.runtime.hip is not supported"},
        {" print(n)", "2:2: print is not supported"},
        {" for i in range(n):\n  break", "3:3: "},
        {" for i in range(n):\n  return", "3:3: `return` is not supported in a run-time loop"},
        {" while n:\n  pass\n else:\n  pass", "5:3: a loop's `else` is not supported"},
        {" with n:\n  pass", "2:2: a `with` statement is not supported"},
        {" f = lambda: 1", "2:6: a lambda is not supported in a kernel"},
        {" out[0] = 1", "2:2: assigning to"},
        {" x = tl.zeros([2, 2, 2, 2], tl.int32)", "blocks of more than 3 axes"},
        {" x = tl.zeros([2, 2, 2], tl.int32)[None]", "blocks of more than 3 axes"},
        {" x = missing", "2:6: `missing` is not defined"},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        assert_body_refused(CASES[index][0], CASES[index][1]);
    }
}

Test(triton_refusals, what_triton_refuses_is_refused) {
    static const char *const CASES[][2] = {
        {" x = tl.arange(0, 1 << 21)", "more than 1048576 elements"},
        {" r = tl.arange(0, 2048)\n x = r[:, None] + r", "3:17: a block of [2048, 2048] has more"},
        {" size = 4\n x = tl.arange(0, size)", "`end` of tl.arange must be a constant integer"},
        {" x = tl.arange(0, 4) + tl.arange(0, 8)", "2:22: the shapes [4] and [8] do not broadcast"},
        {" x = tl.arange(0, 4)[1]", "index must be `:` or None, not the constant 1"},
        {" x = 0\n for i in range(n):\n  x += 0.5",
         "3:2: in this loop, `x` changes from a tensor of int32 to a tensor of fp32"},
        {" x = 0\n if n:\n  x = tl.arange(0, 2)", "`x` changes from a tensor of int32 to"},
        {" if n:\n  x = 1\n y = x", "4:6: `x` is assigned on only one side"},
        {" for i in range(n):\n  x = 1\n y = x", "`x` is first assigned in a run-time loop"},
        {" for i in range(n):\n  pass\n y = i", "`i` is a run-time loop's counter"},
        {" if tl.arange(0, 2) > 0:\n  pass", "a condition must be a scalar"},
        {" while True:\n  pass", "this loop never ends"},
        {" x = f(n)\ndef f(n):\n if n:\n  return 1\n return 1.5", "the function's result changes"},
        {" x = n.to(tl.uint8) + 256", "the constant 256 does not fit"},
        {" x = n.to(tl.uint32) // n", "only one has a sign"},
        {" x = tl.exp(n.to(tl.float16))", "`x` of tl.exp must be of fp32 or fp64"},
        {" x = n ** 2", "`**` does not take tensors"},
        {" x = 0 < n < 3", "cannot be chained"},
        {" x = n and n", "`and` takes tensors of int1"},
        {" x = out + other", "`+` does not take a tensor of pointer<int32> and"},
        {" x = n.to(tl.int64, bitcast=True)", "their widths differ"},
        {" x = tl.load(n)", "`pointer` of tl.load must be a pointer"},
        {" x = tl.load(out, other=1)", "`other` of tl.load must be left out without a mask"},
        {" x = tl.load(out, mask=n)", "`mask` of tl.load must be of int1"},
        {" x = tl.load(out, msk=n)", "tl.load has no parameter `msk`"},
        {" tl.store(out, tl.arange(0, 2))", "the shape [2] does not broadcast to []"},
        {" tl.store(out)", "tl.store needs the argument `value`"},
        {" x = tl.sum(tl.arange(0, 2), 1)", "`axis` of tl.sum must be one of 1 axes"},
        {" z = tl.zeros([2, 4], tl.float32)\n x = tl.dot(z, z)", "cannot multiply the shapes"},
        {" tl.static_assert(1 > 2, f'{2 * 3} is {None}')", "tl.static_assert fails: 6 is None"},
        {" x = 1 // 0", "2:8: a division by zero"},
        {" a, b = 1, 2, 3", "2 names cannot take a tuple of 3"},
        {" f(1, n=2)\ndef f(n):\n pass", "f got `n` twice"},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        assert_body_refused(CASES[index][0], CASES[index][1]);
    }
}

Test(triton_refusals, each_limit_ends_its_input) {
    static const char *const CASES[][2] = {
        {" kernel(out, other, n)", "calls are nested more than 32 deep"},
        {" f(n)\ndef f(n):\n return -(-(-(-(-(-(-(-(-(-(-(-(-(-(-f(n)))))))))))))))",
         "nested more than 400 deep"},
        {" for i in tl.static_range(4097):\n  pass", "unrolled 4097 times"},
        {" for i in tl.static_range(1 << 62):\n  pass", "more than 65536 items"},
        {" for i in tl.static_range(64):\n  for j in tl.static_range(64):\n"
         "   x = tl.sort(tl.load(out + tl.arange(0, 16)))",
         "more than 200000 instructions"},
        {" t: tl.constexpr = (0,) * 60000\n for i in tl.static_range(4096):\n  x = 1 in t",
         "more than 2000000 steps"},
        {" s = 'a'\n for i in tl.static_range(64):\n  s += s", "more than 128 MiB"},
        {" t = ()\n for i in tl.static_range(64):\n  t = (t,)", "nested more than 32 deep"},
        {" x = 3 ** 3 ** 30", "at most 100 bits"},
        {" x = 1 << 64", "does not fit in 64 bits"},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        assert_body_refused(CASES[index][0], CASES[index][1]);
    }
}
