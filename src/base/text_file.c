#include "base/text_file.h"

#include <stdio.h>
#include <string.h>

#include "base/excerpt.h"
#include "base/file.h"
#include "base/utf8.h"

bool text_file_read(const char *path, int max_mebibytes, Buffer *text, Error *error) {
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return file_cannot_read(path, error);
    }
    int64_t limit = (int64_t)max_mebibytes << 20;
    char chunk[1 << 14];
    int64_t size = 0;
    do {
        size = (int64_t)fread(chunk, 1, sizeof chunk, file);
        bool is_marked =
            text->size == 0 && excerpt_starts_with((Excerpt){chunk, size}, UTF8_BYTE_ORDER_MARK);
        int64_t skipped = is_marked ? strlen(UTF8_BYTE_ORDER_MARK) : 0;
        buffer_append(text, chunk + skipped, size - skipped);
    } while (size == sizeof chunk && text->size <= limit);
    bool ok = !ferror(file) || file_cannot_read(path, error);
    fclose(file);
    if (ok && text->size > limit) {
        return error_set(error, ERROR_INPUT, "%s: the file is larger than the limit of %d MiB",
                         path, max_mebibytes);
    }
    return ok;
}

bool text_is_utf16(const char *text, int64_t size) {
    Excerpt start = {text, size};
    return excerpt_starts_with(start, "\xFF\xFE") || excerpt_starts_with(start, "\xFE\xFF");
}
