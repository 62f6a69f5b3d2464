// `if`, conditional expressions and `return`.

#include "triton/evaluate/carry.h"
#include "triton/evaluate/evaluate.h"
#include "triton/language/tensor.h"

TileValue tl_condition(Lowering *self, Object test) {
    if (tile_shape_size(test.shape.tile) > 1) {
        tl_refuse(self, "a condition must be a scalar, not %s: tl.where chooses by elements",
                  tl_describe(self, test));
    }
    return tl_cast(self, test, (Type){TRITON_I1}).tile;
}

// Returns what close_arm() takes.
static TileValue open_arm(Lowering *self, TileValue condition) {
    TileValue outer = self->predicate;
    if (self->is_elementwise) {
        self->predicate = tile_both(self->tile, outer, condition);
    } else {
        tile_if(self->tile, condition);
    }
    self->frame->branches++;
    return outer;
}

static void close_arm(Lowering *self, TileValue outer) {
    if (!self->is_elementwise) {
        tile_end(self->tile);
    }
    self->predicate = outer;
    self->frame->branches--;
}

// --- Statements ---

// What the arms of an `if` leave behind.
typedef struct {
    int32_t region;
    Scope before;
    Scope slots;
    int32_t arms; // so far, that have not returned
    bool may_have_returned;
} Join;

static const Object ONE_SIDED = {OBJECT_UNBOUND,
                                 .text = "is assigned on only one side of a run-time `if`"};

static bool is_bound(const Binding *binding) {
    return binding != NULL && binding->value.kind != OBJECT_UNBOUND;
}

static void join_name(Lowering *self, Join *join, Binding now, const Binding *before) {
    if (before != NULL && tl_identical(self, before->value, now.value)) {
        return;
    }
    Carrier carrier = {join->region, tl_format(self, "`%s`", now.name)};
    const Binding *known = tl_find(self, &join->slots, now.name);
    Object slot = ONE_SIDED;
    if (!is_bound(&now)) {
        slot = now.value;
    } else if (is_bound(known)) {
        slot = tl_widen_slot(self, carrier, known->value, now.value);
    } else if (join->arms == 0) {
        slot = tl_make_slot(self, carrier, now.value);
    }
    tl_write_slot(self, slot, now.value);
    tl_bind(self, &join->slots, now.name, slot);
}

static void join_scope(Lowering *self, Join *join, const Scope *scope) {
    for (int32_t index = 0; index < scope->count; index++) {
        const Binding *before = index < join->before.count ? &join->before.items[index] : NULL;
        join_name(self, join, scope->items[index], before);
    }
    for (int32_t index = 0; index < join->slots.count; index++) {
        Binding *slot = &join->slots.items[index];
        bool is_old = index < join->before.count && is_bound(&join->before.items[index]);
        if (!is_old && is_bound(slot) && !is_bound(tl_find(self, scope, slot->name))) {
            slot->value = ONE_SIDED;
        }
    }
    join->arms++;
}

static Join begin_join(Lowering *self) {
    Scope before = self->frame->scope;
    return (Join){self->tile->open_region, before, tl_copy_scope(self, &before)};
}

static void execute_arm(Lowering *self, Join *join, TileValue condition, const AstNode *block,
                        int32_t first) {
    Frame *frame = self->frame;
    frame->scope = tl_copy_scope(self, &join->before);
    frame->may_have_returned = false;
    TileValue outer = open_arm(self, condition);
    if (tl_execute(self, block, first) == FLOW_ON) {
        join_scope(self, join, &frame->scope);
    }
    close_arm(self, outer);
    join->may_have_returned |= frame->may_have_returned;
}

static Flow end_join(Lowering *self, const Join *join) {
    self->frame->scope = tl_read_slots(self, &join->slots);
    self->frame->may_have_returned = join->may_have_returned;
    return join->arms > 0 ? FLOW_ON : FLOW_RETURNED;
}

Flow tl_execute_if(Lowering *self, const AstNode *node) {
    Object test = tl_evaluate(self, node->children[0]);
    if (test.kind != OBJECT_TENSOR) {
        return tl_execute(self, node->children[tl_is_true(self, test) ? 1 : 2], 0);
    }
    TileValue condition = tl_condition(self, test);
    Join join = begin_join(self);
    execute_arm(self, &join, condition, node->children[1], 0);
    execute_arm(self, &join, tl_not(self, condition), node->children[2], 0);
    return end_join(self, &join);
}

Flow tl_execute_guarded(Lowering *self, const AstNode *block, int32_t first) {
    TileValue has_returned = tl_read_slot(self, self->frame->has_returned).tile;
    Join join = begin_join(self);
    join.may_have_returned = true;
    execute_arm(self, &join, tl_not(self, has_returned), block, first);
    return end_join(self, &join);
}

// --- Values ---

static Object put_in_slot(Lowering *self, Carrier carrier, const Object *slot, Object value) {
    Object widened = slot != NULL ? tl_widen_slot(self, carrier, *slot, value)
                                  : tl_make_slot(self, carrier, value);
    tl_write_slot(self, widened, value);
    return widened;
}

Object tl_evaluate_conditional(Lowering *self, const AstNode *node) {
    Object test = tl_evaluate(self, node->children[0]);
    if (test.kind != OBJECT_TENSOR) {
        return tl_evaluate(self, node->children[tl_is_true(self, test) ? 1 : 2]);
    }
    TileValue condition = tl_condition(self, test);
    Carrier carrier = {self->tile->open_region, "the conditional's value"};
    Object slot = NONE_OBJECT;
    for (int arm = 0; arm < 2; arm++) {
        TileValue outer = open_arm(self, arm == 0 ? condition : tl_not(self, condition));
        Object value = tl_evaluate(self, node->children[1 + arm]);
        value = tl_is_number(value) ? tl_to_tensor(self, value) : value;
        slot = put_in_slot(self, carrier, arm == 0 ? NULL : &slot, value);
        close_arm(self, outer);
    }
    return tl_read_slot(self, slot);
}

void tl_return(Lowering *self, Object value) {
    Frame *frame = self->frame;
    if (frame->loops > 0) {
        tl_refuse(self, "`return` is not supported in a run-time loop");
    }
    if (frame->branches == 0) {
        frame->result = value;
    } else if (frame->caller == NULL) {
        tile_return(self->tile);
    } else {
        Carrier carrier = {frame->region, "the function's result"};
        frame->result =
            put_in_slot(self, carrier, frame->has_result ? &frame->result : NULL, value);
        frame->has_returned = frame->has_result ? frame->has_returned : tl_bool(false);
        frame->has_returned = put_in_slot(self, carrier, &frame->has_returned, tl_bool(true));
        frame->has_result = true;
        frame->may_have_returned = true;
    }
}
