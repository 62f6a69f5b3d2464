// Matrices that multiply the same input, held one after another in a single parameter, so that they
// make one product. The compiler does as much for plain weights, but cannot for those that are
// quantized, masked, or shared with a reference model.
#pragma once

#include "graph/builder.h"

enum {
    MOST_STACKED = 4
};

// The weights have whole names and equal rows, and are all frozen or all trained.
typedef struct {
    Weight weights[MOST_STACKED];
    int32_t count;
} Stack;

// The parameter as it would be bound, but for its type: [the rows of all, columns].
Binding stack_describe(Graph *graph, const Stack *stack);

// The same for a layer's experts, each of which has the stack's weights. Their names are
// "<scope>.<expert>.<name>". `order` says which expert lies at each place, or is NULL.
Binding stack_describe_experts(Graph *graph, const Stack *stack, int32_t experts,
                               const int32_t *order);

Value stack_parameter(Graph *graph, Binding described, DType dtype);
