// What `ingot train` and `ingot generate` do, for a caller in the same process.
#include <inttypes.h>
#include <time.h>

#include "api/status.h"
#include "flow/tasks.h"
#include "serve/served_model.h"
#include "train/trainer.h"

// Call recipe_free() afterwards, whatever the result.
static bool read_settings(Recipe *recipe, const char *const *settings, Error *error) {
    int count = 0;
    while (settings != NULL && settings[count] != NULL) {
        count++;
    }
    return recipe_parse(recipe, count, settings, error) &&
           (recipe->devices <= 1 ||
            error_set(error, ERROR_INPUT,
                      "devices=%" PRId64 ": the library runs on one; `ingot train` starts several",
                      recipe->devices));
}

// --- Training ---

static TrainerOutcome train(Recipe *recipe, Relay *relay, Error *error) {
    const TaskKind *kind = task_kind_for(recipe);
    Trainer *trainer = trainer_create(recipe, kind, NULL, &relay->reporter, error);
    TrainerOutcome outcome =
        trainer != NULL ? trainer_run(trainer, &relay->stop, error) : TRAINER_FAILED;
    trainer_destroy(trainer);
    return outcome;
}

IngotStatus ingot_train(const char *const *settings, IngotListener *listener, void *context) {
    Error error = {0};
    Recipe recipe;
    Relay relay;
    relay_open(&relay, listener, context);
    bool has_stopped = read_settings(&recipe, settings, &error) &&
                       job_check_own_reference(&recipe, &error) &&
                       train(&recipe, &relay, &error) == TRAINER_STOPPED;
    recipe_free(&recipe);
    return has_stopped && !error_failed(&error)
               ? status_fail(INGOT_STOPPED, "the listener stopped the run")
               : status_of(&error);
}

// --- Generating ---

struct IngotModel {
    Recipe recipe;
    Job job;
    ServedModel served;
    Engine *engine;
    Error failure; // of a pass, after which the engine is of no use
};

IngotStatus ingot_model_load(const char *const *settings, IngotModel **model) {
    if (model == NULL) {
        return status_fail(INGOT_BAD_INPUT, "%s: model is NULL", __func__);
    }
    Error error = {0};
    IngotModel *loaded = NEW(IngotModel);
    loaded->job = (Job){&loaded->recipe, NULL, time(NULL)};
    if (read_settings(&loaded->recipe, settings, &error) &&
        served_model_open(&loaded->served, &loaded->job, JOB_LATER_PROMPTS, &error)) {
        loaded->engine = served_model_start(&loaded->served, &loaded->job, 1, &error);
    }
    if (loaded->engine == NULL) {
        ingot_model_free(loaded);
        loaded = NULL;
    }
    *model = loaded;
    return status_of(&error);
}

void ingot_model_free(IngotModel *model) {
    if (model != NULL) {
        engine_close(model->engine);
        job_close(&model->job);
        recipe_free(&model->recipe);
        free(model);
    }
}

static void relay_new_text(const SampleUpdate *update, const Relay *relay) {
    if (update->new_text_size > 0) {
        report_message(&relay->reporter, "%.*s", (int)update->new_text_size,
                       update->text + update->text_size - update->new_text_size);
    }
}

static void complete(IngotModel *model, const Request *request, const Relay *relay, Error *error) {
    int64_t number = engine_submit(model->engine, request, error);
    if (number < 0) {
        return;
    }
    SampleUpdates updates;
    while (!relay->stop && engine_is_busy(model->engine)) {
        if (!engine_step(model->engine, &updates, error)) {
            model->failure = *error;
            return;
        }
        for (int64_t index = 0; index < updates.count; index++) {
            relay_new_text(&updates.items[index], relay);
        }
    }
    engine_cancel(model->engine, number);
}

IngotStatus ingot_generate(IngotModel *model, const char *prompt, uint64_t seed,
                           IngotListener *listener, void *context) {
    if (model == NULL || prompt == NULL) {
        return status_fail(INGOT_BAD_INPUT, "%s: the model or the prompt is NULL", __func__);
    }
    Error error = model->failure;
    Relay relay;
    relay_open(&relay, listener, context);
    TextTools tools = {.tokenizer = model->served.tokenizer,
                       .chat = model->served.chat,
                       .vocabulary_size = model->served.facts->vocabulary_size};
    Problems asked = {0};
    if (!error_failed(&error) && problems_add_text(&asked, prompt, &tools, &error)) {
        Request request = model->served.defaults;
        request.prompt = (Tokens){asked.list.items[0].prompt, asked.list.items[0].length};
        request.key.seed = seed;
        complete(model, &request, &relay, &error);
    }
    problems_free(&asked);
    return relay.stop && !error_failed(&error)
               ? status_fail(INGOT_STOPPED, "the listener stopped the answer")
               : status_of(&error);
}
