#include "triton/evaluate/object.h"

#include <math.h>

#include "triton/evaluate/lowering.h"

static void check_count(Lowering *self, Integer count) {
    if (count > TL_MAX_ITEMS) {
        tl_refuse(self, "this has more than %d items", TL_MAX_ITEMS);
    }
}

static Object *copy_items(Lowering *self, const Object *items, int32_t count, int32_t capacity) {
    Object *copies = tl_allocate(self, capacity, sizeof *copies);
    for (int32_t index = 0; index < count; index++) {
        copies[index] = items[index];
    }
    return copies;
}

void tl_append(Lowering *self, ObjectList *list, Object value) {
    check_count(self, list->count + 1);
    if (list->count == list->capacity) {
        list->capacity = 2 * list->count + 2;
        list->items = copy_items(self, list->items, list->count, list->capacity);
    }
    list->items[list->count++] = value;
}

Object tl_collect(Lowering *self, ObjectKind kind, const Object *items, int32_t count) {
    check_count(self, count);
    int32_t depth = 0;
    for (int32_t index = 0; index < count; index++) {
        if (tl_has_items(items[index]) && items[index].depth > depth) {
            depth = items[index].depth;
        }
    }
    if (depth == TL_MAX_NESTING) {
        tl_refuse(self, "tuples are nested more than %d deep", TL_MAX_NESTING);
    }
    const Object *copies = copy_items(self, items, count, count);
    return (Object){kind, .items = copies, .count = count, .depth = depth + 1};
}

static ObjectList count_through(Lowering *self, Object range) {
    for (int bound = 0; bound < 3; bound++) {
        if (!tl_is_whole(range.items[bound])) {
            tl_refuse(self, "this range needs constant integers, and has %s",
                      tl_describe(self, range.items[bound]));
        }
    }
    Integer end = range.items[1].integer;
    Integer step = range.items[2].integer;
    ObjectList list = {0};
    for (Integer next = range.items[0].integer; step > 0 ? next < end : next > end; next += step) {
        tl_append(self, &list, tl_integer(next));
    }
    return list;
}

Object tl_iterate(Lowering *self, Object iterable) {
    ObjectList list = {0};
    switch (iterable.kind) {
    case OBJECT_TUPLE:
        return iterable;
    case OBJECT_RANGE:
        list = count_through(self, iterable);
        break;
    case OBJECT_DICT:
        for (int32_t index = 0; index < iterable.count; index += 2) {
            tl_append(self, &list, iterable.items[index]);
        }
        break;
    default:
        tl_refuse(self, "expected a tuple, and got %s", tl_describe(self, iterable));
    }
    return tl_collect(self, OBJECT_TUPLE, list.items, list.count);
}

Object tl_shape_tuple(Lowering *self, BlockShape shape) {
    Object extents[TILE_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        extents[axis] = tl_integer(tl_extent(shape, axis));
    }
    return tl_collect(self, OBJECT_TUPLE, extents, shape.rank);
}

static bool compare(Lowering *self, Object a, Object b, bool is_strict);

static bool compare_items(Lowering *self, Object a, Object b, bool is_strict) {
    bool is_equal = a.count == b.count;
    for (int32_t index = 0; is_equal && a.items != b.items && index < a.count; index++) {
        tl_spend(self, 1);
        is_equal = compare(self, a.items[index], b.items[index], is_strict);
    }
    return is_equal;
}

static bool compare(Lowering *self, Object a, Object b, bool is_strict) {
    if (!is_strict && tl_is_number(a) && tl_is_number(b)) {
        bool are_whole = tl_is_whole(a) && tl_is_whole(b);
        return are_whole ? a.integer == b.integer : tl_as_real(a) == tl_as_real(b);
    }
    if (a.kind != b.kind || !tl_same_type(a.type, b.type) || !tl_same_shape(a.shape, b.shape)) {
        return false;
    }
    switch (a.kind) {
    case OBJECT_BOOL:
    case OBJECT_INTEGER:
        return a.integer == b.integer;
    case OBJECT_REAL:
        return a.real == b.real || (isnan(a.real) && isnan(b.real));
    case OBJECT_STRING:
    case OBJECT_IMPORTED:
        tl_spend(self, (int64_t)strlen(a.text) / 256);
        return strcmp(a.text, b.text) == 0;
    case OBJECT_FUNCTION:
        return a.function == b.function;
    case OBJECT_LAMBDA:
        return a.lambda == b.lambda;
    case OBJECT_BUILTIN:
        return a.builtin == b.builtin && a.receiver == b.receiver;
    case OBJECT_TENSOR:
    case OBJECT_VARIABLE:
        return a.tile == b.tile && a.origins == b.origins;
    default:
        return !tl_has_items(a) || compare_items(self, a, b, is_strict);
    }
}

bool tl_equal(Lowering *self, Object a, Object b) {
    return compare(self, a, b, false);
}

bool tl_identical(Lowering *self, Object a, Object b) {
    return compare(self, a, b, true);
}

static int32_t find_key(Lowering *self, const Object *items, int32_t count, Object key) {
    int32_t index = 0;
    while (index < count && !tl_equal(self, items[index], key)) {
        index += 2;
    }
    tl_spend(self, index / 8);
    return index;
}

const Object *tl_look_up(Lowering *self, Object dict, Object key) {
    int32_t index = find_key(self, dict.items, dict.count, key);
    return index < dict.count ? &dict.items[index + 1] : NULL;
}

void tl_put(Lowering *self, ObjectList *dict, Object key, Object value) {
    int32_t index = find_key(self, dict->items, dict->count, key);
    if (index < dict->count) {
        dict->items[index + 1] = value;
    } else {
        tl_append(self, dict, key);
        tl_append(self, dict, value);
    }
}

bool tl_is_true(Lowering *self, Object value) {
    switch (value.kind) {
    case OBJECT_NONE:
        return false;
    case OBJECT_BOOL:
    case OBJECT_INTEGER:
    case OBJECT_REAL:
        return tl_as_real(value) != 0;
    case OBJECT_STRING:
        return value.text[0] != '\0';
    case OBJECT_TUPLE:
    case OBJECT_DICT:
        return value.count > 0;
    case OBJECT_TYPE:
    case OBJECT_FUNCTION:
    case OBJECT_LAMBDA:
    case OBJECT_BUILTIN:
        return true;
    default:
        tl_refuse(self, "expected a constant condition, and got %s", tl_describe(self, value));
    }
}
