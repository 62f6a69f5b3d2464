#include "serve/choice.h"

void choice_extend(Choice *choice, const SampleUpdate *update) {
    int64_t known = update->count - update->new_count;
    array_append(&choice->tokens, update->tokens + known, update->new_count);
    array_append(&choice->log_probabilities, update->log_probabilities + known, update->new_count);
    buffer_append(&choice->text, update->text + update->text_size - update->new_text_size,
                  update->new_text_size);
    choice->ending = update->ending;
}

void choice_free(Choice *choice) {
    array_free(&choice->tokens);
    array_free(&choice->log_probabilities);
    buffer_free(&choice->text);
    choice->ending = ENDING_NONE;
}
