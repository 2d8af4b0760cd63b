#include "base/utf8.h"

#include "base/sizes.h"

#include <utf8proc.h>

#define LONGEST_CHARACTER 4

struct character utf8_at(struct text_view text, size_t position)
{
    const unsigned char *start = (const unsigned char *)text.data + position;
    if (*start < 0x80)
        return (struct character){*start, 1};
    int32_t code;
    size_t left = size_min(text.size - position, LONGEST_CHARACTER);
    utf8proc_ssize_t size = utf8proc_iterate(start, (utf8proc_ssize_t)left, &code);
    return size > 0 ? (struct character){code, (size_t)size} : (struct character){-1, 1};
}

struct character utf8_before(struct text_view text, size_t position)
{
    for (size_t size = 1; size <= size_min(position, LONGEST_CHARACTER); size++) {
        struct character found = utf8_at(view_slice(text, 0, position), position - size);
        if (found.code >= 0 && found.size == size)
            return found;
    }
    return (struct character){-1, 1};
}

size_t utf8_count(struct text_view text)
{
    size_t count = 0;
    for (size_t position = 0; position < text.size; position += utf8_at(text, position).size)
        count++;
    return count;
}

void utf8_append(struct bytes *out, int32_t code)
{
    unsigned char encoded[LONGEST_CHARACTER];
    bytes_append(out, encoded, (size_t)utf8proc_encode_char(code, encoded));
}

void utf8_append_valid(struct bytes *out, struct text_view text, const char *replacement)
{
    bytes_append_text(out, "");
    for (size_t at = 0; at < text.size;) {
        struct character next = utf8_at(text, at);
        if (next.code < 0)
            bytes_append_text(out, replacement);
        else
            bytes_append(out, text.data + at, next.size);
        at += next.size;
    }
}

static bool category_within(int32_t code, utf8proc_category_t first, utf8proc_category_t last)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

bool character_is_space(int32_t code)
{
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           category_within(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool character_is_letter(int32_t code)
{
    return category_within(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool character_is_digit(int32_t code)
{
    return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
}

bool character_is_word(int32_t code)
{
    bool joiner = code == 0x200c || code == 0x200d;
    return joiner || category_within(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
           utf8proc_category(code) == UTF8PROC_CATEGORY_PC;
}
