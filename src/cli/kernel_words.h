// The `name=value` words of `ingot kernel` that are a kernel's arguments, or that those use. Each
// value is a tensor, or a Python expression that may name other words, in any order.
#pragma once

#include "base/array.h"
#include "triton/module.h"

typedef enum {
    FILL_CONSTANT,
    FILL_NORMAL,
    FILL_ARANGE,
    FILL_BELOW, // uniform, from 0
} Fill;

typedef struct {
    TritonType type;
    int64_t count;
    Fill fill;
    double number; // the constant, or the bound
} TensorRequest;

typedef struct {
    const char *name;
    const char *text;
    const AstNode *expression; // for a tensor, its shape; NULL for `[]`
    const AstNode *fill;       // or NULL
    bool is_tensor;
    bool is_being_evaluated;
    const TritonValue *value;
    TensorRequest tensor;
} KernelWord;

typedef struct {
    TritonModule *module;
    const TritonEntry *entry;
    ARRAY(KernelWord) words;
    const AstNode *grid;              // or NULL
    const TritonArguments *arguments; // while the grid is evaluated
    Arena arena;
} KernelWords;

// A later word replaces an earlier one of its name.
bool kernel_words_add(KernelWords *words, const char *name, const char *text, Error *error);
bool kernel_words_set_grid(KernelWords *words, const char *text, Error *error);

// Gives each word its value. One that is no parameter and that nothing uses is refused, with the
// nearest of the parameters and `keys`, which end in NULL.
bool kernel_words_evaluate(KernelWords *words, const char *const *keys, Error *error);

// NULL if there is none.
KernelWord *kernel_words_find(const KernelWords *words, const char *name);

// The grid may also name the parameters that have no word.
bool kernel_words_grid(KernelWords *words, const TritonArguments *arguments, int64_t programs[3],
                       Error *error);

void kernel_words_free(KernelWords *words);
