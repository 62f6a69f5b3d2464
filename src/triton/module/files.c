// Finds and reads a module's files.
#include "triton/module/files.h"

#include <limits.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text_file.h"
#include "triton/syntax/parse.h"

static bool has_root(const char *name, const char *root) {
    return excerpt_equals(excerpt_until(excerpt_of(name), "."), excerpt_of(root));
}

bool module_is_built_in(const char *name) {
    return has_root(name, "triton") || has_root(name, "ingot") || has_root(name, "math") ||
           has_root(name, "itertools");
}

// That of the root folder, and of what lies in it, is "".
static const char *parent_of(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return arena_copy(arena, path, slash != NULL ? slash - path : 0);
}

bool module_exists(TritonModule *module, const char *stem) {
    return folder_exists(stem) || file_exists(arena_format(&module->arena, "%s.py", stem));
}

static const char *locate_in(TritonModule *module, const char *folder, const char *name) {
    char *stem = arena_format(&module->arena, "%s%s%s", folder, *name != '\0' ? "/" : "", name);
    for (char *dot = stem + strlen(folder); (dot = strchr(dot, '.')) != NULL;) {
        *dot = '/';
    }
    return module_exists(module, stem) ? stem : NULL;
}

const char *module_locate(const ModuleFile *importer, const char *name) {
    TritonModule *module = importer->module;
    Arena *arena = &module->arena;
    const char *folder = importer->folder;
    if (name[0] == '.') {
        for (name++; *name == '.'; name++) {
            folder = parent_of(arena, folder);
        }
        return locate_in(module, folder, name);
    }
    if (module_is_built_in(name)) {
        return NULL;
    }
    // Beside the file that was opened, as for a script; or else in a package around the importer.
    const char *stem = locate_in(module, module->files.items[0]->folder, name);
    for (; stem == NULL && strchr(folder, '/') != NULL; folder = parent_of(arena, folder)) {
        if (has_root(name, strrchr(folder, '/') + 1)) {
            stem = locate_in(module, parent_of(arena, folder), name);
        }
    }
    return stem;
}

// A file is known before its bindings are, so an import that leads back to it finds a part of them.
static ModuleFile *read_file(TritonModule *module, const char *path, Error *error) {
    char resolved[PATH_MAX];
    const char *absolute = realpath(path, resolved) != NULL ? resolved : path;
    int64_t number = map_get_string(&module->file_numbers, absolute, -1);
    if (number >= 0) {
        return module->files.items[number];
    }
    if (module->files.count == MODULE_MAX_FILES) {
        error_record(error, ERROR_INPUT, "%s: imports need more than the limit of %d files", path,
                     MODULE_MAX_FILES);
        return NULL;
    }
    Buffer text = {0};
    const AstNode *block = NULL;
    if (text_file_read(path, PYTHON_MAX_MEBIBYTES, &text, error)) {
        PythonSource source = {path, excerpt_of_buffer(&text), 1};
        block = python_parse(&source, &module->arena, error);
        module->digest += hash_bytes(text.bytes, text.size, 0);
    }
    buffer_free(&text);
    if (block == NULL) {
        return NULL;
    }
    ModuleFile *file = ARENA_NEW(&module->arena, ModuleFile);
    *file = (ModuleFile){module, parent_of(&module->arena, absolute), .now = MODULE_END};
    map_put_string(&module->file_numbers, absolute, module->files.count);
    array_push(&module->files, file);
    if (!module_collect_bindings(file, block, error)) {
        map_put_string(&module->file_numbers, absolute, -1);
        return NULL;
    }
    return file;
}

ModuleFile *module_load(TritonModule *module, const char *stem, Error *error) {
    const char *path = arena_format(&module->arena, "%s/__init__.py", stem);
    path = file_exists(path) ? path : arena_format(&module->arena, "%s.py", stem);
    return file_exists(path) ? read_file(module, path, error) : NULL;
}

TritonModule *triton_module_open(const char *path, Error *error) {
    TritonModule *module = NEW(TritonModule);
    module->path = arena_string(&module->arena, path);
    if (read_file(module, path, error) == NULL) {
        triton_module_free(module);
        return NULL;
    }
    return module;
}

uint64_t triton_module_digest(const TritonModule *module) {
    return module->digest;
}

void triton_module_free(TritonModule *module) {
    if (module == NULL) {
        return;
    }
    for (int64_t i = 0; i < module->definitions.count; i++) {
        triton_function_free(module->definitions.items[i].function);
    }
    for (int64_t i = 0; i < module->files.count; i++) {
        array_free(&module->files.items[i]->bindings);
        map_free(&module->files.items[i]->latest);
    }
    array_free(&module->definitions);
    array_free(&module->files);
    map_free(&module->file_numbers);
    arena_free(&module->arena);
    free(module);
}
