#include "device/cpu/compiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/integer.h"
#include "base/memory.h"
#include "device/cpu/emit.h"
#include "device/kernel_cache.h"

// Symbols of the C and math libraries are found in this process, which spares the linker their
// reading.
static const char FLAGS[] = "-O2 -ffp-contract=off -fno-math-errno -fno-stack-protector "
                            "-fno-asynchronous-unwind-tables -Wno-psabi -pipe -fPIC";
static const char LINK_FLAGS[] = "-shared -nostdlib";

#define MOST_JOINED 16 // each one's entry in the cache holds the code of all

struct CpuCompiler {
    Arena arena;
    const char *program; // may be several words, as in "ccache gcc"
    const char *flags;
    KernelCache *cache;
    pthread_mutex_t mutex; // guards `libraries`
    ARRAY(void *) libraries;
};

static const char *target_flags(const char *program, Isa isa) {
#ifdef __x86_64__
    (void)program;
    if (isa >= ISA_AVX512) {
        return "-march=native -mprefer-vector-width=512";
    }
    return isa == ISA_AVX2 ? "-march=native -mno-avx512f" : "-march=native -mno-avx";
#else
    (void)isa;
    // A compiler may not know the processor that it runs on, and a cross compiler runs on another.
    bool names_target = strstr(program, " -mcpu=") != NULL || strstr(program, " -march=") != NULL;
    return names_target ? "" : "-mcpu=native";
#endif
}

// A file that lives in memory: it needs no folder that allows execution, and outlives no crash.
typedef struct {
    int descriptor;
    char path[64];
} MemoryFile;

static bool memory_file_open(MemoryFile *file, const char *bytes, int64_t size, Error *error) {
    file->descriptor = memfd_create("ingot-kernel", MFD_CLOEXEC);
    if (file->descriptor >= 0 && pwrite(file->descriptor, bytes, (size_t)size, 0) == size) {
        snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->descriptor);
        return true;
    }
    return error_set(error, ERROR_RUNTIME, "cannot hold a kernel in memory: %s", strerror(errno));
}

static void memory_file_close(MemoryFile *file) {
    if (file->descriptor >= 0) {
        close(file->descriptor);
    }
}

// Returns 0, or the reason why the program did not start.
static int spawn(char *const *words, const MemoryFile *input, const MemoryFile *log, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input->descriptor, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log->descriptor, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log->descriptor, STDERR_FILENO);
    // In a process group of its own, the compiler survives a Ctrl-C that we answer with a save.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int failure = posix_spawnp(child, words[0], &actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static bool run_to_end(char *const *words, const MemoryFile *input, const MemoryFile *log,
                       Buffer *printed, Error *error) {
    pid_t child = 0;
    int failure = spawn(words, input, log, &child);
    if (failure != 0) {
        return error_set(error, ERROR_RUNTIME, "%s: %s", words[0], strerror(failure));
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return file_read(log->path, printed, error) &&
           (status == 0 ||
            error_set(error, ERROR_RUNTIME, "%s failed: %s", words[0], buffer_string(printed)));
}

// Runs the compiler on `source`, with its usual flags, `more_flags` and "-o `output`".
static bool run_compiler(const CpuCompiler *compiler, const char *more_flags, const char *output,
                         const char *source, Buffer *printed, Error *error) {
    Arena arena = {0};
    ARRAY(char *) words = {0};
    char *line =
        arena_format(&arena, "%s %s %s -x c - -o", compiler->program, compiler->flags, more_flags);
    char *rest = NULL;
    for (char *word = strtok_r(line, " ", &rest); word != NULL; word = strtok_r(NULL, " ", &rest)) {
        array_push(&words, word);
    }
    array_push(&words, arena_string(&arena, output));
    array_push(&words, NULL);

    MemoryFile input = {.descriptor = -1};
    MemoryFile log = {.descriptor = -1};
    bool ok = memory_file_open(&input, source, (int64_t)strlen(source), error) &&
              memory_file_open(&log, "", 0, error) &&
              run_to_end(words.items, &input, &log, printed, error);
    memory_file_close(&input);
    memory_file_close(&log);
    array_free(&words);
    arena_free(&arena);
    return ok;
}

static bool compile(void *context, const char *source, Buffer *code, Error *error) {
    Arena arena = {0};
    const char *root = getenv("TMPDIR");
    root = root != NULL && folder_exists(root) ? root : "/tmp";
    char *folder = arena_format(&arena, "%s/ingot-XXXXXX", root);
    bool ok = mkdtemp(folder) != NULL ||
              error_set(error, ERROR_RUNTIME, "%s: cannot write: %s; set TMPDIR to another folder",
                        root, strerror(errno));
    if (ok) {
        const char *library = arena_format(&arena, "%s/kernel.so", folder);
        Buffer printed = {0};
        Error ignored = {0};
        ok = run_compiler(context, LINK_FLAGS, library, source, &printed, error) &&
             file_read(library, code, error);
        path_remove(folder, &ignored);
        buffer_free(&printed);
    }
    arena_free(&arena);
    return ok || error_prefix(error, "cannot compile a kernel");
}

CpuCompiler *cpu_compiler_open(Isa isa, const Reporter *reporter, Error *error) {
    CpuCompiler *compiler = NEW(CpuCompiler);
    pthread_mutex_init(&compiler->mutex, NULL);
    const char *named = getenv("CC");
    bool is_named = named != NULL && named[strspn(named, " ")] != '\0';
    compiler->program = arena_string(&compiler->arena, is_named ? named : "cc");
    compiler->flags = arena_format(&compiler->arena, "%s %s -DLANES=%d", FLAGS,
                                   target_flags(compiler->program, isa), isa_lanes(isa));

    // The predefined macros give the compiler's version, and what "native" means on this host.
    Buffer toolchain = {0};
    if (run_compiler(compiler, "-E -dM", "-", "", &toolchain, error)) {
        buffer_format(&toolchain, "%s %s %s", compiler->program, compiler->flags, LINK_FLAGS);
        compiler->cache = kernel_cache_open(buffer_string(&toolchain), compile, compiler, reporter);
    } else {
        error_add_context(error, "running on the CPU needs a C compiler; install one (`apt install "
                                 "gcc`), or name it in the variable CC");
        cpu_compiler_close(compiler);
        compiler = NULL;
    }
    buffer_free(&toolchain);
    return compiler;
}

void cpu_compiler_close(CpuCompiler *compiler) {
    if (compiler == NULL) {
        return;
    }
    for (int64_t index = 0; index < compiler->libraries.count; index++) {
        dlclose(compiler->libraries.items[index]);
    }
    array_free(&compiler->libraries);
    kernel_cache_close(compiler->cache);
    pthread_mutex_destroy(&compiler->mutex);
    arena_free(&compiler->arena);
    free(compiler);
}

// dlopen takes a path that it has seen for the library that it saw there, and descriptors are
// reused. So the code's hash is spelt into the path, in steps that lead nowhere.
static void *load_library(const Buffer *code, Error *error) {
    MemoryFile file;
    void *library = NULL;
    if (memory_file_open(&file, code->bytes, code->size, error)) {
        Buffer path = {0};
        uint64_t hash = hash_bytes(code->bytes, code->size, 0);
        for (int bit = 0; bit < 64; bit++) {
            buffer_append_string(&path, hash >> bit & 1 ? "/." : "/");
        }
        buffer_append_string(&path, file.path);
        library = dlopen(buffer_string(&path), RTLD_NOW | RTLD_LOCAL);
        if (library == NULL) {
            const char *reason = dlerror();
            const char *from_file = strstr(reason, file.path);
            error_record(error, ERROR_RUNTIME, "cannot load a kernel: %s",
                         from_file != NULL ? from_file : reason);
        }
        buffer_free(&path);
    }
    memory_file_close(&file);
    return library;
}

CpuKernel cpu_compiler_build(CpuCompiler *compiler, const char *source, Error *error) {
    Buffer code = {0};
    bool ok = kernel_cache_get(compiler->cache, source, &code, error);
    void *library = ok ? load_library(&code, error) : NULL;
    buffer_free(&code);
    if (library == NULL) {
        return NULL;
    }
    pthread_mutex_lock(&compiler->mutex);
    array_push(&compiler->libraries, library);
    pthread_mutex_unlock(&compiler->mutex);

    CpuKernel kernel = (CpuKernel)dlsym(library, cpu_entry_name(source).text);
    kernel = kernel != NULL ? kernel : (CpuKernel)dlsym(library, "tile_kernel");
    if (kernel == NULL) {
        error_record(error, ERROR_RUNTIME, "a kernel's source does not define tile_kernel");
    }
    return kernel;
}

typedef struct {
    KernelCache *cache;
    ARRAY(const char *) sources;
    int64_t runs;
} Missing;

static void compile_share(void *context, int64_t run, int thread) {
    (void)thread;
    const Missing *missing = context;
    int64_t first = missing->sources.count * run / missing->runs;
    int64_t end = missing->sources.count * (run + 1) / missing->runs;
    kernel_cache_fill(missing->cache, missing->sources.items + first, end - first, cpu_join);
}

void cpu_compiler_prepare(CpuCompiler *compiler, ThreadPool *threads, const char *const *sources,
                          int64_t count) {
    Missing missing = {compiler->cache};
    for (int64_t index = 0; index < count; index++) {
        if (!kernel_cache_has(compiler->cache, sources[index]) && cpu_can_join(sources[index])) {
            array_push(&missing.sources, sources[index]);
        }
    }
    int64_t runs =
        round_up(divide_up(missing.sources.count, MOST_JOINED), thread_pool_size(threads));
    missing.runs = min64(runs, missing.sources.count);
    thread_pool_run(threads, missing.runs, compile_share, &missing);
    array_free(&missing.sources);
}
