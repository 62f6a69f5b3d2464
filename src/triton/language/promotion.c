// The type in which an operation on two types is done.

#include "triton/language/tensor.h"

TritonType tl_promote_integers(TritonType a, TritonType b) {
    const TritonTypeInfo *first = triton_type_info(a);
    const TritonTypeInfo *second = triton_type_info(b);
    if (first->bits != second->bits) {
        return first->bits > second->bits ? a : b;
    }
    return first->is_signed ? b : a;
}

// Bools are below integers, and those below floats.
static int kind_of(TritonType type) {
    return type == TRITON_I1 ? 0 : 1 + triton_type_is_float(type);
}

static _Noreturn void refuse_pair(Lowering *self, TritonType a, TritonType b, const char *why) {
    tl_refuse(self, "%s and %s %s: cast one to the other's type", tl_text(self, tl_type((Type){a})),
              tl_text(self, tl_type((Type){b})), why);
}

static TritonType promote(Lowering *self, TritonType a, TritonType b, bool divides) {
    static const TritonType WINNERS[] = {TRITON_FP64, TRITON_FP32, TRITON_FP16};
    for (int index = 0; index < 3; index++) {
        if (a == WINNERS[index] || b == WINNERS[index]) {
            return WINNERS[index];
        }
    }
    if (a == b) {
        return a;
    }
    if (a == TRITON_BF16 || b == TRITON_BF16) {
        return TRITON_FP32;
    }
    if (triton_type_is_float(a) != triton_type_is_float(b)) {
        refuse_pair(self, a, b, "have no common type");
    }
    if (triton_type_is_float(a)) {
        return TRITON_FP16;
    }
    if (divides && triton_type_info(a)->is_signed != triton_type_info(b)->is_signed) {
        refuse_pair(self, a, b, "cannot be divided, as only one has a sign");
    }
    return tl_promote_integers(a, b);
}

// A Python number takes the tensor's type, unless it is of a higher kind.
static TritonType common_type(Lowering *self, Object a, Object b, bool divides) {
    TritonType first = tl_is_number(a) ? tl_natural_type(self, a) : a.type.scalar;
    TritonType second = tl_is_number(b) ? tl_natural_type(self, b) : b.type.scalar;
    TritonType common;
    if (tl_is_number(a) && !tl_is_number(b) && kind_of(first) <= kind_of(second)) {
        common = second;
    } else if (tl_is_number(b) && !tl_is_number(a) && kind_of(second) <= kind_of(first)) {
        common = first;
    } else {
        common = promote(self, first, second, divides);
    }
    return divides && (common == TRITON_FP16 || common == TRITON_BF16) ? TRITON_FP32 : common;
}

static Object convert(Lowering *self, Object operand, TritonType type) {
    if (!tl_is_number(operand)) {
        return tl_cast(self, operand, (Type){type});
    }
    const TritonTypeInfo *info = triton_type_info(type);
    if (info->mantissa_bits == 0 &&
        (operand.integer < tl_least(info) || operand.integer > tl_largest(info))) {
        tl_refuse(self, "%s does not fit the other operand's type, %s", tl_describe(self, operand),
                  info->language_name);
    }
    return tl_constant(self, operand, type);
}

static void check_operand(Lowering *self, Object operand) {
    if (!tl_is_number(operand) && tl_to_tensor(self, operand).type.indirection > 0) {
        tl_refuse(self, "expected numbers, and got %s", tl_describe(self, operand));
    }
}

void tl_unify(Lowering *self, Object *a, Object *b, bool divides) {
    check_operand(self, *a);
    check_operand(self, *b);
    TritonType type = common_type(self, *a, *b, divides);
    *a = convert(self, *a, type);
    *b = convert(self, *b, type);
    a->shape = tl_common_shape(self, a->shape, b->shape);
    b->shape = a->shape;
}
