// sandbox=bubblewrap: what a program sees of the machine, and who it runs as.
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/prefix.h"
#include "base/process.h"
#include "sandbox/caps.h"
#include "sandbox/local.h"
#include "sandbox/python.h"
#include "sandbox/syscalls.h"

#define OTHER_PLACES "or set sandbox to a URL (see docs/sandbox.md)"

// No account or container manager is given the ids from here on.
enum {
    FIRST_SPARE_USER = 0x70000000
};

typedef struct {
    Arena arena;
    Words words;  // those that every run shares
    Words hidden; // the user's folders within the system's
    Buffer filter;
    Python python;
    int64_t memory;
    bool is_root;
} Bubblewrap;

// The kernel's own root, who owns /proc's files, and not that of a rootless container.
static bool is_real_root(void) {
    struct stat file;
    return geteuid() == 0 && (stat("/proc/version", &file) != 0 || file.st_uid == 0);
}

static bool is_in_system(const char *path) {
    return has_prefix(path, "/usr/") || has_prefix(path, "/bin/") ||
           has_prefix(path, "//"); // under the prefix "/"
}

static bool is_seen(const Bubblewrap *box, const char *path) {
    for (int64_t index = 0; index < box->hidden.count; index++) {
        size_t size = strlen(box->hidden.items[index]);
        if (strncmp(path, box->hidden.items[index], size) == 0 &&
            (path[size] == '/' || path[size] == '\0')) {
            return false;
        }
    }
    return is_in_system(path);
}

static void add_namespaces(Bubblewrap *box) {
    WORDS_ADD(&box->words, "bwrap", "--unshare-pid", "--unshare-net", "--unshare-ipc",
              "--unshare-uts", "--unshare-cgroup-try", "--hostname", "sandbox", "--as-pid-1",
              "--new-session", "--cap-drop", "ALL");
    if (box->is_root) {
        // For the keeper alone, which gives them up for each program: see become_spare_user().
        WORDS_ADD(&box->words, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add",
                  "CAP_SETPCAP");
    } else {
        WORDS_ADD(&box->words, "--unshare-user");
    }
}

// bwrap would make the missing folders on the way for their owner alone.
static void add_parents(Bubblewrap *box, const char *path) {
    int64_t size = strrchr(path, '/') - path;
    if (size > 0) {
        WORDS_ADD(&box->words, "--dir", arena_copy(&box->arena, path, size));
    }
}

static void expose(Bubblewrap *box, const char *path) {
    if (path_is_taken(path)) {
        add_parents(box, path);
        WORDS_ADD(&box->words, "--ro-bind", path, path);
    }
}

// Whether programs need it, even if it is also the user's folder.
static bool is_essential(const char *folder) {
    static const char *const PATTERNS[] = {
        "/usr/bin",     "/usr/lib",           "/usr/lib64",     "/usr/libexec",
        "/usr/include", "/usr/lib/*-linux-*", "/usr/lib*/gcc*", "/usr/lib*/python3*"};
    for (int64_t index = 0; index < COUNT_OF(PATTERNS); index++) {
        if (fnmatch(PATTERNS[index], folder, FNM_PATHNAME) == 0) {
            return true;
        }
    }
    return false;
}

static void hide_if_seen(Bubblewrap *box, const char *folder) {
    if (is_seen(box, folder) && !is_essential(folder)) {
        WORDS_ADD(&box->words, "--tmpfs", folder);
        array_push(&box->hidden, folder);
    }
}

static const char *real_path(Arena *arena, const char *path) {
    char real[PATH_MAX];
    return realpath(path, real) != NULL ? arena_string(arena, real) : "";
}

// Containers often keep them in a folder such as /usr/src/app. One may be within the other.
static void hide_users_folders(Bubblewrap *box) {
    const char *work = real_path(&box->arena, ".");
    const char *home = real_path(&box->arena, environment_or("HOME", "/"));
    bool is_work_outer = strlen(work) < strlen(home);
    hide_if_seen(box, is_work_outer ? work : home);
    hide_if_seen(box, is_work_outer ? home : work);
}

static void add_system(Bubblewrap *box) {
    static const char *const PATHS[] = {
        "/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives"};
    for (int64_t index = 0; index < COUNT_OF(PATHS); index++) {
        char target[PATH_MAX];
        ssize_t size = readlink(PATHS[index], target, sizeof target);
        if (size > 0) {
            WORDS_ADD(&box->words, "--symlink", arena_copy(&box->arena, target, size),
                      PATHS[index]);
        } else {
            expose(box, PATHS[index]);
        }
    }
}

// bwrap's --dev would add terminals, and a writable folder with no cap.
static void add_devices(Bubblewrap *box) {
    static const char *const DEVICES[] = {"/dev/null", "/dev/zero", "/dev/urandom"};
    static const char *const LINKS[][2] = {
        {"/proc/self/fd", "/dev/fd"}, {"fd/0", "/dev/stdin"},     {"fd/1", "/dev/stdout"},
        {"fd/2", "/dev/stderr"},      {"urandom", "/dev/random"}, {SCRATCH_FOLDER, "/dev/shm"}};
    WORDS_ADD(&box->words, "--proc", "/proc", "--dir", "/dev");
    for (int64_t index = 0; index < COUNT_OF(DEVICES); index++) {
        WORDS_ADD(&box->words, "--dev-bind", DEVICES[index], DEVICES[index]);
    }
    for (int64_t index = 0; index < COUNT_OF(LINKS); index++) {
        WORDS_ADD(&box->words, "--symlink", LINKS[index][0], LINKS[index][1]);
    }
}

static bool add_scratch(Bubblewrap *box, Error *error) {
    Buffer help = {0};
    bool is_installed = process_run("bwrap --help", &help, &(Error){0}) >= 0;
    if (strstr(buffer_string(&help), "--size") != NULL) { // since version 0.7
        WORDS_ADD(&box->words, "--size", arena_format(&box->arena, "%d", MAX_SCRATCH_BYTES));
    }
    WORDS_ADD(&box->words, "--perms", "01777", "--tmpfs", SCRATCH_FOLDER, "--chdir",
              SCRATCH_FOLDER);
    buffer_free(&help);
    return is_installed ||
           error_set(error, ERROR_INPUT,
                     "there is no bwrap on the PATH: apt install bubblewrap, " OTHER_PLACES);
}

// The keeper looks for it on the sandbox's PATH, which is not ours.
static bool check_setpriv(const Bubblewrap *box, Error *error) {
    return !box->is_root || access("/usr/bin/setpriv", X_OK) == 0 ||
           access("/bin/setpriv", X_OK) == 0 || access("/usr/local/bin/setpriv", X_OK) == 0 ||
           error_set(error, ERROR_INPUT,
                     "root needs setpriv: apt install util-linux, " OTHER_PLACES);
}

static void expose_unless_seen(Bubblewrap *box, const char *path) {
    if (!is_seen(box, path)) {
        expose(box, path);
    }
}

// Not the whole of a prefix, which may be a project's folder, or ~/.local.
static void add_python(Bubblewrap *box) {
    static const char *const PARTS[] = {"lib", "lib64", "pyvenv.cfg"};
    const Python *python = &box->python;
    for (int index = 0; index < PYTHON_PREFIX_COUNT; index++) {
        const char *prefix = python->prefixes[index];
        bool is_new = index == 0 || strcmp(prefix, python->prefixes[index - 1]) != 0;
        for (int64_t part = 0; is_new && part < COUNT_OF(PARTS); part++) {
            expose_unless_seen(box, arena_format(&box->arena, "%s/%s", prefix, PARTS[part]));
        }
    }
    expose_unless_seen(box, python->file);
    if (!is_seen(box, python->program) && strcmp(python->program, python->file) != 0) {
        add_parents(box, python->program);
        WORDS_ADD(&box->words, "--symlink", python->file, python->program);
    }
}

static void close_bubblewrap(void *state) {
    Bubblewrap *box = state;
    array_free(&box->words);
    array_free(&box->hidden);
    buffer_free(&box->filter);
    arena_free(&box->arena);
    free(box);
}

static void *open_bubblewrap(const SandboxOptions *options, Error *error) {
    Bubblewrap *box = NEW(Bubblewrap);
    box->memory = options->memory;
    box->is_root = is_real_root();
    add_namespaces(box);
    add_system(box);
    hide_users_folders(box);
    add_devices(box);
    if (!add_scratch(box, error) || !check_setpriv(box, error) ||
        !syscalls_compile_filter(&box->filter, error) ||
        !python_locate(&box->arena, options->python, &box->python, error)) {
        close_bubblewrap(box);
        return NULL;
    }
    add_python(box);
    for (int64_t index = 0; index < box->hidden.count; index++) {
        WORDS_ADD(&box->words, "--remount-ro", box->hidden.items[index]);
    }
    return box;
}

// RLIMIT_NPROC does not bind root, and counts all of a user's processes. So each of root's runs is
// a user of its own, numbered after the thread that waits for it.
static const char *become_spare_user(Arena *arena) {
    int user = FIRST_SPARE_USER + gettid();
    return arena_format(arena,
                        "setpriv --reuid=%d --regid=%d --clear-groups --inh-caps=-all "
                        "--bounding-set=-all",
                        user, user);
}

static bool run_in_bubblewrap(const void *state, const Submission *submission, RunResult *result,
                              Error *error) {
    const Bubblewrap *box = state;
    Arena arena = {0};
    Launch launch = {
        .as_user = box->is_root ? become_spare_user(&arena) : "",
        .python = box->python.program,
        .source = arena_format(&arena, "/code/%s", source_name(submission->language)),
        .folder = "/",
        .scratch = SCRATCH_FOLDER,
        .filter = &box->filter,
        .memory = box->memory,
    };
    words_append(&launch.wrapper, box->words.items, box->words.count);
    WORDS_ADD(&launch.wrapper, "--dir", "/code", "--file",
              arena_format(&arena, "%d", DESCRIPTOR_CODE), launch.source, "--remount-ro", "/",
              "--seccomp", arena_format(&arena, "%d", DESCRIPTOR_FILTER));
    bool has_run = local_run(&launch, submission, result, error);
    array_free(&launch.wrapper);
    arena_free(&arena);
    return has_run;
}

const Place PLACE_BUBBLEWRAP = {
    open_bubblewrap, close_bubblewrap, run_in_bubblewrap,
    "allow it namespaces, which Ubuntu 24.04's AppArmor forbids until bwrap has a profile, and "
    "Docker's default options forbid too; " OTHER_PLACES};
