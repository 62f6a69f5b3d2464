// copy_image FROM TO [WIDTH HEIGHT]: reads a PNG file and writes it again, fitted to a size if one
// is given.
#include <stdio.h>
#include <stdlib.h>

#include "formats/image.h"

int main(int count, char **words) {
    if (count != 3 && count != 5) {
        return ERROR_INPUT;
    }
    Error error = {0};
    Image image;
    if (image_read(words[1], &image, &error)) {
        int32_t width = count == 5 ? (int32_t)strtol(words[3], NULL, 10) : image.width;
        int32_t height = count == 5 ? (int32_t)strtol(words[4], NULL, 10) : image.height;
        Image fitted = image_cover(&image, width, height);
        image_write(&fitted, words[2], &error);
        image_free(&fitted);
    }
    image_free(&image);
    fputs(error.message, stderr);
    return error.kind;
}
