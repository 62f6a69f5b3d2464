// Moves weights between files and a runtime's state, in pieces of bounded size.
//
// Callers see logical weights in fp32, however they are merged or split on the device. A bf16
// parameter with a ROLE_LOW_HALF companion holds fp32 values exactly; one without rounds them to
// nearest, ties to even. So load the executable that declares companions before writing weights.
#pragma once

#include "formats/safetensors.h"
#include "runtime/runtime.h"
#include "runtime/weight_slice.h"

// The rank's elements of one logical weight in a parameter, or in one of its companions.
typedef struct {
    const Weight *weight;
    const State *state;
    WeightSlice slice;
    bool mirrors_halves; // it is frozen, and must round as its trained self's high half does
} PlacedWeight;

typedef ARRAY(PlacedWeight) PlacedWeightArray;

typedef ARRAY(const Weight *) WeightArray;

// Those of its parameters. Release with array_free().
WeightArray weights_of_graph(const Graph *graph);

// Every trained weight of the parameters if `role` is NULL, or else of their companions of that
// role, in the order of the runtime's state. Release with array_free().
PlacedWeightArray weights_list(const Runtime *runtime, const char *role);

// The same for the frozen weights, and for both kinds. Those in NF4 can be filled, but not read.
PlacedWeightArray weights_list_frozen(const Runtime *runtime);
PlacedWeightArray weights_list_all(const Runtime *runtime);

// --- One weight ---

// Elements `first` to `first` + `count` - 1 of the slice, after all queued work.
bool weight_read(Runtime *runtime, PlacedWeight placed, int64_t first, int64_t count,
                 float *elements, Error *error);
bool weight_write(Runtime *runtime, PlacedWeight placed, int64_t first, int64_t count,
                  const float *elements, Error *error);

// Fills the slice from a float tensor of the whole, and reads no more of it. Another shape or type,
// or a value that is not finite, is ERROR_INPUT. A weight with choices takes integers too.
bool weight_load(Runtime *runtime, PlacedWeight placed, const StoredTensor *tensor, Error *error);

// Its entry in a file's layout, under its own name, and then its slice's bytes in that file.
SafetensorsEntry weight_entry(const Weight *weight, DType dtype);
bool weight_append(Runtime *runtime, PlacedWeight placed, DType dtype, SafetensorsWriter *writer,
                   Error *error);

// --- Many weights ---

// A tensor from another file, which is loaded in place of a weight's own. It has the right shape.
typedef struct {
    const char *weight; // or NULL
    const StoredTensor *tensor;
} WeightReplacement;

typedef struct {
    const Safetensors *tensors;
    const char *const *ignored_suffixes; // of tensors that are no weights, up to a NULL; or NULL
    const char *const *ignored_scopes;   // of other networks in the files, in the same way
    const char *spare_scope;             // with its dot: its tensors need not be used; or NULL
    const char *optional_scope; // an outermost scope that tensors' names may leave out; or NULL
    const char *tied_weight;    // may be stored as `tied_alias` too, or instead; or NULL
    const char *tied_alias;
    const WeightReplacement *replacements;
    int64_t replacement_count;
} WeightFiles;

// The tensor that holds the weight, under any of its names, or that replaces it. A missing one is
// ERROR_INPUT.
const StoredTensor *weights_find(const WeightFiles *files, const Weight *weight, Error *error);

// Whether the tensor is in the spare scope, and could be a weight.
bool weights_is_spare(const WeightFiles *files, const StoredTensor *tensor);

// A missing, unused or misshapen tensor is ERROR_INPUT, as is an alias that differs from its
// weight.
bool weights_check(const WeightFiles *files, const Graph *graph, Error *error);

// Fills `places`, which may be only some of the weights that weights_check() has passed.
bool weights_load(Runtime *runtime, PlacedWeightArray places, const WeightFiles *files,
                  Error *error);

// Draws each element from its weight's initial distribution, or its choices. The value depends only
// on the seed, the weight's name and the element's index.
bool weights_randomize(Runtime *runtime, PlacedWeightArray places, uint64_t seed, Error *error);

// --- A run's result ---

// The trained weights, whole: a checkpoint's if it is given, or else those of a rank alone.
typedef struct {
    Runtime *runtime;
    const Safetensors *stored;
} TrainedWeights;

// A tensor to write, which has the values of a trained weight or else of a file's tensor.
typedef struct {
    SafetensorsEntry entry;
    const char *weight;
    const StoredTensor *carried;
} SavedTensor;

typedef ARRAY(SavedTensor) SavedTensorArray;

// A file's tensor, under its key.
SavedTensor saved_tensor_from(const StoredTensor *tensor, DType dtype);

SafetensorsLayout saved_tensors_layout(SavedTensorArray tensors, Arena *arena);

// All trained weights, under their own names. Release with array_free().
SavedTensorArray trained_weights_list(TrainedWeights trained, DType dtype);

// Writes model.safetensors, or shards and their index, into a folder with no weights. The prefix
// is that of a SafetensorsLayout.
bool weights_save(TrainedWeights trained, SavedTensorArray tensors, const char *folder,
                  const char *file_prefix, Error *error);

// Writes one file, with the metadata of a SafetensorsLayout.
bool weights_save_file(TrainedWeights trained, SavedTensorArray tensors, const char *path,
                       const char *const *metadata, Error *error);
