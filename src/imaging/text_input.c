#include "imaging/text_input.h"

#include <inttypes.h>

Value text_input_ids(const TextInput *input, Graph *graph) {
    return graph_input(graph, "ids", DTYPE_I32, SHAPE(input->batch, input->tokens));
}

Value text_input_pooled_positions(const TextInput *input, Graph *graph) {
    return graph_input(graph, "pooled_positions", DTYPE_I32, SHAPE(input->batch));
}

bool text_input_open(TextInput *input, Error *error) {
    input->tokenizer = fixed_tokenizer_open(input->tokenizer_folder, error);
    input->ids = NEW_ARRAY(int32_t, input->batch * input->tokens);
    input->pooled_positions = NEW_ARRAY(int32_t, input->batch);
    return input->tokenizer != NULL;
}

void text_input_free(TextInput *input) {
    fixed_tokenizer_close(input->tokenizer);
    free(input->ids);
    free(input->pooled_positions);
    *input = (TextInput){0};
}

static bool check_ids(const TextInput *input, const int32_t *ids, Error *error) {
    for (int64_t position = 0; position < input->tokens; position++) {
        if (ids[position] >= input->vocabulary) {
            return error_set(error, ERROR_INPUT,
                             "%s: it gives the id %" PRId32
                             ", but the encoder's \"vocab_size\" is %" PRId64,
                             input->tokenizer_folder, ids[position], input->vocabulary);
        }
    }
    return true;
}

bool text_input_set(const TextInput *input, int64_t place, const char *prompt, FixedFit *fit,
                    Error *error) {
    int32_t *ids = input->ids + place * input->tokens;
    if (!fixed_tokenizer_encode(input->tokenizer, prompt, input->tokens, ids, fit, error) ||
        !check_ids(input, ids, error)) {
        return false;
    }
    if (input->clip == NULL) {
        return true;
    }
    input->pooled_positions[place] = clip_pooled_position(input->clip, ids, input->tokens);
    return input->pooled_positions[place] >= 0 ||
           error_set(error, ERROR_INPUT,
                     "%s: it does not end a prompt with the encoder's \"eos_token_id\", %" PRId64,
                     input->tokenizer_folder, input->clip->end_token);
}

void text_input_write(const TextInput *input, Executable *executable) {
    executable_write(executable, "ids", input->ids);
    if (input->clip != NULL) {
        executable_write(executable, "pooled_positions", input->pooled_positions);
    }
}
