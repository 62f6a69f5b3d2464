#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/disk.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/process.h"
#include "base/threads.h"
#include "comm/post.h"
#include "device/cpu/compiler.h"
#include "device/cpu/host.h"
#include "device/cpu/xsmm.h"
#include "doctor/checks.h"
#include "formats/http.h"
#include "sandbox/sandbox.h"
#include "serve/microhttpd.h"

#ifdef INGOT_HAVE_LIBXSMM
#include <libxsmm.h>
#endif

// Below these, not even a model of a few hundred million parameters can be trained and saved.
static const double LITTLE_MEMORY_GIB = 4;
static const double LITTLE_DISK_GIB = 10;

// The best instructions, or the portable ones if the variable that caps them is wrong.
static Isa usable_isa(void) {
    Isa isa = ISA_PORTABLE;
    isa_detect(&isa, &(Error){0});
    return isa;
}

void check_cpu(Examination *examination) {
    Isa isa = ISA_PORTABLE;
    Error error = {0};
    if (!isa_detect(&isa, &error)) {
        examination_fail(examination, error.message, "unset INGOT_CPU_ISA");
        return;
    }
    Buffer name = {0};
    host_append_processor_name(&name);
    Finding *finding = examination_add(examination, "%s, %d usable cores, %s instructions",
                                       buffer_string(&name), threads_available(), isa_name(isa));
    buffer_free(&name);
    const char *fix = environment_or("INGOT_CPU_ISA", NULL) != NULL
                          ? "unset INGOT_CPU_ISA, which caps the instructions"
                          : "use a GPU, or a processor with AVX-512 BF16 or AMX; a virtual machine "
                            "must pass the host's features on";
    if (isa == ISA_PORTABLE) {
        finding_advise(finding, FINDING_WARNING,
                       "without AVX2, training on the CPU takes the slowest path", fix);
    } else if (isa < ISA_AVX512_BF16) {
        finding_advise(finding, FINDING_NOTE,
                       "without bf16 instructions, products on the CPU run at fp32's speed", fix);
    }
}

// The first line that a command prints, or why it did not start.
typedef struct {
    int status; // as process_run() gives it
    const char *line;
} Answer;

static Answer ask(Arena *arena, const char *command) {
    Buffer printed = {0};
    Error error = {0};
    int status = process_run(command, &printed, &error);
    const char *text = status < 0 ? error.message : buffer_string(&printed);
    Answer answer = {status, arena_copy(arena, text, (int64_t)strcspn(text, "\n"))};
    if (answer.line[0] == '\0') {
        answer.line = process_describe_status(arena, status);
    }
    buffer_free(&printed);
    return answer;
}

void check_compiler(Examination *examination) {
    Arena arena = {0};
    const char *program = environment_or("CC", "");
    program = program[strspn(program, " ")] != '\0' ? program : "cc";
    Answer version = ask(&arena, arena_format(&arena, "%s --version", program));
    Error error = {0};
    cpu_compiler_close(cpu_compiler_open(usable_isa(), NULL, &error));
    if (error_failed(&error)) {
        examination_fail(examination,
                         version.status < 0
                             ? version.line
                             : arena_format(&arena, "%s fails with the kernels' flags", program),
                         "install GCC or Clang (apt install gcc), or name one in the variable CC");
    } else {
        examination_add(examination, "%s", version.line);
    }
    arena_free(&arena);
}

void check_memory(Examination *examination) {
    double available = gibibytes(host_available_bytes());
    Finding *finding = examination_add(examination, "%.1f GiB available, of %.1f GiB", available,
                                       gibibytes(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
    if (available < LITTLE_MEMORY_GIB) {
        finding_advise(finding, FINDING_WARNING,
                       "training on the CPU needs over 12 GiB for a billion parameters, so only "
                       "small models fit",
                       "end other programs, or raise the container's limit on memory");
    }
}

static Finding *add_room(Examination *examination, const char *folder, int64_t free_bytes) {
    if (free_bytes == INT64_MAX) {
        return examination_add(examination, "%s, whose file system does not say what is free",
                               folder);
    }
    return examination_add(examination, "%.1f GiB free for %s", gibibytes(free_bytes), folder);
}

// Judges the folder, or the nearest one above it that exists. NULL if it cannot be written.
static Finding *check_folder(Examination *examination, const char *folder, const char *fix,
                             double *free_gib) {
    Arena arena = {0};
    const char *existing = disk_nearest_existing(folder, &arena);
    Finding *finding = NULL;
    if (access(arena_format(&arena, "%s/.", existing), W_OK | X_OK) == 0) {
        int64_t free_bytes = disk_free_bytes(existing);
        *free_gib = gibibytes(free_bytes);
        finding = add_room(examination, folder, free_bytes);
    } else {
        examination_fail(examination,
                         arena_format(&arena, "%s: cannot write: %s", folder, strerror(errno)),
                         fix);
    }
    arena_free(&arena);
    return finding;
}

void check_disk(Examination *examination) {
    const char *fix = "give an output_dir on a disk that is writable and has room";
    double free_gib = 0;
    Finding *finding = check_folder(examination, examination->output_dir, fix, &free_gib);
    if (finding != NULL && free_gib < LITTLE_DISK_GIB) {
        finding_advise(finding, FINDING_WARNING,
                       "a checkpoint takes 12 GB for a billion parameters, so saving may fail",
                       fix);
    }
}

void check_cache(Examination *examination) {
    const char *fix = "set INGOT_CACHE to a folder that is writable";
    Arena arena = {0};
    const char *folder = cache_folder(&arena);
    if (folder == NULL) {
        examination_fail(examination, "none of INGOT_CACHE, XDG_CACHE_HOME and HOME is set", fix);
    } else {
        check_folder(examination, folder, fix, &(double){0});
    }
    arena_free(&arena);
}

void check_libxsmm(Examination *examination) {
#ifdef INGOT_HAVE_LIBXSMM
    Isa isa = usable_isa();
    if (isa != ISA_PORTABLE && xsmm_kernel(isa, false, false) == NULL) {
        examination_fail(examination, LIBXSMM_VERSION ", which cannot generate code here",
                         "let the program map memory as executable, which SELinux or systemd's "
                         "MemoryDenyWriteExecute may forbid");
    } else {
        examination_add(examination, "%s, built in", LIBXSMM_VERSION);
    }
#elif defined(__x86_64__)
    examination_fail(examination, "ingot was built without it",
                     "install it (apt install libxsmm-dev) and build again");
#else
    examination_add(examination, "not needed, as it is for x86-64");
#endif
}

void check_libcurl(Examination *examination) {
    HttpClient *client = http_client_create(1, &(Error){0});
    if (client == NULL) {
        examination_fail(examination, "libcurl.so.4 is missing, or lacks a function",
                         "install it (apt install curl)");
    } else {
        const char *version = http_library_version(client); // its own, then those of its parts
        examination_add(examination, "%.*s", (int)strcspn(version, " "), version);
    }
    http_client_destroy(client);
}

void check_server(Examination *examination) {
    Microhttpd library;
    if (microhttpd_load(&library, &(Error){0})) {
        examination_add(examination, "libmicrohttpd %s", library.get_version());
    } else {
        examination_fail(examination, MICROHTTPD_FILE " is missing, or lacks a function",
                         MICROHTTPD_REMEDY);
    }
}

void check_mpi(Examination *examination) {
    const char *fix = "install Open MPI (apt install openmpi-bin)";
    Arena arena = {0};
    Error error = {0};
    char library[128];
    Answer launcher = ask(&arena, "mpirun --version");
    if (!post_describe(library, sizeof library, &error)) {
        examination_fail_with(examination, &error);
    } else if (launcher.status != 0) {
        examination_fail(examination, launcher.line, fix);
    } else {
        examination_add(examination, "%s, and %s", library, launcher.line);
    }
    arena_free(&arena);
}

// A machine without Slurm gets no finding.
void check_slurm(Examination *examination) {
    Buffer kinds = {0};
    int status = process_run("srun --mpi=list", &kinds, &(Error){0});
    if (status == 0 && strstr(buffer_string(&kinds), "pmix") != NULL) {
        examination_add(examination, "srun has --mpi=pmix");
    } else if (status >= 0) {
        examination_fail(examination,
                         status == 0 ? "srun lacks --mpi=pmix" : "srun --mpi=list fails",
                         "start the ranks with mpirun within the job, or install Slurm's plug-in "
                         "for PMIx");
    }
    buffer_free(&kinds);
}

void check_sandbox(Examination *examination) {
    Error error = {0};
    Sandbox *sandbox = sandbox_open((SandboxOptions){"bubblewrap", .memory = 1 << 30}, &error);
    if (sandbox == NULL) {
        examination_fail_with(examination, &error);
        return;
    }
    sandbox_close(sandbox);
    Arena arena = {0};
    examination_add(examination, "%s, which runs Python", ask(&arena, "bwrap --version").line);
    arena_free(&arena);
}
