#pragma once

// Of a digit of any base up to 16, in either case; 16 for any other byte.
static inline int digit_value(unsigned char byte) {
    if (byte >= '0' && byte <= '9') {
        return byte - '0';
    }
    int lower = byte | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 16;
}
