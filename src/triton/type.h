// What the front end knows of Triton's scalar types.
#pragma once

#include "triton/triton.h"

typedef struct {
    const char *signature_name; // "i32", "fp16"
    const char *language_name;  // the member of triton.language: "int32", "float16"
    DType dtype;
    int32_t bits;
    int32_t mantissa_bits; // 0 for an integer
    bool is_signed;        // an integer with a sign
} TritonTypeInfo;

const TritonTypeInfo *triton_type_info(TritonType type);

// By its name in triton.language.
bool triton_type_find_member(const char *name, TritonType *type);

static inline bool triton_type_is_float(TritonType type) {
    return type >= TRITON_FP8E4NV;
}
