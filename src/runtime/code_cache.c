#include "runtime/code_cache.h"

#include "base/hash.h"
#include "base/memory.h"

struct CodeRequest {
    int32_t number;
    uint64_t key;
    const char *source; // of a generated kernel
    OpCall call;        // else of a user's op, if it has one
    OwnMatmulSpec spec; // else of a matmul
    OpCode *lowered;    // from `call`
};

static int32_t request(CodeCache *cache, CodeRequest wanted) {
    wanted.number = (int32_t)map_get(&cache->numbers, &wanted.key, sizeof wanted.key, -1);
    if (wanted.number < 0) {
        wanted.number = (int32_t)cache->code.count;
        map_put(&cache->numbers, &wanted.key, sizeof wanted.key, wanted.number);
        array_push(&cache->code, NULL);
        array_push(&cache->requests, wanted);
    }
    return wanted.number;
}

int32_t code_cache_request_kernel(CodeCache *cache, const char *source) {
    return request(cache, (CodeRequest){.key = hash_string(source, 0), .source = source});
}

int32_t code_cache_request_matmul(CodeCache *cache, OwnMatmulSpec spec) {
    int32_t options[] = {spec.variant, spec.transpose_a, spec.transpose_b, spec.store_product,
                         spec.parts};
    uint64_t key =
        hash_string(spec.epilogue ? spec.epilogue : "", hash_bytes(options, sizeof options, 0));
    return request(cache, (CodeRequest){.key = key, .spec = spec});
}

int32_t code_cache_request_op(CodeCache *cache, const OpCall *call) {
    return request(cache, (CodeRequest){.key = op_call_key(call), .call = *call});
}

static DeviceKernel *build_request(Device *device, const CodeRequest *wanted, Error *error) {
    if (wanted->source != NULL) {
        return device->ops->build(device, wanted->source, error);
    }
    if (wanted->call.op == NULL) {
        return device->own_matmul->build(device, &wanted->spec, error);
    }
    bool is_built = wanted->lowered != NULL && op_code_build(wanted->lowered, error);
    return is_built ? (DeviceKernel *)wanted->lowered : NULL;
}

static void lower_ops(CodeCache *cache, Error *error) {
    for (int64_t index = 0; index < cache->requests.count; index++) {
        CodeRequest *wanted = &cache->requests.items[index];
        if (wanted->call.op != NULL && !error_failed(error)) {
            wanted->lowered = op_code_lower(cache->device, &wanted->call, error);
        }
    }
}

static void admit_ops(CodeCache *cache, Error *error) {
    for (int64_t index = 0; index < cache->requests.count; index++) {
        const CodeRequest *wanted = &cache->requests.items[index];
        if (wanted->lowered == NULL) {
            continue;
        }
        if (!error_failed(error) && op_code_admit(wanted->lowered, &wanted->call, error)) {
            array_push(&cache->ops, wanted->number);
        } else {
            op_code_free(wanted->lowered);
            cache->code.items[wanted->number] = NULL;
        }
    }
}

typedef struct {
    CodeCache *cache;
    Error *errors; // by thread
} Build;

// Takes the requests from the last: matmuls are asked for late, and take longest.
static void build_one(void *context, int64_t task, int thread) {
    const Build *build = context;
    CodeCache *cache = build->cache;
    int64_t count = cache->requests.count;
    int64_t place = (task + (int64_t)(cache->start * (double)count)) % count;
    const CodeRequest *wanted = &cache->requests.items[count - 1 - place];
    Error *error = &build->errors[thread];
    if (!error_failed(error)) {
        cache->code.items[wanted->number] = build_request(cache->device, wanted, error);
    }
}

static void prepare_builds(const CodeCache *cache) {
    ARRAY(const char *) sources = {0};
    for (int64_t index = 0; index < cache->requests.count; index++) {
        if (cache->requests.items[index].source != NULL) {
            array_push(&sources, cache->requests.items[index].source);
        }
    }
    cache->device->ops->prepare_builds(cache->device, sources.items, sources.count);
    array_free(&sources);
}

bool code_cache_build(CodeCache *cache, Error *error) {
    if (cache->device->ops->prepare_builds != NULL) {
        prepare_builds(cache);
    }
    ThreadPool *threads = cache->device->threads;
    Build build = {cache, NEW_ARRAY(Error, thread_pool_size(threads))};
    lower_ops(cache, &build.errors[0]);
    thread_pool_run(threads, cache->requests.count, build_one, &build);
    for (int thread = 0; thread < thread_pool_size(threads); thread++) {
        if (error_failed(&build.errors[thread])) {
            error_record(error, build.errors[thread].kind, "%s", build.errors[thread].message);
        }
    }
    free(build.errors);
    admit_ops(cache, error);
    // What failed is forgotten, so that a later request tries again and fails as well.
    for (int64_t index = 0; index < cache->requests.count; index++) {
        const CodeRequest *wanted = &cache->requests.items[index];
        if (cache->code.items[wanted->number] == NULL) {
            map_put(&cache->numbers, &wanted->key, sizeof wanted->key, -1);
        }
    }
    cache->requests.count = 0;
    return !error_failed(error);
}

void code_cache_free(CodeCache *cache) {
    for (int64_t index = 0; index < cache->ops.count; index++) {
        op_code_free(code_cache_op(cache, cache->ops.items[index]));
    }
    array_free(&cache->ops);
    map_free(&cache->numbers);
    array_free(&cache->code);
    array_free(&cache->requests);
}
