// Prepares images for CLIP, as transformers' CLIPImageProcessor does with PIL.
#pragma once

#include "formats/image.h"
#include "models/clip.h"

typedef struct {
    ClipVision vision;
    double mean[IMAGE_CHANNELS];
    double deviation[IMAGE_CHANNELS];
} ClipProcessor;

// Reads the folder's processor_config.json or preprocessor_config.json. Without them, the settings
// are CLIP's own. Any but bicubic scaling to the model's size and a crop is ERROR_INPUT.
bool clip_processor_read(ClipProcessor *processor, const char *folder, const ClipVision *vision,
                         Error *error);

// Writes clip_patches_shape()'s elements.
void clip_processor_apply(const ClipProcessor *processor, const Image *image, float *patches);
