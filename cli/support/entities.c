#include "cli/support/entities.h"

#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"

#include <stdlib.h>

#define LONGEST_NAME 12

/* What stands between an ampersand at `at` and its semicolon; empty if that is no reference. */
static struct text_view reference_at(struct text_view text, size_t at)
{
    size_t end = at + 1;
    while (end < text.size && end - at <= LONGEST_NAME &&
           (ascii_is_letter(text.data[end]) || ascii_is_digit(text.data[end]) ||
            text.data[end] == '#'))
        end++;
    bool is_one = text.data[at] == '&' && end < text.size && text.data[end] == ';';
    return view_slice(text, at + 1, is_one ? end : at + 1);
}

/* 0 if it is unknown. */
static int32_t code_of(struct text_view name)
{
    static const int32_t codes[] = {'&',    '<',    '>',    '"',    '\'',   0xa0,  0x2013,
                                    0x2014, 0x2018, 0x2019, 0x201c, 0x201d, 0x2026};
    if (name.size < 2)
        return 0;
    if (name.data[0] == '#') {
        bool is_hex = ascii_lower(name.data[1]) == 'x';
        long code = strtol(name.data + 1 + is_hex, NULL, is_hex ? 16 : 10);
        return code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0 : (int32_t)code;
    }
    int known =
        text_find_word("amp lt gt quot apos nbsp ndash mdash lsquo rsquo ldquo rdquo hellip",
                       name.data, name.size);
    return known < 0 ? 0 : codes[known];
}

void entities_append_decoded(struct bytes *out, struct text_view text)
{
    for (size_t at = 0; at < text.size; at++) {
        struct text_view name = reference_at(text, at);
        int32_t code = code_of(name);
        if (code)
            utf8_append(out, code);
        else
            bytes_append(out, text.data + at, 1);
        at += code ? name.size + 1 : 0;
    }
}

void entities_append_encoded(struct bytes *out, struct text_view text)
{
    for (size_t at = 0; at < text.size; at++) {
        struct text_view name = reference_at(text, at);
        if (text.data[at] == '&' && (!name.size || code_of(name)))
            bytes_append_text(out, "&amp;");
        else if (text.data[at] == '<' || text.data[at] == '>')
            bytes_append_text(out, text.data[at] == '<' ? "&lt;" : "&gt;");
        else
            bytes_append(out, text.data + at, 1);
    }
}
