// Accesses of global memory.
#include "device/cuda/custom/statements.h"

static const char *const ATOMIC_NAMES[] = {
    [ATOMIC_ADD] = "add",
    [ATOMIC_MAXIMUM] = "maximum",
    [ATOMIC_MINIMUM] = "minimum",
    [ATOMIC_MAXIMUM_UNSIGNED] = "maximum_unsigned",
    [ATOMIC_MINIMUM_UNSIGNED] = "minimum_unsigned",
    [ATOMIC_AND] = "and",
    [ATOMIC_OR] = "or",
    [ATOMIC_XOR] = "xor",
    [ATOMIC_EXCHANGE] = "exchange",
    [ATOMIC_COMPARE_EXCHANGE] = "compare_exchange",
};

typedef struct {
    const TileInstruction *instruction;
    Block block;
    Vector vector;
    Block addresses; // these two have names only where vectors start
    Block masks;
} Access;

// Computes all addresses first, so that nothing comes between the accesses.
static Access prepare(Writer *writer, TileValue value) {
    const TileInstruction *instruction = tile_at(writer->kernel, value);
    Place bits = shape_bits(instruction->shape);
    Spread home = writer->plan->values[value].home;
    Contiguity contiguity = plan_contiguity(writer->plan, value);
    Access access = {
        .instruction = instruction,
        .block = block_create(writer, bits, home, instruction->dtype),
        .vector = {(DType)instruction->integer, contiguity.axis,
                   spread_width(home, bits, contiguity.axis, contiguity.width)},
        .addresses = block_create(writer, bits, home, DTYPE_I64),
        .masks = block_create(writer, bits, home, DTYPE_BOOL),
    };
    FOR_EACH_PLACE(place, vector_starts(&access.block, access.vector)) {
        const char *mask = writer_element(writer, instruction->operands[1], home, place);
        *block_at(&access.masks, place) =
            instruction->code == TILE_LOAD_AT ? mask : owner_condition(writer, home, mask);
        *block_at(&access.addresses, place) =
            writer_element(writer, instruction->operands[0], home, place);
    }
    return access;
}

// "address, mask"
static const char *target_of(Writer *writer, const Access *access, Place place) {
    return WORDS(writer, "%s, %s", *block_at(&access->addresses, place),
                 *block_at(&access->masks, place));
}

void write_load(Writer *writer, TileValue value) {
    Access access = prepare(writer, value);
    Block words = block_create(writer, access.block.bits, access.block.spread, access.block.dtype);
    Place starts = vector_starts(&access.block, access.vector);
    FOR_EACH_PLACE(place, starts) {
        *block_at(&words, place) =
            write_variable(writer, "Words", "load_global<%d>(%s)", vector_bytes(access.vector),
                           target_of(writer, &access, place));
    }
    FOR_EACH_PLACE(place, starts) {
        access.vector.first = place;
        vector_decode(writer, &access.block, access.vector, *block_at(&words, place));
    }
    writer_define(writer, value, access.block);
}

void write_copy(Writer *writer, TileValue load, const SharedTile *tile) {
    Access access = prepare(writer, load);
    SharedCursor cursor = shared_cursor(writer, tile, access.block.spread);
    const char *if_owner = owner_prefix(writer, access.block.spread);
    FOR_EACH_PLACE(place, vector_starts(&access.block, access.vector)) {
        write_line(writer, "%sstart_copy<%d>(%s, %s);", if_owner, vector_bytes(access.vector),
                   shared_address(writer, &cursor, place), target_of(writer, &access, place));
    }
}

void write_store(Writer *writer, TileValue value) {
    const TileInstruction *store = tile_at(writer->kernel, value);
    Block stored = writer_block_to_encode(writer, store->operands[2],
                                          writer->plan->values[value].home, (DType)store->integer);
    Access access = prepare(writer, value);
    FOR_EACH_PLACE(place, vector_starts(&access.block, access.vector)) {
        access.vector.first = place;
        write_line(writer, "store_global<%d>(%s, %s);", vector_bytes(access.vector),
                   target_of(writer, &access, place),
                   vector_encode(writer, &stored, access.vector));
    }
}

// One fence each way serves all of a block's atomics, which are themselves relaxed.
void write_atomic(Writer *writer, TileValue value) {
    const TileInstruction *atomic = tile_at(writer->kernel, value);
    Spread home = writer->plan->values[value].home;
    Block given = writer_block(writer, atomic->operands[2], home);
    Block expected = writer_block(writer, atomic->operands[3], home);
    Access access = prepare(writer, value);
    const char *if_owner = owner_prefix(writer, home);
    if (!tile_is_relaxed(atomic)) {
        write_line(writer, "barrier();");
        write_line(writer, "%sfence();", if_owner);
    }
    FOR_EACH_PLACE(place, block_own_bits(&access.block)) {
        const char *more = atomic->operands[3] ? *block_at(&expected, place) : "0";
        *block_at(&access.block, place) =
            write_variable(writer, held_type(atomic->dtype), "%s ? atomic_%s_%s(%s, %s, %s) : 0",
                           *block_at(&access.masks, place), ATOMIC_NAMES[atomic->function],
                           dtype_name(access.vector.format), *block_at(&access.addresses, place),
                           *block_at(&given, place), more);
    }
    if (!tile_is_relaxed(atomic)) {
        write_line(writer, "%sfence();", if_owner);
        write_line(writer, "barrier();");
    }
    if (writer->plan->uses[value] > 0 && spread_copies(home, writer->plan->thread_bits) != 0) {
        access.block = shared_exchange(writer, &access.block, home, atomic->dtype);
    }
    writer_define(writer, value, access.block);
}
