#include "triton/type.h"

static const TritonTypeInfo TYPES[TRITON_TYPE_COUNT] = {
    [TRITON_I1] = {"i1", "int1", DTYPE_BOOL, 1},
    [TRITON_I8] = {"i8", "int8", DTYPE_I8, 8, .is_signed = true},
    [TRITON_I16] = {"i16", "int16", DTYPE_I16, 16, .is_signed = true},
    [TRITON_I32] = {"i32", "int32", DTYPE_I32, 32, .is_signed = true},
    [TRITON_I64] = {"i64", "int64", DTYPE_I64, 64, .is_signed = true},
    [TRITON_U8] = {"u8", "uint8", DTYPE_I8, 8},
    [TRITON_U16] = {"u16", "uint16", DTYPE_I16, 16},
    [TRITON_U32] = {"u32", "uint32", DTYPE_I32, 32},
    [TRITON_U64] = {"u64", "uint64", DTYPE_I64, 64},
    [TRITON_FP8E4NV] = {"fp8e4nv", "float8e4nv", DTYPE_E4M3, 8, 3},
    [TRITON_FP8E5] = {"fp8e5", "float8e5", DTYPE_E5M2, 8, 2},
    [TRITON_FP16] = {"fp16", "float16", DTYPE_F16, 16, 10},
    [TRITON_BF16] = {"bf16", "bfloat16", DTYPE_BF16, 16, 7},
    [TRITON_FP32] = {"fp32", "float32", DTYPE_F32, 32, 23},
    [TRITON_FP64] = {"fp64", "float64", DTYPE_F64, 64, 52},
};

const TritonTypeInfo *triton_type_info(TritonType type) {
    return &TYPES[type];
}

const char *triton_type_name(TritonType type) {
    return TYPES[type].signature_name;
}

DType triton_type_dtype(TritonType type) {
    return TYPES[type].dtype;
}

static bool find(const char *name, bool is_member, TritonType *type) {
    for (TritonType known = 0; known < TRITON_TYPE_COUNT; known++) {
        const TritonTypeInfo *info = &TYPES[known];
        if (strcmp(name, is_member ? info->language_name : info->signature_name) == 0) {
            *type = known;
            return true;
        }
    }
    return false;
}

bool triton_type_find(const char *name, TritonType *type) {
    return find(strcmp(name, "u1") == 0 ? "i1" : name, false, type);
}

bool triton_type_find_member(const char *name, TritonType *type) {
    return find(name, true, type);
}
