#include "base/base64.h"

#include <stdint.h>

bool base64_decode(struct text_view text, struct bytes *out)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (int i = 0; i < 2; i++)
        text.size -= view_ends_with(text, view_of("="));
    uint32_t bits = 0;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(digits, text.data[i], sizeof digits - 1);
        if (!digit)
            return false;
        bits = (bits & UINT8_MAX) << 6 | (uint32_t)(digit - digits);
        if (i % 4)
            bytes_append(out, &(uint8_t){(uint8_t)(bits >> (6 - i % 4 * 2))}, 1);
    }
    return text.size % 4 != 1;
}
