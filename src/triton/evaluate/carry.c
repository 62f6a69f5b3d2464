#include "triton/evaluate/carry.h"

#include "triton/language/tensor.h"

static Object with_items(Lowering *self, Object value, Object **items) {
    tl_spend(self, value.count);
    *items = tl_allocate(self, value.count, sizeof **items);
    value.items = *items;
    return value;
}

// An open region has not joined its parent yet, so what is added to that comes before it.
static Object variable_from(Lowering *self, Carrier carrier, Object initial) {
    TileKernel *tile = self->tile;
    int32_t open_region = tile->open_region;
    tile->open_region = carrier.region;
    TileShape shape = tile_widest(initial.shape.tile, self->lanes);
    // tile_simplify() splits only blocks of integers that start whole.
    if (!dtype_is_float(tile_at(tile, initial.tile)->dtype)) {
        initial.tile = tile_broadcast(tile, initial.tile, shape);
    }
    initial.kind = OBJECT_VARIABLE;
    initial.tile = tile_variable(tile, initial.tile, shape);
    tile->open_region = open_region;
    return initial;
}

static bool exists_in(const TileKernel *tile, TileValue value, int32_t region) {
    const TileRegion *regions = tile->regions.items;
    return regions[tile_at(tile, value)->region].depth <= regions[region].depth;
}

Object tl_make_slot(Lowering *self, Carrier carrier, Object value) {
    if (tl_has_items(value)) {
        Object *items;
        Object slot = with_items(self, value, &items);
        for (int32_t index = 0; index < value.count; index++) {
            items[index] = tl_make_slot(self, carrier, value.items[index]);
        }
        return slot;
    }
    if (value.kind == OBJECT_LAMBDA || (value.kind == OBJECT_BUILTIN && value.receiver != NULL)) {
        tl_refuse(self, "%s is %s, which cannot leave a run-time `if`", carrier.what,
                  tl_describe(self, value));
    }
    if (value.kind != OBJECT_TENSOR || exists_in(self->tile, value.tile, carrier.region)) {
        return value;
    }
    value.tile = tl_constant(self, tl_integer(0), tl_held_as(value.type)).tile;
    return variable_from(self, carrier, value);
}

static Object as_carried(Lowering *self, Object value) {
    return tl_is_number(value) ? tl_to_tensor(self, value) : value;
}

Object tl_widen_slot(Lowering *self, Carrier carrier, Object slot, Object value) {
    if (tl_identical(self, slot, value)) {
        return slot;
    }
    Object old = as_carried(self, slot);
    Object next = as_carried(self, value);
    bool are_tensors =
        (old.kind == OBJECT_TENSOR || old.kind == OBJECT_VARIABLE) && next.kind == OBJECT_TENSOR;
    bool have_items = tl_has_items(old) && old.kind == next.kind && old.count == next.count;
    if ((!are_tensors && !have_items) || !tl_same_type(old.type, next.type) ||
        !tl_same_shape(old.shape, next.shape)) {
        tl_refuse(self, "%s changes from %s to %s, but must keep its type here", carrier.what,
                  tl_describe(self, old), tl_describe(self, next));
    }
    if (are_tensors) {
        old.origins |= next.origins;
        return old.kind == OBJECT_VARIABLE ? old : variable_from(self, carrier, old);
    }
    Object *items;
    Object widened = with_items(self, old, &items);
    for (int32_t index = 0; index < old.count; index++) {
        items[index] = tl_widen_slot(self, carrier, old.items[index], next.items[index]);
    }
    return widened;
}

void tl_write_slot(Lowering *self, Object slot, Object value) {
    tl_spend(self, 1);
    for (int32_t index = 0; tl_has_items(slot) && index < slot.count; index++) {
        tl_write_slot(self, slot.items[index], value.items[index]);
    }
    if (slot.kind != OBJECT_VARIABLE) {
        return;
    }
    TileValue next = tl_to_tensor(self, value).tile;
    if (self->predicate != 0) {
        next = tl_select(self, self->predicate, next, tile_read(self->tile, slot.tile));
    }
    tile_assign(self->tile, slot.tile, next);
}

Object tl_read_slot(Lowering *self, Object slot) {
    if (slot.kind == OBJECT_VARIABLE) {
        slot.kind = OBJECT_TENSOR;
        slot.tile = tile_read(self->tile, slot.tile);
    }
    if (!tl_has_items(slot)) {
        return slot;
    }
    Object *items;
    Object value = with_items(self, slot, &items);
    for (int32_t index = 0; index < slot.count; index++) {
        items[index] = tl_read_slot(self, slot.items[index]);
    }
    return value;
}

Scope tl_read_slots(Lowering *self, const Scope *slots) {
    Scope scope = tl_copy_scope(self, slots);
    for (int32_t index = 0; index < scope.count; index++) {
        scope.items[index].value = tl_read_slot(self, scope.items[index].value);
    }
    return scope;
}
