#include "tile/source.h"

#include <inttypes.h>
#include <math.h>

#include "base/arena.h"
#include "base/integer.h"
#include "tile/lanes.h"

typedef struct {
    const TileKernel *kernel;
    const LaneFacts *facts;
    TileStyle style;
    Buffer *text;
    Arena words;
    int depth;
    TileShape largest;
} Printer;

// One piece of one instruction: the unit that a statement computes.
typedef struct {
    TileValue value;
    int32_t place[TILE_RANK];
} Piece;

#define WORDS(printer, ...) arena_format(&(printer)->words, __VA_ARGS__)

PRINTF_LIKE(2) static void line(Printer *printer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_format_line(printer->text, printer->depth, format, arguments);
    va_end(arguments);
}

// --- The layout ---

static const TileInstruction *instruction_of(const Printer *printer, Piece piece) {
    return tile_at(printer->kernel, piece.value);
}

static int32_t lanes_along(const TileLayout *layout, int axis) {
    return axis == TILE_LAST_AXIS ? layout->lanes : 1;
}

static int32_t pieces_along(const Printer *printer, TileValue value, int axis) {
    const TileLayout *layout = &printer->kernel->layout;
    int32_t covered = layout->threads[axis] * lanes_along(layout, axis);
    return (int32_t)divide_up(tile_at(printer->kernel, value)->shape.extent[axis], covered);
}

// How far apart the numbers of two threads are that are neighbours along the axis.
static int32_t thread_stride(const TileLayout *layout, int axis) {
    int32_t stride = 1;
    for (int later = axis + 1; later < TILE_RANK; later++) {
        stride *= layout->threads[later];
    }
    return stride;
}

// Moves on to the value's next piece, if there is one.
static bool advance(const Printer *printer, Piece *piece) {
    for (int axis = TILE_LAST_AXIS; axis >= 0; axis--) {
        if (++piece->place[axis] < pieces_along(printer, piece->value, axis)) {
            return true;
        }
        piece->place[axis] = 0;
    }
    return false;
}

static Piece operand_piece(const Printer *printer, Piece piece, int operand) {
    piece.value = instruction_of(printer, piece)->operands[operand];
    for (int axis = 0; axis < TILE_RANK; axis++) {
        piece.place[axis] %= pieces_along(printer, piece.value, axis);
    }
    return piece;
}

// --- Expressions ---

static LanePattern pattern_of(const Printer *printer, Piece piece) {
    return printer->facts[piece.value].pattern;
}

static bool is_vector(const Printer *printer, Piece piece) {
    return pattern_of(printer, piece) == LANES_VARYING;
}

static const char *memory_type_name(DType dtype) {
    if (dtype_is_code(dtype)) {
        return "code";
    }
    return dtype == DTYPE_BOOL ? "byte" : dtype_name(dtype);
}

static const char *type_name(Printer *printer, Piece piece, bool as_vector) {
    DType dtype = instruction_of(printer, piece)->dtype;
    return WORDS(printer, "%s%s", dtype == DTYPE_BOOL ? "flag" : dtype_name(dtype),
                 as_vector ? "v" : "");
}

static const char *literal(Printer *printer, const TileInstruction *constant) {
    if (constant->dtype == DTYPE_BOOL) {
        return constant->integer ? "YES" : "NO";
    }
    if (constant->dtype != DTYPE_F32) {
        return WORDS(printer, "%" PRId64 "%s", constant->integer,
                     constant->dtype == DTYPE_I64 ? "LL" : "");
    }
    if (isnan(constant->real)) {
        return "(INFINITE - INFINITE)";
    }
    if (isinf(constant->real)) {
        return constant->real > 0 ? "INFINITE" : "-INFINITE";
    }
    return WORDS(printer, "%.8ef", constant->real);
}

// The piece as it is held: a vector, or its first lane.
static const char *held(Printer *printer, Piece piece) {
    const TileInstruction *instruction = instruction_of(printer, piece);
    if (piece.value == 0) {
        return "YES";
    }
    if (instruction->code == TILE_CONSTANT) {
        return literal(printer, instruction);
    }
    int32_t number = 0;
    for (int axis = 0; axis < TILE_RANK; axis++) {
        number = number * pieces_along(printer, piece.value, axis) + piece.place[axis];
    }
    return WORDS(printer, "v%d_%d", piece.value, number);
}

static const char *widened(Printer *printer, Piece piece, bool as_vector) {
    if (!as_vector || is_vector(printer, piece)) {
        return held(printer, piece);
    }
    const char *function = pattern_of(printer, piece) == LANES_UNIFORM ? "splat" : "ramp";
    return WORDS(printer, "%s_%s(%s)", function, type_name(printer, piece, true),
                 held(printer, piece));
}

// The piece's element in the lane called `lane`.
static const char *in_lane(Printer *printer, Piece piece) {
    switch (pattern_of(printer, piece)) {
    case LANES_UNIFORM:
        return held(printer, piece);
    case LANES_CONSECUTIVE:
        return WORDS(printer, "(%s + lane)", held(printer, piece));
    default:
        return WORDS(printer, "%s[lane]", held(printer, piece));
    }
}

// An operand in the form in which the piece itself is held.
static const char *operand_text(Printer *printer, Piece piece, int operand) {
    return widened(printer, operand_piece(printer, piece, operand), is_vector(printer, piece));
}

static const char *infix_sign(Op op) {
    static const char *const SIGNS[OP_COUNT] = {
        [OP_ADD] = "+", [OP_SUBTRACT] = "-", [OP_MULTIPLY] = "*", [OP_DIVIDE] = "/", [OP_AND] = "&",
    };
    return SIGNS[op];
}

static const char *binary_text(Printer *printer, Op op, const char *type, const char *a,
                               const char *b) {
    if (infix_sign(op) != NULL) {
        return WORDS(printer, "%s %s %s", a, infix_sign(op), b);
    }
    return WORDS(printer, "%s_%s(%s, %s)", op_info(op)->name, type, a, b);
}

// `first + lane == x` as `lane == x - first`, which compares with constants. NULL for other forms.
static const char *lane_match_text(Printer *printer, Piece piece) {
    Piece first = operand_piece(printer, piece, 0);
    Piece x = operand_piece(printer, piece, 1);
    if (instruction_of(printer, piece)->op != OP_EQUAL ||
        pattern_of(printer, first) != LANES_CONSECUTIVE ||
        pattern_of(printer, x) != LANES_UNIFORM) {
        return NULL;
    }
    const char *type = type_name(printer, first, true);
    return WORDS(printer, "equal_%s(ramp_%s(0), splat_%s(%s - %s))", type, type, type,
                 held(printer, x), held(printer, first));
}

static const char *pointwise_text(Printer *printer, Piece piece) {
    Op op = instruction_of(printer, piece)->op;
    bool as_vector = is_vector(printer, piece);
    const char *type = type_name(printer, piece, as_vector);
    const char *first_type = type_name(printer, operand_piece(printer, piece, 0), as_vector);
    const char *first = operand_text(printer, piece, 0);
    if (op == OP_COPY) {
        return first;
    }
    if (op == OP_CAST) {
        return WORDS(printer, "%s(%s, %s)", as_vector ? "CAST_VECTOR" : "CAST", type, first);
    }
    if (op == OP_SELECT) {
        return WORDS(printer, "select_%s(%s, %s, %s)", type, first, operand_text(printer, piece, 1),
                     operand_text(printer, piece, 2));
    }
    if (op_info(op)->operands == 2) {
        return binary_text(printer, op, first_type, first, operand_text(printer, piece, 1));
    }
    return WORDS(printer, "%s_%s(%s)", op_info(op)->name, first_type, first);
}

// Where the piece begins in its block.
static const char *position_text(Printer *printer, Piece piece, int axis) {
    const TileLayout *layout = &printer->kernel->layout;
    int32_t lanes = lanes_along(layout, axis);
    int32_t start = piece.place[axis] * layout->threads[axis] * lanes;
    if (layout->threads[axis] == 1) {
        return WORDS(printer, "%d", start);
    }
    return WORDS(printer, "%d + thread_%d * %d", start, axis, lanes);
}

// Across the thread's pieces, then across lanes, then across threads.
static const char *reduce_text(Printer *printer, Piece piece) {
    const TileLayout *layout = &printer->kernel->layout;
    const TileInstruction *reduce = instruction_of(printer, piece);
    const char *name = op_info(reduce->op)->name;
    Piece source = operand_piece(printer, piece, 0);
    bool has_lanes =
        layout->lanes > 1 && instruction_of(printer, source)->shape.extent[TILE_LAST_AXIS] > 1;
    const char *type = type_name(printer, source, has_lanes);
    const char *total = widened(printer, source, has_lanes);
    while (++source.place[reduce->axis] < pieces_along(printer, source.value, reduce->axis)) {
        total = binary_text(printer, reduce->op, type, total, widened(printer, source, has_lanes));
    }
    if (has_lanes && reduce->axis == TILE_LAST_AXIS) {
        total = WORDS(printer, "lanes_%s(%s)", name, total);
    }
    if (layout->threads[reduce->axis] > 1) {
        total = WORDS(printer, "threads_%s<%d, %d>(%s)", name, thread_stride(layout, reduce->axis),
                      layout->threads[reduce->axis], total);
    }
    return total;
}

static const char *codec_text(Printer *printer, Piece piece) {
    const TileInstruction *instruction = instruction_of(printer, piece);
    return WORDS(printer, "%s_%s%s(%s)", instruction->code == TILE_ENCODE ? "encode" : "decode",
                 dtype_name((DType)instruction->integer), is_vector(printer, piece) ? "v" : "",
                 operand_text(printer, piece, 0));
}

static const char *division_text(Printer *printer, Piece piece) {
    const TileInstruction *division = instruction_of(printer, piece);
    const char *divisor = WORDS(printer, "%" PRId64, division->integer);
    if (is_vector(printer, piece)) {
        divisor = WORDS(printer, "splat_%s(%s)", type_name(printer, piece, true), divisor);
    }
    return WORDS(printer, "%s %c %s", operand_text(printer, piece, 0),
                 division->code == TILE_QUOTIENT ? '/' : '%', divisor);
}

static const char *value_text(Printer *printer, Piece piece) {
    const TileInstruction *instruction = instruction_of(printer, piece);
    switch (instruction->code) {
    case TILE_ARGUMENT:
        return WORDS(printer, "p%d", instruction->parameter);
    case TILE_PROGRAM_ID:
        return WORDS(printer, "program_%d", instruction->axis);
    case TILE_RANGE:
        return position_text(printer, piece, instruction->axis);
    case TILE_POINTWISE: {
        const char *match = lane_match_text(printer, piece);
        return match != NULL ? match : pointwise_text(printer, piece);
    }
    case TILE_ROUND:
        return WORDS(printer, "round_%s(%s)", type_name(printer, piece, is_vector(printer, piece)),
                     operand_text(printer, piece, 0));
    case TILE_ENCODE:
    case TILE_DECODE:
        return codec_text(printer, piece);
    case TILE_QUOTIENT:
    case TILE_REMAINDER:
        return division_text(printer, piece);
    case TILE_REDUCE:
        return reduce_text(printer, piece);
    case TILE_MERGE:
        return WORDS(printer, "threads_%s<1, %d>(%s)", op_info(instruction->op)->name,
                     tile_thread_count(&printer->kernel->layout), operand_text(printer, piece, 0));
    case TILE_TRANSPOSE:
        return WORDS(printer, "square%d.get_column(%s, %s)", piece.value,
                     position_text(printer, piece, TILE_LAST_AXIS),
                     position_text(printer, piece, TILE_LAST_AXIS - 1));
    default: // a variable's initial or present value
        return operand_text(printer, piece, 0);
    }
}

// --- Memory ---

typedef struct {
    int32_t parameter;
    DType dtype;
    Piece offsets;
    Piece mask;
    bool is_run;        // the lanes can be moved as one vector, if the mask lets all through
    const char *all_on; // the condition that it does
} Access;

static Access access_of(Printer *printer, Piece piece) {
    Access access = {
        .parameter = instruction_of(printer, piece)->parameter,
        .offsets = operand_piece(printer, piece, 0),
        .mask = operand_piece(printer, piece, 1),
    };
    TileParameter memory = printer->kernel->parameters.items[access.parameter];
    LaneFacts facts = printer->facts[access.offsets.value];
    bool is_aligned = min64(facts.divisor, memory.alignment) >= printer->kernel->layout.lanes;
    access.dtype = memory.dtype;
    access.is_run =
        facts.pattern == LANES_CONSECUTIVE && (is_aligned || !printer->style.aligned_vectors);
    access.all_on = held(printer, access.mask);
    if (is_vector(printer, access.mask)) {
        access.all_on = WORDS(printer, "all_flagv(%s)", access.all_on);
    }
    return access;
}

// `statement` for each lane; after a vector access, only if the mask kept that from happening.
static void print_lane_loop(Printer *printer, Access access, const char *statement) {
    if (!access.is_run) {
        line(printer, "EACH_LANE %s", statement);
    } else if (is_vector(printer, access.mask)) {
        line(printer, "if (!%s) EACH_LANE %s", access.all_on, statement);
    }
}

// The access of the first lane, or with `suffix` "v" of all lanes.
static const char *call_text(Printer *printer, const char *verb, Access access, const char *suffix,
                             const char *more) {
    return WORDS(printer, "%s_%s%s(p%d + %s, %s%s)", verb, memory_type_name(access.dtype), suffix,
                 access.parameter, held(printer, access.offsets), access.all_on, more);
}

static const char *lane_call_text(Printer *printer, const char *verb, Access access,
                                  const char *more) {
    return WORDS(printer, "%s_%s(p%d + %s, %s%s)", verb, memory_type_name(access.dtype),
                 access.parameter, in_lane(printer, access.offsets), in_lane(printer, access.mask),
                 more);
}

static void print_load(Printer *printer, Piece piece) {
    Access access = access_of(printer, piece);
    bool as_vector = is_vector(printer, piece);
    const char *whole = "{0}";
    if (!as_vector || access.is_run) {
        whole = call_text(printer, "load", access, as_vector ? "v" : "", "");
    }
    line(printer, "%s %s = %s;", type_name(printer, piece, as_vector), held(printer, piece), whole);
    if (as_vector) {
        const char *one = lane_call_text(printer, "load", access, "");
        print_lane_loop(printer, access, WORDS(printer, "%s = %s;", in_lane(printer, piece), one));
    }
}

static void print_prefetch(Printer *printer, Piece piece) {
    Access access = access_of(printer, piece);
    line(printer, "prefetch(p%d + %s, %s);", access.parameter, held(printer, access.offsets),
         access.all_on);
}

// Where several threads hold the same element, the first of them stores it.
static const char *owner_condition(Printer *printer, Piece piece) {
    const char *condition = "";
    for (int axis = 0; axis < TILE_RANK; axis++) {
        if (printer->kernel->layout.threads[axis] > 1 &&
            instruction_of(printer, piece)->shape.extent[axis] == 1) {
            condition = WORDS(printer, "%sif (thread_%d == 0) ", condition, axis);
        }
    }
    return condition;
}

static void print_store(Printer *printer, Piece piece) {
    Access access = access_of(printer, piece);
    Piece value = operand_piece(printer, piece, 2);
    bool as_vector = is_vector(printer, piece);
    const char *owner = owner_condition(printer, piece);
    if (!as_vector || access.is_run) {
        bool rounds = as_vector && printer->style.stores_round && access.dtype == DTYPE_BF16 &&
                      instruction_of(printer, value)->code == TILE_ROUND;
        Piece stored = rounds ? operand_piece(printer, value, 0) : value;
        const char *whole = WORDS(printer, ", %s", widened(printer, stored, as_vector));
        line(printer, "%s%s;", owner,
             call_text(printer, rounds ? "round_store" : "store", access, as_vector ? "v" : "",
                       whole));
    }
    if (as_vector) {
        const char *one = WORDS(printer, ", %s", in_lane(printer, value));
        one = lane_call_text(printer, "store", access, one);
        print_lane_loop(printer, access, WORDS(printer, "%s%s;", owner, one));
    }
}

// --- Statements ---

static void print_region(Printer *printer, int32_t region);

static void print_loop(Printer *printer, Piece piece) {
    const TileInstruction *loop = instruction_of(printer, piece);
    const char *counter = held(printer, piece);
    line(printer, "for (%s %s = %s; %s < %s; %s += %" PRId64 ") {",
         type_name(printer, piece, false), counter, operand_text(printer, piece, 0), counter,
         operand_text(printer, piece, 1), counter, loop->integer);
    print_region(printer, loop->region);
    line(printer, "}");
}

// A mask that is the same in all lanes is applied once, to their total.
static void print_fold(Printer *printer, Piece piece) {
    Op op = instruction_of(printer, piece)->op;
    Piece mask = operand_piece(printer, piece, 2);
    const char *variable = held(printer, operand_piece(printer, piece, 0));
    const char *total = operand_text(printer, piece, 1);
    if (is_vector(printer, mask)) {
        total = WORDS(printer, "select_f32v(%s, %s, splat_f32v(%s))", held(printer, mask), total,
                      op == OP_ADD ? "0" : "-INFINITE");
    }
    if (is_vector(printer, piece)) {
        total = WORDS(printer, "lanes_%s(%s)", op_info(op)->name, total);
    }
    line(printer, "%s = select_f32(%s, %s, %s);", variable,
         is_vector(printer, mask) ? "YES" : held(printer, mask),
         binary_text(printer, op, "f32", variable, total), variable);
}

static void print_piece(Printer *printer, Piece piece) {
    switch (instruction_of(printer, piece)->code) {
    case TILE_CONSTANT:
        break;
    case TILE_LOAD:
        print_load(printer, piece);
        break;
    case TILE_PREFETCH:
        print_prefetch(printer, piece);
        break;
    case TILE_STORE:
        print_store(printer, piece);
        break;
    case TILE_ASSIGN:
        line(printer, "%s = %s;", operand_text(printer, piece, 0), operand_text(printer, piece, 1));
        break;
    case TILE_FOLD:
        print_fold(printer, piece);
        break;
    case TILE_FOR:
        print_loop(printer, piece);
        break;
    default:
        line(printer, "%s %s = %s;", type_name(printer, piece, is_vector(printer, piece)),
             held(printer, piece), value_text(printer, piece));
    }
}

// Puts a transposition's operand where all threads can get it.
static void print_square(Printer *printer, TileValue value) {
    Piece source = operand_piece(printer, (Piece){value}, 0);
    line(printer, "__shared__ Square<%d> square%d;",
         instruction_of(printer, source)->shape.extent[TILE_LAST_AXIS], value);
    line(printer, "__syncthreads();");
    do {
        line(printer, "square%d.put_row(%s, %s, %s);", value,
             position_text(printer, source, TILE_LAST_AXIS - 1),
             position_text(printer, source, TILE_LAST_AXIS), widened(printer, source, true));
    } while (advance(printer, &source));
    line(printer, "__syncthreads();");
}

static void print_all_pieces(Printer *printer, TileValue value) {
    if (tile_at(printer->kernel, value)->code == TILE_TRANSPOSE) {
        print_square(printer, value);
    }
    Piece piece = {value};
    do {
        print_piece(printer, piece);
    } while (advance(printer, &piece));
}

static bool needs_all_pieces(TileCode code) {
    return code == TILE_LOAD || code == TILE_REDUCE || code == TILE_TRANSPOSE || code == TILE_FOR;
}

// Whether the instruction has the kernel's largest shape, and each piece needs only that piece of
// its operands.
static bool is_piecewise(const Printer *printer, TileValue value) {
    const TileInstruction *instruction = tile_at(printer->kernel, value);
    return !needs_all_pieces(instruction->code) &&
           tile_same_shape(instruction->shape, printer->largest);
}

static void print_run(Printer *printer, Int32Array *run) {
    if (run->count == 0) {
        return;
    }
    Piece piece = {run->items[0]};
    do {
        for (int64_t index = 0; index < run->count; index++) {
            piece.value = run->items[index];
            print_piece(printer, piece);
        }
    } while (advance(printer, &piece));
    run->count = 0;
}

static void print_region(Printer *printer, int32_t region) {
    const Int32Array *instructions = &printer->kernel->regions.items[region].instructions;
    Int32Array run = {0};
    printer->depth++;
    for (int64_t index = 0; index < instructions->count; index++) {
        TileValue value = instructions->items[index];
        TileCode code = tile_at(printer->kernel, value)->code;
        if (printer->style.piece_by_piece && is_piecewise(printer, value)) {
            array_push(&run, value);
            continue;
        }
        // Smaller values cannot depend on the run, so only these have to wait for it.
        if (needs_all_pieces(code)) {
            print_run(printer, &run);
        }
        print_all_pieces(printer, value);
    }
    print_run(printer, &run);
    printer->depth--;
    array_free(&run);
}

void tile_print_parameter(const TileKernel *kernel, int32_t parameter, Buffer *text) {
    TileParameter entry = kernel->parameters.items[parameter];
    if (entry.kind == PARAMETER_INTEGER) {
        buffer_format(text, "i64 p%d", parameter);
        return;
    }
    buffer_format(text, "%s%s *p%d", entry.kind == PARAMETER_OUTPUT ? "" : "const ",
                  memory_type_name(entry.dtype), parameter);
}

void tile_print_body(const TileKernel *kernel, TileStyle style, Buffer *text) {
    LaneFacts *facts = tile_analyze_lanes(kernel);
    Printer printer = {kernel, facts, style, text, .largest = tile_largest_shape(kernel)};
    for (int axis = 0; axis < TILE_RANK; axis++) {
        if (kernel->layout.threads[axis] > 1) {
            line(&printer, "    i32 thread_%d = thread / %d %% %d;", axis,
                 thread_stride(&kernel->layout, axis), kernel->layout.threads[axis]);
        }
    }
    print_region(&printer, 0);
    arena_free(&printer.words);
    free(facts);
}
