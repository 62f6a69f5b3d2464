#include <criterion/criterion.h>

#include "base/file.h"
#include "base/memory.h"
#include "device/tuning.h"
#include "support/scratch.h"

static const Device DEVICE = {.name = "a GPU", .processors = 132};

static void set_up(void) {
    setenv("INGOT_CACHE", scratch_path("."), 1);
}

TestSuite(tuning, .init = set_up);

static void save_choice(const char *key, int32_t choice) {
    Tuning tuning = tuning_create(&DEVICE, TUNE_MEASURE, 0);
    tuning_record(&tuning, key, choice);
    tuning_save(&tuning);
    tuning_free(&tuning);
}

// What a new run finds among four options.
static int32_t cached_choice(const Device *device, const char *key) {
    Tuning tuning = tuning_create(device, TUNE_MEASURE, 0);
    int32_t choice = tuning_find(&tuning, key, 4);
    tuning_free(&tuning);
    return choice;
}

Test(tuning, keeps_choices_for_each_kind_of_device) {
    cr_assert_eq(cached_choice(&DEVICE, "a"), -1);
    save_choice("a", 2);
    cr_assert_eq(cached_choice(&DEVICE, "a"), 2);
    cr_assert_eq(cached_choice(&(Device){.name = "a GPU", .processors = 114}, "a"), -1);
    cr_assert_eq(cached_choice(&(Device){.name = "another", .processors = 132}, "a"), -1);
}

Test(tuning, keeps_what_another_run_saved_meanwhile) {
    Tuning slow = tuning_create(&DEVICE, TUNE_MEASURE, 0);
    save_choice("a", 2);
    tuning_record(&slow, "b", 3);
    tuning_save(&slow);
    tuning_free(&slow);
    cr_assert_eq(cached_choice(&DEVICE, "a"), 2);
    cr_assert_eq(cached_choice(&DEVICE, "b"), 3);
}

Test(tuning, puts_adopted_choices_ahead_of_cached_ones) {
    save_choice("a", 1);
    Tuning earlier = tuning_create(&DEVICE, TUNE_MEASURE, 0);
    cr_assert_eq(tuning_find(&earlier, "a", 4), 1);
    save_choice("a", 2);
    save_choice("b", 3);

    Tuning resumed = tuning_create(&DEVICE, TUNE_MEASURE, 0);
    tuning_adopt(&resumed, earlier.choices);
    tuning_free(&earlier);
    cr_assert_eq(tuning_find(&resumed, "a", 4), 1);
    cr_assert_eq(tuning_find(&resumed, "b", 4), 3);
    tuning_save(&resumed);
    tuning_free(&resumed);
    cr_assert_eq(cached_choice(&DEVICE, "a"), 2);
}

Test(tuning, finds_nothing_in_a_damaged_file_and_mends_it) {
    static const char *const DAMAGE[] = {
        "", "{\"a\": 1", "[1]", "7", "null", "{\"a\": 4}", "{\"a\": -2}", "{\"a\": \"1\"}",
    };
    Tuning tuning = tuning_create(&DEVICE, TUNE_MEASURE, 0);
    for (int64_t index = 0; index < COUNT_OF(DAMAGE); index++) {
        const char *text = DAMAGE[index];
        cr_assert(file_write(tuning.path, text, (int64_t)strlen(text), &(Error){0}));
        cr_assert_eq(cached_choice(&DEVICE, "a"), -1, "%s", text);
        save_choice("a", 2);
        cr_assert_eq(cached_choice(&DEVICE, "a"), 2, "%s", text);
    }
    tuning_free(&tuning);
}
