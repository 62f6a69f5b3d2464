// The Triton front end: from the source of a @triton.jit function to a custom kernel of the tile
// IR. docs/triton-language.md lists what it takes. It refuses the rest as ERROR_INPUT, with the
// file, line and column, and the line itself with a caret.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "tile/tile.h"
#include "triton/syntax/place.h"

typedef enum {
    TRITON_I1,
    TRITON_I8,
    TRITON_I16,
    TRITON_I32,
    TRITON_I64,
    TRITON_U8,
    TRITON_U16,
    TRITON_U32,
    TRITON_U64,
    TRITON_FP8E4NV,
    TRITON_FP8E5,
    TRITON_FP16,
    TRITON_BF16,
    TRITON_FP32,
    TRITON_FP64,
    TRITON_TYPE_COUNT,
} TritonType;

// As in Triton's signatures: "i32", "fp16", "fp8e4nv".
const char *triton_type_name(TritonType type);
bool triton_type_find(const char *name, TritonType *type);

// How it lies in memory; an unsigned type lies as the signed one.
DType triton_type_dtype(TritonType type);

typedef struct TritonFunction TritonFunction;

typedef enum {
    // Constants.
    TRITON_NONE,
    TRITON_BOOL,    // `integer`
    TRITON_INTEGER, // `integer`, which is to be read as unsigned if `type` is TRITON_U64
    TRITON_REAL,
    TRITON_STRING,   // `text`
    TRITON_TYPE,     // `type`
    TRITON_IMPORTED, // a module or its member, by its full name in `text`: "triton.language.exp"
    TRITON_FUNCTION,
    TRITON_TUPLE, // of any values
    // Arguments that each launch gives, of a `type` or pointing to one.
    TRITON_SCALAR,
    TRITON_POINTER,
    // What only constant.h gives.
    TRITON_DICT,   // `items` has each key and then its value; `count` counts both
    TRITON_CALL,   // of the import `text`; `items` has a tuple of arguments and a dict of keywords
    TRITON_LAMBDA, // `lambda`
} TritonKind;

typedef struct TritonValue {
    TritonKind kind;
    TritonType type;
    bool is_multiple_of_16; // an integer argument, or a pointer in bytes
    int64_t integer;
    double real;
    const char *text;
    const TritonFunction *function;
    const struct TritonValue *items;
    int32_t count;
    const struct TritonLambda *lambda;
} TritonValue;

// A tuple that starts with this TRITON_IMPORTED is a tensor descriptor. Its other items are the
// arguments of tl.make_tensor_descriptor.
#define TRITON_DESCRIPTOR_MARK "triton.tools.tensor_descriptor.TensorDescriptor"

// --- Functions ---

// Gives the value of a global name of a function, or of a module's member, as "helpers.scale"; a
// module is TRITON_IMPORTED. What the value points to lasts as long as the function. If there is no
// such name it returns false; if a kernel cannot use the value it also sets the error.
typedef bool TritonResolver(void *context, const char *name, TritonValue *value, Error *error);

typedef struct {
    const char *path; // for messages
    const char *text; // one `def`, which may be indented and have decorators
    int32_t first_line;
    TritonResolver *resolve; // asked while lowering, and not before
    void *context;
} TritonSource;

TritonFunction *triton_function_parse(const TritonSource *source, Error *error);
void triton_function_free(TritonFunction *function);

const char *triton_function_name(const TritonFunction *function);
SourcePlace triton_function_place(const TritonFunction *function);

typedef struct {
    const char *name;
    bool is_constexpr;
    bool has_default;
    bool has_type; // its annotation is a scalar's type, such as tl.int64
    TritonType type;
} TritonParameter;

int32_t triton_parameter_count(const TritonFunction *function);
TritonParameter triton_parameter(const TritonFunction *function, int32_t index);
bool triton_parameter_default(const TritonFunction *function, int32_t index, Arena *arena,
                              TritonValue *value, Error *error);

// --- Lowering ---

typedef struct {
    const TritonValue *arguments; // one for each parameter
    int32_t grid_rank;            // 1 to 3; further axes have one program
    bool checks_bounds;           // also turns tl.device_assert on
} TritonSignature;

// What a checking kernel writes at its first fault, to memory that starts as zeros. It skips every
// access that is out of bounds.
typedef struct {
    int64_t site; // counts from 1
    int64_t program;
    int64_t address;
} TritonFault;

typedef struct {
    const char *place;   // "file:line:column"
    const char *excerpt; // the line, and below it a caret
    const char *what;    // "load", "store", "atomic", or a failed assertion's message
    bool is_assertion;
    int32_t pointer; // which of the TRITON_POINTERs the address comes from, or -1 if that may vary
} TritonSite;

// The kernel's parameters are, in this order:
// 1. each TRITON_SCALAR and TRITON_POINTER, with those in tuples in their places; a float is given
//    as the bits of an f64;
// 2. the number of programs along each of the three axes, of which the first runs fastest;
// 3. if it checks bounds, the address of a TritonFault, and then for each TRITON_POINTER the first
//    address of its memory and the one past its end.
typedef struct {
    TileKernel tile; // from tile_simplify()
    ARRAY(TritonSite) sites;
    // A bit for each of the first 64 TRITON_POINTERs through which it may write.
    uint64_t written;
    Buffer printed; // by tl.static_print, for the caller to show
    Arena words;
} TritonKernel;

// May be called from several threads at once, if the resolvers may.
bool triton_lower(const TritonFunction *function, const TritonSignature *signature,
                  TritonKernel *kernel, Error *error);
void triton_kernel_free(TritonKernel *kernel);
