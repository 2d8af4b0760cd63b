#include "cli/support/json_input.h"

#include "base/json_cost.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define REPLACEMENT "\\ufffd"
#define ESCAPE_SIZE (sizeof REPLACEMENT - 1)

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
    bool is_nul = size >= ESCAPE_SIZE && memcmp(text, "\\u0000", ESCAPE_SIZE) == 0;
    if (is_nul || is_high || is_surrogate(text, size, low))
        memcpy(text, REPLACEMENT, ESCAPE_SIZE);
    return 2;
}

size_t json_input_prepare(char *text, size_t size)
{
    /* Outside a string, a backslash is an error whatever follows it. */
    for (size_t at = 0; at < size;)
        at += text[at] == '\\' ? mend_escape(text + at, size - at) : 1;
    return json_cost(text, size);
}
