#include "graph/op.h"

#include "graph/custom.h"
#include "graph/expert_rules.h"
#include "graph/gradient_rules.h"
#include "graph/listed_rules.h"
#include "graph/reference.h"
#include "graph/shape_rules.h"

#define POINTWISE(name, operands, check, gradient, ...)                                            \
    { name, KIND_POINTWISE, operands, check, gradient, reference_pointwise, __VA_ARGS__ }
#define VIEW(name, check, gradient)                                                                \
    { name, KIND_VIEW, 1, check, gradient, reference_view }
#define REDUCTION(name, check, gradient)                                                           \
    { name, KIND_REDUCTION, 1, check, gradient, reference_reduction }
#define LISTED(name, operands, gradient, reference, results, rule)                                 \
    {                                                                                              \
        name, KIND_COARSE, operands, check_listed, gradient, reference,                            \
            .further_results = (results), rule, .looks_up = true                                   \
    }
#define COSTLY .costly = true

static const OpInfo OPS[OP_COUNT] = {
    [OP_NONE] = {"none", KIND_SOURCE},
    [OP_READ] = {"read", KIND_SOURCE, 0, check_read},
    [OP_CONSTANT] = {"constant", KIND_SOURCE, 0, check_constant, NULL, reference_constant},
    [OP_IOTA] = {"iota", KIND_SOURCE, 0, check_iota, NULL, reference_iota},

    [OP_COPY] = POINTWISE("copy", 1, check_identity, gradient_identity, scalar_identity),
    [OP_STOP_GRADIENT] = POINTWISE("stop_gradient", 1, check_identity, NULL, scalar_identity),
    [OP_CAST] = POINTWISE("cast", 1, check_cast, gradient_cast, scalar_identity),
    [OP_NEGATE] = POINTWISE("negate", 1, check_float, gradient_negate, scalar_negate),
    [OP_ABS] = POINTWISE("abs", 1, check_float, NULL, scalar_abs),
    [OP_EXP] = POINTWISE("exp", 1, check_float, gradient_exp, scalar_exp, COSTLY),
    [OP_LOG] = POINTWISE("log", 1, check_float, gradient_log, scalar_log, COSTLY),
    [OP_SQRT] = POINTWISE("sqrt", 1, check_float, gradient_sqrt, scalar_sqrt, COSTLY),
    [OP_RSQRT] = POINTWISE("rsqrt", 1, check_float, gradient_rsqrt, scalar_rsqrt, COSTLY),
    [OP_SIN] = POINTWISE("sin", 1, check_float, gradient_sin, scalar_sin, COSTLY),
    [OP_COS] = POINTWISE("cos", 1, check_float, gradient_cos, scalar_cos, COSTLY),
    [OP_TANH] = POINTWISE("tanh", 1, check_float, gradient_tanh, scalar_tanh, COSTLY),
    [OP_SIGMOID] = POINTWISE("sigmoid", 1, check_float, gradient_sigmoid, scalar_sigmoid, COSTLY),
    [OP_ADD] = POINTWISE("add", 2, check_arithmetic, gradient_identity, scalar_add),
    [OP_SUBTRACT] = POINTWISE("subtract", 2, check_arithmetic, gradient_subtract, scalar_subtract),
    [OP_MULTIPLY] = POINTWISE("multiply", 2, check_arithmetic, gradient_multiply, scalar_multiply),
    [OP_DIVIDE] = POINTWISE("divide", 2, check_float, gradient_divide, scalar_divide, COSTLY),
    [OP_QUOTIENT] = POINTWISE("quotient", 2, check_quotient, NULL, scalar_quotient),
    [OP_MAXIMUM] = POINTWISE("maximum", 2, check_arithmetic, gradient_extremum, scalar_maximum),
    [OP_MINIMUM] = POINTWISE("minimum", 2, check_arithmetic, gradient_extremum, scalar_minimum),
    [OP_EQUAL] = POINTWISE("equal", 2, check_arithmetic, NULL, scalar_equal),
    [OP_LESS] = POINTWISE("less", 2, check_arithmetic, NULL, scalar_less),
    [OP_AND] = POINTWISE("and", 2, check_logic, NULL, scalar_and),
    [OP_SELECT] = POINTWISE("select", 3, check_select, gradient_select, scalar_select),
    [OP_HIGH_HALF] = POINTWISE("high_half", 1, check_split_halves, NULL, scalar_high_half),
    [OP_LOW_HALF] = POINTWISE("low_half", 1, check_split_halves, NULL, scalar_low_half),
    [OP_JOIN_HALVES] = POINTWISE("join_halves", 2, check_join_halves, NULL, scalar_join_halves),
    [OP_NOISE] = POINTWISE("noise", 2, check_noise, NULL, scalar_noise),

    [OP_RESHAPE] = VIEW("reshape", check_reshape, gradient_reshape),
    [OP_BROADCAST] = VIEW("broadcast", check_broadcast, gradient_broadcast),
    [OP_SLICE] = VIEW("slice", check_slice, gradient_slice),
    [OP_REVERSE] = VIEW("reverse", check_reverse, gradient_self_inverse),
    [OP_TRANSPOSE] = VIEW("transpose", check_transpose, gradient_self_inverse),

    [OP_GATHER] = {"gather", KIND_GATHER, 2, check_gather, gradient_gather, reference_gather},
    [OP_PERMUTE] = {"permute", KIND_GATHER, 3, check_gather, gradient_permute, reference_gather},
    [OP_CONCATENATE] = {"concatenate", KIND_CONCATENATE, -1, check_concatenate,
                        gradient_concatenate, reference_concatenate},

    [OP_SUM] = REDUCTION("sum", check_reduction, gradient_sum),
    [OP_MAX] = REDUCTION("max", check_reduction, gradient_max),
    [OP_PARTIAL] = REDUCTION("partial", check_partial, NULL),

    [OP_MATMUL] = {"matmul", KIND_COARSE, -1, check_matmul, gradient_matmul, reference_matmul},
    [OP_SCATTER_ADD] = {"scatter_add", KIND_COARSE, 3, check_scatter, gradient_scatter_add,
                        reference_scatter},
    [OP_SCATTER_SET] = {"scatter_set", KIND_COARSE, 3, check_scatter, NULL, reference_scatter},
    [OP_ATTENTION] = {"attention", KIND_COARSE, -1, check_attention, gradient_attention,
                      reference_attention, .further_results = 1, result_log_sum_exp},
    [OP_ATTENTION_BACKWARD] = {"attention_backward", KIND_COARSE, ATTENTION_OUTPUT_GRADIENT + 1,
                               check_attention_backward, NULL, reference_attention_backward,
                               .further_results = 2, result_like_operand},
    [OP_GROUPED_MATMUL] = {"grouped_matmul", KIND_COARSE, -1, check_grouped_matmul, gradient_matmul,
                           reference_grouped_matmul},
    [OP_BATCHED_MATMUL] = {"batched_matmul", KIND_COARSE, 2, check_batched_matmul, gradient_matmul,
                           reference_batched_matmul},
    [OP_TOP] = {"top", KIND_COARSE, 1, check_top, NULL, reference_top},
    [OP_SORT] = {"sort", KIND_COARSE, 1, check_sort, NULL, reference_sort, .further_results = 2,
                 result_of_sort},
    [OP_LISTED_ATTENTION] = LISTED("listed_attention", -1, gradient_listed_attention,
                                   reference_listed_attention, 1, result_log_sum_exp),
    [OP_LISTED_ATTENTION_BACKWARD] =
        LISTED("listed_attention_backward", LISTED_PULLS + 1, NULL,
               reference_listed_attention_backward, 1, result_of_listed),
    [OP_LISTED_SCORES] = LISTED("listed_scores", LISTED_PER_HEAD + 1, gradient_listed_scores,
                                reference_listed_scores, 0, NULL),
    [OP_LISTED_SCORES_BACKWARD] = LISTED("listed_scores_backward", LISTED_GRADIENT + 1, NULL,
                                         reference_listed_scores_backward, 2, result_of_listed),
    [OP_SEARCH] = LISTED("search", -1, NULL, reference_search, 0, NULL),
    [OP_CUSTOM] = {"custom", KIND_COARSE, -1, check_custom, gradient_custom},
    [OP_CUSTOM_BACKWARD] = {"custom_backward", KIND_COARSE, -1, check_custom,
                            .result = result_of_custom},
    [OP_RESULT] = {"result", KIND_RESULT, 1, check_result},
    [OP_ELEMENT] = {"element", KIND_RESULT, 1, check_element, NULL, reference_element},

    [OP_ALL_GATHER] = {"all_gather", KIND_COARSE, 1, check_all_gather, gradient_all_gather},
    [OP_REDUCE_SCATTER] = {"reduce_scatter", KIND_COARSE, 1, check_reduce_scatter,
                           gradient_reduce_scatter},
    [OP_ALL_REDUCE] = {"all_reduce", KIND_COARSE, 1, check_all_reduce, gradient_all_reduce},
    [OP_ALL_TO_ALL] = {"all_to_all", KIND_COARSE, 1, check_all_to_all, gradient_all_to_all},
    [OP_TO_EXPERTS] = {"to_experts", KIND_COARSE, 2, check_exchange, gradient_exchange},
    [OP_FROM_EXPERTS] = {"from_experts", KIND_COARSE, 2, check_exchange, gradient_exchange},
};

const OpInfo *op_info(Op op) {
    return &OPS[op];
}

DType op_result_dtype(Op op, DType operand) {
    switch (op) {
    case OP_EQUAL:
    case OP_LESS:
        return DTYPE_BOOL;
    case OP_HIGH_HALF:
        return DTYPE_BF16;
    case OP_LOW_HALF:
        return DTYPE_I16;
    case OP_JOIN_HALVES:
    case OP_NOISE:
        return DTYPE_F32;
    default:
        return operand;
    }
}
