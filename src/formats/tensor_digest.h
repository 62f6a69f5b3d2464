// Hashes of a tensor's name and bytes. It must be whole in its file.
#pragma once

#include "formats/stored_tensor.h"

uint64_t tensor_digest(const StoredTensor *tensor);

// Samples tell one model from another, where reading gigabytes would hold up a run's start.
uint64_t tensor_sample_digest(const StoredTensor *tensor);
