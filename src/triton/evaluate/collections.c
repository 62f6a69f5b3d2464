// Tuples and dicts: how they are written, and how they are indexed. Lists and sets are tuples.

#include "triton/evaluate/evaluate.h"
#include "triton/language/tensor.h"

void tl_evaluate_into(Lowering *self, const AstNode *node, ObjectList *list) {
    if (node->kind != AST_STARRED) {
        tl_append(self, list, tl_evaluate(self, node));
        return;
    }
    Object items = tl_iterate(self, tl_evaluate(self, node->children[0]));
    for (int32_t index = 0; index < items.count; index++) {
        tl_append(self, list, items.items[index]);
    }
}

void tl_evaluate_entries(Lowering *self, const AstNode *node, ObjectList *dict) {
    Object entries = tl_evaluate(self, node);
    if (entries.kind != OBJECT_DICT) {
        tl_refuse(self, "`**` takes a dict, and got %s", tl_describe(self, entries));
    }
    for (int32_t index = 0; index < entries.count; index += 2) {
        tl_put(self, dict, entries.items[index], entries.items[index + 1]);
    }
}

static void add_element(Lowering *self, const AstNode *node, ObjectList *list) {
    if (node->kind != AST_PAIR) {
        tl_evaluate_into(self, node, list);
    } else if (node->children[0] == NULL) {
        tl_evaluate_entries(self, node->children[1], list);
    } else {
        Object key = tl_evaluate(self, node->children[0]);
        tl_put(self, list, key, tl_evaluate(self, node->children[1]));
    }
}

static bool passes_conditions(Lowering *self, const AstNode *clause) {
    bool passes = true;
    for (int32_t index = 2; index < clause->count && passes; index++) {
        passes = tl_is_true(self, tl_evaluate(self, clause->children[index]));
    }
    return passes;
}

static void comprehend(Lowering *self, const AstNode *node, int32_t next, ObjectList *list) {
    if (next == node->count) {
        add_element(self, node->children[0], list);
        return;
    }
    const AstNode *clause = node->children[next];
    SourcePlace outer = tl_enter(self, clause);
    Object items = tl_iterate(self, tl_evaluate(self, clause->children[1]));
    for (int32_t index = 0; index < items.count; index++) {
        tl_assign(self, clause->children[0], items.items[index]);
        if (passes_conditions(self, clause)) {
            comprehend(self, node, next + 1, list);
        }
    }
    tl_leave(self, outer);
}

static ObjectList without_repeats(Lowering *self, ObjectList list) {
    ObjectList seen = {0};
    ObjectList firsts = {0};
    for (int32_t index = 0; index < list.count; index++) {
        tl_put(self, &seen, list.items[index], NONE_OBJECT);
        if (seen.count > 2 * firsts.count) {
            tl_append(self, &firsts, list.items[index]);
        }
    }
    return firsts;
}

Object tl_evaluate_collection(Lowering *self, const AstNode *node) {
    ObjectList list = {0};
    if (node->kind == AST_COMPREHENSION) {
        Scope outer = self->frame->scope;
        self->frame->scope = tl_copy_scope(self, &outer);
        comprehend(self, node, 1, &list);
        self->frame->scope = outer;
    } else {
        for (int32_t index = 0; index < node->count; index++) {
            add_element(self, node->children[index], &list);
        }
    }
    if (node->kind == AST_SET || node->op == AST_MAKES_SET) {
        list = without_repeats(self, list);
    }
    bool is_dict = node->kind == AST_DICT || node->op == AST_MAKES_DICT;
    return tl_collect(self, is_dict ? OBJECT_DICT : OBJECT_TUPLE, list.items, list.count);
}

static Integer index_of(Lowering *self, Object index) {
    if (!tl_is_whole(index)) {
        tl_refuse(self, "a tuple's index must be a constant integer, not %s",
                  tl_describe(self, index));
    }
    return index.integer;
}

// With a negative step, the bounds go from the last item down to -1.
static Integer slice_bound(Lowering *self, Object bound, int32_t count, bool is_backward,
                           bool is_end) {
    Integer least = is_backward ? -1 : 0;
    Integer most = least + count;
    if (bound.kind == OBJECT_NONE) {
        return is_backward == is_end ? least : most;
    }
    Integer index = index_of(self, bound);
    index += index < 0 ? count : 0;
    index = index < least ? least : index;
    return index > most ? most : index;
}

static Object slice_of(Lowering *self, Object tuple, Object slice) {
    Integer step = slice.items[2].kind == OBJECT_NONE ? 1 : index_of(self, slice.items[2]);
    if (step == 0) {
        tl_refuse(self, "a slice's step cannot be zero");
    }
    Integer index = slice_bound(self, slice.items[0], tuple.count, step < 0, false);
    Integer end = slice_bound(self, slice.items[1], tuple.count, step < 0, true);
    ObjectList list = {0};
    for (; step > 0 ? index < end : index > end; index += step) {
        tl_append(self, &list, tuple.items[index]);
    }
    return tl_collect(self, OBJECT_TUPLE, list.items, list.count);
}

static bool is_whole_slice(Object index) {
    return index.kind == OBJECT_SLICE && index.items[0].kind == OBJECT_NONE &&
           index.items[1].kind == OBJECT_NONE && index.items[2].kind == OBJECT_NONE;
}

static Object subscript_tensor(Lowering *self, Object tensor, Object index) {
    Object indices = index.kind == OBJECT_TUPLE ? index : tl_collect(self, OBJECT_TUPLE, &index, 1);
    for (int32_t axis = 0; axis < indices.count; axis++) {
        if (indices.items[axis].kind == OBJECT_NONE) {
            int last = tensor.shape.rank;
            tensor = tl_insert_axis(self, tensor, axis < last ? axis : last);
        } else if (!is_whole_slice(indices.items[axis])) {
            tl_refuse(self, "a tensor's index must be `:` or None, not %s",
                      tl_describe(self, indices.items[axis]));
        }
    }
    return tensor;
}

Object tl_subscript(Lowering *self, Object value, Object index) {
    if (value.kind == OBJECT_TENSOR) {
        return subscript_tensor(self, value, index);
    }
    if (value.kind == OBJECT_DICT) {
        const Object *found = tl_look_up(self, value, index);
        if (found == NULL) {
            tl_refuse(self, "the dict has no key `%s`", tl_text(self, index));
        }
        return *found;
    }
    Object tuple = tl_iterate(self, value);
    if (index.kind == OBJECT_SLICE) {
        return slice_of(self, tuple, index);
    }
    Integer place = index_of(self, index);
    if (place < -tuple.count || place >= tuple.count) {
        tl_refuse(self, "a tuple of %d has no item %s", tuple.count, tl_text(self, index));
    }
    return tuple.items[place < 0 ? place + tuple.count : place];
}
