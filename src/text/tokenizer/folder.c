#include "text/tokenizer/folder.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/prefix.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "text/tokenizer/component.h"
#include "text/tokenizer/folder_tokens.h"

enum {
    MOST_MERGES_MEBIBYTES = 64,
    DEFAULT_SENTINELS = 100,
    MOST_SENTINELS = 1 << 16,
};

// These hold JSON with ` for ".
static const char CLIP_SPECIALS[] = "{`bos_token`: `<|startoftext|>`, `eos_token`: `<|endoftext|>`,"
                                    "`unk_token`: `<|endoftext|>`, `pad_token`: `<|endoftext|>`}";
static const char CLIP_STAGES[] =
    "{`normalizer`: {`type`: `Sequence`, `normalizers`: [{`type`: `NFC`},"
    "  {`type`: `Replace`, `pattern`: {`Regex`: `\\\\s+`}, `content`: ` `},"
    "  {`type`: `Lowercase`}]},"
    "`pre_tokenizer`: {`type`: `Sequence`, `pretokenizers`: ["
    "  {`type`: `Split`, `behavior`: `Removed`, `invert`: true, `pattern`: {`Regex`:"
    "    `<\\\\|startoftext\\\\|>|<\\\\|endoftext\\\\|>|'s|'t|'re|'ve|'m|'ll|'d|"
    "\\\\p{L}+|\\\\p{N}|[^\\\\s\\\\p{L}\\\\p{N}]+`}},"
    "  {`type`: `ByteLevel`, `add_prefix_space`: false}]},"
    "`model`: {`type`: `BPE`, `end_of_word_suffix`: `</w>`},"
    "`post_processor`: {`type`: `RobertaProcessing`},"
    "`decoder`: {`type`: `ByteLevel`}}";
static const char T5_SPECIALS[] =
    "{`eos_token`: `</s>`, `unk_token`: `<unk>`, `pad_token`: `<pad>`}";
static const char T5_STAGES[] =
    "{`pre_tokenizer`: {`type`: `Sequence`, `pretokenizers`: [{`type`: `WhitespaceSplit`},"
    "  {`type`: `Metaspace`, `replacement`: `▁`}]},"
    "`model`: {`type`: `Unigram`, `unk_id`: 2},"
    "`post_processor`: {`type`: `TemplateProcessing`, `special_tokens`: {`end`: {`ids`: []}},"
    "  `single`: [{`Sequence`: {`id`: `A`}}, {`SpecialToken`: {`id`: `end`}}]},"
    "`decoder`: {`type`: `Metaspace`, `replacement`: `▁`}}";

typedef enum {
    CLASS_PLAIN, // tokenizer.json as it stands
    CLASS_CLIP,
    CLASS_T5,
} TokenizerClass;

typedef struct {
    const char *folder;
    Arena arena;
    TokenizerClass class;
    TokenSources sources;
    json_object *file; // tokenizer.json, or the parts of it that vocab.json and merges.txt give
    FolderTokenizer *result;
} FolderReader;

static json_object *parse_built_in(const char *text) {
    Buffer json = {0};
    for (; *text != '\0'; text++) {
        buffer_append_byte(&json, (char)(*text == '`' ? '"' : *text));
    }
    json_object *value = NULL;
    json_parse(json.bytes, json.size, 1, &value, &(Error){0});
    buffer_free(&json);
    return value;
}

static void share_member(json_object *object, const char *key, json_object *value) {
    json_object_object_add(object, key, json_object_get(value));
}

static const char *path_of(FolderReader *reader, const char *name) {
    return arena_format(&reader->arena, "%s/%s", reader->folder, name);
}

// NULL, without an error, if there is no such file.
static json_object *read_optional(FolderReader *reader, const char *name, Error *error) {
    const char *path = path_of(reader, name);
    return path_is_taken(path) ? json_read_file(path, error) : NULL;
}

// --- Settings ---

static bool read_class(FolderReader *reader, Error *error) {
    static const struct {
        const char *name;
        TokenizerClass class;
    } CLASSES[] = {
        {"CLIPTokenizer", CLASS_CLIP},      {"CLIPTokenizerFast", CLASS_CLIP},
        {"T5Tokenizer", CLASS_T5},          {"T5TokenizerFast", CLASS_T5},
        {"TokenizersBackend", CLASS_PLAIN}, {"PreTrainedTokenizerFast", CLASS_PLAIN},
    };
    const char *name = json_string(reader->sources.settings, "tokenizer_class", error);
    for (int64_t index = 0; index < COUNT_OF(CLASSES); index++) {
        if (strcmp(name, CLASSES[index].name) == 0) {
            reader->class = CLASSES[index].class;
            return true;
        }
    }
    return error_set(error, ERROR_INPUT,
                     "\"tokenizer_class\": \"%s\" is not supported (supported: CLIPTokenizer, "
                     "T5Tokenizer, PreTrainedTokenizerFast)",
                     name);
}

static void require_side(json_object *object, const char *key, const char *side, Error *error) {
    const char *found = json_string_or(object, key, side, error);
    if (strcmp(found, side) != 0) {
        error_record(error, ERROR_INPUT, "\"%s\": \"%s\" is not supported", key, found);
    }
}

static bool read_options(FolderReader *reader, Error *error) {
    json_object *settings = reader->sources.settings;
    require_side(settings, "padding_side", "right", error);
    require_side(settings, "truncation_side", "right", error);
    if (json_boolean_or(settings, "split_special_tokens", false, error)) {
        error_record(error, ERROR_INPUT, "\"split_special_tokens\" is not supported");
    }
    if (reader->class == CLASS_T5) {
        reader->sources.sentinel_count =
            json_integer_or(settings, "extra_ids", 0, MOST_SENTINELS, DEFAULT_SENTINELS, error);
    }
    return !error_failed(error);
}

// Takes over `members`, which may be NULL.
static void merge_members(json_object *settings, json_object *members, bool replaces) {
    if (members == NULL) {
        return;
    }
    json_object_iter member;
    json_object_object_foreachC(members, member) {
        if (replaces || json_member(settings, member.key) == NULL) {
            share_member(settings, member.key, member.val);
        }
    }
    json_object_put(members);
}

// The two older files count only where the config does not list the added tokens.
static bool read_settings(FolderReader *reader, Error *error) {
    const char *path = path_of(reader, "tokenizer_config.json");
    json_object *settings = json_read_file(path, error);
    reader->sources.settings = settings;
    if (settings == NULL) {
        return false;
    }
    if (!read_class(reader, error) || !read_options(reader, error)) {
        return error_prefix(error, "%s", path);
    }
    if (json_member(settings, "added_tokens_decoder") == NULL) {
        merge_members(settings, read_optional(reader, "special_tokens_map.json", error), true);
        reader->sources.legacy_added = read_optional(reader, "added_tokens.json", error);
    }
    if (reader->class != CLASS_PLAIN) {
        const char *specials = reader->class == CLASS_CLIP ? CLIP_SPECIALS : T5_SPECIALS;
        merge_members(settings, parse_built_in(specials), false);
    }
    return !error_failed(error);
}

// --- The vocabulary ---

static bool check_merge(json_object *vocab, const char *line, Buffer *name, Error *error) {
    const char *space = strchr(line, ' ');
    if (space == NULL || strchr(space + 1, ' ') != NULL) {
        return error_set(error, ERROR_INPUT, "expected two tokens with a space between them");
    }
    buffer_truncate(name, 0);
    buffer_format(name, "%.*s%s", (int)(space - line), line, space + 1);
    return json_member(vocab, name->bytes) != NULL ||
           error_set(error, ERROR_INPUT, "\"%s\" is not in vocab.json", name->bytes);
}

// Cuts `text` into its lines.
static bool parse_merges(Buffer *text, json_object *vocab, json_object *merges, Error *error) {
    if (!utf8_is_valid(text->bytes, text->size) || (int64_t)strlen(text->bytes) < text->size) {
        return error_set(error, ERROR_INPUT, "is not UTF-8 text");
    }
    Buffer name = {0};
    char *line = text->bytes;
    for (int64_t number = 1; *line != '\0' && !error_failed(error); number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (has_prefix(end, "\r\n") ? 2 : *end != '\0');
        while (end > line && (end[-1] == ' ' || end[-1] == '\t')) {
            end--;
        }
        *end = '\0';
        if (*line != '\0' && !has_prefix(line, "#version")) {
            json_object_array_add(merges, json_object_new_string(line));
            if (!check_merge(vocab, line, &name, error)) {
                error_add_context(error, "line %" PRId64, number);
            }
        }
        line = next;
    }
    buffer_free(&name);
    return !error_failed(error) &&
           (json_count(merges) > 0 || error_set(error, ERROR_INPUT, "has no merges"));
}

static bool read_vocab_and_merges(FolderReader *reader, Error *error) {
    json_object *model = json_object_new_object();
    json_object *merges = json_object_new_array();
    json_object *vocab = json_read_file(path_of(reader, "vocab.json"), error);
    reader->file = json_object_new_object();
    json_object_object_add(reader->file, "model", model);
    json_object_object_add(model, "merges", merges);
    json_object_object_add(model, "vocab", vocab);
    buffer_format(&reader->result->source, "%s/vocab.json and merges.txt", reader->folder);

    const char *path = path_of(reader, "merges.txt");
    Buffer text = {0};
    bool ok = vocab != NULL && text_file_read(path, MOST_MERGES_MEBIBYTES, &text, error);
    buffer_append(&text, "", 0);
    ok = ok && (parse_merges(&text, vocab, merges, error) || error_prefix(error, "%s", path));
    buffer_free(&text);
    return ok;
}

static bool read_vocabulary(FolderReader *reader, Error *error) {
    const char *path = path_of(reader, "tokenizer.json");
    if (!path_is_taken(path) && reader->class == CLASS_CLIP) {
        return read_vocab_and_merges(reader, error);
    }
    if (!path_is_taken(path) && file_exists(path_of(reader, "spiece.model"))) {
        return error_set(error, ERROR_INPUT,
                         "%s has spiece.model but no tokenizer.json; to convert it, load it with "
                         "AutoTokenizer and call save_pretrained",
                         reader->folder);
    }
    buffer_append_string(&reader->result->source, path);
    reader->file = json_read_file(path, error);
    if (reader->file == NULL) {
        return false;
    }
    require_side(json_member(reader->file, "padding"), "direction", "Right", error);
    require_side(json_member(reader->file, "truncation"), "direction", "Right", error);
    return !error_failed(error) || error_prefix(error, "%s", path);
}

// --- The classes ---

static bool keep_precompiled(void *root, const char *type, json_object *component, Error *error) {
    (void)error;
    if (strcmp(type, "Precompiled") == 0 && json_member(root, "normalizer") == NULL) {
        share_member(root, "normalizer", component);
    }
    return true;
}

static bool build_stages(FolderReader *reader, Error *error) {
    if (reader->class == CLASS_PLAIN) {
        reader->result->root = json_object_get(reader->file);
        return true;
    }
    json_object *root = parse_built_in(reader->class == CLASS_CLIP ? CLIP_STAGES : T5_STAGES);
    reader->result->root = root;
    json_object *model = json_member(root, "model");
    json_object *stored = json_member(reader->file, "model");
    share_member(root, "added_tokens", json_member(reader->file, "added_tokens"));
    share_member(model, "vocab", json_member(stored, "vocab"));
    share_member(model, "merges", json_member(stored, "merges"));
    return reader->class == CLASS_CLIP ||
           component_read_all(reader->file, "normalizer", "normalizers", keep_precompiled, root,
                              error) ||
           error_prefix(error, "%s", reader->result->source.bytes);
}

static json_object *new_special_id(FolderReader *reader, const char *key, Error *error) {
    const char *content = folder_special_token(reader->sources.settings, key, error);
    return json_object_new_int(folder_added_id(reader->result->root, content));
}

// Such as ["<s>", 0].
static json_object *new_special_pair(FolderReader *reader, const char *key, Error *error) {
    json_object *pair = json_object_new_array();
    json_object_array_add(pair, json_object_new_string(key));
    json_object_array_add(pair, new_special_id(reader, key, error));
    return pair;
}

static bool place_special_tokens(FolderReader *reader, Error *error) {
    json_object *settings = reader->sources.settings;
    json_object *root = reader->result->root;
    json_object *processor = json_member(root, "post_processor");
    if (reader->class == CLASS_CLIP) {
        json_object_object_add(processor, "cls", new_special_pair(reader, "bos_token", error));
        json_object_object_add(processor, "sep", new_special_pair(reader, "eos_token", error));
        const char *unknown = folder_special_token(settings, "unk_token", error);
        json_object_object_add(json_member(root, "model"), "unk_token",
                               json_object_new_string(unknown));
    } else if (reader->class == CLASS_T5) {
        json_object *end = json_member(json_member(processor, "special_tokens"), "end");
        json_object_array_add(json_member(end, "ids"), new_special_id(reader, "eos_token", error));
    }
    Buffer *pad_token = &reader->result->pad_token;
    buffer_append_string(pad_token, folder_special_token(settings, "pad_token", error));
    return pad_token->size > 0 || error_set(error, ERROR_INPUT, "%s: \"pad_token\" is missing",
                                            path_of(reader, "tokenizer_config.json"));
}

bool folder_tokenizer_read(FolderTokenizer *tokenizer, const char *folder, Error *error) {
    FolderReader reader = {.folder = folder, .result = tokenizer};
    bool ok = read_settings(&reader, error) && read_vocabulary(&reader, error) &&
              build_stages(&reader, error) &&
              (folder_gather_tokens(tokenizer->root, reader.sources, error) ||
               error_prefix(error, "%s", folder)) &&
              place_special_tokens(&reader, error);
    json_object_put(reader.sources.settings);
    json_object_put(reader.sources.legacy_added);
    json_object_put(reader.file);
    arena_free(&reader.arena);
    return ok;
}

void folder_tokenizer_free(FolderTokenizer *tokenizer) {
    json_object_put(tokenizer->root);
    buffer_free(&tokenizer->source);
    buffer_free(&tokenizer->pad_token);
}
