#include "cli/support/line_breaks.h"

#include "base/abbreviations.h"
#include "base/utf8.h"

#include <utf8proc.h>

#define SENTENCE_MARKS ".?!…。？！؟۔।။។։።"
#define CLAUSE_MARKS ",;:–—、，；：،؛၊"
/* Small kana and marks of length belong to the character before, as do some Thai and Lao vowels.
 * Others are written before their consonant. */
#define NEVER_FIRST "%％ーゝゞヽヾ々ぁぃぅぇぉっゃゅょァィゥェォッャュョะาำๆฯະາຳໆ"
#define NEVER_LAST "เแโใไເແໂໃໄ្္"

static bool is_among(const char *characters, int32_t code)
{
    utf8proc_uint8_t encoded[5] = {0};
    return code > 0 && utf8proc_encode_char(code, encoded) &&
           strstr(characters, (const char *)encoded);
}

size_t line_columns(int32_t code)
{
    return (size_t)utf8proc_charwidth(code);
}

/* Thai, Lao, Tibetan, Burmese and Khmer, and the wide scripts other than Korean. */
static bool is_written_without_spaces(int32_t code)
{
    return (code >= 0x0e00 && code <= 0x109f) || (code >= 0x1780 && code <= 0x17ff) ||
           (code >= 0x2e80 && code <= 0x30ff) || (code >= 0x3400 && code <= 0x9fff) ||
           (code >= 0xf900 && code <= 0xfaff) || (code >= 0xff01 && code <= 0xff9f) ||
           (code >= 0x20000 && code <= 0x3ffff);
}

static bool closes(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_PE || category == UTF8PROC_CATEGORY_PF;
}

static bool opens(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_PS || category == UTF8PROC_CATEGORY_PI;
}

bool line_may_break(int32_t before, int32_t after, bool has_space)
{
    /* French sets a space before these. */
    if (has_space)
        return !is_among("?!;:»%", after) && before != 0xab;
    return (is_written_without_spaces(before) || is_written_without_spaces(after)) &&
           line_columns(after) && utf8proc_category(after) != UTF8PROC_CATEGORY_MC &&
           !closes(after) && !is_among(SENTENCE_MARKS CLAUSE_MARKS NEVER_FIRST, after) &&
           !opens(before) && !is_among(NEVER_LAST, before);
}

static bool is_quote_or_bracket(int32_t code)
{
    return code == '"' || code == '\'' || opens(code) || closes(code);
}

static bool starts_in_lower_case(struct text_view text)
{
    return text.size && utf8proc_category(utf8_at(text, 0).code) == UTF8PROC_CATEGORY_LL;
}

enum line_break line_break_between(struct text_view before, struct text_view after, bool has_space)
{
    struct character last = utf8_before(before, before.size);
    bool is_at_bracket = closes(last.code) || opens(utf8_at(after, 0).code);
    while (last.size < before.size && (is_quote_or_bracket(last.code) || last.code == ' ')) {
        before.size -= last.size;
        last = utf8_before(before, before.size);
    }
    while (last.size < before.size && is_quote_or_bracket(utf8_at(before, 0).code))
        before = view_slice(before, utf8_at(before, 0).size, before.size);
    if (last.code == '.' && is_abbreviation(view_slice(before, 0, before.size - 1), after))
        return BREAK_WEAK;
    if (is_among(SENTENCE_MARKS, last.code))
        return starts_in_lower_case(after) ? BREAK_CLAUSE : BREAK_SENTENCE;
    if (is_among(CLAUSE_MARKS, last.code))
        return BREAK_CLAUSE;
    /* In most languages the articles and prepositions are the short words. */
    bool is_short = starts_in_lower_case(before) && utf8_count(before) <= 3;
    return (has_space || is_at_bracket) && !is_short ? BREAK_SPACE : BREAK_WEAK;
}
