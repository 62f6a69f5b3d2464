#include "triton/evaluate/lowering.h"

#include <stdio.h>

enum {
    COMPARISONS_PER_STEP = 64
};

bool tl_run(Lowering *self, TritonGlobals globals, LoweringJob *job, void *context) {
    self->lanes = TILE_SCALAR;
    self->frame = ARENA_NEW(self->arena, Frame);
    *self->frame = (Frame){.globals = globals, .is_python = true};
    if (setjmp(self->escape) != 0) {
        return false;
    }
    job(self, context);
    return true;
}

void tl_refuse(Lowering *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    place_record_list(self->error, self->place, format, arguments);
    va_end(arguments);
    for (const Frame *frame = self->frame; frame != NULL; frame = frame->caller) {
        if (frame->call.file != NULL) {
            place_add_note(self->error, frame->call, "in this call of %s", frame->name);
        }
    }
    longjmp(self->escape, 1);
}

void tl_spend(Lowering *self, int64_t steps) {
    self->steps += steps;
    if (self->steps > TL_MAX_STEPS) {
        tl_refuse(self, "evaluating this takes more than %d steps", TL_MAX_STEPS);
    }
    if (self->tile->instructions.count > TL_MAX_INSTRUCTIONS) {
        tl_refuse(self, "the kernel has more than %d instructions", TL_MAX_INSTRUCTIONS);
    }
}

void *tl_allocate(Lowering *self, int64_t count, size_t size) {
    self->bytes += count * (int64_t)size;
    if (self->bytes > (int64_t)TL_MAX_MEBIBYTES << 20) {
        tl_refuse(self, "evaluating this takes more than %d MiB", TL_MAX_MEBIBYTES);
    }
    return arena_allocate(self->arena, count, size);
}

const char *tl_format(Lowering *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = tl_allocate(self, 1, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

SourcePlace tl_enter(Lowering *self, const AstNode *node) {
    SourcePlace outer = self->place;
    self->place = node->place;
    if (++self->depth > TL_MAX_DEPTH) {
        tl_refuse(self, "with its calls, this is nested more than %d deep", TL_MAX_DEPTH);
    }
    tl_spend(self, 1);
    return outer;
}

void tl_leave(Lowering *self, SourcePlace outer) {
    self->depth--;
    self->place = outer;
}

Binding *tl_find(Lowering *self, const Scope *scope, const char *name) {
    tl_spend(self, (scope->count + 1) * ((int64_t)strlen(name) / 16 + 1) / COMPARISONS_PER_STEP);
    for (int32_t index = 0; index < scope->count; index++) {
        if (strcmp(scope->items[index].name, name) == 0) {
            return &scope->items[index];
        }
    }
    return NULL;
}

static Scope with_capacity(Lowering *self, const Scope *scope, int32_t capacity) {
    Scope copy = {tl_allocate(self, capacity, sizeof(Binding)), scope->count, capacity};
    for (int32_t index = 0; index < scope->count; index++) {
        copy.items[index] = scope->items[index];
    }
    return copy;
}

void tl_bind(Lowering *self, Scope *scope, const char *name, Object value) {
    Binding *binding = tl_find(self, scope, name);
    if (binding == NULL) {
        if (scope->count == scope->capacity) {
            *scope = with_capacity(self, scope, 2 * scope->count + 4);
        }
        binding = &scope->items[scope->count++];
    }
    *binding = (Binding){name, value};
}

Scope tl_copy_scope(Lowering *self, const Scope *scope) {
    return with_capacity(self, scope, scope->count + 4);
}
