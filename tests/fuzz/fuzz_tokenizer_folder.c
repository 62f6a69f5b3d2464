// An input is the files of a text encoder's tokenizer, with zero bytes between them. An empty one
// is left out.
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "support/fuzz.h"
#include "support/scratch.h"
#include "text/fixed_length.h"

static const char *const NAMES[] = {"tokenizer_config.json",
                                    "special_tokens_map.json",
                                    "added_tokens.json",
                                    "vocab.json",
                                    "merges.txt",
                                    "tokenizer.json"};

static void write_files(const char *bytes, int64_t size) {
    for (int64_t index = 0, start = 0; index < COUNT_OF(NAMES); index++) {
        int64_t file_size =
            start < size ? (int64_t)strnlen(bytes + start, (size_t)(size - start)) : 0;
        if (file_size > 0) {
            fuzz_file(NAMES[index], bytes + start, file_size);
        } else {
            remove(scratch_path(NAMES[index]));
        }
        start += file_size + 1;
    }
}

static void check_prompt(FixedTokenizer *tokenizer, const char *prompt) {
    int32_t ids[6];
    FixedFit fit;
    Error error = {0};
    bool ok = fixed_tokenizer_encode(tokenizer, prompt, COUNT_OF(ids), ids, &fit, &error);
    FUZZ_REQUIRE_OUTCOME(ok, &error);
    FUZZ_REQUIRE(!ok || (fit.was_cut ? fit.count == COUNT_OF(ids) : fit.count <= COUNT_OF(ids)));
    for (int64_t index = 0; ok && index < COUNT_OF(ids); index++) {
        FUZZ_REQUIRE(ids[index] >= 0 && ids[index] < fixed_tokenizer_size(tokenizer));
    }
}

static void run(const char *bytes, int64_t size) {
    write_files(bytes, size);
    Error error = {0};
    FixedTokenizer *tokenizer = fixed_tokenizer_open(scratch_path(""), &error);
    FUZZ_REQUIRE_OUTCOME(tokenizer != NULL, &error);
    if (tokenizer != NULL) {
        check_prompt(tokenizer, "");
        check_prompt(tokenizer, "Ab  a!<x> é</s> b a b");
    }
    fixed_tokenizer_close(tokenizer);
}

// Takes ' for ", and ~ for a zero byte.
static void add_folder(FuzzSeeds *seeds, const char *files) {
    fuzz_add_text(seeds, files);
    Buffer *seed = &array_last(seeds);
    for (char *byte = seed->bytes; byte < seed->bytes + seed->size; byte++) {
        *byte = (char)(*byte == '\'' ? '"' : *byte == '~' ? '\0' : *byte);
    }
}

static void add_seeds(FuzzSeeds *seeds) {
    add_folder(seeds,
               "{'tokenizer_class':'CLIPTokenizer'}~"
               "{'pad_token':'!','bos_token':{'content':'<s>','normalized':true}}~{'<x>':5}~"
               "{'a':0,'b</w>':1,'ab</w>':2,'!':3,'<|endoftext|>':4}~#version: 0.2\na b</w>\n");
    add_folder(seeds,
               "{'tokenizer_class':'T5Tokenizer','extra_ids':2,'extra_special_tokens':['<y>'],"
               "'added_tokens_decoder':{'5':{'content':'<x>','lstrip':true}}}~~~~~"
               "{'normalizer':{'type':'NFC'},'model':{'vocab':[['<pad>',0],['</s>',0],"
               "['<unk>',0],['▁',-1],['▁a',-2]]}}");
    add_folder(seeds, "{'tokenizer_class':'TokenizersBackend','pad_token':'?'}~~~~~"
                      "{'added_tokens':[{'id':2,'content':'<x>'}],'decoder':{'type':'Fuse'},"
                      "'model':{'unk_id':0,'vocab':[['?',0],['a',-1]]}}");
}

static const char *const WORDS[] = {"null", "\"\"",           "[]",      "{}",
                                    "\r\n", "\"pad_token\":", "\\u0000", NULL};

FUZZ_TARGET(tokenizer_folder, .run = run, .add_seeds = add_seeds, .words = WORDS, .mutations = 400)
