// The cuDNN plans of one direction of attention, dense or ragged, with the handle that runs them.
//
// A process's first plan takes a second to compile, and later ones of the same heads take a
// twentieth of that. So the first is built on a thread, while the program gets ready.
#pragma once

#include "device/cuda/fused_graph.h"
#include "device/cuda/gpu.h"

#ifdef HAVE_CUDNN

typedef struct {
    FusedShape shape;
    CudnnGraph graph; // holds the error, if cuDNN refused the shape
} FusedPlan;

// Starts zeroed but for `gpu` and `cudnn`.
typedef struct {
    Gpu *gpu;
    const Cudnn *cudnn;
    cudnnHandle_t handle;
    ARRAY(FusedPlan *) plans;
    pthread_t builder;
    bool building;
} FusedPlans;

// Starts to build this plan, if it is the first.
void fused_plans_warm_up(FusedPlans *plans, const FusedShape *shape);

// Returns when no thread is building.
void fused_plans_settle(FusedPlans *plans);

// Builds the plan if it is new. Never NULL.
const FusedPlan *fused_plans_find(FusedPlans *plans, const FusedShape *shape);
void fused_plans_free(FusedPlans *plans);

#endif
