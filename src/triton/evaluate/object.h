// The values of the evaluator: Python's constants, and the tensors that stand for run-time values.
// None changes once it is made.
#pragma once

#include "triton/syntax/ast.h"
#include "triton/type.h"

typedef struct Lowering Lowering;
typedef struct Builtin Builtin;

// Python's integers, as far as kernels need them.
typedef __int128 Integer;

typedef struct {
    TritonType scalar;
    int16_t indirection; // 1 for a pointer, 2 for a pointer to a pointer
    bool points_to_block;
} Type;

// The axes are the last `rank` of a tile's.
typedef struct {
    int32_t rank;
    TileShape tile;
} BlockShape;

#define SCALAR_SHAPE ((BlockShape){0, {{1, 1, 1}}})

// A bit for each pointer argument that an address may come from.
typedef uint64_t Origins;

#define ANY_ORIGIN UINT64_MAX

typedef enum {
    OBJECT_NONE,
    OBJECT_BOOL,
    OBJECT_INTEGER,
    OBJECT_REAL,
    OBJECT_STRING,
    OBJECT_TYPE,     // `type` and `shape`
    OBJECT_IMPORTED, // a module, or a member of which nothing is known; `text` is its full name
    OBJECT_FUNCTION,
    OBJECT_LAMBDA,
    OBJECT_BUILTIN,
    OBJECT_TENSOR,
    OBJECT_VARIABLE, // a tensor's place in a slot: see carry.h
    OBJECT_UNBOUND,  // a name that has no value here; `text` says why
    // The rest have items.
    OBJECT_TUPLE,
    OBJECT_DICT,          // each key, and then its value
    OBJECT_CALL,          // an imported name, a tuple of arguments, a dict of keywords
    OBJECT_SLICE,         // start, end, step
    OBJECT_RANGE,         // start, end, step, whether it is unrolled
    OBJECT_BLOCK_POINTER, // see language/block_pointers.c
    OBJECT_DESCRIPTOR,
} ObjectKind;

typedef struct Object {
    ObjectKind kind;
    Type type;
    BlockShape shape;
    union {
        Integer integer;
        double real;
        const char *text;
        const TritonFunction *function;
        const struct TritonLambda *lambda;
        struct {
            const Builtin *builtin;
            const struct Object *receiver; // of a method, or NULL
        };
        struct {
            TileValue tile; // broadcasts to `shape`, and may be smaller
            Origins origins;
        };
        struct {
            const struct Object *items;
            int32_t count;
            int32_t depth;
        };
    };
} Object;

#define NONE_OBJECT ((Object){OBJECT_NONE})

static inline Object tl_bool(bool truth) {
    return (Object){OBJECT_BOOL, .integer = truth};
}

static inline Object tl_integer(Integer integer) {
    return (Object){OBJECT_INTEGER, .integer = integer};
}

static inline Object tl_real(double real) {
    return (Object){OBJECT_REAL, .real = real};
}

static inline Object tl_string(const char *text) {
    return (Object){OBJECT_STRING, .text = text};
}

static inline Object tl_type(Type type) {
    return (Object){OBJECT_TYPE, type, SCALAR_SHAPE};
}

static inline bool tl_is_whole(Object value) {
    return value.kind == OBJECT_BOOL || value.kind == OBJECT_INTEGER;
}

static inline bool tl_is_number(Object value) {
    return tl_is_whole(value) || value.kind == OBJECT_REAL;
}

static inline double tl_as_real(Object number) {
    return number.kind == OBJECT_REAL ? number.real : (double)number.integer;
}

static inline bool tl_has_items(Object value) {
    return value.kind >= OBJECT_TUPLE;
}

static inline int tl_tile_axis(BlockShape shape, int axis) {
    return TILE_RANK - shape.rank + axis;
}

static inline int32_t tl_extent(BlockShape shape, int axis) {
    return shape.tile.extent[tl_tile_axis(shape, axis)];
}

static inline bool tl_same_type(Type a, Type b) {
    return a.scalar == b.scalar && a.indirection == b.indirection &&
           a.points_to_block == b.points_to_block;
}

static inline bool tl_same_shape(BlockShape a, BlockShape b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

// A growing list, in the evaluator's memory. A zeroed one is empty.
typedef struct {
    Object *items;
    int32_t count;
    int32_t capacity;
} ObjectList;

void tl_append(Lowering *self, ObjectList *list, Object value);

// A value of a kind that has items, with copies of these.
Object tl_collect(Lowering *self, ObjectKind kind, const Object *items, int32_t count);

// What a `for` or a `*` goes through, as a tuple.
Object tl_iterate(Lowering *self, Object iterable);

Object tl_shape_tuple(Lowering *self, BlockShape shape);

// Python's `==`; two tensors are equal if they are one instruction.
bool tl_equal(Lowering *self, Object a, Object b);

// The same, but 1, 1.0 and True differ, and a NaN is itself.
bool tl_identical(Lowering *self, Object a, Object b);

// A dict's value for a key, or NULL.
const Object *tl_look_up(Lowering *self, Object dict, Object key);

// Adds to the items of a dict, or replaces the key's value.
void tl_put(Lowering *self, ObjectList *dict, Object key, Object value);

// Python's truth of a constant.
bool tl_is_true(Lowering *self, Object value);

// --- describe.c ---

// As Python's str() gives it; a tensor is its type, as "fp32[16, 64]".
const char *tl_text(Lowering *self, Object value);

// For messages: "the constant 3", "a tensor of fp32[16]".
const char *tl_describe(Lowering *self, Object value);

const char *tl_shape_text(Lowering *self, BlockShape shape);

// --- python.c ---

_Noreturn void tl_refuse_operands(Lowering *self, AstOperator op, Object a, Object b);

// An operator or a comparison, of constants.
Object tl_python_binary(Lowering *self, AstOperator op, Object a, Object b);
Object tl_python_unary(Lowering *self, AstOperator op, Object x);

// Python's int() of a number.
Object tl_truncate(Lowering *self, Object number);
