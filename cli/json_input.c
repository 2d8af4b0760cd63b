#include "cli/json_input.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define REPLACEMENT "\\ufffd"
#define ESCAPE_SIZE (sizeof REPLACEMENT - 1)

/* In bytes, for Jansson 2.14 on a 64-bit glibc. */
enum cost {
    COST_ITEM = 48, /* a number, and its place in a table that doubles */
    COST_STRING = 48,
    COST_ARRAY = 128 + COST_ITEM,
    COST_OBJECT = 224 + COST_ITEM,
    COST_MEMBER = 160, /* also in one shallow copy of its object */
};

/* The second digit tells the halves of a pair apart. */
static bool is_surrogate(const char *text, size_t size, const char *second_digits)
{
    return size >= ESCAPE_SIZE && text[0] == '\\' && text[1] == 'u' &&
           (text[2] == 'd' || text[2] == 'D') && text[3] && strchr(second_digits, text[3]) &&
           isxdigit((unsigned char)text[4]) && isxdigit((unsigned char)text[5]);
}

/* Returns how many bytes to pass over. */
static size_t mend_escape(char *text, size_t size)
{
    static const char high[] = "89abAB", low[] = "cdefCDEF";
    bool is_high = is_surrogate(text, size, high);
    if (is_high && is_surrogate(text + ESCAPE_SIZE, size - ESCAPE_SIZE, low))
        return 2 * ESCAPE_SIZE;
    if (is_high || is_surrogate(text, size, low))
        memcpy(text, REPLACEMENT, ESCAPE_SIZE);
    return 2;
}

static size_t cost_of(char punctuation)
{
    switch (punctuation) {
    case ',':
        return COST_ITEM;
    case '"':
        return COST_STRING;
    case '[':
        return COST_ARRAY;
    case '{':
        return COST_OBJECT;
    case ':':
        return COST_MEMBER;
    default:
        return 0;
    }
}

size_t json_input_prepare(char *text, size_t size)
{
    size_t cost = 0;
    bool quoted = false;
    for (size_t at = 0; at < size;) {
        if (!quoted && __builtin_add_overflow(cost, cost_of(text[at]), &cost))
            return SIZE_MAX;
        quoted ^= text[at] == '"';
        at += quoted && text[at] == '\\' ? mend_escape(text + at, size - at) : 1;
    }
    return cost;
}
