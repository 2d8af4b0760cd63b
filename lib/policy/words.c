#include "policy/words.h"

#include "base/nearest.h"
#include "base/sizes.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_TEXT 512

bool words_equal(const char *a, const char *b)
{
    return ascii_strcasecmp(a, b) == 0;
}

static void copy_lower(const char *text, char out[LONGEST_TEXT])
{
    size_t length = strnlen(text, LONGEST_TEXT - 1);
    for (size_t i = 0; i < length; i++)
        out[i] = ascii_lower(text[i]);
    out[length] = '\0';
}

bool words_contain(const char *text, const char *pattern)
{
    char haystack[LONGEST_TEXT], needle[LONGEST_TEXT], glob[LONGEST_TEXT + 2];
    copy_lower(text, haystack);
    copy_lower(pattern, needle);
    snprintf(glob, sizeof glob, "*%s*", needle);
    return text[0] && (strstr(haystack, needle) || fnmatch(glob, haystack, 0) == 0);
}

const char *words_nearest(const char *typed, const char *const *names, size_t *edits)
{
    const char *nearest = NULL;
    *edits = SIZE_MAX;
    for (; *names; names++) {
        size_t count = edit_distance(typed, strlen(typed), *names, strlen(*names), false);
        if (count < *edits) {
            *edits = count;
            nearest = *names;
        }
    }
    return nearest;
}

bool words_read_number(const char **text, double *number)
{
    const char *next = *text;
    double digits = 0, scale = 1;
    for (; ascii_is_digit(*next); next++)
        digits = digits * 10 + (*next - '0');
    if (next[0] == '.' && ascii_is_digit(next[1])) {
        for (next++; ascii_is_digit(*next); next++) {
            digits = digits * 10 + (*next - '0');
            scale *= 10;
        }
    }
    bool found = next != *text && next - *text < 24;
    *number = digits / scale;
    *text = next;
    return found;
}

bool words_parse_size(const char *text, uint64_t *size)
{
    static const char units[] = "kmgt";
    double number;
    text += strspn(text, " ");
    if (!words_read_number(&text, &number))
        return false;
    text += strspn(text, " ");
    const char *unit = *text ? strchr(units, ascii_lower(*text)) : NULL;
    if (unit) {
        number *= (double)((uint64_t)1 << (10 * (unit - units + 1)));
        text += ascii_lower(text[1]) == 'i' ? 2 : 1;
    }
    text += ascii_lower(*text) == 'b';
    /* A bare 6 or 6144 was surely not meant as bytes, and guessing its unit would be worse. */
    if (text[strspn(text, " ")] || number < (double)(unit ? KIB : MIB) || number >= 0x1p63)
        return false;
    *size = (uint64_t)number;
    return true;
}

static unsigned long next_part(const char **text)
{
    if (!ascii_is_digit(**text))
        return 0;
    char *end;
    unsigned long part = strtoul(*text, &end, 10);
    *text = *end == '.' ? end + 1 : "";
    return part;
}

int words_compare_versions(const char *a, const char *b)
{
    while (ascii_is_digit(*a) || ascii_is_digit(*b)) {
        unsigned long left = next_part(&a), right = next_part(&b);
        if (left != right)
            return left < right ? -1 : 1;
    }
    return 0;
}
