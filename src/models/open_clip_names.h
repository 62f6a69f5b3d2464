#pragma once

#include "formats/safetensors.h"

// Takes a CLIP's tensors. If they have open_clip's names, as HPS v2's do, it returns them as
// CLIPModel's weights; any others it returns as they are. NULL after an error.
Safetensors *open_clip_recast(Safetensors *tensors, Error *error);
