// The functions that kernels call by name. Each file of them ends in a table.
#pragma once

#include "triton/evaluate/evaluate.h"
#include "triton/language/tensor.h"

#define TL_MAX_PARAMETERS 10

// Arguments by their parameter's index. One that was left out is None, and a `*` one is a tuple.
typedef struct {
    const Builtin *builtin;
    Object arguments[TL_MAX_PARAMETERS];
} Call;

struct Builtin {
    const char *name;       // with its family, as "tl.load"; Python's own have none
    const char *parameters; // "pointer mask? *rest"; a `?` marks one that may be left out
    Object (*run)(Lowering *self, const Call *call);
    int32_t variant; // for a `run` that serves several
    bool is_method;  // of its first argument too
};

// Each ends in a row of zeros.
extern const Builtin TL_ATOMICS[];
extern const Builtin TL_BLOCK_POINTERS[];
extern const Builtin TL_BLOCKS[];
extern const Builtin TL_COMBINATIONS[];
extern const Builtin TL_DOTS[];
extern const Builtin TL_ELEMENTWISE[];
extern const Builtin TL_HINTS[];
extern const Builtin TL_MATH[];
extern const Builtin TL_MEMORY[];
extern const Builtin TL_PYTHON[];
extern const Builtin TL_PYTHON_MATH[];
extern const Builtin TL_RANDOM[];
extern const Builtin TL_REARRANGEMENTS[];
extern const Builtin TL_REDUCTIONS[];
extern const Builtin TL_TYPES[];

// NULL if there is none.
const Builtin *tl_find_builtin(Lowering *self, const char *family, const char *name);
Object tl_call_builtin(Lowering *self, Object function, const Arguments *arguments);

// --- Arguments ---

static inline bool tl_has_argument(const Call *call, int index) {
    return call->arguments[index].kind != OBJECT_NONE;
}

// "`axis` of tl.sum must be …, not the constant 1.5".
_Noreturn void tl_refuse_argument(Lowering *self, const Call *call, int index, const char *wanted);

Object tl_tensor_argument(Lowering *self, const Call *call, int index); // or a number
Object tl_block_argument(Lowering *self, const Call *call, int index);  // with axes
Object tl_mask_argument(Lowering *self, const Call *call, int index);   // True if left out
Integer tl_integer_argument(Lowering *self, const Call *call, int index);
bool tl_flag_argument(Lowering *self, const Call *call, int index);
Type tl_type_argument(Lowering *self, const Call *call, int index);

// It may count from the end.
int tl_axis_argument(Lowering *self, const Call *call, int index, int rank);

// A tuple. One value stands for a tuple of it, and a `*` parameter may also be given one tuple.
Object tl_tuple_argument(Lowering *self, const Call *call, int index);

// Up to TILE_RANK constants; returns their number.
int tl_integers_argument(Lowering *self, const Call *call, int index, Integer *integers);
BlockShape tl_shape_argument(Lowering *self, const Call *call, int index);

// Which of the words, between spaces, a string is; -1 if it is empty or None.
int tl_choice_argument(Lowering *self, const Call *call, int index, const char *choices);

// --- What several tables use ---

// Reduces a tuple of blocks along an axis, which stays with extent 1. `function` is one of scalars,
// or an operator as an integer.
Object tl_reduce_with(Lowering *self, Object blocks, int axis, Object function);

// Calls the builtin "tl.<name>" with one argument.
Object tl_apply(Lowering *self, const char *name, Object x);
