#include "formats/image.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

enum {
    MAX_SIDE = 1 << 16,
    MAX_PIXELS = 1 << 26,
};

Image image_create(int32_t width, int32_t height) {
    Image image = {width, height};
    image.pixels = NEW_ARRAY(uint8_t, image_bytes(&image));
    return image;
}

void image_free(Image *image) {
    free(image->pixels);
    *image = (Image){0};
}

// --- Reading ---

typedef struct {
    const char *format;
    int64_t offset;
    const char *bytes;
} Signature;

static const Signature PNG_SIGNATURE = {"PNG", 0, "\x89PNG\r\n\x1a\n"};
static const Signature OTHER_SIGNATURES[] = {
    {"JPEG", 0, "\xff\xd8\xff"}, {"WebP", 8, "WEBP"},     {"GIF", 0, "GIF8"},
    {"AVIF", 4, "ftypavif"},     {"HEIC", 4, "ftypheic"}, {"TIFF", 0, "II*"},
};

static bool has_signature(const MappedFile *file, Signature signature) {
    size_t size = strlen(signature.bytes);
    return file->size >= signature.offset + (int64_t)size &&
           memcmp(file->bytes + signature.offset, signature.bytes, size) == 0;
}

static bool check_format(const MappedFile *file, Error *error) {
    if (has_signature(file, PNG_SIGNATURE)) {
        return true;
    }
    for (int64_t index = 0; index < COUNT_OF(OTHER_SIGNATURES); index++) {
        if (has_signature(file, OTHER_SIGNATURES[index])) {
            return error_set(error, ERROR_INPUT, "its format is %s; convert it to PNG",
                             OTHER_SIGNATURES[index].format);
        }
    }
    return error_set(error, ERROR_INPUT, file->size == 0 ? "it is empty" : "it is not a PNG file");
}

static void leave_reading(png_structp png, png_const_charp cause) {
    error_record(png_get_error_ptr(png), ERROR_INPUT, "the PNG is damaged: %s", cause);
    png_longjmp(png, 1);
}

// They are about chunks that do not change the pixels.
static void ignore_warning(png_structp png, png_const_charp warning) {
    (void)png;
    (void)warning;
}

static void take_bytes(png_structp png, png_bytep bytes, size_t size) {
    MappedFile *rest = png_get_io_ptr(png);
    if ((int64_t)size > rest->size) {
        png_error(png, "it ends early");
    }
    memcpy(bytes, rest->bytes, size);
    rest->bytes += size;
    rest->size -= (int64_t)size;
}

// libpng leaves it by longjmp if the file is damaged.
static void read_pixels(png_structp png, png_infop info, Image *image, Error *error) {
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Profiles and texts are skipped, and so never decompressed.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);
    uint32_t width = png_get_image_width(png, info);
    uint32_t height = png_get_image_height(png, info);
    if (width > MAX_SIDE || height > MAX_SIDE || (int64_t)width * height > MAX_PIXELS) {
        error_record(error, ERROR_INPUT,
                     "it has %u x %u pixels, and the limit is %d in all and %d a side", width,
                     height, MAX_PIXELS, MAX_SIDE);
        return;
    }
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    *image = image_create((int32_t)width, (int32_t)height);
    for (int pass = 0; pass < passes; pass++) {
        for (int64_t row = 0; row < height; row++) {
            png_read_row(png, image_pixel(image, row, 0), NULL);
        }
    }
}

static bool decode(MappedFile file, Image *image, Error *error) {
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, error, leave_reading, ignore_warning);
    png_infop info = png_create_info_struct(png);
    if (info == NULL) {
        error_record(error, ERROR_RUNTIME, "libpng cannot start");
    } else if (setjmp(png_jmpbuf(png)) == 0) {
        png_set_read_fn(png, &file, take_bytes);
        read_pixels(png, info, image, error);
    }
    png_destroy_read_struct(&png, &info, NULL);
    return !error_failed(error);
}

bool image_read(const char *path, Image *image, Error *error) {
    *image = (Image){0};
    MappedFile file;
    if (!file_map(path, &file, error)) {
        return false;
    }
    if (!check_format(&file, error) || !decode(file, image, error)) {
        image_free(image);
        error_add_context(error, "%s", path);
    }
    file_unmap(&file);
    return !error_failed(error);
}

// --- Writing ---

static void append_bytes(png_structp png, png_bytep bytes, size_t size) {
    buffer_append(png_get_io_ptr(png), bytes, (int64_t)size);
}

static void flush_nothing(png_structp png) {
    (void)png;
}

// Only a lack of memory can fail here. With no jump set, libpng then aborts, as memory.h does.
void image_append_png(const Image *image, Buffer *bytes) {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    if (info == NULL) {
        abort();
    }
    png_set_write_fn(png, bytes, append_bytes, flush_nothing);
    png_set_IHDR(png, info, (uint32_t)image->width, (uint32_t)image->height, 8, PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    for (int64_t row = 0; row < image->height; row++) {
        png_write_row(png, image_pixel(image, row, 0));
    }
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
}

bool image_write(const Image *image, const char *path, Error *error) {
    Buffer bytes = {0};
    image_append_png(image, &bytes);
    bool written = file_write(path, bytes.bytes, bytes.size, error);
    buffer_free(&bytes);
    return written;
}
