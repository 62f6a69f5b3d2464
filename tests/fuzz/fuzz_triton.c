// The input is a Python file. Each of its jit functions is lowered for arguments that its
// parameters' names suggest, and written as source for each device. Nothing is compiled.
#include <string.h>

#include "base/memory.h"
#include "base/prefix.h"
#include "device/cpu/custom/program.h"
#include "support/fuzz.h"
#include "tile/print.h"
#include "triton/module.h"
#ifdef INGOT_HAVE_CUDA
#include "device/cuda/custom/emit.h"
#endif

enum {
    MOST_FUNCTIONS = 4
};

static const char SIBLING[] = "import triton\n"
                              "from input import SCALE as ECHO\n"
                              "WIDTH = 16\n"
                              "@triton.jit\n"
                              "def twice(x):\n"
                              "    return x + x\n";

// `fp16_x` points to that type and `i64` is a scalar of it. Other names go by their first letter.
static TritonValue make_up(TritonParameter parameter) {
    if (parameter.is_constexpr) {
        return (TritonValue){TRITON_INTEGER, TRITON_I64, .integer = 16};
    }
    for (TritonType type = 0; type < TRITON_TYPE_COUNT; type++) {
        const char *name = triton_type_name(type);
        if (has_prefix(parameter.name, name)) {
            bool is_pointer = parameter.name[strlen(name)] != '\0';
            return (TritonValue){is_pointer ? TRITON_POINTER : TRITON_SCALAR, type};
        }
    }
    bool is_count = parameter.name[0] >= 'i' && parameter.name[0] <= 'n';
    return is_count ? (TritonValue){TRITON_SCALAR, TRITON_I32, .is_multiple_of_16 = true}
                    : (TritonValue){TRITON_POINTER, TRITON_FP32, .is_multiple_of_16 = true};
}

static void emit(const TileKernel *tile) {
    Buffer source = {0};
    tile_print(tile, &source);
    FUZZ_REQUIRE(cpu_custom_write(tile, 8, &source) >= 0);
#ifdef INGOT_HAVE_CUDA
    Error error = {0};
    CustomNeeds needs;
    bool fits =
        cuda_emit_custom(CUSTOM_TARGET_H100, tile, (CustomOptions){4, 3}, &source, &needs, &error);
    FUZZ_REQUIRE(fits ? needs.threads == 128 : error.kind == ERROR_MEMORY);
#endif
    buffer_free(&source);
}

static bool lower(const TritonEntry *entry, bool checks_bounds, Arena *arena, Error *error) {
    TritonConfigs configs;
    if (!triton_entry_configs(entry, &configs, error)) {
        return false;
    }
    const TritonConfig *config = configs.count > 0 ? configs.configs : NULL;
    const TritonFunction *function = triton_entry_function(entry);
    int32_t count = triton_parameter_count(function);
    const TritonValue **given = ARENA_ARRAY(arena, const TritonValue *, count);
    TritonValue *made_up = ARENA_ARRAY(arena, TritonValue, count);
    for (int32_t i = 0; i < count; i++) {
        TritonParameter parameter = triton_parameter(function, i);
        made_up[i] = make_up(parameter);
        bool is_set = parameter.has_default || triton_entry_marks(entry, i).has_heuristic ||
                      (config != NULL && config->values[i] != NULL);
        given[i] = is_set ? NULL : &made_up[i];
    }
    TritonArguments arguments;
    TritonKernel kernel = {0};
    if (!triton_entry_arguments(entry, &(TritonConfig){given}, config, arena, &arguments, error) ||
        !triton_lower(function, &(TritonSignature){arguments.values, 2, checks_bounds}, &kernel,
                      error)) {
        return false;
    }
    emit(&kernel.tile);
    triton_kernel_free(&kernel);
    return true;
}

static void check_outcome(bool ok, const Error *error) {
    FUZZ_REQUIRE_OUTCOME(ok, error);
    FUZZ_REQUIRE(ok || strstr(error->message, ".py:") != NULL);
}

static void run(const char *bytes, int64_t size) {
    Error error = {0};
    fuzz_file("sibling.py", SIBLING, sizeof SIBLING - 1);
    TritonModule *module = triton_module_open(fuzz_file("input.py", bytes, size), &error);
    check_outcome(module != NULL, &error);
    int32_t count = 0;
    const char *const *names = module != NULL ? triton_module_names(module, &count) : NULL;
    for (int32_t i = 0; i < count && i < MOST_FUNCTIONS; i++) {
        Arena arena = {0};
        error = (Error){0};
        const TritonEntry *entry = triton_module_find(module, names[i], &error);
        check_outcome(entry != NULL && lower(entry, size % 2 == 0, &arena, &error), &error);
        arena_free(&arena);
    }
    triton_module_free(module);
}

#define IMPORTS "import triton\nimport triton.language as tl\n"
#define KERNEL(parameters) "@triton.jit\ndef f(" parameters "):\n"

static const char *const SEEDS[] = {
    IMPORTS KERNEL("x, bf16_y, n, B: tl.constexpr") //
    " i = tl.program_id(0) * B + tl.arange(0, B)\n"
    " v = tl.load(x + i, mask=i < n, other=-float('inf'))\n"
    " e = tl.exp(v - tl.max(v, 0))\n"
    " tl.store(bf16_y + i, e / tl.sum(e), i < n)\n",

    IMPORTS KERNEL("fp16_a, y, n, B: tl.constexpr") //
    " r = tl.arange(0, B)\n"
    " p = fp16_a + r[:, None] * n + r[None, :]\n"
    " s = tl.zeros((B, B), tl.float32)\n"
    " for k in range(0, n, B):\n"
    "  s += tl.dot(tl.load(p), tl.trans(tl.load(p)))\n"
    "  p += B\n"
    " tl.store(y + tl.arange(0, B * B), s.reshape(B * B))\n",

    IMPORTS KERNEL("x, i32_c, n, u8") //
    " a, b = 0, 1.5\n"
    " while a < n and not u8 >> 1 == 0:\n"
    "  if a % 3 == 0: b *= 2\n"
    "  elif a & 1: b = -b\n"
    "  a += 1\n"
    " if tl.program_id(1) > 0: return\n"
    " tl.atomic_add(x, b if a else 0.0)\n"
    " tl.atomic_cas(i32_c, a, ~a // 2)\n",

    IMPORTS KERNEL("x, n, m, B: tl.constexpr") //
    " p = tl.make_block_ptr(x, (n, m), (m, 1), (0, 0), (B, 8), (1, 0))\n"
    " v = tl.load(p, boundary_check=(0, 1), padding_option='zero')\n"
    " v = tl.where(v > 0, tl.cumsum(v, 1), tl.argmax(v, 0)[None, :])\n"
    " tl.store(tl.advance(p, (B, 0)), v)\n",

    IMPORTS KERNEL("i64_x, fp8e5_y, i64, B: tl.constexpr = 4") //
    " i = tl.multiple_of(tl.arange(0, B), B)\n"
    " for k in tl.static_range(2):\n"
    "  tl.static_assert(k < B, f'{k}')\n"
    "  tl.store(fp8e5_y + i, tl.rand(i64, i + k))\n"
    " a, b = tl.split(tl.join(i, i.to(tl.float32, bitcast=True).to(tl.int32)))\n"
    " tl.device_assert(a >= 0, 'a')\n"
    " tl.store(i64_x + a, tl.minimum(b, 0x7f) ^ min(i64, 3))\n",

    IMPORTS "SCALE, C = tl.constexpr(2), [4]\nfrom sibling import *\nfrom . import sibling as s\n"
            "try:\n from triton.language.extra.libdevice import tanh\n"
            "except ImportError:\n tanh = None\n"
            "if WIDTH > 8: C += [s.WIDTH]\n"
            "@triton.autotune([triton.Config({'B': b}, num_warps=2) for b in C], key=['n'])\n"
            "@triton.heuristics({'E': lambda a: a['B'] % 2 == 0})\n" //
    KERNEL("x, n, B: tl.constexpr, E: tl.constexpr")                 //
    " if E: tl.store(x + tl.arange(0, B), twice(tanh(n * 1.0)) * ECHO)\n",

    IMPORTS "@triton.jit\ndef g(a, b=1):\n return a + b\n" KERNEL("x") //
    " '''a'''\n"
    " t = [g(k) for k in (1, 2)]\n"
    " v = tl.full([2, 4], t[-1], x.dtype.element_ty)\n"
    " tl.store(x + tl.arange(0, 2), tl.reduce(v, 1, g) + v.shape[0])\n",

    "\xEF\xBB\xBF@a.b\r\nclass A(B, c=1):\n\tasync def f(s, /, *a, **b) -> 'é\\n':\n"
    "\t\twith a as b: yield {1: 2.5e3, **b}, {*a}, b'', f'{a!r:{b}}'\n"
    "match a:\n case [1] if b: del c\n",
};

static void add_seeds(FuzzSeeds *seeds) {
    for (int64_t i = 0; i < COUNT_OF(SEEDS); i++) {
        fuzz_add_text(seeds, SEEDS[i]);
    }
}

// clang-format off
static const char *const WORDS[] = {
    " if ", " else ", " and ", " or ", " not ", " in ", " is ", "None", "True", "lambda a:", "**",
    "<<", "//", ":=", "return ", "[:, None]", "[None]", ".T", ".dtype", ".shape", "1048576",
    "2147483648", "9223372036854775807", "18446744073709551615", "1e999", "len(", "range(", "int(",
    "tl.constexpr", "tl.int1", "tl.int8", "tl.uint32", "tl.int64", "tl.bfloat16", "tl.float64",
    "tl.float8e4nv", "tl.pointer_type(", "tl.abs(", "tl.associative_scan(", "tl.atomic_max(",
    "tl.atomic_xchg(", "tl.broadcast_to(", "tl.cat(", "tl.cdiv(", "tl.clamp(", "tl.cumprod(",
    "tl.expand_dims(", "tl.flip(", "tl.gather(", "tl.histogram(", "tl.interleave(", "tl.permute(",
    "tl.randint(", "tl.range(", "tl.ravel(", "tl.sigmoid(", "tl.softmax(", "tl.sort(", "tl.sqrt(",
    "tl.static_print(", "tl.umulhi(", "tl.xor_sum(", "axis=", "keep_dims=True", "reverse=True",
    "return_indices=True", "out_dtype=", NULL,
};
// clang-format on

FUZZ_TARGET(triton, .run = run, .add_seeds = add_seeds, .words = WORDS, .mutations = 1500)
