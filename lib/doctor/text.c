#include "doctor/text.h"

#include "base/sizes.h"
#include "base/text.h"
#include "policy/words.h"

#include <string.h>
#include <utf8proc.h>

static size_t colour_code_length(const char *data, size_t size)
{
    if (size < 3 || data[0] != '\033' || data[1] != '[')
        return 0;
    size_t at = 2;
    while (at < size && (ascii_is_digit(data[at]) || data[at] == ';'))
        at++;
    return at < size && (data[at] == 'm' || data[at] == 'K') ? at + 1 : 0;
}

void text_from_pasted(const char *data, size_t size, struct bytes *out)
{
    static const struct {
        const char *found, *meant;
    } changes[] = {
        {"\r\n", "\n"},         {"\r", "\n"},          {"\xef\xbb\xbf", ""},
        {"\xe2\x80\x8b", ""},   {"\xc2\xa0", " "},     {"\xe2\x80\xaf", " "},
        {"\xe2\x80\x98", "'"},  {"\xe2\x80\x99", "'"}, {"\xe2\x80\x9c", "\""},
        {"\xe2\x80\x9d", "\""},
    };
    size_t kept_from = 0;
    for (size_t at = 0; at < size;) {
        const char *meant = "";
        size_t length = data[at] ? colour_code_length(data + at, size - at) : 1;
        for (size_t i = 0; i < COUNT_OF(changes) && !length; i++) {
            const char *found = changes[i].found;
            if (*found == data[at] && strlen(found) <= size - at &&
                memcmp(data + at, found, strlen(found)) == 0) {
                length = strlen(found);
                meant = changes[i].meant;
            }
        }
        if (!length) {
            at++;
            continue;
        }
        bytes_append(out, data + kept_from, at - kept_from);
        bytes_append_text(out, meant);
        kept_from = at += length;
    }
    bytes_append(out, data + kept_from, size - kept_from);
}

bool text_next_line(const char **cursor, char *line, size_t size)
{
    const char *at = *cursor;
    if (!*at)
        return false;
    size_t length = 0;
    for (; *at && *at != '\n'; at++) {
        bool blank = *at == ' ' || *at == '\t';
        if (length + 1 < size && !(blank && (length == 0 || line[length - 1] == ' ')))
            line[length++] = (char)(blank ? ' ' : *at);
    }
    if (length && line[length - 1] == ' ')
        length--;
    line[length] = '\0';
    *cursor = *at ? at + 1 : at;
    return true;
}

void text_append_visible(struct bytes *out, const char *text)
{
    bytes_append_text(out, "");
    while (*text) {
        utf8proc_int32_t point;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &point);
        utf8proc_category_t kind = length > 0 ? utf8proc_category(point) : UTF8PROC_CATEGORY_CC;
        if (*text == '\r')
            bytes_append_text(out, "\\r");
        else if (length <= 0 || (length == 1 && kind == UTF8PROC_CATEGORY_CC))
            bytes_printf(out, "\\x%02x", (unsigned char)*text);
        else if (kind >= UTF8PROC_CATEGORY_ZL && kind <= UTF8PROC_CATEGORY_CF)
            bytes_printf(out, "\\u%04x", (unsigned)point);
        else
            bytes_append(out, text, (size_t)length);
        text += length > 0 ? length : 1;
    }
}

void text_sentence(char *target, size_t size, const char *clause)
{
    text_store(target, size, clause);
    bool is_name = strcspn(clause, ".'") < strcspn(clause, " ") || text_starts(clause, "lib");
    if (!is_name)
        *target = ascii_upper(*target);
}

bool text_matches(const char *text, const char *pattern)
{
    size_t size = strlen(text);
    while (*pattern) {
        bool wanted = *pattern != '!', found = false;
        for (pattern += !wanted; *pattern && *pattern != '&'; pattern += *pattern == '|') {
            size_t length = strcspn(pattern, "|&");
            found = found || memmem(text, size, pattern, length);
            pattern += length;
        }
        if (found != wanted)
            return false;
        pattern += *pattern == '&';
    }
    return true;
}

const char *text_after(const char *text, const char *mark)
{
    const char *found = strstr(text, mark);
    return found ? found + strlen(mark) : NULL;
}

bool version_below(const char *version, const char *bound)
{
    return ascii_is_digit(*version) && words_compare_versions(version, bound) < 0;
}

bool version_from(const char *version, const char *bound)
{
    return ascii_is_digit(*version) && words_compare_versions(version, bound) >= 0;
}
