// libingot: ingot's layers and compiler, on the caller's tensors; and its trainer and sampler.
// docs/library.md is the guide. Build with `pkg-config --cflags --libs ingot`.
//
// A call that fails returns a status other than INGOT_OK, and ingot_error() says why. Strings and
// arrays are copied, or used only during the call. The calls that free accept NULL.
#ifndef INGOT_H
#define INGOT_H

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// --- Errors ---

typedef enum {
    INGOT_OK = 0,
    INGOT_FAILED = 1,    // while running
    INGOT_BAD_INPUT = 2, // an argument, a tensor, a setting or a file
    INGOT_NO_MEMORY = 3,
    INGOT_STOPPED = 4, // as a listener asked
} IngotStatus;

// The message of the calling thread's last failure. It lasts until the next one.
const char *ingot_error(void);

// Such as "0.1.0".
const char *ingot_version(void);

// Is given a piece of UTF-8 that ends with a zero byte. Returns whether the work should go on.
typedef bool IngotListener(void *context, const char *text);

// --- Graphs ---
//
// Every value is a matrix with a row for each token. A batch's sequences lie end to end.
//
// A graph keeps its first error: later calls do nothing, and ingot_compile() reports it. So the
// code that builds one needs no checks. One thread at a time may use a graph.

typedef struct IngotGraph IngotGraph;

typedef struct {
    uint64_t handle; // 0 after an error
} IngotValue;

typedef enum {
    INGOT_FLOAT32 = 1,
    INGOT_BFLOAT16 = 2,
    INGOT_INT32 = 3,
} IngotType;

// For batches of up to `tokens`, in up to `sequences`, none of which is above `longest`.
IngotGraph *ingot_graph_create(int64_t tokens, int64_t sequences, int64_t longest);
void ingot_graph_free(IngotGraph *graph);

// Names may not begin with "ingot." or "scaling.", or end with ".gradient".
IngotValue ingot_input(IngotGraph *graph, const char *name, IngotType type, int64_t columns);
void ingot_output(IngotGraph *graph, const char *name, IngotValue x);

// A layer has the weight NAME.weight, and perhaps NAME.bias, of type `stored`. Layers of one name
// share them. The result has the type of `x`, to which a linear layer casts its weights.

// The rows of the weight [vocabulary, features] that a column of int32 selects. An id outside the
// vocabulary gets some row of it.
IngotValue ingot_embedding(IngotGraph *graph, const char *name, IngotValue ids, int64_t vocabulary,
                           int64_t features, IngotType stored);

// The weight is [features, the columns of x].
IngotValue ingot_linear(IngotGraph *graph, const char *name, IngotValue x, int64_t features,
                        bool has_bias, IngotType stored);

// Each run of `size` columns is normalized by itself: the whole row, or a head. Weights are [size].
IngotValue ingot_rms_norm(IngotGraph *graph, const char *name, IngotValue x, int64_t size,
                          double epsilon, IngotType stored);
IngotValue ingot_layer_norm(IngotGraph *graph, const char *name, IngotValue x, int64_t size,
                            double epsilon, IngotType stored);

// Turns elements i and i + head_size / 2 of each head by position × frequencies[i], and multiplies
// them by `magnitude`. `positions` is a column of int32.
IngotValue ingot_rope(IngotGraph *graph, IngotValue x, IngotValue positions, int64_t head_size,
                      const float *frequencies, double magnitude);

// Softmax attention within each sequence. Keys and values may have fewer heads than queries. If
// `window` is not 0, a causal query sees only so many positions, with its own.
IngotValue ingot_attention(IngotGraph *graph, IngotValue query, IngotValue key, IngotValue value,
                           int64_t head_size, double scale, bool is_causal, int64_t window);

// A column of float32: minus the log-probability of each row's target, which is an int32. It is 0
// where the target is negative, and NaN where it is past the last column.
IngotValue ingot_cross_entropy(IngotGraph *graph, IngotValue logits, IngotValue targets);

IngotValue ingot_gelu(IngotGraph *graph, IngotValue x); // in its approximation by tanh
IngotValue ingot_swiglu(IngotGraph *graph, IngotValue gate, IngotValue up); // silu(gate) × up

// Both operands have one type. One that is a single column is repeated.
IngotValue ingot_add(IngotGraph *graph, IngotValue a, IngotValue b);
IngotValue ingot_multiply(IngotGraph *graph, IngotValue a, IngotValue b);

IngotValue ingot_scale(IngotGraph *graph, IngotValue x, double factor);
IngotValue ingot_cast(IngotGraph *graph, IngotValue x, IngotType type); // to a float type
IngotValue ingot_columns(IngotGraph *graph, IngotValue x, int64_t first, int64_t count);

typedef struct IngotFunction IngotFunction; // see "Triton kernels"

typedef struct {
    const char *name;   // NULL ends the list
    float initial_mean; // it starts as this constant
} IngotOpWeight;

// An op whose kernels work on each row by itself: docs/triton.md has their contract. Inputs and
// weights are at most four together. The functions must last until the graph is compiled.
typedef struct {
    const IngotFunction *forward;
    const IngotFunction *backward; // may be NULL if no gradient passes through the op
    int32_t input_count;
    IngotOpWeight weights[3];
} IngotOp;

// The inputs have one float type and width, which are the result's. Each weight is a vector of that
// width, named NAME.<its name>. `epsilon` is for kernels that ask for it.
IngotValue ingot_custom(IngotGraph *graph, const char *name, const IngotOp *op,
                        const IngotValue *inputs, double epsilon, IngotType stored);

// Adds the tensor NAME.gradient. That of an output is given to ingot_backward(), which writes those
// of inputs and weights. At least one output must have a gradient if any tensor has.
void ingot_differentiate(IngotGraph *graph, const char *name);

typedef struct {
    double beta1;
    double beta2;
    double epsilon;
    double weight_decay;      // of matrices
    double max_gradient_norm; // 0: no clipping
} IngotAdamw;

// In place of ingot_differentiate(): ingot_step() will update all weights, to lower the mean of a
// column of float32.
void ingot_minimize(IngotGraph *graph, IngotValue losses, IngotAdamw optimizer);

// Has linear layers multiply in 8 bits: `recipe` is "fp8", "fp8_delayed", "fp8_block", "mxfp8" or
// "hif8", or "bf16" for none. `bf16_layers` is NULL, or the names, up to a NULL, of layers that are
// left as they are.
void ingot_set_precision(IngotGraph *graph, const char *recipe, const char *const *bf16_layers);

// --- Devices and programs ---
//
// Any thread may make these calls; those for one device take turns. As cudaSetDevice() does, they
// make a GPU's primary context the thread's current one.

typedef struct IngotDevice IngotDevice;
typedef struct IngotProgram IngotProgram;

// `where` is {kDLCPU, 0} or {kDLCUDA, a GPU's number}. `threads` is 0 for one on each core. The
// listener, which may be NULL, is told of slower paths and of emulation, on any thread. It cannot
// stop them, and must not call the library.
IngotStatus ingot_device_open(DLDevice where, int32_t threads, IngotListener *listener,
                              void *context, IngotDevice **device);

// Takes effect once its programs and kernels are freed.
void ingot_device_free(IngotDevice *device);

// Afterwards the graph can only be freed. A program holds no weights and no state, so it can serve
// any number of layers, and of batches that are under way.
IngotStatus ingot_compile(IngotDevice *device, IngotGraph *graph, IngotProgram **program);
void ingot_program_free(IngotProgram *program);

typedef enum {
    INGOT_INPUT = 1,
    INGOT_OUTPUT = 2,
    INGOT_WEIGHT = 3,
    INGOT_STATE = 4,   // starts as zeros, and is kept from call to call, as a moment is
    INGOT_SCRATCH = 5, // the two below: bytes with any contents, of which there may be more
} IngotRole;

// What ingot_forward() leaves for one ingot_backward(), which overwrites it.
#define INGOT_SAVED "ingot.saved"
// In use only during a call.
#define INGOT_WORKSPACE "ingot.workspace"

typedef struct {
    const char *name; // lasts as long as the program
    IngotRole role;
    DLDataType dtype;
    int32_t ndim;
    int64_t shape[5];
    float initial_mean; // of a weight: the normal distribution to start it from
    float initial_deviation;
} IngotTensorInfo;

// The tensors that the program's calls take, for a batch of so many tokens.
int64_t ingot_tensor_count(const IngotProgram *program);
IngotStatus ingot_tensor_info(const IngotProgram *program, int64_t index, int64_t tokens,
                              IngotTensorInfo *info);

// It is contiguous, and on a GPU aligned to 16 bytes. Its rows of tokens may span several axes, as
// in [batch, sequence, columns], and a single column needs no axis. One that is written may not
// overlap another.
typedef struct {
    const char *name;
    DLTensor tensor;
} IngotTensor;

typedef struct {
    int64_t tokens;
    const int32_t *lengths; // of the sequences, in the host's memory; only attention needs them
    int64_t sequences;
    const IngotTensor *tensors; // in any order; those that a call does not use may be left out
    int64_t tensor_count;
    void *stream; // a cudaStream_t of the program's GPU, or NULL for the default one
} IngotBatch;

// These check every tensor before they touch any. On a GPU they queue their work, in order with the
// stream's, and do not wait for it.
IngotStatus ingot_forward(IngotProgram *program, const IngotBatch *batch);

// Takes the same batch, inputs and weights as the ingot_forward() that filled INGOT_SAVED.
IngotStatus ingot_backward(IngotProgram *program, const IngotBatch *batch);

// For a graph with ingot_minimize(): writes its outputs, and updates its weights and state, unless
// a gradient is not finite. `step` counts from 1.
IngotStatus ingot_step(IngotProgram *program, const IngotBatch *batch, double learning_rate,
                       int64_t step);

// --- Triton kernels ---
//
// A function is the source of a @triton.jit function, and a kernel is a function on a device. A
// kernel is compiled for each kind of launch, as in Triton. docs/triton.md has the rules.

typedef struct IngotKernel IngotKernel;

// Types go by Triton's names: "fp32", "bf16", "i64", "u8", "i1", "fp8e4nv" and so on.
typedef enum {
    INGOT_NONE = 1,
    INGOT_BOOL = 2,      // `integer`
    INGOT_INTEGER = 3,   // `integer`
    INGOT_UNSIGNED = 4,  // `integer`, read as a uint64_t
    INGOT_REAL = 5,      // `real`
    INGOT_STRING = 6,    // `text`
    INGOT_TYPE = 7,      // `text`
    INGOT_IMPORTED = 8,  // a module or its member, by its full name in `text`: "triton.language"
    INGOT_FUNCTION = 9,  // `function`, which must outlive whatever it is given to
    INGOT_TUPLE = 10,    // `integer` items, which follow it in the array
    INGOT_POINTER = 11,  // `data` on `device`, with elements of the type `text`
    INGOT_UNUSABLE = 12, // from a resolver; `text` says why a kernel cannot use the value
} IngotKind;

typedef struct {
    IngotKind kind;
    bool is_constant; // a number is a tl.constexpr; a pointer's memory may not be written
    const char *text;
    DLDevice device;
    union {
        int64_t integer;
        double real;
        const IngotFunction *function;
        void *data;
    };
    // A pointer's memory lies from `data + first` to before `data + end`, in bytes. A launch that
    // does not check bounds has no use for them.
    int64_t first;
    int64_t end;
} IngotArgument;

// Sets `answer` to a function's global, or a module's member such as "helpers.scale"; or to NULL if
// there is no such name. Leaving it unset, as a binding does when an exception cuts its callback
// short, fails the compilation. It is asked on the thread that made the call, and its answer is
// copied at once.
typedef void IngotResolver(void *context, const char *name, const IngotArgument **answer);

typedef struct {
    const char *path; // for messages
    const char *text; // one `def`, which may be indented and have decorators
    int32_t first_line;
    IngotResolver *resolver; // with NULL, the globals are `triton` and `tl`
    void *context;
    // Each is NULL, or parameters' names up to a NULL.
    const char *const *do_not_specialize;
    const char *const *do_not_specialize_on_alignment;
} IngotSource;

IngotStatus ingot_function_parse(const IngotSource *source, IngotFunction **function);
void ingot_function_free(IngotFunction *function); // after its kernels

// With no device it is for an H100 on paper, and can only be compiled. The listener, which may be
// NULL, gets the lines of tl.static_print, and must not call the library.
IngotStatus ingot_kernel_create(IngotDevice *device, const IngotFunction *function,
                                IngotListener *listener, void *context, IngotKernel **kernel);
void ingot_kernel_free(IngotKernel *kernel);

typedef struct {
    const IngotArgument *arguments; // one for each parameter, in order
    int64_t argument_count;         // with the items of tuples
    int64_t grid[3];                // 1 along the axes that are not used
    int32_t warps;                  // 0: the default, as with the next
    int32_t stages;
    bool checks_bounds; // also turns tl.device_assert on
    void *stream;       // as an IngotBatch's
} IngotLaunch;

// On a GPU it puts the kernel into the stream, where a CUDA graph may capture it, and does not
// wait. If it checks bounds it waits, and a fault is INGOT_FAILED.
IngotStatus ingot_kernel_launch(IngotKernel *kernel, const IngotLaunch *launch);

typedef struct {
    const char *source;    // C or CUDA; lasts as long as the kernel
    int32_t threads;       // of a program
    int64_t scratch_bytes; // on a GPU, of shared memory
} IngotKernelInfo;

// Compiles what the launch would, and touches no memory. Blocks that the device cannot hold are
// INGOT_NO_MEMORY.
IngotStatus ingot_kernel_compile(IngotKernel *kernel, const IngotLaunch *launch,
                                 IngotKernelInfo *info);

// The next two time launches, and wait for them. They leave all memory as they found it.

// Runs before and after each timed launch. Returning false ends the call with INGOT_STOPPED.
typedef bool IngotHook(void *context, int32_t candidate, bool is_before);

typedef struct {
    const IngotLaunch *candidates; // with the same pointers and stream
    int32_t count;
    const char *key; // under which the choice is kept on disk, with the device and source; or NULL
    IngotHook *hook; // or NULL
    void *context;
    double *seconds; // NULL, or gets each one's: infinity if skipped, NaN if the choice was on disk
} IngotContest;

// Skips candidates that do not fit the device or fail a static assertion, unless all do.
IngotStatus ingot_kernel_tune(IngotKernel *kernel, const IngotContest *contest, int32_t *fastest);

// Fills in the launch that has these sizes, which is copied at once. All have the same pointers and
// stream. Returning false ends the call with INGOT_STOPPED.
typedef bool IngotProposer(void *context, const int64_t *sizes, IngotLaunch *launch);

typedef struct {
    int64_t sizes[4];
    int32_t warps;
    int32_t stages;
} IngotChoice;

// Finds the fastest block sizes that do not change the result, and on a GPU the warps and stages
// that the launches leave at 0. `names` has up to four, and then a NULL.
IngotStatus ingot_kernel_search(IngotKernel *kernel, const char *const *names,
                                IngotProposer *proposer, void *context, IngotChoice *choice);

// --- Whole models ---
//
// `settings` are a command's words, up to a NULL: perhaps a recipe's file, and then key=value.
// Listeners may be NULL.

typedef struct IngotModel IngotModel;

// Does what `ingot train` does, on one device. The listener gets each line of its log, on any
// thread. A run that it stops is saved, and the same settings resume it.
IngotStatus ingot_train(const char *const *settings, IngotListener *listener, void *context);

// Loads a model, with the keys of `ingot chat`. One thread at a time may use it.
IngotStatus ingot_model_load(const char *const *settings, IngotModel **model);
void ingot_model_free(IngotModel *model);

// Answers the prompt, through the model's chat template if it has one. The listener gets the answer
// piece by piece.
IngotStatus ingot_generate(IngotModel *model, const char *prompt, uint64_t seed,
                           IngotListener *listener, void *context);

#ifdef __cplusplus
}
#endif

#endif
