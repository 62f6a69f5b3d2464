// The compiler: from a graph to the program that runs it on one device.
#pragma once

#include "compiler/low_precision.h"
#include "compiler/savings.h"
#include "device/device.h"
#include "graph/differentiate.h"
#include "graph/graph.h"

typedef struct Program Program; // see program.h

// Appends what becomes of the gradients, such as an optimizer's update. Values from before the
// compiler ran mean nothing here, as passes have renumbered them.
typedef void GradientHandler(Graph *graph, GradientArray *gradients, void *context);

typedef struct {
    Device *device;          // only asked about sizes: compiling allocates nothing on it
    bool fuse;               // false gives one kernel per op
    const char *dump_folder; // if set, gets the graph after each pass, the commands and the kernels

    // If set, the graph's objective is differentiated. What no binding depends on is dropped.
    GradientHandler *handle_gradients;
    void *context;

    bool keeps_parameters; // each lies where a caller has it, so no two may become one
    LowPrecision low_precision;
    Savings savings;
    Mesh mesh; // the graph is of the whole model, and the program is this rank's part of it
} CompileOptions;

// Takes the graph, also on failure, and reports an error that it holds.
Program *compile(Graph *graph, const CompileOptions *options, Error *error);

// The first half of that, for planning: a program with its steps and its storages, but no offsets
// and no kernels. Its workspace is the most bytes that are in use at once.
Program *compile_outline(Graph *graph, const CompileOptions *options, Error *error);

// The same for the rank's counterparts on several stages, which share the passes before the cut.
// On failure, all `programs` are NULL.
bool compile_stage_outlines(Graph *graph, const CompileOptions *options, const int32_t *stages,
                            int32_t count, Program **programs, Error *error);

// Gives an outline other savings, in a fraction of the time that it took to make.
void program_arrange(Program *program, Savings savings);

// Sets an outline's offsets. Its workspace is then exact, with the gaps that those leave.
void program_pack(Program *program);

void program_destroy(Program *program);

// The graph after the last pass. Its bindings are the program's; one that is neither read nor
// written has no memory.
const Graph *program_graph(const Program *program);
