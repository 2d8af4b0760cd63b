#include "text/grammar/scanner.h"

#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>

#define MAX_COUNT 1000000000

void scanner_fail(struct scanner *scanner, const char *format, ...)
{
    if (effort_failed(scanner->effort))
        return;
    char problem[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    size_t line = 1, start = 0;
    for (size_t i = 0; i < scanner->at && !scanner->noun; i++) {
        line += scanner->text.data[i] == '\n';
        start = scanner->text.data[i] == '\n' ? i + 1 : start;
    }
    size_t column = 1 + utf8_count(view_slice(scanner->text, start, scanner->at));
    if (scanner->noun)
        REFUSE(scanner->effort, "%s '%.*s', at character %zu: %s", scanner->noun,
               VIEW_FORMAT(scanner->text), column, problem);
    else
        REFUSE(scanner->effort, "line %zu, column %zu: %s", line, column, problem);
}

int scanner_peek(const struct scanner *scanner)
{
    bool ended = scanner->at == scanner->text.size || effort_failed(scanner->effort);
    return ended ? END_OF_TEXT : (uint8_t)scanner->text.data[scanner->at];
}

bool scanner_skip(struct scanner *scanner, const char *text)
{
    bool found =
        scanner_peek(scanner) == (uint8_t)*text &&
        view_starts_with(view_slice(scanner->text, scanner->at, scanner->text.size), view_of(text));
    scanner->at += found ? strlen(text) : 0;
    return found;
}

void scanner_expect(struct scanner *scanner, const char *text)
{
    if (!scanner_skip(scanner, text))
        scanner_fail(scanner, "expected %s", text);
}

uint32_t scanner_character(struct scanner *scanner)
{
    bool ended = scanner_peek(scanner) == END_OF_TEXT;
    struct character next = ended ? (struct character){-1, 0} : utf8_at(scanner->text, scanner->at);
    if (next.code < 0) {
        scanner_fail(scanner, ended ? "it ends too early" : "this is not UTF-8");
        return 0;
    }
    scanner->at += next.size;
    return (uint32_t)next.code;
}

uint32_t scanner_hex(struct scanner *scanner, size_t least, size_t most)
{
    uint32_t code = 0;
    size_t count = 0;
    for (; count < most; count++, scanner->at++) {
        char digit = ascii_lower((char)scanner_peek(scanner));
        if (!ascii_is_digit(digit) && (digit < 'a' || digit > 'f'))
            break;
        code = code << 4 | (uint32_t)(ascii_is_digit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    if (count >= least && code <= LAST_CHARACTER)
        return code;
    scanner_fail(scanner, "expected a character's number in %zu hexadecimal digits", most);
    return 0;
}

uint32_t scanner_utf16(struct scanner *scanner)
{
    uint32_t high = scanner_hex(scanner, 4, 4);
    size_t after = scanner->at;
    uint32_t low =
        high >> 10 == 0xd800 >> 10 && scanner_skip(scanner, "\\u") ? scanner_hex(scanner, 4, 4) : 0;
    if (low >> 10 == 0xdc00 >> 10)
        return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
    scanner->at = after;
    return high;
}

static bool read_count(struct scanner *scanner, uint32_t *count)
{
    while (!scanner->noun && scanner_skip(scanner, " "))
        continue;
    size_t start = scanner->at, value = 0;
    for (int next; ascii_is_digit((char)(next = scanner_peek(scanner))); scanner->at++)
        value = size_min(value * 10 + (size_t)(next - '0'), MAX_COUNT);
    bool found = scanner->at > start;
    *count = found ? (uint32_t)value : *count;
    while (!scanner->noun && scanner_skip(scanner, " "))
        continue;
    return found;
}

bool scanner_quantifier(struct scanner *scanner, uint32_t *least, uint32_t *most)
{
    size_t start = scanner->at;
    *least = scanner_peek(scanner) == '+';
    *most = scanner_peek(scanner) == '?' ? 1 : UNBOUNDED;
    if (!scanner_skip(scanner, "{"))
        return scanner_skip(scanner, "*") || scanner_skip(scanner, "+") ||
               scanner_skip(scanner, "?");
    bool found = read_count(scanner, least);
    if (scanner_skip(scanner, ","))
        found |= read_count(scanner, most);
    else
        *most = *least;
    if (!found || !scanner_skip(scanner, "}")) {
        scanner->at = start;
        return false;
    }
    if (*least > *most)
        scanner_fail(scanner, "the bounds are in the wrong order");
    return true;
}
