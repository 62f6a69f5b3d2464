#include "rl/score_rows.h"

#include <inttypes.h>

#include "data/captions.h"
#include "data/tally.h"

enum {
    BATCH_ROWS = 64,
    BATCH_IMAGE_BYTES = 1 << 26, // a batch ends early once its images have so many
};

// A file, and the recipe as its entry of `dataset` changes it.
typedef struct {
    DataFile file;
    RecordOptions records;
    ColumnNames columns;
    bool skips_bad_rows;
} Input;

typedef ARRAY(Input) Inputs;

typedef struct {
    Rewards *rewards;
    VerdictListener listener; // NULL while rows are only checked
    void *context;
    Tally tally;
    RewardSample samples[BATCH_ROWS]; // these own their rows
    Image images[BATCH_ROWS];
    int64_t rows[BATCH_ROWS];
    int64_t count;
    int64_t image_bytes;
    Arena arena; // for one batch
} Scorer;

static bool find_inputs(const Recipe *recipe, const Reporter *reporter, Arena *arena,
                        Inputs *inputs, Error *error) {
    if (recipe->dataset.count == 0 || recipe_list_is_random(recipe->dataset)) {
        return error_set(error, ERROR_INPUT,
                         "give dataset=FILE, with a completion or an image in each row");
    }
    for (int64_t entry = 0; entry < recipe->dataset.count && !error_failed(error); entry++) {
        Recipe own = recipe_for_entry(recipe, recipe->dataset.entries[entry], arena);
        RecordOptions records = {own.data_format, own.text_document, SPLIT_TRAIN, reporter};
        DataFiles files = {0};
        data_files_find(arena, recipe->dataset.items[entry], &records, &files, error);
        for (int64_t index = 0; index < files.count; index++) {
            array_push(inputs,
                       (Input){files.items[index], records, own.columns, own.skip_bad_rows});
        }
        array_free(&files);
    }
    return !error_failed(error) || error_prefix(error, "dataset");
}

static void finish_batch(Scorer *scorer, Error *error) {
    if (scorer->listener != NULL && !error_failed(error)) {
        SampleBatch batch = {scorer->samples, scorer->count};
        const RewardVerdict *verdicts = rewards_score(scorer->rewards, &batch, &scorer->arena);
        for (int64_t index = 0; index < scorer->count && !error_failed(error); index++) {
            scorer->listener(scorer->context, scorer->rows[index], &verdicts[index], error);
        }
    }
    for (int64_t index = 0; index < scorer->count; index++) {
        json_object_put(scorer->samples[index].row);
        image_free(&scorer->images[index]);
    }
    scorer->count = 0;
    scorer->image_bytes = 0;
    arena_free(&scorer->arena);
}

static bool can_score(const Rewards *rewards, bool of_images) {
    return rewards_check_medium(rewards, of_images, &(Error){0});
}

// The rewards say whether a row is of text or of an image. If they take both, its columns do.
static bool read_sample(Scorer *scorer, const Input *input, json_object *row, RewardSample *sample,
                        Error *error) {
    const ColumnNames *columns = &input->columns;
    bool is_image = can_score(scorer->rewards, true) &&
                    (!can_score(scorer->rewards, false) || row_has_only_an_image(row, columns));
    if (!is_image) {
        *sample = sample_from_row(row, columns);
        return sample_read_completion(&scorer->arena, sample, columns, error);
    }
    Image *image = &scorer->images[scorer->count];
    *sample = sample_from_caption(row, columns);
    sample->image = image;
    const char *path = caption_find_image(row, &(RowOptions){.columns = *columns}, &input->file,
                                          &scorer->arena, error);
    return path != NULL && image_read(path, image, error);
}

static bool add_record(Scorer *scorer, const Input *input, Record *record, Error *error) {
    json_object *row = record_take_row(record, input->file.path, error);
    if (row == NULL) {
        return false;
    }
    RewardSample sample;
    if (!read_sample(scorer, input, row, &sample, error) ||
        !rewards_check(scorer->rewards, &sample, error)) {
        image_free(&scorer->images[scorer->count]);
        json_object_put(row);
        return record_blame(input->file.path, record->place, error);
    }
    scorer->image_bytes += image_bytes(&scorer->images[scorer->count]);
    scorer->samples[scorer->count] = sample;
    scorer->rows[scorer->count++] = scorer->tally.rows++;
    return true;
}

static void read_input(Scorer *scorer, const Input *input, Error *error) {
    RecordOptions options = input->records;
    options.reporter = scorer->listener != NULL ? options.reporter : NULL;
    RecordReader *reader = records_open(input->file.path, &options, error);
    Record record;
    while (!error_failed(error) && records_next(reader, &record, error)) {
        if (!add_record(scorer, input, &record, error) && input->skips_bad_rows) {
            tally_bad_row(&scorer->tally, error->message);
            *error = (Error){0};
        }
        if (scorer->count == BATCH_ROWS || scorer->image_bytes >= BATCH_IMAGE_BYTES) {
            finish_batch(scorer, error);
        }
    }
    records_close(reader);
}

static bool read_inputs(Scorer *scorer, const Inputs *inputs, Error *error) {
    for (int64_t index = 0; index < inputs->count && !error_failed(error); index++) {
        if (scorer->listener != NULL || !inputs->items[index].file.is_pipe) {
            read_input(scorer, &inputs->items[index], error);
        }
    }
    finish_batch(scorer, error);
    return !error_failed(error);
}

bool score_rows(const Recipe *recipe, Rewards *rewards, const Reporter *reporter,
                VerdictListener listener, void *context, Error *error) {
    if (!can_score(rewards, false) && !rewards_check_medium(rewards, true, error)) {
        return false;
    }
    Arena arena = {0};
    Inputs inputs = {0};
    Scorer checker = {rewards};
    Scorer scorer = {rewards, listener, context};
    if (find_inputs(recipe, reporter, &arena, &inputs, error) &&
        read_inputs(&checker, &inputs, error) && read_inputs(&scorer, &inputs, error)) {
        tally_report_notes(&scorer.tally, "dataset", reporter);
        if (scorer.tally.bad > 0) {
            report_message(reporter, "dataset: bad rows skipped: %" PRId64, scorer.tally.bad);
        }
        if (scorer.tally.bad == scorer.tally.rows) {
            error_record(error, ERROR_INPUT, "dataset: no row can be scored");
        }
    }
    array_free(&inputs);
    arena_free(&arena);
    return !error_failed(error);
}
