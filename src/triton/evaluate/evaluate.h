// The walk over a function's tree.
#pragma once

#include "triton/evaluate/lowering.h"

// Whether the function goes on after a statement.
typedef enum {
    FLOW_ON,
    FLOW_RETURNED,
} Flow;

typedef struct {
    ObjectList positional;
    ObjectList keywords; // the items of a dict
} Arguments;

// --- expression.c ---

Object tl_evaluate(Lowering *self, const AstNode *node);

// --- collections.c ---

// A tuple, a list, a set, a dict or a comprehension.
Object tl_evaluate_collection(Lowering *self, const AstNode *node);
Object tl_subscript(Lowering *self, Object value, Object index);

// Adds a value to a list, or the items of a starred one.
void tl_evaluate_into(Lowering *self, const AstNode *node, ObjectList *list);

// Adds the entries of `**node` to the items of a dict.
void tl_evaluate_entries(Lowering *self, const AstNode *node, ObjectList *dict);

// --- names.c ---

Object tl_name(Lowering *self, const char *name);
Object tl_imported(Lowering *self, const char *full_name);
const char *tl_full_name(Lowering *self, const Builtin *builtin); // which that takes
Object tl_module_member(Lowering *self, const char *module, const char *name);

// --- attributes.c ---

Object tl_attribute(Lowering *self, Object value, const char *name);

// --- exchange.c ---

// A scalar or a pointer becomes the kernel's next parameter.
Object tl_import(Lowering *self, const TritonValue *value);
TritonValue tl_export(Lowering *self, Object value);

// --- call.c ---

Object tl_evaluate_call(Lowering *self, const AstNode *call, Object function);
Object tl_call(Lowering *self, Object function, const Arguments *arguments);

// --- statement.c ---

// Runs the statements of a block from one on.
Flow tl_execute(Lowering *self, const AstNode *block, int32_t first);
void tl_assign(Lowering *self, const AstNode *target, Object value);

// --- branches.c ---

// A scalar tensor as the condition of an `if` or a `while`.
TileValue tl_condition(Lowering *self, Object test);
Flow tl_execute_if(Lowering *self, const AstNode *node);
Object tl_evaluate_conditional(Lowering *self, const AstNode *node);
void tl_return(Lowering *self, Object value);

// Runs the rest of a block where the function has not returned.
Flow tl_execute_guarded(Lowering *self, const AstNode *block, int32_t first);

// --- loops.c ---

Flow tl_execute_for(Lowering *self, const AstNode *node);
Flow tl_execute_while(Lowering *self, const AstNode *node);
