#include "agent/episode.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/integer.h"
#include "base/utf8.h"
#include "text/reasoning.h"

// Something to wait for. Its first half runs on any thread, and so touches no JSON value.
typedef struct Chore {
    void (*work)(Episode *episode);
    void (*proceed)(Episode *episode); // unless the work has failed
} Chore;

static void begin_chore(Episode *episode, const Chore *chore) {
    episode->chore = chore;
    episode->state = EPISODE_NEEDS_WORK;
}

static bool has_failed(const Episode *episode) {
    return error_failed(&episode->story.failure);
}

static CallLimit call_limit(const Episode *episode) {
    return (CallLimit){episode->stage->rules.call_seconds, &episode->stage->is_cancelled};
}

static double seconds_left(const Episode *episode) {
    return episode->first_time + episode->stage->rules.episode_seconds - clock_seconds();
}

static json_object *add_message(Episode *episode, const char *role, Excerpt content) {
    json_object *message = chat_new_message(role, content.bytes, content.size);
    json_object_array_add(episode->story.messages, message);
    return message;
}

// --- The end ---

static void end(Episode *episode) {
    instance_free(episode->instance);
    episode->instance = NULL;
    episode->ending = has_failed(episode) ? ENDING_FAILURE : episode->ending;
    episode->state = EPISODE_IS_OVER;
}

static void ask_for_reward(Episode *episode) {
    instance_reward(episode->instance, call_limit(episode), &episode->story.reward,
                    &episode->story.failure);
}

static const Chore REWARDING = {ask_for_reward, end};

static void conclude(Episode *episode, Ending ending) {
    episode->ending = ending;
    if (episode->instance != NULL && !has_failed(episode)) {
        begin_chore(episode, &REWARDING);
    } else {
        end(episode);
    }
}

// --- Replies ---

static bool may_go_on(const Episode *episode) {
    return episode->story.counts.turns < episode->stage->rules.max_turns && episode->room > 0 &&
           seconds_left(episode) > 0;
}

static bool check_ids(const Episode *episode, Int32Array ids, Error *error) {
    for (int64_t index = 0; index < ids.count; index++) {
        if (ids.items[index] >= episode->stage->rules.vocabulary_size) {
            return error_set(error, ERROR_INPUT, "a reply has the id %d, which the model lacks",
                             ids.items[index]);
        }
    }
    return true;
}

// The messages from `first` on, behind the prompt and an outline of the turn. So nothing that the
// model writes can make the template fail, and a late turn costs no more than an early one.
static LiteralChat outline_replies(const Episode *episode, int64_t first) {
    json_object *messages = episode->story.messages;
    LiteralChat chat = {json_object_new_array(), episode->situation.tools};
    for (int64_t index = 0; index < episode->story.first_turn; index++) {
        json_object_array_add(chat.messages, json_object_get(json_item(messages, index)));
    }
    json_object_array_add(chat.messages, calls_outline(episode->calls));
    for (int64_t index = first; index < json_count(messages); index++) {
        array_push(&chat.literals, (ChatLiteral){json_count(chat.messages)});
        json_object_array_add(chat.messages, json_object_get(json_item(messages, index)));
    }
    return chat;
}

// A stop id that the model drew stands for the template's.
static bool encode_replies(Episode *episode, int64_t first, Error *error) {
    LiteralChat chat = outline_replies(episode, first);
    bool ok = literal_encode_replies(episode->stage->encoder, chat, &episode->replies, error) &&
              check_ids(episode, episode->replies, error);
    array_free(&chat.literals);
    json_object_put(chat.messages);
    int64_t drawn = ok && episode->turn_ending == ENDING_STOP_ID;
    episode->given = (Tokens){episode->replies.items + drawn, episode->replies.count - drawn};
    return ok;
}

// Replies that leave the model no room to answer are taken back.
static void give_replies(Episode *episode, int64_t first) {
    if (may_go_on(episode) && encode_replies(episode, first, &episode->story.failure) &&
        episode->given.count < episode->room) {
        episode->state = EPISODE_NEEDS_TURN;
        return;
    }
    json_object *messages = episode->story.messages;
    json_object_array_del_idx(messages, (size_t)first, (size_t)(json_count(messages) - first));
    conclude(episode, ENDING_LENGTH);
}

// --- Tools ---

static const char *make_call(Episode *episode, ToolCall call) {
    const Rules *rules = &episode->stage->rules;
    CallLimit limit = call_limit(episode);
    limit.seconds = fmin(limit.seconds, seconds_left(episode));
    Buffer result = {0};
    ToolOutcome outcome = TOOL_ERRED;
    if (call.fault != NULL) {
        buffer_format(&result, "Error: %s", call.fault);
    } else if (limit.seconds > 0) {
        outcome = toolbox_call(rules->toolbox, call.name, call.arguments, limit, &result);
    }
    if (outcome == TOOL_FAILED) {
        error_record(&episode->story.failure, ERROR_RUNTIME, "%s", buffer_string(&result));
    }
    episode->story.counts.calls++;
    episode->story.counts.erring_calls += outcome == TOOL_ERRED;
    Buffer shown = {0};
    utf8_append_shortened(&shown, buffer_string(&result), result.size, rules->max_tool_output);
    const char *kept = arena_string(&episode->turn_arena, buffer_string(&shown));
    buffer_free(&shown);
    buffer_free(&result);
    return kept;
}

// In order, as a later call may count on an earlier one.
static void make_calls(Episode *episode) {
    episode->results = ARENA_ARRAY(&episode->turn_arena, const char *, episode->calls.count);
    for (int64_t index = 0; index < episode->calls.count && !has_failed(episode); index++) {
        episode->results[index] = make_call(episode, episode->calls.items[index]);
    }
}

static void give_results(Episode *episode) {
    int64_t first = json_count(episode->story.messages);
    for (int64_t index = 0; index < episode->calls.count; index++) {
        json_object *message = add_message(episode, "tool", excerpt_of(episode->results[index]));
        const char *name = episode->calls.items[index].name;
        if (name != NULL) {
            json_object_object_add(message, "name", json_object_new_string(name));
        }
    }
    give_replies(episode, first);
}

static const Chore CALLING = {make_calls, give_results};

// --- The environment ---

static void reset_instance(Episode *episode) {
    episode->instance =
        instance_start(episode->stage->rules.environment, episode->situation.row,
                       call_limit(episode), &episode->observation, &episode->story.failure);
}

// It joins the user's last message, as some templates refuse two in a row.
static ChatLiteral add_opening(Episode *episode) {
    json_object *messages = episode->story.messages;
    int64_t last = json_count(messages) - 1;
    Buffer content = {0};
    if (chat_message_is(json_item(messages, last), "user")) {
        json_object *question = json_member(json_item(messages, last), "content");
        buffer_append(&content, json_object_get_string(question),
                      json_object_get_string_len(question));
        buffer_append_string(&content, content.size > 0 ? "\n\n" : "");
        json_object_array_del_idx(messages, (size_t)last, 1);
    }
    ChatLiteral opening = {json_count(messages), content.size};
    buffer_append(&content, episode->observation.text.bytes, episode->observation.text.size);
    add_message(episode, "user", excerpt_of_buffer(&content));
    buffer_free(&content);
    return opening;
}

// What the opening adds to the prompt is taken from the completion's room.
static bool encode_opening(Episode *episode, Error *error) {
    Story *story = &episode->story;
    LiteralChat chat = {story->messages, episode->situation.tools};
    array_push(&chat.literals, add_opening(episode));
    story->first_turn = json_count(story->messages);
    bool ok = literal_encode_prompt(episode->stage->encoder, chat, &story->prompt, error) &&
              check_ids(episode, story->prompt, error);
    array_free(&chat.literals);
    int64_t added = max64(story->prompt.count - episode->situation.prompt.count, 0);
    episode->room -= added;
    return ok && (episode->room > 0 || error_set(error, ERROR_INPUT,
                                                 "environment: its opening of %" PRId64
                                                 " tokens leaves nothing of max_new_tokens",
                                                 added));
}

static void give_opening(Episode *episode) {
    if (episode->observation.text.size == 0 || encode_opening(episode, &episode->story.failure)) {
        episode->state = EPISODE_NEEDS_TURN;
    } else {
        end(episode);
    }
}

static const Chore OPENING = {reset_instance, give_opening};

static void step_instance(Episode *episode) {
    Excerpt action = after_reasoning(excerpt_of_buffer(&episode->text));
    instance_step(episode->instance, action.bytes, action.size, call_limit(episode),
                  &episode->observation, &episode->story.failure);
}

static void give_observation(Episode *episode) {
    if (episode->observation.is_done) {
        conclude(episode, episode->turn_ending);
        return;
    }
    add_message(episode, "user", excerpt_of_buffer(&episode->observation.text));
    give_replies(episode, json_count(episode->story.messages) - 1);
}

static const Chore STEPPING = {step_instance, give_observation};

// --- The model's turn ---

// Unlike the turn's text, this has its special tokens and its stop string.
static ToolCalls find_calls(Episode *episode, const SampleUpdate *update, int64_t start) {
    const Rules *rules = &episode->stage->rules;
    int64_t count = update->count - start - (update->ending == ENDING_STOP_ID);
    Buffer turn = {0};
    buffer_append_string(&turn, rules->call_style.opens_reasoning ? "<think>" : "");
    tokenizer_decode(chat_tokenizer(rules->chat), update->tokens + start, count, false, &turn);
    CallForm form = update->ending != ENDING_LENGTH ? rules->call_style.form : CALL_FORM_NONE;
    arena_free(&episode->turn_arena);
    ToolCalls calls = calls_parse(form, excerpt_of_buffer(&turn), &episode->turn_arena);
    buffer_free(&turn);
    return calls;
}

static void keep_turn(Episode *episode, const SampleUpdate *update) {
    buffer_truncate(&episode->text, 0);
    buffer_append(&episode->text, update->text, update->text_size);
    episode->calls = find_calls(episode, update, episode->tokens.count + episode->given.count);
    int64_t known = episode->tokens.count;
    array_append(&episode->tokens, update->tokens + known, update->count - known);
    array_append(&episode->log_probabilities, update->log_probabilities + known,
                 update->count - known);
    episode->turn_ending = update->ending;
    episode->room = update->room;
    episode->story.counts.turns++;
    json_object_array_add(episode->story.messages,
                          calls_message(episode->calls, excerpt_of_buffer(&episode->text)));
}

// An environment hears the last turn too, which may win its game.
void episode_take_turn(Episode *episode, const SampleUpdate *update) {
    keep_turn(episode, update);
    if (episode->calls.count > 0 && may_go_on(episode)) {
        begin_chore(episode, &CALLING);
    } else if (episode->calls.count > 0 || update->ending == ENDING_LENGTH) {
        conclude(episode, ENDING_LENGTH);
    } else if (episode->instance != NULL) {
        begin_chore(episode, &STEPPING);
    } else {
        conclude(episode, update->ending);
    }
}

// --- Its owner's calls ---

void episode_start(Episode *episode, Stage *stage, Situation situation, int64_t max_new_tokens) {
    *episode = (Episode){
        .state = EPISODE_NEEDS_TURN,
        .story = {.messages = json_copy_items(situation.messages, 0),
                  .first_turn = json_count(situation.messages),
                  .reward = NAN},
        .room = max_new_tokens,
        .stage = stage,
        .situation = situation,
    };
    array_append(&episode->story.prompt, situation.prompt.items, situation.prompt.count);
    if (stage->rules.environment != NULL) {
        begin_chore(episode, &OPENING);
    }
}

void episode_free(Episode *episode) {
    instance_free(episode->instance);
    array_free(&episode->story.prompt);
    json_object_put(episode->story.messages);
    array_free(&episode->tokens);
    array_free(&episode->log_probabilities);
    buffer_free(&episode->text);
    buffer_free(&episode->observation.text);
    array_free(&episode->replies);
    arena_free(&episode->turn_arena);
}

void episode_work(Episode *episode) {
    if (!episode->stage->is_cancelled) {
        episode->chore->work(episode);
    }
}

void episode_proceed(Episode *episode) {
    if (has_failed(episode)) {
        end(episode);
    } else {
        episode->chore->proceed(episode);
    }
}

void story_append_turns(const Story *story, Buffer *json) {
    json_object *turns = json_copy_items(story->messages, story->first_turn);
    buffer_append_string(json, json_compact(turns));
    json_object_put(turns);
}
