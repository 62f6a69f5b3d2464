#include "base/base64.h"

#include <openssl/evp.h>

#include "base/integer.h"

void base64_append(Buffer *text, const void *bytes, int64_t size) {
    // It also writes a closing zero, for which a Buffer has room.
    char *digits = buffer_extend(text, 4 * divide_up(size, 3));
    EVP_EncodeBlock((unsigned char *)digits, bytes, (int)size);
}
