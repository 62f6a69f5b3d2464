#include "triton/module.h"

#include "base/file.h"
#include "support/refusal.h"
#include "support/scratch.h"

#define IMPORTS "import triton\nimport triton.language as tl\n"

static TritonModule *open_text(const char *name, const char *text) {
    Error error = {0};
    TritonModule *module = triton_module_open(scratch_file(name, text), &error);
    cr_assert_not_null(module, "%s", error.message);
    return module;
}

// The value of the global `X`, if it is an integer.
static int64_t value_in(const char *name, const char *text, Error *error) {
    TritonModule *module = open_text(name, text);
    TritonGlobals globals = triton_module_globals(module);
    TritonValue value = {0};
    bool is_found = globals.resolve(globals.context, "X", &value, error);
    triton_module_free(module);
    return is_found && value.kind == TRITON_INTEGER ? value.integer : -1;
}

static void assert_value_in(const char *name, const char *text, int64_t expected) {
    Error error = {0};
    int64_t found = value_in(name, text, &error);
    cr_assert_eq(found, expected, "%s gives %ld: %s", text, found, error.message);
}

static void assert_value(const char *text, int64_t expected) {
    assert_value_in("main.py", text, expected);
}

static void assert_no_value(const char *text, const char *part) {
    Error error = {0};
    cr_assert_eq(value_in("main.py", text, &error), -1, "%s", text);
    assert_refused(&error, part);
}

Test(triton_module, a_statement_sees_what_earlier_ones_have_bound) {
    assert_value(IMPORTS "A: tl.constexpr = 4\nB = tl.constexpr(A + 1)\nA = 9\nX = A * B\n", 45);
    assert_value("X = 1\nX += 2\nX = Y = X * 2\n", 6);
    assert_value("A, (B, C) = 1, [2, 3]\nX = A + B * C\n", 7);
    assert_value("def f(): return N\nN = 1\nA = f()\nN = 2\nX = 10 * A + f()\n", 12);
    assert_value("import torch\nY = torch.ones(3)\nX = 1\n", 1);
    assert_value("from itertools import product\n"
                 "X = [10 * a + b for a, b in product((1, 2), range(3))][4]\n",
                 21);
    assert_no_value("X = Y\nY = X\n", "main.py:1:5: `Y` is not defined");
}

Test(triton_module, branches_are_followed_where_that_needs_no_python) {
    assert_value("A = 2\nif A < 1: X = 1\nelif A < 3: X = 2\nelse: X = 3\n", 2);
    assert_value("X = 1\nif __name__ == '__main__': X = 2\n", 1);
    assert_value("try:\n import triton\n X = 1\nexcept ImportError:\n X = 2\n", 1);
    assert_value("import os\nif os.getenv('A'): X = 1\n", 1);
    assert_value("import os\nif os.getenv('A'):\n from triton import cdiv\nelse:\n cdiv = None\n"
                 "X = cdiv(7, 2)\n",
                 4);
    assert_no_value("import os\nX = 1\nif os.getenv('A'): X = 2\n",
                    "main.py:3:1: `X` depends on the branch");
    assert_no_value("try:\n import other\n X = 1\nexcept ImportError:\n X = 2\n",
                    "main.py:1:1: `X` depends on the branch");
    assert_no_value("X = 1\nmatch 2:\n case 2: X = 2\n", "main.py:2:1: `X` depends on the branch");
}

Test(triton_module, what_only_python_knows_is_refused) {
    assert_no_value("import torch\nX = 1 if torch.version.hip is None else 2\n",
                    "`torch.version` needs Python");
    assert_no_value("from torch import A\nX = A\n", "main.py:1:19: `A` needs Python");
    assert_no_value("class A: pass\nX = A\n", "main.py:2:5: it is needed here\nX = A\n    ^");
    assert_no_value("A = []\nA.append(1)\nX = len(A)\n", "main.py:2:1: `A` is changed in place");
    assert_no_value("A = [1]\nA[0] = 2\nX = A[0]\n", "main.py:2:1: `A` is changed in place");
    assert_no_value("A = [[1]]\nA[0][0] = 2\nX = A\n", "main.py:2:1: `A` is changed in place");
    assert_no_value("A = [[]]\nA[0].append(2)\nX = A\n", "main.py:2:1: `A` is changed in place");
    assert_no_value("X = 0\nfor i in 1, 2: X += i\n", "main.py:2:16: `X` is set in a loop");
    assert_no_value("import a\n@a.b\ndef f(): return 1\nX = f()\n", "main.py:2:2: this decorator");
}

Test(triton_module, imports_are_followed_beside_the_file_and_in_its_package) {
    cr_assert(folder_create(scratch_path("top/inner"), &(Error){0}));
    scratch_file("top/__init__.py", "from .sizes import *\nfrom . import sizes\n");
    scratch_file("top/sizes.py", "import torch\nA = 3\n_B = 4\n");
    scratch_file("top/inner/near.py", "from .main import FIRST\nC = FIRST + 1\n");
    const char *path = "top/inner/main.py";
    assert_value_in(path, "FIRST = 4\nfrom near import C as X\n", 5);
    assert_value_in(path, "FIRST = 5\nfrom . import near\nX = near.C\n", 6);
    assert_value_in(path, "from ..sizes import _B as X\n", 4);
    assert_value_in(path, "A = 1\nfrom top import *\nX = A\n", 3);
    assert_value_in(path, "import top.sizes\nimport top.sizes as s\nX = top.sizes.A * s.A\n", 9);
}

Test(triton_module, cycles_and_long_chains_end) {
    scratch_file("other.py", "from main import *\nfrom main import X as Y\n");
    assert_no_value("from other import *\nfrom other import Y as X\n", "defines no `X`");
    Buffer chain = {0};
    buffer_append_string(&chain, "X = 0\n");
    for (int i = 0; i < 1000; i++) {
        buffer_append_string(&chain, "X += 1\n");
    }
    assert_no_value(chain.bytes, "deeper than the limit of 32 levels");
    buffer_truncate(&chain, 0);
    buffer_append_string(&chain, "def f(n, g): return --------f(n - 1, g) if n else g()\nA0 = 0\n");
    for (int i = 1; i < 30; i++) {
        buffer_format(&chain, "X = A%d = f(25, lambda: A%d)\n", i, i - 1);
    }
    assert_no_value(chain.bytes, "more than the limit of 1 MiB of stack");
    buffer_free(&chain);
}

static const char TUNED[] =
    "from ingot.triton import jit as compiled, autotune, heuristics, Config, language as tl\n"
    "def configs():\n"
    "    return [Config({'B': b}, num_warps=w) for b in (16, 32) for w in range(2, b // 4, 4)]\n"
    "@autotune(configs(), key=['n'])\n"
    "@heuristics({'EVEN': lambda a: a['n'] % a['B'] < LIMIT, 'HAS': lambda a: a['x'] is not "
    "None})\n"
    "@compiled(do_not_specialize=['n'])\n"
    "def tuned(x, n, B: tl.constexpr, EVEN: tl.constexpr, HAS: tl.constexpr, scale=0.5): pass\n"
    "def host(): pass\n"
    "@autotune([Config({'A': 1})], [])\n"
    "@compiled\n"
    "def stray(B): pass\n"
    "@autotune([], [], prune_configs_by={'early_config_prune': host})\n"
    "@compiled\n"
    "def pruned(B): pass\n"
    "LIMIT = 1\n";

Test(triton_module, decorators_complete_the_arguments) {
    TritonModule *module = open_text("main.py", TUNED);
    Error error = {0};
    const TritonEntry *entry = triton_module_find(module, "tuned", &error);
    TritonConfigs configs;
    cr_assert(entry != NULL && triton_entry_configs(entry, &configs, &error), "%s", error.message);
    cr_assert_eq(configs.count, 3);
    cr_assert(triton_entry_marks(entry, 1).is_not_specialized);

    Arena arena = {0};
    const TritonValue *values[6] = {&(TritonValue){TRITON_POINTER, TRITON_FP32},
                                    &(TritonValue){TRITON_INTEGER, TRITON_I64, .integer = 48}};
    static const int64_t EXPECTED[3][3] = {{16, true, 2}, {32, false, 2}, {32, false, 6}};
    for (int i = 0; i < 3; i++) {
        TritonArguments found;
        cr_assert(triton_entry_arguments(entry, &(TritonConfig){values, .stages = 2},
                                         &configs.configs[i], &arena, &found, &error),
                  "%s", error.message);
        cr_assert_eq(found.values[2].integer, EXPECTED[i][0]);
        cr_assert_eq(found.values[3].integer, EXPECTED[i][1]);
        cr_assert(found.values[4].integer && found.values[5].real == 0.5);
        cr_assert(found.warps == EXPECTED[i][2] && found.stages == 2);
    }
    triton_entry_arguments(entry, &(TritonConfig){values}, NULL, &arena, &(TritonArguments){0},
                           &error);
    assert_refused(&error, "main.py:7:17: `B` has no argument");
    arena_free(&arena);
    triton_module_free(module);
}

Test(triton_module, functions_and_configurations_that_cannot_be_used_are_refused) {
    static const char *const CASES[][2] = {
        {"host", "main.py:8:1: `host` lacks @triton.jit"},
        {"LIMIT", "there is no @triton.jit function `LIMIT`; it has tuned, stray, pruned"},
        {"stray", "main.py:9:11: this sets `A`, which is no parameter of `stray`"},
        {"pruned", "main.py:12:36: `prune_configs_by` needs Python"},
    };
    TritonModule *module = open_text("main.py", TUNED);
    for (int i = 0; i < 4; i++) {
        Error error = {0};
        const TritonEntry *entry = triton_module_find(module, CASES[i][0], &error);
        cr_assert(entry == NULL || !triton_entry_configs(entry, &(TritonConfigs){0}, &error));
        assert_refused(&error, CASES[i][1]);
    }
    triton_module_free(module);
}
