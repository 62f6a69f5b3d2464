#pragma once

#include "base/buffer.h"

// With padding, and no line breaks. `size` is below 1 GiB.
void base64_append(Buffer *text, const void *bytes, int64_t size);
