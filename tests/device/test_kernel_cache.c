#include <criterion/criterion.h>
#include <glob.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/threads.h"
#include "device/kernel_cache.h"
#include "support/scratch.h"

typedef struct {
    atomic_int compilations;
    int messages;
    Reporter reporter;
} Counts;

static bool pretend_to_compile(void *context, const char *source, Buffer *code, Error *error) {
    Counts *counts = context;
    counts->compilations++;
    buffer_format(code, "code for %s", source);
    return strcmp(source, "broken") != 0 || error_set(error, ERROR_RUNTIME, "does not compile");
}

static void count_message(void *context, const char *text) {
    cr_assert(strstr(text, "INGOT_CACHE") != NULL);
    ((Counts *)context)->messages++;
}

static KernelCache *open_cache(const char *toolchain, Counts *counts) {
    counts->reporter = (Reporter){.message = count_message, .context = counts};
    return kernel_cache_open(toolchain, pretend_to_compile, counts, &counts->reporter);
}

static void expect_code(KernelCache *cache, const char *source) {
    Buffer code = {0};
    Error error = {0};
    cr_assert(kernel_cache_get(cache, source, &code, &error), "%s", error.message);
    cr_assert_eq(code.size, (int64_t)(strlen("code for ") + strlen(source)));
    cr_assert_str_eq(code.bytes + strlen("code for "), source);
    buffer_free(&code);
}

static void use_private_folder(void) {
    setenv("INGOT_CACHE", scratch_path("cache"), 1);
}

TestSuite(kernel_cache, .init = use_private_folder);

Test(kernel_cache, compiles_once_for_each_source_and_toolchain) {
    Counts counts = {0};
    const char *toolchains[] = {"cc 1", "cc 1", "cc 2"};
    const int expected[] = {2, 2, 4};
    for (int run = 0; run < 3; run++) {
        KernelCache *cache = open_cache(toolchains[run], &counts);
        expect_code(cache, "a");
        expect_code(cache, "b");
        expect_code(cache, "a");
        cr_assert_eq(counts.compilations, expected[run]);
        kernel_cache_close(cache);
    }
    cr_assert_eq(counts.messages, 0);
}

Test(kernel_cache, rebuilds_a_damaged_entry) {
    Counts counts = {0};
    KernelCache *cache = open_cache("cc", &counts);
    expect_code(cache, "a");
    glob_t entries;
    cr_assert_eq(glob(scratch_path("cache/kernels/*"), 0, NULL, &entries), 0);
    Buffer sound = {0};
    Error error = {0};
    cr_assert(file_read(entries.gl_pathv[0], &sound, &error));
    for (int64_t place = 0; place < sound.size; place++) {
        cr_assert(file_write(entries.gl_pathv[0], sound.bytes, place, &error));
        expect_code(cache, "a");
        sound.bytes[place] ^= 1;
        cr_assert(file_write(entries.gl_pathv[0], sound.bytes, sound.size, &error));
        sound.bytes[place] ^= 1;
        expect_code(cache, "a");
    }
    expect_code(cache, "a");
    cr_assert_eq(counts.compilations, 1 + 2 * sound.size);
    buffer_free(&sound);
    globfree(&entries);
    kernel_cache_close(cache);
}

Test(kernel_cache, keeps_no_failure) {
    Counts counts = {0};
    KernelCache *cache = open_cache("cc", &counts);
    for (int attempt = 0; attempt < 2; attempt++) {
        Buffer code = {0};
        Error error = {0};
        cr_assert_not(kernel_cache_get(cache, "broken", &code, &error));
        cr_assert_str_eq(error.message, "does not compile");
        buffer_free(&code);
    }
    kernel_cache_close(cache);
}

static void join_words(const char *const *sources, int64_t count, Buffer *joined) {
    for (int64_t index = 0; index < count; index++) {
        buffer_append_string(joined, sources[index]);
    }
}

Test(kernel_cache, compiles_together_only_what_it_lacks) {
    Counts counts = {0};
    KernelCache *cache = open_cache("cc", &counts);
    expect_code(cache, "b");
    const char *sources[] = {"a", "b", "c"};
    kernel_cache_fill(cache, sources, 3, join_words);
    kernel_cache_fill(cache, sources, 3, join_words);
    Buffer code = {0};
    for (int index = 0; index < 3; index++) {
        cr_assert(kernel_cache_get(cache, sources[index], &code, &(Error){0}));
        cr_expect_str_eq(buffer_string(&code), index == 1 ? "code for b" : "code for ac");
    }
    cr_expect_eq(counts.compilations, 2);

    kernel_cache_fill(cache, (const char *[]){"bro", "ken"}, 2, join_words);
    expect_code(cache, "bro");
    buffer_free(&code);
    kernel_cache_close(cache);
}

static void expect_one_warning(void) {
    Counts counts = {0};
    KernelCache *cache = open_cache("cc", &counts);
    expect_code(cache, "a");
    expect_code(cache, "b");
    cr_assert_eq(counts.messages, 1);
    kernel_cache_close(cache);
}

Test(kernel_cache, works_without_a_folder_and_says_so_once) {
    setenv("INGOT_CACHE", scratch_file("a file", ""), 1);
    expect_one_warning();
    unsetenv("INGOT_CACHE");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    expect_one_warning();
}

static void get_one_of_two(void *context, int64_t task, int thread) {
    (void)thread;
    expect_code(context, task / 4 % 2 == 0 ? "a" : "b");
}

Test(kernel_cache, serves_racing_threads) {
    Counts counts = {0};
    KernelCache *cache = open_cache("cc", &counts);
    ThreadPool *pool = thread_pool_create(4);
    thread_pool_run(pool, 64, get_one_of_two, cache);
    cr_assert_eq(counts.compilations, 2);
    cr_assert_eq(counts.messages, 0);
    thread_pool_destroy(pool);
    kernel_cache_close(cache);
}
