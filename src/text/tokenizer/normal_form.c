// utf8proc has the tables. Its own normalization keeps no offsets, sorts marks in quadratic time
// and knows more characters than the reference does, so the algorithm of UAX #15 is spelled out.
#include "text/tokenizer/normal_form.h"

#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "text/tokenizer/unicode.h"

enum {
    LONGEST_DECOMPOSITION = 18, // U+FDFA
    // A cluster's entry is its combining class, its place and its character, from the top bits
    // down, so sorting entries is a stable sort by class.
    CLASS_SHIFT = 56,
    PLACE_SHIFT = 21,
    TABLED_CHARACTERS = 0x20000, // no later one has a combining class or is composed
    UNSURE = 255,                // in place of a combining class
};

static int32_t entry_character(uint64_t entry) {
    return (int32_t)(entry & ((1U << PLACE_SHIFT) - 1));
}

static int entry_class(uint64_t entry) {
    return (int)(entry >> CLASS_SHIFT);
}

static int combining_class(int32_t character) {
    int class = utf8proc_get_property(character)->combining_class;
    return class != 0 && unicode_is_inert(character) ? 0 : class;
}

static int64_t decompose(const NormalForm *form, int32_t character, int32_t *parts) {
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (form->compatibility ? UTF8PROC_COMPAT : 0);
    int64_t count = utf8proc_decompose_char(character, parts, LONGEST_DECOMPOSITION, options, NULL);
    if (parts[0] != character && unicode_is_inert(character)) {
        parts[0] = character;
        return 1;
    }
    return count;
}

// The character that the two make, or -1.
static int32_t compose_pair(int32_t first, int32_t second) {
    // Nothing below U+0300 combines backwards. Nor does U+11A7, which utf8proc 2.8 would swallow.
    if (second < 0x300 || second == 0x11A7) {
        return -1;
    }
    int32_t pair[2] = {first, second};
    bool composed = utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) == 1;
    return composed && !unicode_is_inert(pair[0]) ? pair[0] : -1;
}

static int compare_entries(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void sort_marks(uint64_t *entries, int64_t count) {
    for (int64_t start = 0; start < count;) {
        int64_t end = start;
        while (end < count && entry_class(entries[end]) != 0) {
            end++;
        }
        if (end - start > 1) {
            qsort(entries + start, (size_t)(end - start), sizeof *entries, compare_entries);
        }
        start = end + 1;
    }
}

// Composes sorted entries in place, and returns how many are left.
static int64_t compose(uint64_t *entries, int64_t count) {
    int64_t kept = 0;
    int64_t starter = -1;
    for (int64_t index = 0; index < count; index++) {
        uint64_t entry = entries[index];
        bool reaches = starter >= 0 &&
                       (starter == kept - 1 || entry_class(entries[kept - 1]) < entry_class(entry));
        int32_t both =
            reaches ? compose_pair(entry_character(entries[starter]), entry_character(entry)) : -1;
        if (both >= 0) {
            entries[starter] = (uint64_t)both;
            continue;
        }
        starter = entry_class(entry) == 0 ? kept : starter;
        entries[kept++] = entry;
    }
    return kept;
}

// Puts the cluster into normal form.
static void settle(const NormalForm *form, Cluster *cluster) {
    if (cluster->entries.count < 2) {
        return;
    }
    sort_marks(cluster->entries.items, cluster->entries.count);
    if (form->compose) {
        cluster->entries.count = compose(cluster->entries.items, cluster->entries.count);
    }
}

// Whether a starter still belongs to the settled cluster, as the parts of a Hangul syllable do.
static bool joins_cluster(const NormalForm *form, const Cluster *cluster, int32_t starter) {
    uint64_t last = array_last(&cluster->entries);
    return form->compose && entry_class(last) == 0 &&
           compose_pair(entry_character(last), starter) >= 0;
}

// Normalizes the character at `offset`, and those that may interact with it, into the cluster.
// Returns where they end.
static int64_t read_cluster(const NormalForm *form, const char *source, int64_t offset,
                            int64_t size, Cluster *cluster) {
    cluster->entries.count = 0;
    for (int64_t next = offset; offset < size; offset = next) {
        int32_t parts[LONGEST_DECOMPOSITION];
        int64_t count = decompose(form, unicode_next(source, &next), parts);
        if (cluster->entries.count > 0 && combining_class(parts[0]) == 0) {
            settle(form, cluster);
            if (!joins_cluster(form, cluster, parts[0])) {
                return offset;
            }
        }
        for (int64_t index = 0; index < count; index++) {
            array_push(&cluster->entries, (uint64_t)combining_class(parts[index]) << CLASS_SHIFT |
                                              (uint64_t)cluster->entries.count << PLACE_SHIFT |
                                              (uint64_t)parts[index]);
        }
    }
    settle(form, cluster);
    return offset;
}

static bool cluster_equals(const Cluster *cluster, const char *source, ByteRange range) {
    int64_t offset = range.start;
    for (int64_t index = 0; index < cluster->entries.count; index++) {
        if (offset == range.end ||
            unicode_next(source, &offset) != entry_character(cluster->entries.items[index])) {
            return false;
        }
    }
    return offset == range.end;
}

static void record_change(Cluster *cluster, ByteRange range, Rewritten *rewritten) {
    buffer_truncate(&cluster->bytes, 0);
    for (int64_t index = 0; index < cluster->entries.count; index++) {
        utf8_append_character(&cluster->bytes, entry_character(cluster->entries.items[index]));
    }
    rewritten_replace(rewritten, range, cluster->bytes.bytes, cluster->bytes.size);
}

void cluster_free(Cluster *cluster) {
    array_free(&cluster->entries);
    buffer_free(&cluster->bytes);
}

// --- The quick check of UAX #15, which passes over text that is normal already ---

// Whether a character that decomposes comes back as it was, whatever stands before it.
static bool is_restored(const NormalForm *form, int32_t character, Cluster *cluster) {
    char bytes[4];
    int64_t size = utf8proc_encode_char(character, (uint8_t *)bytes);
    read_cluster(form, bytes, 0, size, cluster);
    return cluster_equals(cluster, bytes, (ByteRange){0, size});
}

// Each character gets its combining class, or UNSURE if the form may change it or join it to an
// earlier one. Only what follows the first part of a decomposition is ever joined.
void normal_form_prepare(NormalForm *form) {
    const NormalForm canonical = {0};
    uint8_t *classes = NEW_ARRAY(uint8_t, TABLED_CHARACTERS);
    Cluster cluster = {0};
    for (int32_t character = 0; character < TABLED_CHARACTERS; character++) {
        int32_t parts[LONGEST_DECOMPOSITION];
        decompose(form, character, parts);
        if (parts[0] == character) {
            classes[character] |= (uint8_t)combining_class(character);
        } else if (!is_restored(form, character, &cluster)) {
            classes[character] = UNSURE;
        } else {
            for (int64_t part = decompose(&canonical, character, parts) - 1; part > 0; part--) {
                classes[parts[part]] = UNSURE;
            }
        }
    }
    cluster_free(&cluster);
    form->quick_classes = classes;
}

void normal_form_free(NormalForm *form) {
    free(form->quick_classes);
}

// From the last starter that is sure, or else from `offset`, to the end of the first character that
// may not be normal. It is [size, size) if there is none.
static ByteRange find_doubt(const NormalForm *form, const char *source, int64_t offset,
                            int64_t size) {
    int64_t starter = offset;
    int previous_class = 0;
    while (offset < size) {
        if ((uint8_t)source[offset] < 0x80) {
            offset = utf8_skip_ascii(source, offset, size);
            starter = offset - 1;
            previous_class = 0;
            continue;
        }
        int64_t start = offset;
        int32_t character = unicode_next(source, &offset);
        int class = character < TABLED_CHARACTERS ? form->quick_classes[character] : UNSURE;
        if (class == UNSURE || (class != 0 && class < previous_class)) {
            return (ByteRange){starter, offset};
        }
        starter = class == 0 ? start : starter;
        previous_class = class;
    }
    return (ByteRange){size, size};
}

void normal_form_apply(const NormalForm *form, const char *source, int64_t size, Cluster *cluster,
                       Rewritten *rewritten) {
    rewritten_begin(rewritten, source, size);
    for (int64_t offset = 0; form->quick_classes != NULL && offset < size;) {
        ByteRange doubt = find_doubt(form, source, offset, size);
        for (offset = doubt.start; offset < doubt.end;) {
            ByteRange range = {offset, read_cluster(form, source, offset, size, cluster)};
            if (!cluster_equals(cluster, source, range)) {
                record_change(cluster, range, rewritten);
            }
            offset = range.end;
        }
    }
    rewritten_end(rewritten);
}
