#include "rollout/group.h"

#include "base/memory.h"
#include "base/random.h"

// --- The request ---

static Request copy_request(Arena *arena, const Request *request) {
    const char **strings = ARENA_ARRAY(arena, const char *, request->stop_strings.count);
    for (int64_t index = 0; index < request->stop_strings.count; index++) {
        strings[index] = arena_string(arena, request->stop_strings.items[index]);
    }
    Tokens *earlier = ARENA_ARRAY(arena, Tokens, request->earlier_sample_count);
    for (int64_t index = 0; index < request->earlier_sample_count; index++) {
        earlier[index] = tokens_copy(arena, request->earlier_samples[index]);
    }
    Request copy = *request;
    copy.prompt = tokens_copy(arena, request->prompt);
    copy.stop_ids = tokens_copy(arena, request->stop_ids);
    copy.stop_strings.items = strings;
    copy.earlier_samples = earlier;
    copy.begun = NULL;
    return copy;
}

// Appending its tokens also rebuilds its text.
static void take_up(Sample *sample, BegunSample begun) {
    sample->number = begun.sample;
    for (int64_t index = 0; index < begun.tokens.count && sample->ending == ENDING_NONE; index++) {
        sample_append(sample, begun.tokens.items[index], begun.log_probabilities[index]);
    }
}

Group *group_create(const Request *request, int64_t number) {
    Group *group = NEW(Group);
    group->number = number;
    group->request = copy_request(&group->arena, request);
    Tokens prompt = request->prompt;
    array_append(&group->prefix.strand.tokens, prompt.items, prompt.count - 1);
    group->samples = NEW_ARRAY(Sample, request->samples);
    for (int64_t index = 0; index < request->samples; index++) {
        Sample *sample = &group->samples[index];
        *sample = (Sample){{&group->prefix}, group, .decoder = request->decoder};
        array_push(&sample->sequence.own.tokens, prompt.items[prompt.count - 1]);
        take_up(sample, request->begun != NULL ? request->begun[index] : (BegunSample){index});
    }
    return group;
}

void group_destroy(Group *group) {
    for (int64_t index = 0; index < group->request.samples; index++) {
        Sample *sample = &group->samples[index];
        array_free(&sample->sequence.own.tokens);
        array_free(&sample->sequence.draft);
        array_free(&sample->log_probabilities);
        buffer_free(&sample->text);
    }
    free(group->samples);
    array_free(&group->prefix.strand.tokens);
    automaton_free(&group->automaton);
    arena_free(&group->arena);
    free(group);
}

static Tokens completion_of(const Sample *sample) {
    const Int32Array *own = &sample->sequence.own.tokens;
    return (Tokens){own->items + 1, own->count - 1};
}

BegunSample sample_so_far(const Sample *sample) {
    return (BegunSample){sample->number, completion_of(sample), sample->log_probabilities.items};
}

uint64_t sample_key(const Sample *sample, int64_t ahead) {
    RandomKey key = sample->group->request.key;
    uint64_t bits = random_bits(key.seed, (uint64_t)key.step);
    bits = random_bits(bits, (uint64_t)(key.sample + sample->number));
    return random_bits(bits, (uint64_t)(sequence_length(&sample->sequence) + ahead));
}

// --- Drafting ---

static Match append_all(Automaton *automaton, Match text, Tokens tokens) {
    for (int64_t index = 0; index < tokens.count; index++) {
        text = automaton_append(automaton, text, tokens.items[index]);
    }
    return text;
}

static void start_automaton(Group *group) {
    const Request *request = &group->request;
    Match prompt = append_all(&group->automaton, (Match){0}, request->prompt);
    for (int64_t index = 0; index < request->earlier_sample_count; index++) {
        append_all(&group->automaton, prompt, request->earlier_samples[index]);
    }
    for (int64_t index = 0; index < request->samples; index++) {
        group->samples[index].in_automaton = prompt;
    }
}

// The automaton is brought up to date only when a draft is wanted, so a large batch pays nothing.
static void update_automaton(Group *group, Drafter *drafter) {
    if (group->automaton.states.count == 0) {
        start_automaton(group);
    }
    for (Sample *sample = group->samples; group->unread > 0; sample++) {
        Tokens completion = completion_of(sample);
        Match *text = &sample->in_automaton;
        for (int64_t index = text->length - group->request.prompt.count; index < completion.count;
             index++) {
            int32_t token = completion.items[index];
            *text = was_drawn(sample->log_probabilities.items[index])
                        ? drafter_observe(drafter, &group->automaton, *text, token)
                        : automaton_append(&group->automaton, *text, token);
            group->unread--;
        }
    }
}

double sample_draft(Sample *sample, Drafter *drafter, int64_t running, int64_t most) {
    Group *group = sample->group;
    update_automaton(group, drafter);
    int64_t left = group->request.max_new_tokens - completion_of(sample).count;
    return drafter_draft(drafter, &group->automaton, sample->in_automaton, running,
                         min64(most, left - 1), &sample->sequence.draft);
}

// --- Growing ---

static Ending ending_by_tokens(const Sample *sample, int32_t token) {
    const Request *request = &sample->group->request;
    for (int64_t index = 0; index < request->stop_ids.count; index++) {
        if (request->stop_ids.items[index] == token) {
            return ENDING_STOP_ID;
        }
    }
    return completion_of(sample).count == request->max_new_tokens ? ENDING_LENGTH : ENDING_NONE;
}

static void append_text(Sample *sample, int32_t token) {
    Buffer *text = &sample->text;
    if (sample->ending != ENDING_STOP_ID) {
        decoder_push(&sample->decoder, token, text);
    }
    if (sample->ending != ENDING_NONE) {
        decoder_finish(&sample->decoder, text);
    }
    if (stop_strings_scan(sample->group->request.stop_strings, buffer_string(text), text->size,
                          &sample->settled_size)) {
        sample->ending = ENDING_STOP_STRING;
    } else if (sample->ending != ENDING_NONE) {
        sample->settled_size = text->size;
    }
}

bool sample_append(Sample *sample, int32_t token, float log_probability) {
    bool was_guessed = sequence_extend(&sample->sequence, token);
    array_push(&sample->log_probabilities, log_probability);
    sample->group->unread++;
    sample->ending = ending_by_tokens(sample, token);
    if (sample->decoder.tokenizer != NULL) {
        append_text(sample, token);
    }
    return was_guessed && sample->ending == ENDING_NONE;
}

void sample_resume(Sample *sample, Tokens given) {
    for (int64_t index = 0; index < given.count; index++) {
        array_push(&sample->sequence.own.tokens, given.items[index]);
        array_push(&sample->log_probabilities, NOT_DRAWN);
    }
    sample->group->unread += given.count;
    sample->reported_count += given.count;
    sample->sequence.is_paused = false;
    sample->ending = ENDING_NONE;
    sample->decoder = sample->group->request.decoder;
    buffer_truncate(&sample->text, 0);
    sample->settled_size = 0;
    sample->reported_size = 0;
}

SampleUpdate sample_report(Sample *sample) {
    const Group *group = sample->group;
    Tokens completion = completion_of(sample);
    SampleUpdate update = {
        .request = group->number,
        .context = group->request.context,
        .sample = sample->number,
        .ending = sample->ending,
        .tokens = completion.items,
        .log_probabilities = sample->log_probabilities.items,
        .count = completion.count,
        .new_count = completion.count - sample->reported_count,
        .room = group->request.max_new_tokens - completion.count,
        .text = buffer_string(&sample->text),
        .text_size = sample->settled_size,
        .new_text_size = sample->settled_size - sample->reported_size,
    };
    sample->reported_count = completion.count;
    sample->reported_size = sample->settled_size;
    return update;
}
