// Whether the sides came to the same: by their losses, their completions or their rewards.
#include <math.h>

#include "compare/report/figures.h"
#include "train/recipe_keys.h"

// The words for losses, or for rewards.
typedef struct {
    Phrase heading;
    Phrase question;
    Phrase agree;
    Phrase differ;
    Phrase not_finite;
    Phrase by_the_key;
    Phrase first;
    Phrase last;
} Wording;

static const Wording OF_LOSSES = {
    PHRASE_LOSSES,        PHRASE_LOSSES_AGREE,      PHRASE_LOSSES_DO_AGREE,
    PHRASE_LOSSES_DIFFER, PHRASE_LOSSES_NOT_FINITE, PHRASE_CHANGES_LEARNING,
    PHRASE_FIRST_LOSS,    PHRASE_LAST_LOSS,
};

static const Wording OF_REWARDS = {
    PHRASE_REWARDS,         PHRASE_REWARDS_AGREE,    PHRASE_REWARDS_DO_AGREE, PHRASE_REWARDS_DIFFER,
    PHRASE_REWARDS_MISSING, PHRASE_CHANGES_SAMPLING, PHRASE_FIRST_REWARD,     PHRASE_LAST_REWARD,
};

static const Wording *wording_of(const Comparison *comparison) {
    return comparison_samples(comparison) ? &OF_REWARDS : &OF_LOSSES;
}

static const char *say(Document *document, Phrase phrase, const char *const *blanks) {
    return phrase_fill(&document->arena, document->language, phrase, blanks);
}

static const char *word_first_other_step(Document *document, const Comparison *comparison) {
    return as_count(document, (double)comparison->first_other_step);
}

void add_agreement_row(Document *document, Table *table, const Comparison *comparison) {
    bool agrees = comparison_agrees(comparison);
    const char *answer = agrees ? document_say(document, YES) : document_say(document, NO);
    if (comparison->outcome == OUTCOME_COMPLETIONS) {
        const char *step = word_first_other_step(document, comparison);
        table_add_row(table, document_say(document, SAME_COMPLETIONS), answer,
                      agrees ? NOTHING : document_say(document, FROM_STEP, step));
        return;
    }
    double gap = comparison->difference;
    table_add_row(table, say(document, wording_of(comparison)->question, NULL), answer,
                  isfinite(gap) ? document_say(document, GAP, as_percent(document, gap)) : NOTHING);
}

static void explain_figures(Document *document, const Comparison *comparison) {
    const Wording *wording = wording_of(comparison);
    bool agrees = comparison_agrees(comparison);
    Phrase finding = agrees                             ? wording->agree
                     : isfinite(comparison->difference) ? wording->differ
                                                        : wording->not_finite;
    const char *blanks[] = {as_percent(document, comparison->difference),
                            as_percent(document, comparison->tolerance)};
    document_add(document, BLOCK_HEADING, say(document, wording->heading, NULL));
    document_add(document, BLOCK_PARAGRAPH, say(document, finding, blanks));
    if (!agrees && recipe_key_find(comparison->key)->changes_learning) {
        document_add(document, BLOCK_PARAGRAPH,
                     say(document, wording->by_the_key, &comparison->key));
    }
}

static void explain_completions(Document *document, const Comparison *comparison) {
    document_add(document, BLOCK_HEADING, document_say(document, COMPLETIONS));
    if (comparison_agrees(comparison)) {
        document_add(document, BLOCK_PARAGRAPH, document_say(document, COMPLETIONS_AGREE));
        return;
    }
    const char *step = word_first_other_step(document, comparison);
    document_add(document, BLOCK_PARAGRAPH, document_say(document, COMPLETIONS_DIFFER, step));
    document_add(document, BLOCK_PARAGRAPH,
                 recipe_key_find(comparison->key)->changes_learning
                     ? document_say(document, CHANGES_SAMPLING, comparison->key)
                     : document_say(document, ROUNDING));
}

static void add_step(Document *document, Table *table, const Comparison *comparison, Phrase name,
                     int64_t step) {
    StepRecord a = comparison_timed_run(comparison, 0, SIDE_A)->steps[step];
    StepRecord b = comparison_timed_run(comparison, 0, SIDE_B)->steps[step];
    add_pair(document, table, say(document, name, NULL), as_decimal,
             comparison_figure(comparison, a), comparison_figure(comparison, b));
}

void section_agreement(Document *document, const Comparison *comparison) {
    if (comparison->outcome == OUTCOME_COMPLETIONS) {
        explain_completions(document, comparison);
    } else {
        explain_figures(document, comparison);
    }
    Table *table = add_sides_table(document, comparison, "");
    add_step(document, table, comparison, wording_of(comparison)->first, 0);
    add_step(document, table, comparison, wording_of(comparison)->last, comparison->steps - 1);
    chart_outcomes(document, comparison);
}
