#include "train/pair_rewards.h"

#include "base/memory.h"
#include "formats/json.h"

void pair_rewards_add(PairRewards *sums, double chosen, double rejected) {
    sums->pairs++;
    sums->wins += chosen > rejected;
    sums->chosen += chosen;
    sums->rejected += rejected;
}

void pair_rewards_append_json(PairRewards sums, const char *prefix, Buffer *text) {
    const struct {
        const char *name;
        double sum;
    } figures[] = {
        {"accuracy", (double)sums.wins},
        {"margin", sums.chosen - sums.rejected},
        {"chosen", sums.chosen},
        {"rejected", sums.rejected},
    };
    for (int64_t index = 0; index < COUNT_OF(figures) && sums.pairs > 0; index++) {
        buffer_format(text, ", \"%sreward_%s\": ", prefix, figures[index].name);
        json_append_number(text, figures[index].sum / (double)sums.pairs);
    }
}

void pair_rewards_append_text(PairRewards sums, Buffer *text) {
    if (sums.pairs > 0) {
        double pairs = (double)sums.pairs;
        buffer_format(text, "  accuracy %.1f%%  margin %.4f", 100 * (double)sums.wins / pairs,
                      (sums.chosen - sums.rejected) / pairs);
    }
}
