#include "base/prefix.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/stages.h"
#include "text/tokenizer_outline.h"

static const char MARK[] = "▁";

static bool refuse_if(bool is_so, const char *part, Error *error) {
    return !is_so || error_set(error, ERROR_INPUT, "%s", part);
}

static void check_added(const Tokenizer *tokenizer, const AddedSet *set, bool is_rewritten,
                        Error *error) {
    for (int64_t index = 0; index < set->nodes.count; index++) {
        AddedToken token = set->nodes.items[index].token;
        const char *option = token.single_word   ? "single_word"
                             : token.strip_left  ? "lstrip"
                             : token.strip_right ? "rstrip"
                             : is_rewritten      ? "normalized"
                                                 : NULL;
        if (set->nodes.items[index].ends_token && option != NULL) {
            error_record(error, ERROR_INPUT, "\"%s\" on the added token \"%s\"", option,
                         tokenizer_token(tokenizer, token.id));
        }
    }
}

static void outline_merges(const Merges *merges, Arena *arena, TokenizerOutline *outline) {
    // Ranks are fewer than slots. A merge that the file repeats leaves a gap among them.
    int64_t slot_count = (int64_t)merges->slot_mask + 1;
    const Merge **by_rank = ARENA_ARRAY(arena, const Merge *, slot_count);
    for (int64_t slot = 0; slot < slot_count; slot++) {
        if (merges->slots[slot].rank >= 0) {
            by_rank[merges->slots[slot].rank] = &merges->slots[slot];
        }
    }
    TokenMerge *list = ARENA_ARRAY(arena, TokenMerge, slot_count);
    for (int64_t rank = 0; rank < slot_count; rank++) {
        const Merge *merge = by_rank[rank];
        if (merge != NULL) {
            list[outline->merge_count++] =
                (TokenMerge){(int32_t)(merge->pair >> 32), (int32_t)merge->pair, merge->id};
        }
    }
    outline->merges = list;
}

static int32_t only_id(const Int32Array *ids, Error *error) {
    refuse_if(ids->count > 1, "a post-processor that puts several tokens on one side", error);
    return ids->count > 0 ? ids->items[0] : -1;
}

// --- Over bytes ---

static void outline_bytes(const Tokenizer *tokenizer, Arena *arena, TokenizerOutline *outline,
                          Error *error) {
    const Pretokenizer *pretokenizer = &tokenizer->pretokenizer;
    refuse_if(normalizer_substitutes(&tokenizer->normalizer), "Prepend or Replace before ByteLevel",
              error);
    refuse_if(pretokenizer->add_prefix_space, "ByteLevel's \"add_prefix_space\"", error);
    outline->patterns = ARENA_ARRAY(arena, const char *, pretokenizer->splits.count + 1);
    for (int64_t index = 0; index < pretokenizer->splits.count; index++) {
        const Split *split = &pretokenizer->splits.items[index];
        refuse_if(split->expression == NULL, "a Split at a \"String\"", error);
        refuse_if(split->behavior != SPLIT_ISOLATED,
                  "a Split or Digits that does not isolate each match", error);
        outline->patterns[outline->pattern_count++] = split->expression;
    }
    if (pretokenizer->byte_level.pattern != NULL) {
        outline->patterns[outline->pattern_count++] = BYTE_LEVEL_PATTERN;
    }
}

// --- Over characters ---

static AddedSpace find_added_space(const Tokenizer *tokenizer, Error *error) {
    static const AddedSpace BY_SCHEME[] = {
        [PREPEND_ALWAYS] = SPACE_WHERE_MISSING,
        [PREPEND_FIRST] = SPACE_AT_START,
        [PREPEND_NEVER] = SPACE_NOWHERE,
    };
    static const char OTHER_MARKS[] = "a vocabulary of characters that marks spaces otherwise "
                                      "than with \"▁\", from either Metaspace or Replace";
    if (tokenizer->pretokenizer.has_metaspace) {
        Metaspace metaspace = tokenizer->pretokenizer.metaspace;
        refuse_if(strcmp(metaspace.mark.bytes, MARK) != 0 ||
                      normalizer_substitutes(&tokenizer->normalizer),
                  OTHER_MARKS, error);
        return BY_SCHEME[metaspace.scheme];
    }
    Substitution marks = tokenizer->normalizer.substitution;
    refuse_if(strcmp(marks.from.bytes, " ") != 0 || strcmp(marks.to.bytes, MARK) != 0 ||
                  (marks.prefix.size > 0 && strcmp(marks.prefix.bytes, MARK) != 0),
              OTHER_MARKS, error);
    return marks.prefix.size > 0 ? SPACE_BEFORE_EACH_PIECE : SPACE_NOWHERE;
}

// Cutting a text into words changes nothing if no merge would join them.
static bool merges_join_words(const Tokenizer *tokenizer, const TokenizerOutline *outline) {
    for (int64_t index = 0; index < outline->merge_count; index++) {
        const char *right = tokenizer_token(tokenizer, outline->merges[index].right);
        if (has_prefix(right, MARK)) {
            return true;
        }
    }
    return false;
}

// SentencePiece would join the two tokens at which the merges leave such a token's own text.
static void check_merges_are_complete(const Tokenizer *tokenizer, Error *error) {
    Bpe *bpe = bpe_create(&tokenizer->vocabulary, &tokenizer->alphabet, &tokenizer->merges);
    Int32Array ids = {0};
    for (int32_t id = 0; id < tokenizer_size(tokenizer); id++) {
        const Token *token = vocabulary_token(&tokenizer->vocabulary, id);
        if (token == NULL || token->is_added || token->size == 0) {
            continue;
        }
        ids.count = 0;
        bpe_encode(bpe, token->bytes, (ByteRange){0, token->size}, &(TokenSink){&ids});
        if (ids.count == 2) {
            error_record(error, ERROR_INPUT, "a token, \"%s\", whose two parts no merge joins",
                         token->name);
        }
    }
    array_free(&ids);
    bpe_free(bpe);
}

static void outline_characters(const Tokenizer *tokenizer, TokenizerOutline *outline,
                               Error *error) {
    const Pretokenizer *pretokenizer = &tokenizer->pretokenizer;
    outline->added_space = find_added_space(tokenizer, error);
    refuse_if(pretokenizer->splits.count > 0, "Split or Digits without ByteLevel", error);
    refuse_if(outline->ignores_merges, "\"ignore_merges\" without ByteLevel", error);
    refuse_if(!tokenizer->alphabet.byte_fallback || tokenizer->alphabet.byte_ids[0] < 0,
              "a vocabulary of characters without \"byte_fallback\"", error);
    refuse_if(tokenizer->merges.joins_bytes, "a merge of a token such as <0x0A>", error);
    refuse_if(pretokenizer->metaspace.splits && merges_join_words(tokenizer, outline),
              "Metaspace's \"split\", with merges that would join words", error);
    check_merges_are_complete(tokenizer, error);
}

bool tokenizer_outline(const Tokenizer *tokenizer, Arena *arena, TokenizerOutline *outline,
                       Error *error) {
    const Normalizer *normalizer = &tokenizer->normalizer;
    if (!refuse_if(tokenizer->is_unigram, "a Unigram model", error)) {
        return false;
    }
    refuse_if(tokenizer->alphabet.has_suffix, "\"end_of_word_suffix\"", error);
    refuse_if(normalizer->edit_count > 0, "the normalizer " EDIT_NAMES, error);
    *outline = (TokenizerOutline){
        .is_byte_level = tokenizer->vocabulary.is_byte_level,
        .composes = normalizer->has_form,
        .ignores_merges = tokenizer->merges.ignore_merges,
        .unknown_id = tokenizer->alphabet.unknown_id,
    };
    outline->first_id = only_id(&tokenizer->postprocessor.before, error);
    outline->last_id = only_id(&tokenizer->postprocessor.after, error);
    refuse_if(normalizer->has_form && (normalizer->form.compatibility || !normalizer->form.compose),
              "the normalizer NFD, NFKC or NFKD", error);
    check_added(tokenizer, &tokenizer->added.raw, false, error);
    check_added(tokenizer, &tokenizer->added.normalized, normalizer_substitutes(normalizer), error);
    outline_merges(&tokenizer->merges, arena, outline);
    if (outline->is_byte_level) {
        outline_bytes(tokenizer, arena, outline, error);
    } else {
        outline_characters(tokenizer, outline, error);
    }
    return !error_failed(error);
}
