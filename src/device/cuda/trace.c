#include "device/cuda/trace.h"

#include <string.h>

#include "base/memory.h"

static void give_up_cupti(CudaTrace *trace, Gpu *gpu, const Error *cause) {
    trace->avoids_cupti = true;
    gpu_tell_once(gpu,
                  "note: kernels are timed with events, which add microseconds to each, since %s",
                  cause->message);
}

static bool start_collecting(CudaTrace *trace, Gpu *gpu) {
    Error cause = {0};
    if (trace->cupti == NULL) {
        trace->cupti = cupti_open(&gpu->driver, &cause);
    }
    if (trace->cupti == NULL || !cupti_start(trace->cupti, &cause)) {
        give_up_cupti(trace, gpu, &cause);
        return false;
    }
    return true;
}

void cuda_trace_begin(CudaTrace *trace, Gpu *gpu, int64_t steps) {
    trace->tallies = NEW_ARRAY(NodeTally, steps);
    trace->steps = steps;
    trace->step = -1;
    trace->is_recorded = false;
    bool is_idle = GPU_CALL(gpu, cuStreamSynchronize, gpu->stream);
    trace->is_collecting = is_idle && !trace->avoids_cupti && start_collecting(trace, gpu);
}

// NULL if the stream is not being captured.
static CUgraph captured_graph(Gpu *gpu) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph graph = NULL;
    GPU_CALL(gpu, cuStreamGetCaptureInfo_v2, gpu->stream, &status, NULL, &graph, NULL, NULL);
    return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? graph : NULL;
}

// Counts the nodes that no earlier step has. The driver promises no order for them.
static NodeTally tally_new_nodes(CudaTrace *trace, Gpu *gpu, CUgraph graph) {
    NodeTally tally = {0};
    size_t count = 0;
    if (!GPU_CALL(gpu, cuGraphGetNodes, graph, NULL, &count) || count == 0) {
        return tally;
    }
    CUgraphNode *nodes = NEW_ARRAY(CUgraphNode, (int64_t)count);
    GPU_CALL(gpu, cuGraphGetNodes, graph, nodes, &count);
    for (size_t index = count; index > 0 && trace->tallied_nodes.count < (int64_t)count; index--) {
        uintptr_t key = (uintptr_t)nodes[index - 1];
        if (map_get(&trace->tallied_nodes, &key, sizeof key, 0) == 0) {
            map_put(&trace->tallied_nodes, &key, sizeof key, 1);
            CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
            GPU_CALL(gpu, cuGraphNodeGetType, nodes[index - 1], &type);
            tally.kernels += type == CU_GRAPH_NODE_TYPE_KERNEL;
            tally.transfers +=
                type == CU_GRAPH_NODE_TYPE_MEMSET || type == CU_GRAPH_NODE_TYPE_MEMCPY;
        }
    }
    free(nodes);
    return tally;
}

static bool uses_events(const CudaTrace *trace) {
    return !trace->is_collecting || !trace->is_recorded;
}

static void record_event(CudaTrace *trace, Gpu *gpu, int64_t slot) {
    CUevent event = gpu_event(gpu, &trace->events, slot, CU_EVENT_DEFAULT);
    unsigned flags = trace->is_recorded ? CU_EVENT_RECORD_EXTERNAL : CU_EVENT_RECORD_DEFAULT;
    GPU_CALL(gpu, cuEventRecordWithFlags, event, gpu->stream, flags);
}

// Closes the step being queued, where step `next` begins.
static void pass_boundary(CudaTrace *trace, Gpu *gpu, int64_t next) {
    CUgraph graph = captured_graph(gpu);
    trace->is_recorded = graph != NULL;
    if (trace->step >= 0 && graph != NULL) {
        trace->tallies[trace->step] = tally_new_nodes(trace, gpu, graph);
    }
    if (uses_events(trace)) {
        record_event(trace, gpu, next);
    }
}

void cuda_trace_step(CudaTrace *trace, Gpu *gpu, int64_t step) {
    pass_boundary(trace, gpu, step);
    trace->step = step;
}

// A graph's nodes, which are counted later, take the place of this count.
void cuda_trace_note_work(CudaTrace *trace) {
    if (trace->tallies != NULL && trace->step >= 0) {
        trace->tallies[trace->step].kernels++;
    }
}

void cuda_trace_end_steps(CudaTrace *trace, Gpu *gpu) {
    if (trace->tallies != NULL && trace->step >= 0) {
        pass_boundary(trace, gpu, trace->steps);
        trace->step = -1;
    }
}

static void read_events(const CudaTrace *trace, Gpu *gpu, Interval *intervals) {
    double start = 0;
    for (int64_t step = 0; step < trace->steps; step++) {
        float milliseconds = 0;
        GPU_CALL(gpu, cuEventElapsedTime, &milliseconds, trace->events.items[0],
                 trace->events.items[step + 1]);
        double end = 1e-3 * milliseconds;
        int32_t launches = trace->tallies[step].kernels + trace->tallies[step].transfers;
        intervals[step] = (Interval){start, launches > 0 ? end : start, launches};
        start = end;
    }
}

void cuda_trace_end(CudaTrace *trace, Gpu *gpu, Interval *intervals) {
    cuda_trace_end_steps(trace, gpu);
    bool has_run = GPU_CALL(gpu, cuStreamSynchronize, gpu->stream);
    ActivityArray activities = {0};
    if (trace->is_collecting) {
        cupti_stop(trace->cupti, &activities);
    }
    memset(intervals, 0, (size_t)trace->steps * sizeof *intervals);
    Error cause = {0};
    if (has_run && uses_events(trace)) {
        read_events(trace, gpu, intervals);
    } else if (has_run &&
               !activities_match(&activities, trace->tallies, trace->steps, intervals, &cause)) {
        give_up_cupti(trace, gpu, &cause);
    }
    array_free(&activities);
    map_free(&trace->tallied_nodes);
    free(trace->tallies);
    trace->tallies = NULL;
}

static CUevent stamp_event(CudaTrace *trace, Gpu *gpu, int64_t number) {
    return number == STAMP_OF_RUN ? gpu_event(gpu, &trace->events, 0, CU_EVENT_DEFAULT)
                                  : gpu_event(gpu, &trace->stamps, number, CU_EVENT_DEFAULT);
}

void cuda_trace_stamp(CudaTrace *trace, Gpu *gpu, CUstream stream, int64_t number) {
    CUevent event = stamp_event(trace, gpu, number);
    GPU_CALL(gpu, cuEventRecordWithFlags, event, stream, CU_EVENT_RECORD_DEFAULT);
}

double cuda_trace_seconds_between(CudaTrace *trace, Gpu *gpu, int64_t first, int64_t last) {
    CUevent from = stamp_event(trace, gpu, first);
    CUevent to = stamp_event(trace, gpu, last);
    float milliseconds = 0;
    GPU_CALL(gpu, cuEventSynchronize, from);
    GPU_CALL(gpu, cuEventSynchronize, to);
    GPU_CALL(gpu, cuEventElapsedTime, &milliseconds, from, to);
    return 1e-3 * milliseconds;
}

void cuda_trace_close(CudaTrace *trace, Gpu *gpu) {
    gpu_free_events(gpu, &trace->stamps);
    gpu_free_events(gpu, &trace->events);
    free(trace->cupti);
}
