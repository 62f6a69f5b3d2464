// `for` and `while`.
//
// Which values a run-time loop carries shows only when its body has been evaluated. So it is first
// evaluated as if none changed, and then discarded and evaluated again with variables for those
// that did, until no more do.

#include "triton/evaluate/carry.h"
#include "triton/evaluate/evaluate.h"
#include "triton/language/tensor.h"

// `for counter in range(first, end, stride)`; the user's value is `start + counter * step` if the
// loop counts its trips.
typedef struct {
    Type type; // of the user's value
    Object start;
    Object step;
    bool counts_trips;
    TileValue first;
    TileValue end;
    int64_t stride;
} Counting;

typedef struct {
    const AstNode *node;
    const Counting *counting; // NULL for a `while`
    int32_t region;
    Scope slots;
    bool never_ends;
} Loop;

static const Object COUNTER_OUTSIDE = {OBJECT_UNBOUND, .text = "is a run-time loop's counter"};
static const Object ONLY_INSIDE = {OBJECT_UNBOUND, .text = "is first assigned in a run-time loop"};

static TileValue uniform(Lowering *self, TileValue value) {
    if (!tile_is_scalar(self->tile, value)) {
        tl_refuse(self, "a loop cannot depend on the elements that its function is applied to");
    }
    return value;
}

static void open_for(Lowering *self, const Loop *loop) {
    const Counting *counting = loop->counting;
    Object counter = counting->start;
    counter.tile = tile_for(self->tile, counting->first, counting->end, counting->stride);
    if (counting->counts_trips) {
        Object distance = tl_binary(self, AST_MULTIPLY, counter, counting->step);
        counter = tl_binary(self, AST_ADD, counting->start, distance);
    }
    self->frame->scope = tl_read_slots(self, &loop->slots);
    tl_assign(self, loop->node->children[0], tl_cast(self, counter, counting->type));
}

// Returns whether the body may run.
static bool open_while(Lowering *self, Loop *loop) {
    tile_loop(self->tile);
    self->frame->scope = tl_read_slots(self, &loop->slots);
    Object test = tl_evaluate(self, loop->node->children[0]);
    bool is_constant = test.kind != OBJECT_TENSOR;
    loop->never_ends = is_constant && tl_is_true(self, test);
    test = is_constant ? tl_to_tensor(self, tl_bool(loop->never_ends)) : test;
    TileValue goes_on = tile_both(self->tile, self->predicate, tl_condition(self, test));
    tile_break(self->tile, tl_not(self, uniform(self, goes_on)));
    return !is_constant || loop->never_ends;
}

// Returns whether the slots could already hold all that the body left.
static bool widen_slots(Lowering *self, Loop *loop, const Scope *scope) {
    bool were_wide = true;
    for (int32_t index = 0; index < loop->slots.count; index++) {
        Binding *slot = &loop->slots.items[index];
        Object now = scope->items[index].value;
        if (slot->value.kind == OBJECT_UNBOUND || tl_identical(self, slot->value, now)) {
            continue;
        }
        Carrier carrier = {loop->region, tl_format(self, "in this loop, `%s`", slot->name)};
        Object widened =
            now.kind == OBJECT_UNBOUND ? now : tl_widen_slot(self, carrier, slot->value, now);
        were_wide &= tl_identical(self, slot->value, widened);
        slot->value = widened;
    }
    return were_wide;
}

// Returns whether the attempt stands.
static bool attempt(Lowering *self, Loop *loop) {
    int64_t sites = self->kernel->sites.count;
    int64_t printed = self->kernel->printed.size;
    if (loop->counting != NULL) {
        open_for(self, loop);
        tl_execute(self, loop->node->children[2], 0);
    } else if (open_while(self, loop)) {
        tl_execute(self, loop->node->children[1], 0);
    }
    const Scope *scope = &self->frame->scope;
    bool stands = widen_slots(self, loop, scope);
    for (int32_t index = 0; stands && index < loop->slots.count; index++) {
        tl_write_slot(self, loop->slots.items[index].value, scope->items[index].value);
    }
    tile_end(self->tile);
    if (!stands) {
        self->tile->regions.items[loop->region].instructions.count--;
        self->kernel->sites.count = sites;
        buffer_truncate(&self->kernel->printed, printed);
    }
    return stands;
}

static void execute_loop(Lowering *self, const AstNode *node, const Counting *counting) {
    Frame *frame = self->frame;
    Loop loop = {node, counting, self->tile->open_region, frame->scope};
    frame->loops++;
    for (bool stands = false; !stands;) {
        stands = attempt(self, &loop);
    }
    frame->loops--;
    if (loop.never_ends) {
        tl_refuse(self, "this loop never ends");
    }
    Scope inside = frame->scope;
    frame->scope = tl_read_slots(self, &loop.slots);
    for (int32_t index = loop.slots.count; index < inside.count; index++) {
        tl_bind(self, &frame->scope, inside.items[index].name, ONLY_INSIDE);
    }
}

// --- Ranges ---

static Object choose(Lowering *self, Object condition, Object a, Object b) {
    return condition.kind == OBJECT_TENSOR ? tl_where(self, condition, a, b)
                                           : (condition.integer ? a : b);
}

// As in Python, but a step of zero makes no trips.
static TileValue count_trips(Lowering *self, Object start, Object end, Object step) {
    int64_t known;
    Object rises = tl_known_integer(self, step, &known)
                       ? tl_bool(known > 0)
                       : tl_binary(self, AST_GREATER, step, tl_integer(0));
    Object low = choose(self, rises, start, end);
    Object high = choose(self, rises, end, start);
    Object length = choose(self, rises, step, tl_unary(self, AST_MINUS, step));
    Type wide = {start.type.scalar == TRITON_I64 ? TRITON_U64 : TRITON_U32};
    Object distance = tl_cast(self, tl_binary(self, AST_SUBTRACT, high, low), wide);
    distance = tl_binary(self, AST_SUBTRACT, distance, tl_integer(1));
    Object trips = tl_binary(self, AST_FLOOR_DIVIDE, distance, tl_cast(self, length, wide));
    trips = tl_binary(self, AST_ADD, trips, tl_integer(1));
    Object runs = tl_binary(self, AST_AND, tl_binary(self, AST_LESS, low, high),
                            tl_binary(self, AST_NOT_EQUAL, step, tl_integer(0)));
    return tl_where(self, runs, trips, tl_integer(0)).tile;
}

static Counting plan_counting(Lowering *self, Object range) {
    Object bounds[3];
    TritonType type = TRITON_I1;
    for (int index = 0; index < 3; index++) {
        bounds[index] = tl_to_tensor(self, range.items[index]);
        if (!tl_is_integral(bounds[index].type) || tile_shape_size(bounds[index].shape.tile) > 1) {
            tl_refuse(self, "a range takes scalar integers, not %s",
                      tl_describe(self, range.items[index]));
        }
        bounds[index].shape = SCALAR_SHAPE;
        type = tl_promote_integers(type, bounds[index].type.scalar);
    }
    // As in Triton, the bounds are compared as signed numbers whatever their type.
    Type held = {triton_type_info(type)->bits == 64 ? TRITON_I64 : TRITON_I32};
    for (int index = 0; index < 3; index++) {
        bounds[index] = tl_cast(self, bounds[index], held);
        uniform(self, bounds[index].tile);
    }
    Counting counting = {
        {type}, bounds[0], bounds[2], .first = bounds[0].tile, .end = bounds[1].tile};
    if (!tl_known_integer(self, bounds[2], &counting.stride) || counting.stride <= 0) {
        counting.counts_trips = true;
        counting.first = tl_constant(self, tl_integer(0), held.scalar).tile;
        counting.end = count_trips(self, bounds[0], bounds[1], bounds[2]);
        counting.stride = 1;
    }
    return counting;
}

// --- The statements ---

static void check_no_else(Lowering *self, const AstNode *block) {
    if (block->count > 0) {
        self->place = block->children[0]->place;
        tl_refuse(self, "a loop's `else` is not supported");
    }
}

static Flow unroll(Lowering *self, const AstNode *node, Object iterable) {
    Object items = tl_iterate(self, iterable);
    if (items.count > TL_MAX_UNROLLING) {
        tl_refuse(self, "this loop would be unrolled %d times, and the most is %d", items.count,
                  TL_MAX_UNROLLING);
    }
    Flow flow = FLOW_ON;
    for (int32_t index = 0; index < items.count && flow == FLOW_ON; index++) {
        tl_assign(self, node->children[0], items.items[index]);
        flow = tl_execute(self, node->children[2], 0);
    }
    return flow;
}

Flow tl_execute_for(Lowering *self, const AstNode *node) {
    check_no_else(self, node->children[3]);
    Object iterable = tl_evaluate(self, node->children[1]);
    if (self->frame->is_python || iterable.kind != OBJECT_RANGE || iterable.items[3].integer) {
        return unroll(self, node, iterable);
    }
    Counting counting = plan_counting(self, iterable);
    tl_assign(self, node->children[0], COUNTER_OUTSIDE);
    execute_loop(self, node, &counting);
    return FLOW_ON;
}

Flow tl_execute_while(Lowering *self, const AstNode *node) {
    check_no_else(self, node->children[2]);
    if (!self->frame->is_python) {
        execute_loop(self, node, NULL);
        return FLOW_ON;
    }
    Flow flow = FLOW_ON;
    while (flow == FLOW_ON && tl_is_true(self, tl_evaluate(self, node->children[0]))) {
        flow = tl_execute(self, node->children[1], 0);
    }
    return flow;
}
