#include "tile/runs.h"

#include "base/integer.h"
#include "base/memory.h"
#include "tile/custom.h"

#define LARGEST_DIVISOR (1 << 20) // more than any block has elements
#define LARGEST_STEP (1 << 20)

static const Run UNKNOWN = {1, 0, 1};

static int64_t divisor_of(int64_t integer) {
    return greatest_common_divisor(integer % LARGEST_DIVISOR, LARGEST_DIVISOR);
}

// What divides the first element of each run, if they are cut down to `length`.
static int64_t run_divisor(Run run, int64_t length) {
    return length < run.length ? min64(run.divisor, divisor_of(run.step * length)) : run.divisor;
}

static Run cut(Run run, int64_t length) {
    length = min64(length, run.length);
    return (Run){(int32_t)length, length > 1 ? run.step : 0, run_divisor(run, length)};
}

// The longest runs in which the elements are equal.
static Run flat(Run run) {
    return run.step == 0 ? run : cut(run, 1);
}

// What holds of a value that is either of two.
static Run meet(Run a, Run b) {
    int64_t length = a.step == b.step ? min64(a.length, b.length) : 1;
    Run result = cut(a, length);
    result.divisor = min64(result.divisor, run_divisor(b, length));
    return result;
}

static Run of_sum(Run a, Run b, int sign) {
    int64_t length = min64(a.length, b.length);
    Run sum = {(int32_t)length, length > 1 ? a.step + sign * b.step : 0,
               min64(run_divisor(a, length), run_divisor(b, length))};
    return llabs(sum.step) <= LARGEST_STEP ? sum : cut(sum, 1);
}

static Run scaled(Run run, int64_t factor) {
    bool is_small = factor >= -LARGEST_STEP && factor <= LARGEST_STEP;
    if (!is_small || llabs(run.step * factor) > LARGEST_STEP) {
        run = flat(run);
    }
    return (Run){run.length, run.step * factor, divisor_of(run.divisor * divisor_of(factor))};
}

static Run of_product(const RunFacts *a, const RunFacts *b, int axis) {
    if (a->is_known || b->is_known) {
        return b->is_known ? scaled(a->along[axis], b->constant)
                           : scaled(b->along[axis], a->constant);
    }
    Run first = flat(a->along[axis]);
    Run second = flat(b->along[axis]);
    return (Run){(int32_t)min64(first.length, second.length), 0,
                 divisor_of(first.divisor * second.divisor)};
}

// The length of the runs of x that go up by one, and never pass a multiple of `bound`.
static int32_t length_between_multiples(Run x, Run bound) {
    bound = flat(bound);
    int64_t length = min64(run_length_with(x, 1), min64(x.divisor, bound.divisor));
    return (int32_t)min64(length, bound.length);
}

// Below zero, equal quotients end at a multiple of the divisor, where above it they start at one.
static Run of_division(const RunFacts *x, Run divisor, int axis, bool is_remainder) {
    Run run = x->along[axis];
    if (run.step == 0 || run.length == 1 || x->may_be_negative) {
        int64_t common = min64(run_divisor(run, 1), run_divisor(divisor, 1));
        int64_t length = min64(flat(run).length, flat(divisor).length);
        return (Run){(int32_t)length, 0, is_remainder ? common : 1};
    }
    int32_t length = length_between_multiples(run, divisor);
    return is_remainder ? cut((Run){length, 1, length}, length) : (Run){length, 0, 1};
}

// It jumps between -1 and 0, which no run has that starts at a multiple of its length.
static Run of_zero_extension(const RunFacts *x, int axis) {
    Run run = x->along[axis];
    bool may_jump = x->may_be_negative && run.step != 0;
    return may_jump ? cut(run, min64(run_length_with(run, 1), run.divisor)) : run;
}

typedef struct {
    const TileKernel *kernel;
    RunFacts *facts;
    bool *is_seen; // of a variable: it has its initial value's facts, or fewer
    bool has_changed;
} Analysis;

static const RunFacts *operand(const Analysis *analysis, const TileInstruction *instruction,
                               int index) {
    return &analysis->facts[instruction->operands[index]];
}

// Equal operands give equal results.
static Run of_any_function(const Analysis *analysis, const TileInstruction *instruction, int axis) {
    int64_t length = RUN_UNLIMITED;
    for (int index = 0; index < COUNT_OF(instruction->operands); index++) {
        length = min64(length, flat(operand(analysis, instruction, index)->along[axis]).length);
    }
    return (Run){(int32_t)length, 0, 1};
}

// Of `x < bound`, and so of `bound <= x`.
static Run of_comparison(Run x, Run bound, Run otherwise) {
    return (Run){(int32_t)max64(length_between_multiples(x, bound), otherwise.length), 0, 1};
}

static Run of_pointwise(const Analysis *analysis, const TileInstruction *instruction, int axis) {
    const RunFacts *a = operand(analysis, instruction, 0);
    const RunFacts *b = operand(analysis, instruction, 1);
    Run otherwise = of_any_function(analysis, instruction, axis);
    switch (instruction->op) {
    case OP_COPY:
        return a->along[axis];
    case OP_CAST:
        return instruction->dtype == DTYPE_BOOL ? otherwise : a->along[axis];
    case OP_ADD:
    case OP_SUBTRACT:
        return of_sum(a->along[axis], b->along[axis], instruction->op == OP_ADD ? 1 : -1);
    case OP_MULTIPLY:
        return of_product(a, b, axis);
    case OP_MAXIMUM:
    case OP_MINIMUM:
        return meet(flat(a->along[axis]), flat(b->along[axis]));
    case OP_LESS:
        return of_comparison(a->along[axis], b->along[axis], otherwise);
    case OP_SELECT:
        return cut(meet(b->along[axis], operand(analysis, instruction, 2)->along[axis]),
                   flat(a->along[axis]).length);
    case OP_AND:
        return b->is_known && b->constant == UINT32_MAX ? of_zero_extension(a, axis) : otherwise;
    default:
        return otherwise;
    }
}

static Run of_function(const Analysis *analysis, const TileInstruction *instruction, int axis) {
    const RunFacts *a = operand(analysis, instruction, 0);
    const RunFacts *b = operand(analysis, instruction, 1);
    Run otherwise = of_any_function(analysis, instruction, axis);
    switch (instruction->function) {
    case FUNCTION_SHIFT_LEFT:
        return b->is_known && b->constant >= 0 && b->constant < 31
                   ? scaled(a->along[axis], INT64_C(1) << b->constant)
                   : otherwise;
    case FUNCTION_QUOTIENT:
    case FUNCTION_QUOTIENT_UNSIGNED:
        return of_division(a, b->along[axis], axis, false);
    case FUNCTION_REMAINDER:
    case FUNCTION_REMAINDER_UNSIGNED:
        return of_division(a, b->along[axis], axis, true);
    case FUNCTION_LESS_OR_EQUAL:
        return of_comparison(b->along[axis], a->along[axis], otherwise);
    default:
        return otherwise;
    }
}

static Run of_hint(const TileInstruction *hint, Run run, int axis) {
    int32_t amount = (int32_t)divisor_of(hint->integer);
    bool is_elsewhere = axis != hint->axis;
    switch (hint->function) {
    case HINT_MULTIPLE:
        // With several axes, the promise is only of the first of each run along its own.
        if (!is_elsewhere || tile_shape_size(hint->shape) == 1) {
            run.divisor = max64(run.divisor, amount);
        }
        return run;
    case HINT_CONSECUTIVE:
        return is_elsewhere || run_length_with(run, 1) >= amount ? run
                                                                 : (Run){amount, 1, run.divisor};
    default:
        return is_elsewhere || flat(run).length >= amount ? run
                                                          : (Run){amount, 0, run_divisor(run, 1)};
    }
}

static Run of_instruction(const Analysis *analysis, const TileInstruction *instruction, int axis) {
    const RunFacts *first = operand(analysis, instruction, 0);
    bool is_float = dtype_is_float(instruction->dtype);
    if (is_float && tile_is_elementwise(instruction->code)) {
        return of_any_function(analysis, instruction, axis);
    }
    switch (instruction->code) {
    case TILE_CONSTANT:
        return (Run){1, 0, is_float ? 1 : divisor_of(instruction->integer)};
    case TILE_ARGUMENT:
        return (Run){
            1, 0, max64(analysis->kernel->parameters.items[instruction->parameter].alignment, 1)};
    case TILE_RANGE:
        return axis == instruction->axis ? (Run){RUN_UNLIMITED, 1, LARGEST_DIVISOR} : UNKNOWN;
    case TILE_POINTWISE:
        return of_pointwise(analysis, instruction, axis);
    case TILE_FUNCTION:
        return of_function(analysis, instruction, axis);
    case TILE_HINT:
        return of_hint(instruction, first->along[axis], axis);
    case TILE_PERMUTE:
        return first->along[tile_source_axis(instruction, axis)];
    case TILE_RESHAPE: {
        TileShape source = tile_at(analysis->kernel, instruction->operands[0])->shape;
        int64_t shared = min64(source.extent[axis], instruction->shape.extent[axis]);
        return axis == TILE_LAST_AXIS ? cut(first->along[axis], shared) : UNKNOWN;
    }
    case TILE_LOAD_AT:
        return of_any_function(analysis, instruction, axis);
    case TILE_VARIABLE:
    case TILE_READ:
        return first->along[axis];
    case TILE_FOR:
        return (Run){1, 0, min64(first->along[axis].divisor, divisor_of(instruction->integer))};
    default:
        return UNKNOWN;
    }
}

static bool may_be_negative(const Analysis *analysis, const TileInstruction *instruction) {
    if (instruction->dtype == DTYPE_BOOL || dtype_is_float(instruction->dtype)) {
        return instruction->dtype != DTYPE_BOOL;
    }
    bool first = operand(analysis, instruction, 0)->may_be_negative;
    bool second = operand(analysis, instruction, 1)->may_be_negative;
    bool third = operand(analysis, instruction, 2)->may_be_negative;
    Op op = instruction->op;
    TileFunction function = instruction->function;
    switch (instruction->code) {
    case TILE_CONSTANT:
        return instruction->integer < 0;
    case TILE_ARGUMENT:
    case TILE_LOAD_AT:
    case TILE_ATOMIC:
        return true;
    case TILE_POINTWISE:
        if (op == OP_AND || op == OP_MAXIMUM) {
            return first && second;
        }
        return op == OP_SUBTRACT || op == OP_NEGATE || first || second || third;
    case TILE_FUNCTION:
        return first || (second && (function == FUNCTION_OR || function == FUNCTION_XOR));
    default:
        return first;
    }
}

static RunFacts facts_of(const Analysis *analysis, const TileInstruction *instruction) {
    RunFacts facts = {.may_be_negative = may_be_negative(analysis, instruction)};
    for (int axis = 0; axis < TILE_RANK; axis++) {
        facts.along[axis] = of_instruction(analysis, instruction, axis);
        if (instruction->shape.extent[axis] == 1) {
            facts.along[axis] = (Run){RUN_UNLIMITED, 0, run_divisor(facts.along[axis], 1)};
        }
    }
    const RunFacts *first = operand(analysis, instruction, 0);
    bool keeps_value = instruction->code == TILE_POINTWISE &&
                       (instruction->op == OP_COPY ||
                        (instruction->op == OP_CAST && instruction->dtype == DTYPE_I64));
    if (instruction->code == TILE_CONSTANT) {
        facts.is_known = !dtype_is_float(instruction->dtype);
        facts.constant = instruction->integer;
    } else if (keeps_value) {
        facts.is_known = first->is_known;
        facts.constant = first->constant;
    }
    return facts;
}

// Keeps those of a variable's facts that hold of another value too.
static void weaken(Analysis *analysis, TileValue variable, const RunFacts *other) {
    RunFacts *facts = &analysis->facts[variable];
    for (int axis = 0; axis < TILE_RANK; axis++) {
        Run old = facts->along[axis];
        Run common = meet(old, other->along[axis]);
        analysis->has_changed |= common.length != old.length || common.divisor != old.divisor;
        facts->along[axis] = common;
    }
    analysis->has_changed |= other->may_be_negative && !facts->may_be_negative;
    facts->may_be_negative |= other->may_be_negative;
}

static void visit(Analysis *analysis, TileValue value) {
    const TileInstruction *instruction = tile_at(analysis->kernel, value);
    if (instruction->code == TILE_ASSIGN) {
        weaken(analysis, instruction->operands[0], operand(analysis, instruction, 1));
        return;
    }
    RunFacts facts = facts_of(analysis, instruction);
    if (analysis->is_seen[value]) {
        weaken(analysis, value, &facts);
        return;
    }
    analysis->facts[value] = facts;
    analysis->is_seen[value] = instruction->code == TILE_VARIABLE;
}

RunFacts *tile_analyze_runs(const TileKernel *kernel) {
    int64_t count = kernel->instructions.count;
    Analysis analysis = {kernel, NEW_ARRAY(RunFacts, count), NEW_ARRAY(bool, count), true};
    for (int axis = 0; axis < TILE_RANK; axis++) {
        analysis.facts[0].along[axis] = (Run){RUN_UNLIMITED, 0, 1};
    }
    // Variables start with the facts of their initial values, and lose some in each round.
    while (analysis.has_changed) {
        analysis.has_changed = false;
        for (TileValue value = 1; value < count; value++) {
            visit(&analysis, value);
        }
    }
    free(analysis.is_seen);
    return analysis.facts;
}
