#include "cli/support/entities.h"

#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"

#include <stdlib.h>

#define LONGEST_NAME 12
#define FIRST_LATIN 0xa0

/* Latin-1, in order. Their case tells them apart. */
static const char latin_names[] =
    "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr deg plusmn "
    "sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest Agrave "
    "Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute Icirc "
    "Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute Ucirc Uuml Yacute "
    "THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave eacute ecirc euml "
    "igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide oslash ugrave "
    "uacute ucirc uuml yacute thorn yuml ";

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
    static const int32_t codes[] = {'&',    '<',    '>',    '"',    '\'',   0x20ac, 0x2013,
                                    0x2014, 0x2018, 0x2019, 0x201c, 0x201d, 0x2026};
    if (name.size < 2)
        return 0;
    if (name.data[0] == '#') {
        bool is_hex = ascii_lower(name.data[1]) == 'x';
        long code = strtol(name.data + 1 + is_hex, NULL, is_hex ? 16 : 10);
        return code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0 : (int32_t)code;
    }
    int32_t latin = FIRST_LATIN;
    for (const char *at = latin_names; *at; at = strchr(at, ' ') + 1, latin++) {
        if (view_equal((struct text_view){at, strcspn(at, " ")}, name))
            return latin;
    }
    int known =
        text_find_word("amp lt gt quot apos euro ndash mdash lsquo rsquo ldquo rdquo hellip",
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
