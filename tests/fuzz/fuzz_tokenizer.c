// An input is a tokenizer.json, and after a zero byte a text for it.
#include <string.h>

#include "base/utf8.h"
#include "support/fuzz.h"
#include "support/small_metaspace_tokenizer.h"
#include "support/small_tokenizer.h"
#include "text/tokenizer.h"

#define TEXT                                                                                       \
    "ab  a\xE2\x96\x81"                                                                            \
    "b<end> e\xCC\x81 12\n\xF0\x9F\xA6\x80<start>abab"

static void require_utf8(const Buffer *text) {
    FUZZ_REQUIRE(utf8_valid_size(buffer_string(text), text->size) == text->size);
}

static void check_decoding(const Tokenizer *tokenizer, const Int32Array *ids) {
    Buffer text = {0};
    tokenizer_decode(tokenizer, ids->items, ids->count, false, &text);
    require_utf8(&text);
    Decoder decoder = {tokenizer, .skip_special_tokens = true};
    // Backwards, so that characters break.
    for (int64_t index = ids->count - 1; index >= 0; index--) {
        buffer_truncate(&text, 0);
        decoder_push(&decoder, ids->items[index], &text);
        require_utf8(&text);
    }
    decoder_finish(&decoder, &text);
    require_utf8(&text);
    buffer_free(&text);
}

static void check_ranges(const ByteRangeArray *ranges, int64_t size) {
    ByteRange previous = {0};
    for (int64_t index = 0; index < ranges->count; index++) {
        ByteRange range = ranges->items[index];
        FUZZ_REQUIRE(previous.start <= range.start && previous.end <= range.end);
        FUZZ_REQUIRE(range.start <= range.end && range.end <= size);
        previous = range;
    }
}

// From the cache, and without ranges.
static void require_same_again(Encoder *encoder, const char *text, int64_t size,
                               const Int32Array *ids) {
    Int32Array again = {0};
    FUZZ_REQUIRE(encoder_encode(encoder, text, size, true, &again, NULL, &(Error){0}));
    FUZZ_REQUIRE(again.count == ids->count);
    for (int64_t index = 0; index < again.count; index++) {
        FUZZ_REQUIRE(again.items[index] == ids->items[index]);
    }
    array_free(&again);
}

static void check_text(const Tokenizer *tokenizer, const char *text, int64_t size) {
    Encoder *encoder = encoder_create(tokenizer);
    Int32Array ids = {0};
    ByteRangeArray ranges = {0};
    Error error = {0};
    bool ok = encoder_encode(encoder, text, size, true, &ids, &ranges, &error);
    FUZZ_REQUIRE_OUTCOME(ok, &error);
    FUZZ_REQUIRE(ranges.count == ids.count && (ok || ids.count == 0));
    for (int64_t index = 0; index < ids.count; index++) {
        FUZZ_REQUIRE(tokenizer_token(tokenizer, ids.items[index]) != NULL);
    }
    if (ok) {
        check_ranges(&ranges, size);
        require_same_again(encoder, text, size, &ids);
        check_decoding(tokenizer, &ids);
    }
    array_free(&ids);
    array_free(&ranges);
    encoder_free(encoder);
}

static void run(const char *bytes, int64_t size) {
    const char *zero = memchr(bytes, 0, (size_t)size);
    int64_t file_size = zero != NULL ? zero - bytes : size;
    Error error = {0};
    Tokenizer *tokenizer = tokenizer_load(fuzz_file("tokenizer.json", bytes, file_size), &error);
    FUZZ_REQUIRE_OUTCOME(tokenizer != NULL, &error);
    if (tokenizer != NULL && zero != NULL) {
        check_text(tokenizer, zero + 1, size - file_size - 1);
    }
    tokenizer_free(tokenizer);
}

// Adds the text to the latest seed.
static void add_text(FuzzSeeds *seeds) {
    buffer_append_byte(&array_last(seeds), '\0');
    buffer_append_string(&array_last(seeds), TEXT);
}

// Takes JSON with ' for ".
static void add_tiny(FuzzSeeds *seeds, const char *stages) {
    fuzz_add_text(
        seeds, "{'model':{'vocab':{'a':0,'b':1,'ab':2,'▁':3,'▁a':4,'?':5,'<0xE2>':6},"
               "'merges':['a b',['▁','a']],'unk_token':'?','fuse_unk':true,'ignore_merges':true},"
               "'added_tokens':[{'id':7,'content':'<end>','special':true,'lstrip':true},"
               "{'id':8,'content':' ','rstrip':true,'single_word':true}],");
    Buffer *seed = &array_last(seeds);
    buffer_format(seed, "%s}", stages);
    for (char *quote = strchr(seed->bytes, '\''); quote != NULL; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    add_text(seeds);
}

static void add_seeds(FuzzSeeds *seeds) {
    fuzz_add_file(seeds, small_tokenizer_write("\"normalizer\": null"));
    add_text(seeds);
    fuzz_add_file(seeds, small_metaspace_tokenizer_write(""));
    add_text(seeds);
    add_tiny(seeds, "'normalizer':{'type':'Sequence','normalizers':[{'type':'NFKC'},{'type':'"
                    "Prepend','prepend':'▁'},"
                    "{'type':'Replace','pattern':{'String':' '},'content':'▁'}]},"
                    "'decoder':{'type':'Metaspace','replacement':'▁'}");
    add_tiny(seeds,
             "'pre_tokenizer':{'type':'Sequence','pretokenizers':[{'type':'Digits','individual_"
             "digits':true},"
             "{'type':'Metaspace','replacement':'▁','prepend_scheme':'first'}]},"
             "'decoder':{'type':'ByteFallback'},"
             "'post_processor':{'type':'TemplateProcessing','special_tokens':{'s':{'ids':[7]}},"
             "'single':[{'SpecialToken':{'id':'s'}},{'Sequence':{'id':'A'}}]}");
    add_tiny(seeds,
             "'pre_tokenizer':{'type':'Sequence','pretokenizers':[{'type':'Split','invert':false,"
             "'behavior':'Contiguous','pattern':{'Regex':' ?\\\\p{L}+|(?i:[^a\\\\s])'}},"
             "{'type':'ByteLevel','add_prefix_space':true}]},'decoder':{'type':'ByteLevel'}");
    // The later "model" counts. The table removes "a", and turns "b" into "é".
    add_tiny(seeds,
             "'model':{'unk_id':0,'byte_fallback':true,'vocab':[['?',0],['▁',-1],['é',-2.5],"
             "['▁é',-3],['12',-1],['<0x31>',0],['<0x32>',0]]},"
             "'normalizer':{'type':'Sequence','normalizers':[{'type':'Precompiled','precompiled_"
             "charsmap':"
             "'FAAAAACAAQBhCQAAYhkAAAAAAIABAACAAMOpAA=='},{'type':'Replace','pattern':{'Regex':' "
             "{2,}'},'content':''}]},"
             "'pre_tokenizer':{'type':'Sequence','pretokenizers':[{'type':'WhitespaceSplit'},"
             "{'type':'Metaspace','replacement':'▁'}]},'decoder':{'type':'Metaspace','replacement':"
             "'▁'}");
    add_tiny(
        seeds,
        "'model':{'vocab':{'a':0,'b':1,'a_':2,'b_':3,'ab_':4,'?':5,'e':6},'merges':['a b_'],"
        "'unk_token':'?','end_of_word_suffix':'_'},'added_tokens':[{'id':7,'content':'<END>'}],"
        "'normalizer':{'type':'Sequence','normalizers':[{'type':'NFC'},{'type':'Lowercase'},"
        "{'type':'Strip','strip_left':true,'strip_right':true}]},"
        "'pre_tokenizer':{'type':'ByteLevel','add_prefix_space':false},'decoder':{'type':'"
        "ByteLevel'},"
        "'post_processor':{'type':'RobertaProcessing','cls':['?',5],'sep':['<END>',7]}");
}

static const char *const WORDS[] = {
    "▁",
    "\xCC\xA3",
    "\xE1\x85\xA1",
    "\xEF\xB7\xBA",
    "<0x41>",
    "true",
    "false",
    "null",
    "NFD",
    "never",
    "Removed",
    "MergedWithNext",
    "MergedWithPrevious",
    "\"normalized\":false,",
    "\"split\":false,",
    "\"byte_fallback\":true,",
    "(?=",
    NULL,
};

FUZZ_TARGET(tokenizer, .run = run, .add_seeds = add_seeds, .words = WORDS, .mutations = 600)
