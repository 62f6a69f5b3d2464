// What the tuner has chosen: for each kernel and each shape of matmul, a number. Measured choices
// are kept on disk for each kind of device, so that they are measured once.
#pragma once

#include "device/device.h"
#include "formats/json.h"

typedef enum {
    TUNE_NEVER,   // every choice is its default, so results are the same on all devices of a kind
    TUNE_MEASURE, // what is large enough to matter is measured at its first run
    TUNE_SCATTER, // for tests: choices vary with `seed`, also for what is too small to tune
} TuneMode;

typedef struct {
    TuneMode mode;
    uint64_t seed;
    json_object *choices; // those in use: key -> number
    json_object *cached;  // all that are known of the device
    char *path;           // of the cache's file, or NULL
    bool has_news;
} Tuning;

Tuning tuning_create(const Device *device, TuneMode mode, uint64_t seed);
void tuning_free(Tuning *tuning);

// Puts an earlier run's `choices` ahead of the cache's, so that it resumes with the same
// arithmetic.
void tuning_adopt(Tuning *tuning, const json_object *choices);

// A choice below `options`, or -1 if there is none yet.
int32_t tuning_find(Tuning *tuning, const char *key, int32_t options);
void tuning_record(Tuning *tuning, const char *key, int32_t choice);

// Writes new choices to the cache. If that fails, they are only measured again next time.
void tuning_save(Tuning *tuning);
