// What can be checked of the CUDA back end without a GPU.
#ifdef INGOT_HAVE_CUDA

#include <criterion/criterion.h>

#include "base/memory.h"
#include "device/cuda/causal_attention.h"
#include "device/cuda/compiler.h"
#include "device/cuda/fused_graph.h"
#include "device/cuda/modules.h"
#include "device/library.h"
#include "device/paper_gpu.h"

enum {
    HOPPER_SHARED_BYTES = 227 << 10,
    SMALLEST_SHARED_BYTES = 99 << 10, // on sm_86 and sm_89
};

static CudaCompiler *open_compiler(int capability) {
    Error error = {0};
    CudaCompiler *compiler = cuda_compiler_open((CudaTarget){capability}, NULL, &error);
    if (compiler == NULL) {
        cr_skip_test("%s", error.message);
    }
    return compiler;
}

static void expect_no_spills(CudaCompiler *compiler, CudaModule module) {
    Buffer source = {0};
    cuda_module_source(&module, &source);
    Error error = {0};
    CudaUsage usage;
    cr_assert(cuda_measure(compiler, CUDA_HANDWRITTEN, source.bytes, &usage, &error), "%s",
              error.message);
    cr_expect_eq(usage.stack_bytes, 0,
                 "module %d of %d-byte elements and heads of %d spills %ld bytes", module.kind,
                 module.element_size, module.key_size, usage.spill_bytes);
    buffer_free(&source);
}

static void expect_attention_fits(int capability, int64_t shared_limit, AttentionCall attention) {
    CudaCompiler *compiler = open_compiler(capability);
    for (CoarseKind kind = COARSE_ATTENTION; kind <= COARSE_ATTENTION_BACKWARD; kind++) {
        CudaModule module =
            cuda_attention_module(&(CoarseCall){kind, .attention = attention}, shared_limit);
        cr_expect_leq(cuda_module_shared_bytes(&module), shared_limit);
        expect_no_spills(compiler, module);
    }
    cuda_compiler_close(compiler);
}

Test(cuda_kernels, attention_in_bf16_does_not_spill) {
    expect_attention_fits(90, HOPPER_SHARED_BYTES,
                          (AttentionCall){.key_size = 128, .value_size = 128, .dtype = DTYPE_BF16});
    expect_attention_fits(90, HOPPER_SHARED_BYTES,
                          (AttentionCall){.key_size = 256, .value_size = 256, .dtype = DTYPE_BF16});
    expect_attention_fits(80, SMALLEST_SHARED_BYTES,
                          (AttentionCall){.key_size = 7, .value_size = 20, .dtype = DTYPE_BF16});
}

Test(cuda_kernels, attention_in_f32_does_not_spill) {
    expect_attention_fits(90, HOPPER_SHARED_BYTES,
                          (AttentionCall){.key_size = 64, .value_size = 64, .dtype = DTYPE_F32});
    expect_attention_fits(86, SMALLEST_SHARED_BYTES,
                          (AttentionCall){.key_size = 256, .value_size = 256, .dtype = DTYPE_F32});
}

Test(cuda_kernels, small_kernels_do_not_spill) {
    CudaCompiler *compiler = open_compiler(90);
    expect_no_spills(compiler, cuda_codes_module());
    expect_no_spills(compiler, cuda_glue_module());
    expect_no_spills(compiler, cuda_routing_module());
    expect_no_spills(compiler, cuda_swap_module());
    for (DType dtype = DTYPE_F32; dtype <= DTYPE_BF16; dtype++) {
        expect_no_spills(compiler,
                         cuda_scatter_module(&(ScatterCall){.columns = 64, .dtype = dtype}));
        expect_no_spills(compiler,
                         cuda_scatter_module(&(ScatterCall){.columns = 63, .dtype = dtype}));
    }
    cuda_compiler_close(compiler);
}

Test(cuda_kernels, general_kernels_for_lists_do_not_spill) {
    CudaCompiler *compiler = open_compiler(80);
    expect_no_spills(compiler, cuda_listed_module(DTYPE_BF16));
    cuda_compiler_close(compiler);
}

Test(cuda_kernels, hopper_kernels_for_lists_fit_at_their_largest) {
    const ListedShape attention = {.lookers = {.heads = 128, .size = 576}, .value_size = 512};
    const ListedShape indexer = {.lookers = {.heads = 64, .size = 128}};
    CudaCompiler *compiler = open_compiler(90);
    for (CudaModuleKind kind = MODULE_HOPPER_ATTEND; kind <= MODULE_HOPPER_SEARCH; kind++) {
        CudaModule module =
            cuda_hopper_listed_module(kind, kind <= MODULE_HOPPER_SCORES ? &attention : &indexer);
        cr_expect_leq(cuda_module_shared_bytes(&module), HOPPER_SHARED_BYTES);
        expect_no_spills(compiler, module);
    }
    cuda_compiler_close(compiler);
}

Test(cuda_kernels, hopper_kernels_for_causal_attention_do_not_spill) {
    CudaCompiler *compiler = open_compiler(90);
    expect_no_spills(compiler, cuda_causal_module(COARSE_ATTENTION));
    expect_no_spills(compiler, cuda_causal_module(COARSE_ATTENTION_BACKWARD));
    cuda_compiler_close(compiler);
}

static void expect_plans_allow_causal_scratch(int64_t rows, int64_t heads) {
    PaperGpu paper;
    Device *planned = paper_gpu(&paper, NULL, false);
    Rows wide = {.stride = heads * CAUSAL_KEY_SIZE};
    Rows narrow = {.stride = heads * CAUSAL_VALUE_SIZE};
    AttentionCall attention = {
        .query = wide,
        .key = wide,
        .value = narrow,
        .output = narrow,
        .output_gradient = narrow,
        .query_gradient = wide,
        .key_gradient = wide,
        .value_gradient = narrow,
        .sequences = 1,
        .longest = rows,
        .query_rows = rows,
        .key_rows = rows,
        .heads = heads,
        .key_heads = heads,
        .key_size = CAUSAL_KEY_SIZE,
        .value_size = CAUSAL_VALUE_SIZE,
        .dtype = DTYPE_BF16,
    };
    for (CoarseKind kind = COARSE_ATTENTION; kind <= COARSE_ATTENTION_BACKWARD; kind++) {
        CoarseCall call = {kind, .attention = attention};
        cr_expect_leq(causal_attention_scratch_bytes(&call),
                      planned->ops->scratch_bytes(planned, &call), "%ld rows of %ld heads", rows,
                      heads);
    }
}

Test(cuda_kernels, plans_allow_for_the_scratch_of_causal_attention) {
    for (int64_t rows = 1; rows <= 1 << 20; rows *= 2) {
        expect_plans_allow_causal_scratch(rows, 1);
        expect_plans_allow_causal_scratch(rows, 128);
    }
}

Test(cuda_compiler, sees_spills) {
    const char *source =
        "extern \"C\" __global__ void __launch_bounds__(1024, 2) crowded(volatile float *x) {\n"
        "    float held[80];\n"
        "    _Pragma(\"unroll\") for (int i = 0; i < 80; i++) held[i] = x[i];\n"
        "    _Pragma(\"unroll\") for (int i = 0; i < 80; i++) x[i] = held[79 - i];\n"
        "}\n";
    CudaCompiler *compiler = open_compiler(90);
    CudaUsage usage;
    cr_assert(cuda_measure(compiler, CUDA_GENERATED, source, &usage, &(Error){0}));
    cr_expect_leq(usage.registers, 32);
    cr_expect_gt(usage.spill_bytes, 0);
    cuda_compiler_close(compiler);
}

Test(cuda_compiler, quotes_the_log_of_a_failure) {
    CudaCompiler *compiler = open_compiler(90);
    Error error = {0};
    cr_expect_not(
        cuda_measure(compiler, CUDA_GENERATED, "int x = undeclared;", &(CudaUsage){0}, &error));
    cr_expect_not_null(strstr(error.message, "undeclared"));
    cuda_compiler_close(compiler);
}

Test(cuda_library, names_what_is_missing_and_the_remedy) {
    static const char *const NAMES[] = {"cos", "no_such_function", NULL};
    void *functions[2];
    Error missing = {0};
    cr_expect_not(
        library_load(&(Library){"libabsent.so", 2, 1, "get it", NAMES}, functions, &missing));
    cr_expect_str_eq(missing.message, "libabsent.so.2 was not found: get it");
    Error old = {0};
    cr_expect_not(library_load(&(Library){"libm.so", 7, 6, "get it", NAMES}, functions, &old));
    cr_expect_str_eq(old.message, "libm.so is too old, as it lacks no_such_function: get it");
}

#ifdef HAVE_CUDNN
Test(cuda_cudnn, accepts_the_attention_graphs) {
    Cudnn cudnn;
    Error error = {0};
    if (!cudnn_load(&cudnn, 0, &error)) {
        cr_skip_test("%s", error.message);
    }
    const FusedShape shapes[] = {
        {false, false, false, true, false, 4, 1024, 16, 8, 128, 128, {2048, 1024, 4096, 2048, 16}},
        {true, false, false, true, false, 4, 1024, 16, 8, 128, 128, {2048, 1024, 4096, 2048, 16}},
        {false, false, true, true, false, 4, 1024, 16, 8, 128, 128, {2048, 1024, 4096, 2048, 16}},
        {true, false, true, true, false, 4, 1024, 16, 8, 128, 128, {2048, 1024, 4096, 2048, 16}},
        {true, true, false, true, true, 8, 256, 2, 2, 192, 128, {384, 384, 256, 256, 2}},
        {false, false, true, false, false, 1, 1536, 2, 2, 128, 128, {256, 256, 256, 256, 2}},
        {true, false, false, false, true, 1, 1536, 2, 2, 128, 128, {256, 256, 256, 256, 2}},
    };
    for (int64_t i = 0; i < COUNT_OF(shapes); i++) {
        CudnnGraph graph = {&cudnn};
        fused_graph_build(&graph, &shapes[i]);
        cr_expect(cudnn_graph_finish(&graph, NULL), "%s", graph.error.message);
        cudnn_graph_free(&graph);
    }
}
#endif

#endif
