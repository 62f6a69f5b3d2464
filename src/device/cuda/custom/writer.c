#include "device/cuda/custom/writer.h"

#include <inttypes.h>

#include "base/integer.h"
#include "base/memory.h"
#include "device/cuda/custom/expression.h"
#include "device/cuda/custom/shared.h"

void write_line(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_format_line(&writer->scope->text, writer->scope->depth, format, arguments);
    va_end(arguments);
}

const char *write_variable(Writer *writer, const char *type, const char *format, ...) {
    const char *name = WORDS(writer, "t%" PRId64, writer->name_count++);
    Buffer value = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&value, format, arguments);
    va_end(arguments);
    write_line(writer, "%s %s = %s;", type, name, value.bytes);
    buffer_free(&value);
    return name;
}

void writer_open(Writer *writer, Scope *scope, const char *header) {
    *scope = (Scope){.depth = writer->scope->depth, .parent = writer->scope};
    writer->scope = scope;
    write_line(writer, "%s%s{", header, *header ? " " : "");
    scope->depth++;
}

void writer_close(Writer *writer) {
    Scope *scope = writer->scope;
    writer->scope = scope->parent;
    buffer_append(&writer->scope->text, scope->text.bytes, scope->text.size);
    write_line(writer, "}");
    buffer_free(&scope->text);
    map_free(&scope->blocks);
}

const char *held_type(DType dtype) {
    if (dtype == DTYPE_I32 || dtype == DTYPE_I64) {
        return dtype == DTYPE_I32 ? "u32" : "u64";
    }
    return dtype_name(dtype);
}

const char *thread_sum(Writer *writer, const int64_t weights[MOST_THREAD_BITS]) {
    const char *sum = NULL;
    for (int first = 0, end = 1; first < MOST_THREAD_BITS; first = end++) {
        if (weights[first] == 0) {
            continue;
        }
        while (end < MOST_THREAD_BITS && weights[end] == 2 * weights[end - 1]) {
            end++;
        }
        const char *term = WORDS(writer, "(thread >> %d & %d) * %" PRId64, first,
                                 (1 << (end - first)) - 1, weights[first]);
        sum = sum ? WORDS(writer, "%s + %s", sum, term) : term;
    }
    return sum ? sum : "0";
}

const char *owner_condition(Writer *writer, Spread spread, const char *condition) {
    uint32_t copies = spread_copies(spread, writer->plan->thread_bits);
    return copies ? WORDS(writer, "(thread & %u) == 0 && %s", copies, condition) : condition;
}

const char *owner_prefix(Writer *writer, Spread spread) {
    uint32_t copies = spread_copies(spread, writer->plan->thread_bits);
    return copies ? WORDS(writer, "if ((thread & %u) == 0) ", copies) : "";
}

// --- Blocks ---

Block block_create(Writer *writer, Place bits, Spread spread, DType dtype) {
    Block block = {bits, spread_restrict(spread, bits), dtype};
    block.names = ARENA_ARRAY(&writer->words, const char *, count_places(block_own_bits(&block)));
    block.encoding = ARENA_NEW(&writer->words, Encoding);
    return block;
}

typedef struct {
    int64_t value;
    Spread spread;
} BlockKey;

static Scope *scope_of(const Writer *writer, TileValue value) {
    return writer->scopes[tile_at(writer->kernel, value)->region];
}

void writer_define(Writer *writer, TileValue value, Block block) {
    BlockKey key = {value, block.spread};
    map_put(&scope_of(writer, value)->blocks, &key, sizeof key, writer->blocks.count);
    array_push(&writer->blocks, block);
}

void writer_define_scalar(Writer *writer, TileValue value, const char *name) {
    Block block = block_create(writer, 0, (Spread){0}, tile_at(writer->kernel, value)->dtype);
    block.names[0] = name;
    writer_define(writer, value, block);
}

// The narrowest type that is known to hold a value exactly.
static DType exact_format(const TileInstruction *instruction) {
    bool is_narrow = instruction->code == TILE_ROUND || instruction->code == TILE_LOAD_AT;
    bool is_cheap = is_narrow && !dtype_is_code((DType)instruction->integer);
    return is_cheap ? (DType)instruction->integer : instruction->dtype;
}

// One that is computed in this spread starts with no names.
static Block find_block(Writer *writer, TileValue value, Spread spread) {
    BlockKey key = {value, spread};
    int64_t index = map_get(&scope_of(writer, value)->blocks, &key, sizeof key, -1);
    if (index >= 0) {
        return writer->blocks.items[index];
    }
    const TileInstruction *instruction = tile_at(writer->kernel, value);
    const ValuePlan *own = &writer->plan->values[value];
    Block block;
    if (own->is_loose || spread_equal(spread, own->home)) {
        block = block_create(writer, shape_bits(instruction->shape), spread, instruction->dtype);
    } else {
        DType format = exact_format(instruction);
        Block at_home = writer_block_to_encode(writer, value, own->home, format);
        block = shared_exchange(writer, &at_home, spread, format);
    }
    writer_define(writer, value, block);
    return block;
}

Block writer_variable(Writer *writer, TileValue variable) {
    return find_block(writer, variable, writer->plan->values[variable].home);
}

static const char *range_text(Writer *writer, int axis, Spread spread, Place place) {
    int64_t weights[MOST_THREAD_BITS];
    for (int bit = 0; bit < MOST_THREAD_BITS; bit++) {
        weights[bit] = (int64_t)(spread.holds[bit] >> axis_shift(axis));
    }
    return WORDS(writer, "%s + %" PRIu64, thread_sum(writer, weights), place >> axis_shift(axis));
}

static const char *compute(Writer *writer, TileValue value, Spread spread, Place place) {
    const TileInstruction *instruction = tile_at(writer->kernel, value);
    const char *type = held_type(instruction->dtype);
    if (instruction->code == TILE_RANGE) {
        return write_variable(writer, type, "%s",
                              range_text(writer, instruction->axis, spread, place));
    }
    const char *operands[3] = {0};
    for (int index = 0; index < COUNT_OF(operands) && instruction->operands[index]; index++) {
        operands[index] = writer_element(writer, instruction->operands[index], spread, place);
    }
    return write_variable(writer, type, "%s", expression_of(writer, instruction, operands));
}

// The first place that is known to have the same element.
static Place first_equal(const RunFacts *facts, Place place) {
    for (int axis = 0; axis < TILE_RANK; axis++) {
        int64_t length = min64(run_length_with(facts->along[axis], 0), 1 << AXIS_BITS);
        place &= ~place_along(axis, length - 1);
    }
    return place;
}

const char *writer_element(Writer *writer, TileValue value, Spread spread, Place place) {
    const TileInstruction *instruction = tile_at(writer->kernel, value);
    if (value == 0) {
        return "true";
    }
    if (instruction->code == TILE_CONSTANT) {
        return expression_of(writer, instruction, NULL);
    }
    Place bits = shape_bits(instruction->shape);
    spread = spread_restrict(spread, bits);
    place = first_equal(&writer->plan->facts[value], place & bits);
    if (is_view(instruction->code)) {
        return writer_element(writer, instruction->operands[0],
                              spread_through(writer->kernel, value, spread, true),
                              place_through(writer->kernel, value, place, true));
    }
    bool is_copy = instruction->code == TILE_HINT ||
                   (instruction->code == TILE_POINTWISE && instruction->op == OP_COPY);
    if (is_copy && !writer->plan->values[value].is_eager) {
        return writer_element(writer, instruction->operands[0], spread, place);
    }
    Scope *asking = writer->scope;
    writer->scope = scope_of(writer, value);
    Block block = find_block(writer, value, spread);
    const char **name = block_at(&block, place);
    if (*name == NULL) {
        *name = compute(writer, value, spread, place);
    }
    writer->scope = asking;
    return *name;
}

const char *writer_scalar(Writer *writer, TileValue value) {
    return writer_element(writer, value, (Spread){0}, 0);
}

Block writer_block(Writer *writer, TileValue value, Spread spread) {
    const TileInstruction *instruction = tile_at(writer->kernel, value);
    Block block = block_create(writer, shape_bits(instruction->shape), spread, instruction->dtype);
    FOR_EACH_PLACE(place, block_own_bits(&block)) {
        *block_at(&block, place) = writer_element(writer, value, spread, place);
    }
    BlockKey key = {value, block.spread};
    int64_t index = map_get(&scope_of(writer, value)->blocks, &key, sizeof key, -1);
    block.encoding = index >= 0 ? writer->blocks.items[index].encoding : block.encoding;
    return block;
}

Block writer_block_to_encode(Writer *writer, TileValue value, Spread spread, DType format) {
    const TileInstruction *instruction = tile_at(writer->kernel, value);
    bool rounds = instruction->code == TILE_ROUND && instruction->integer == format &&
                  spread_equal(spread, writer->plan->values[value].home);
    return writer_block(writer, rounds ? instruction->operands[0] : value, spread);
}
