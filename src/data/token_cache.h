// Tokens are made once, and found again by a hash of all that they depend on.
#pragma once

#include "data/tokenize.h"

// The files' tokens: from the cache if they are there and whole, or else made now. They are left
// in the cache if `keeps` is set, no file is a pipe, and the cache can be written.
Corpus *token_cache_fetch(const Tokenizing *work, bool keeps, Residency *residency, Error *error);
