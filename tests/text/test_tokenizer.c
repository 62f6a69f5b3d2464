// What the library cannot vouch for. Ids and decoding are compared in peers/test_tokenizer.py.
#include <criterion/criterion.h>
#include <string.h>

#include "base/memory.h"
#include "support/scratch.h"
#include "support/small_tokenizer.h"
#include "text/tokenizer.h"

// Takes JSON with ' for ".
static Tokenizer *try_to_load(const char *members, Error *error) {
    char *json = strdup(members);
    for (char *quote = strchr(json, '\''); quote != NULL; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    Tokenizer *tokenizer = tokenizer_load(small_tokenizer_write(json), error);
    free(json);
    return tokenizer;
}

static Tokenizer *load(const char *members) {
    Error error = {0};
    Tokenizer *tokenizer = try_to_load(members, &error);
    cr_assert_not_null(tokenizer, "%s", error.message);
    return tokenizer;
}

// `expected` has "id@start-end" for each token. The second time, the words are in the cache.
static void check_encoding(const char *members, const char *text, const char *expected) {
    Tokenizer *tokenizer = load(members);
    Encoder *encoder = encoder_create(tokenizer);
    Int32Array ids = {0};
    ByteRangeArray ranges = {0};
    for (int time = 0; time < 2; time++) {
        int64_t first = ids.count;
        cr_assert(encoder_encode(encoder, text, strlen(text), true, &ids, &ranges, &(Error){0}));
        Buffer found = {0};
        for (int64_t index = first; index < ids.count; index++) {
            buffer_format(&found, "%s%d@%d-%d", found.size ? " " : "", ids.items[index],
                          (int)ranges.items[index].start, (int)ranges.items[index].end);
        }
        cr_assert_str_eq(buffer_string(&found), expected);
        buffer_free(&found);
    }
    array_free(&ids);
    array_free(&ranges);
    encoder_free(encoder);
    tokenizer_free(tokenizer);
}

#define MODEL(members) "'model': {'vocab': {'a': 0, 'b': 1, 'ab': 2}, 'merges': []" members "}"
#define SPLIT(regex)                                                                               \
    "'pre_tokenizer': {'type': 'Split', 'behavior': 'Isolated', 'pattern': {'Regex': '" regex "'}" \
    "}"
#define TEMPLATE(single, id)                                                                       \
    "'post_processor': {'type': 'TemplateProcessing', 'single': [" single "],"                     \
    "'special_tokens': {'s': {'ids': [" id "]}}}"
#define NORMALIZERS(steps) "'normalizer': {'type': 'Sequence', 'normalizers': [" steps "]}"
#define DECODERS(steps)                                                                            \
    "'pre_tokenizer': null, 'decoder': {'type': 'Sequence', 'decoders': [" steps "]}"
#define METASPACE(members) "'pre_tokenizer': {'type': 'Metaspace', 'replacement': '_'" members "}"
#define REPLACE(pattern) "{'type': 'Replace', 'pattern': {" pattern "}, 'content': '_'}"
#define STRIP(stop) "{'type': 'Strip', 'content': ' ', 'start': 1, 'stop': " stop "}"
#define UNIGRAM(vocab) METASPACE("") ", 'model': {'unk_id': 0, 'vocab': " vocab "}"
#define CHARSMAP(table) "'normalizer': {'type': 'Precompiled', 'precompiled_charsmap': '" table "'}"
#define LOWER "{'type': 'Lowercase'}"
#define SPECIAL "{'SpecialToken': {'id': 's'}}"
#define TEXT "{'Sequence': {'id': 'A'}}"

Test(tokenizer, ranges_are_bytes_of_the_original_text) {
    check_encoding("", "", "");
    check_encoding("", "ab\xC3\xA9<end>c", "256@0-2 195@2-3 169@3-4 258@4-9 99@9-10");
    // e and U+0301 become the two bytes of one character.
    check_encoding("", "<end>xe\xCC\x81z", "258@0-5 120@5-6 195@6-9 169@6-9 122@9-10");
    check_encoding(TEMPLATE(SPECIAL "," TEXT "," SPECIAL, "257"), "ab", "257@0-0 256@0-2 257@2-2");
    check_encoding("'pre_tokenizer': {'type': 'ByteLevel', 'add_prefix_space': true}", "<end>ab",
                   "258@0-5 32@5-5 256@5-7");
    check_encoding("'added_tokens': [{'id': 257, 'content': '##', 'lstrip': true, 'rstrip': true}]",
                   "a  ## b", "97@0-1 257@1-6 98@6-7");
    check_encoding(MODEL() ", 'added_tokens': []", "xaxxb", "0@1-2 1@4-5");
}

Test(tokenizer, looks_up_tokens_and_ids) {
    Tokenizer *tokenizer = load("");
    cr_assert_eq(tokenizer_size(tokenizer), SMALL_TOKEN_COUNT);
    cr_assert_eq(tokenizer_token_id(tokenizer, "<end>"), SMALL_TOKEN_END);
    cr_assert_eq(tokenizer_token_id(tokenizer, "Ġ"), ' ');
    cr_assert_eq(tokenizer_token_id(tokenizer, "abc"), -1);
    cr_assert_str_eq(tokenizer_token(tokenizer, SMALL_TOKEN_AB), "ab");
    cr_assert_null(tokenizer_token(tokenizer, -1));
    cr_assert_null(tokenizer_token(tokenizer, SMALL_TOKEN_COUNT));
    cr_assert(tokenizer_is_special(tokenizer, SMALL_TOKEN_START));
    cr_assert(!tokenizer_is_special(tokenizer, 'a') && !tokenizer_is_special(tokenizer, INT32_MAX));
    tokenizer_free(tokenizer);
}

Test(tokenizer, streaming_holds_back_unfinished_characters) {
    static const struct {
        int32_t id;
        const char *text;
    } STEPS[] = {
        {0xE5, ""},   {0x9F, ""}, {SMALL_TOKEN_END, ""}, {INT32_MAX, ""},  {-1, ""},
        {0x8E, "城"}, {0xE5, ""}, {'a', "\uFFFDa"},      {0x80, "\uFFFD"}, {0xF0, ""},
        {0x9F, ""},
    };
    Tokenizer *tokenizer = load("");
    Decoder decoder = {.tokenizer = tokenizer, .skip_special_tokens = true};
    Buffer text = {0};
    for (int64_t index = 0; index < COUNT_OF(STEPS); index++) {
        decoder_push(&decoder, STEPS[index].id, &text);
        cr_assert_str_eq(buffer_string(&text), STEPS[index].text);
        buffer_truncate(&text, 0);
    }
    decoder_finish(&decoder, &text);
    cr_assert_str_eq(buffer_string(&text), "\uFFFD");
    buffer_free(&text);
    tokenizer_free(tokenizer);
}

Test(tokenizer, text_that_is_not_utf8_is_refused) {
    static const char *const TEXTS[] = {"ab\xFF", "ab\xE5\x9F", "ab\xC0\x80", "ab\xED\xA0\x80"};
    Tokenizer *tokenizer = load("");
    Encoder *encoder = encoder_create(tokenizer);
    for (int64_t index = 0; index < COUNT_OF(TEXTS); index++) {
        Int32Array ids = {0};
        Error error = {0};
        cr_assert(
            !encoder_encode(encoder, TEXTS[index], strlen(TEXTS[index]), true, &ids, NULL, &error));
        cr_assert(error.kind == ERROR_INPUT && ids.count == 0);
        cr_assert_str_eq(error.message, "the text is not UTF-8 at byte 2");
    }
    encoder_free(encoder);
    tokenizer_free(tokenizer);
}

static const char *const BROKEN_FILES[][2] = {
    {"'model': ", "line 1, column"},
    {"'model': null", "\"model\""},
    {"'model': {'type': 'WordPiece'}", "model: the type \"WordPiece\" is not supported"},
    {"'model': {'type': 'Unigram'}", "model: \"Unigram\" is not supported after ByteLevel"},
    {UNIGRAM("[]"), "model: vocab: must have 1 to"},
    {UNIGRAM("[['a', 0], ['b']]"), "model: vocab[1]: expected a token"},
    {UNIGRAM("[['a', NaN]]"), "model: vocab[0]: expected a token"},
    {UNIGRAM("[['a', 0]], 'unk_id': 1"), "model: \"unk_id\""},
    {UNIGRAM("[['a', 0]], 'unk_id': null"), "model: \"unk_id\""},
    {"'model': {'vocab': {}, 'merges': []}", "model: vocab: has no tokens"},
    {"'model': {'vocab': {'a': 0}}", "model: \"merges\""},
    {MODEL(", 'byte_fallback': true"), "model: \"byte_fallback\" is not supported"},
    {MODEL(", 'dropout': 0.1"), "\"dropout\" is not supported"},
    {MODEL(", 'continuing_subword_prefix': '#'"), "\"continuing_subword_prefix\" is not supported"},
    {METASPACE("") "," MODEL(", 'end_of_word_suffix': '</w>'"), "only after ByteLevel"},
    {MODEL(", 'unk_token': '?'"), "unk_token: \"?\" is not in vocab"},
    {MODEL(", 'vocab': {'a': -1}"), "vocab: \"a\""},
    {MODEL(", 'vocab': {'a': 2000000000}"), "vocab: \"a\""},
    {MODEL(", 'vocab': {'a': 16000000}"), "vocab: \"a\""},
    {MODEL(", 'vocab': {'a': '0'}"), "vocab: \"a\""},
    {MODEL(", 'vocab': {'a': 0, 'b': 0}"), "\"a\" and \"b\" both have the id 0"},
    {MODEL(", 'merges': ['a b', 'b a']"), "merges[1]: \"ba\" is not in vocab"},
    {MODEL(", 'merges': [['a', 'c']]"), "merges[0]: \"c\" is not in vocab"},
    {MODEL(", 'merges': ['ab']"), "merges[0]: expected two tokens"},
    {MODEL(", 'merges': [['a', 1]]"), "merges[0]: expected two tokens"},
    {MODEL(", 'merges': [null]"), "merges[0]: expected two tokens"},
    {"'added_tokens': [7]", "added_tokens[0]: "},
    {"'added_tokens': [{'id': 5, 'content': '<x>'}]", "both have the id 5"},
    {"'added_tokens': [{'id': 300, 'content': '<x>'}]", "place in the vocabulary is 257"},
    {"'added_tokens': [{'id': 257, 'content': 'ab'}]", "place in the vocabulary is 256"},
    {"'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'StripAccents'}]}",
     "normalizer: normalizers[0]: the type \"StripAccents\" is not supported"},
    {"'normalizer': {'type': 'Sequence', 'normalizers': [3]}", "normalizers[0]: "},
    {"'normalizer': 'NFC'", "\"normalizer\""},
    {DECODERS(REPLACE("'Regex': ' +'")), "Replace with a \"Regex\" is not supported"},
    {NORMALIZERS(REPLACE("'Regex': ' *'")), "can match empty text"},
    {NORMALIZERS(LOWER ", {'type': 'NFC'}"), "\"NFC\" after Precompiled, Lowercase"},
    {NORMALIZERS(REPLACE("'String': ' '") "," LOWER), "\"Lowercase\" after Prepend or Replace"},
    {NORMALIZERS(LOWER "," LOWER "," LOWER "," LOWER "," LOWER), "normalizers[4]: more than 4"},
    {NORMALIZERS(LOWER) "," METASPACE(", 'prepend_scheme': 'first'"),
     "first is not supported after"},
    {NORMALIZERS(
         "{'type': 'Strip', 'strip_left': true, 'strip_right': false}") ", 'added_tokens': [{'id': "
                                                                        "257, 'content': ' '}]",
     "leaves nothing of \" \""},
    {CHARSMAP("BAAA*"), "precompiled_charsmap: is not base64"},
    {CHARSMAP(""), "holds no whole trie"},
    {CHARSMAP("CAAAAAAAAAA="), "holds no whole trie"}, // two units are due, and one follows
    {CHARSMAP("BAAAAAAAAAD/"), "its results are not UTF-8"},
    {CHARSMAP("BAAAAAAFAABhAA=="), "node 0 leads to no text"}, // its value lies outside the trie
    {CHARSMAP("CAAAAAAFAAAJAACAYQA="), "node 0 leads to no text"}, // or outside the results
    {CHARSMAP("CAAAAAAFAAABAACAw6kA"), "node 0 leads to no text"}, // or inside a character
    {NORMALIZERS(REPLACE("'String': 'ab'")), "\"String\": expected one character"},
    {NORMALIZERS("{'type': 'Prepend', 'prepend': ''}"), "\"prepend\": expected one character"},
    {NORMALIZERS(REPLACE("'String': ' '") ", {'type': 'NFC'}"), "\"NFC\" after Prepend or Replace"},
    {"'pre_tokenizer': {'type': 'Whitespace'}", "pre_tokenizer: the type \"Whitespace\""},
    {METASPACE(", 'prepend_scheme': 'last'"), "\"prepend_scheme\": expected always"},
    {METASPACE(", 'add_prefix_space': false"), "needs the \"prepend_scheme\" never"},
    {METASPACE(""), "decoder: the type \"ByteLevel\" is not supported"},
    {METASPACE("") "," MODEL(", 'byte_fallback': true, 'vocab': {'<0x00>': 0}"), "with only 1 of"},
    {DECODERS(""), "decoder: is missing"},
    {DECODERS(STRIP("0")), "decoders[0]: Strip is supported only after Fuse"},
    {DECODERS("{'type': 'Fuse'}," STRIP("1")), "decoders[1]: Strip is supported only"},
    {DECODERS("{'type': 'Fuse'}, {'type': 'ByteFallback'}"), "\"ByteFallback\" after Fuse"},
    {DECODERS(REPLACE("'String': 'x'")), "replacing \"x\""},
    {"'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': ["
     "{'type': 'ByteLevel', 'add_prefix_space': false}, {'type': 'Digits'}]}",
     "\"Digits\" after ByteLevel"},
    {"'pre_tokenizer': {'type': 'Split', 'behavior': 'Odd', 'pattern': {'String': ' '}}",
     "\"Odd\""},
    {SPLIT("(a"), "the pattern `(a`: cannot be compiled"},
    {SPLIT("a*"), "can match empty text"},
    {SPLIT("[a&&b]"), "`&&b]` is not supported"},
    {SPLIT("\\\\p{Han}"), "`\\p{Han}` is not supported"},
    {SPLIT("a\\\\w"), "`\\w` is not supported"},
    {SPLIT("a{1,3}+"), "`}+` is not supported"},
    {SPLIT("a\\\\"), "`\\` is not supported"},
    {"'post_processor': {'type': 'BertProcessing'}", "post_processor: the type \"BertProcessing\""},
    {"'post_processor': {'type': 'RobertaProcessing', 'cls': ['a', 1], 'sep': ['b', 999]}",
     "\"sep\": expected the id"},
    {TEMPLATE(SPECIAL "," TEXT, "999"), "single[0]: special_tokens: \"s\": expected the id"},
    {TEMPLATE(SPECIAL, "257"), "leaves out the text"},
    {TEMPLATE(TEXT "," TEXT, "257"), "single[1]: only one sequence"},
    {"'decoder': {'type': 'WordPiece'}", "decoder: the type \"WordPiece\""},
    {"'decoder': null", "decoder: must be one ByteLevel decoder"},
};

Test(tokenizer, broken_files_are_refused_with_place_and_cause) {
    for (int64_t index = 0; index < COUNT_OF(BROKEN_FILES); index++) {
        Error error = {0};
        cr_assert_null(try_to_load(BROKEN_FILES[index][0], &error), "%s", BROKEN_FILES[index][0]);
        cr_expect(error.kind == ERROR_INPUT && strstr(error.message, "tokenizer.json: ") &&
                      strstr(error.message, BROKEN_FILES[index][1]),
                  "%s gave %s", BROKEN_FILES[index][0], error.message);
    }
    Error error = {0};
    cr_assert_null(tokenizer_load(scratch_path("absent.json"), &error));
    cr_assert_not_null(strstr(error.message, "absent.json: cannot read"));
}
