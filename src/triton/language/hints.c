// Promises to the compiler, assertions, and the barrier.

#include "triton/language/access.h"

static Object hint(Lowering *self, const Call *call) {
    Object input = call->arguments[0];
    Integer amounts[TILE_RANK];
    int count = tl_integers_argument(self, call, 1, amounts);
    if (tl_is_number(input)) {
        return input;
    }
    input = tl_tensor_argument(self, call, 0);
    if (count != (input.shape.rank > 0 ? input.shape.rank : 1)) {
        tl_refuse_argument(self, call, 1, "one integer for each axis");
    }
    TileHint kind = (TileHint)call->builtin->variant;
    // Addresses go up by more than one. The checking mode believes nothing.
    bool is_of_use = !self->checks_bounds && !self->is_elementwise &&
                     !tl_is(input.type, TRITON_I1) && !tl_is_float(input.type) &&
                     (kind != HINT_CONSECUTIVE || input.type.indirection == 0);
    for (int index = 0; index < count && is_of_use; index++) {
        int axis = TILE_RANK - count + index;
        bool is_constant = tile_at(self->tile, input.tile)->code == TILE_CONSTANT;
        if (amounts[index] > 1 && amounts[index] <= INT32_MAX && !is_constant) {
            input.tile = tile_hint(self->tile, input.tile, kind, axis, (int64_t)amounts[index]);
        }
    }
    return input;
}

static Object assume(Lowering *self, const Call *call) {
    tl_tensor_argument(self, call, 0);
    return NONE_OBJECT;
}

static Object loop_condition(Lowering *self, const Call *call) {
    return tl_tensor_argument(self, call, 0);
}

static Object barrier(Lowering *self, const Call *call) {
    (void)call;
    tile_barrier(self->tile);
    return NONE_OBJECT;
}

static const char *text_argument(Lowering *self, const Call *call, int index, const char *missing) {
    return tl_has_argument(call, index) ? tl_text(self, call->arguments[index]) : missing;
}

static Object assert_statically(Lowering *self, const Call *call) {
    if (!tl_is_whole(call->arguments[0])) {
        tl_refuse_argument(self, call, 0, "a constant bool");
    }
    if (call->arguments[0].integer == 0) {
        const char *message = text_argument(self, call, 1, "");
        tl_refuse(self, "tl.static_assert fails%s%s", message[0] != '\0' ? ": " : "", message);
    }
    return NONE_OBJECT;
}

static Object assert_on_device(Lowering *self, const Call *call) {
    Object test = call->arguments[0];
    if (tl_has_argument(call, 2)) {
        test = tl_where(self, tl_mask_argument(self, call, 2), test, tl_bool(true));
    }
    tl_check_assertion(self, test, text_argument(self, call, 1, ""));
    return NONE_OBJECT;
}

static Object print_statically(Lowering *self, const Call *call) {
    Object values = call->arguments[0];
    const char *line = "";
    for (int32_t index = 0; index < values.count; index++) {
        const char *separator = index > 0 ? text_argument(self, call, 1, " ") : "";
        line = tl_format(self, "%s%s%s", line, separator, tl_text(self, values.items[index]));
    }
    line = tl_format(self, "%s%s", line, text_argument(self, call, 2, "\n"));
    buffer_append_string(&self->kernel->printed, line);
    return NONE_OBJECT;
}

const Builtin TL_HINTS[] = {
    {"tl.multiple_of", "input values", hint, HINT_MULTIPLE},
    {"tl.max_contiguous", "input values", hint, HINT_CONSECUTIVE},
    {"tl.max_constancy", "input values", hint, HINT_CONSTANT},
    {"tl.assume", "cond", assume},
    {"tl.condition", "arg1 disable_licm?", loop_condition},
    {"tl.debug_barrier", "", barrier},
    {"tl.static_assert", "cond msg?", assert_statically},
    {"tl.device_assert", "cond msg? mask?", assert_on_device},
    {"tl.static_print", "*values sep? end? flush?", print_statically},
    {0},
};
