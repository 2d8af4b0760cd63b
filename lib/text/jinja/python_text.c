#include "text/jinja/python_text.h"

#include "base/text.h"
#include "base/utf8.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_DIGITS 17

bool python_is_space(int32_t code)
{
    return character_is_space(code) || (code >= 0x1c && code <= 0x1f);
}

static bool is_stripped(struct text_view text, size_t start, struct character character,
                        struct text_view characters)
{
    return characters.data
               ? view_contains(characters, view_slice(text, start, start + character.size))
               : python_is_space(character.code);
}

size_t python_strip_start(struct text_view text, struct text_view characters)
{
    size_t start = 0;
    while (start < text.size) {
        struct character character = utf8_at(text, start);
        if (!is_stripped(text, start, character, characters))
            break;
        start += character.size;
    }
    return start;
}

size_t python_strip_end(struct text_view text, struct text_view characters)
{
    size_t end = text.size;
    while (end) {
        struct character character = utf8_before(text, end);
        if (!is_stripped(text, end - character.size, character, characters))
            break;
        end -= character.size;
    }
    return end;
}

static size_t sign_size(struct text_view text)
{
    return text.size && (text.data[0] == '-' || text.data[0] == '+');
}

bool python_parse_integer(struct text_view text, int64_t *integer)
{
    size_t start = sign_size(text);
    int sign = start && text.data[0] == '-' ? -1 : 1;
    *integer = 0;
    for (size_t i = start; i < text.size; i++) {
        if (text.data[i] == '_' && i > start && i + 1 < text.size)
            continue;
        if (!ascii_is_digit(text.data[i]) || __builtin_mul_overflow(*integer, 10, integer) ||
            __builtin_add_overflow(*integer, sign * (text.data[i] - '0'), integer))
            return false;
    }
    return text.size > start;
}

/* strtod wants the locale's decimal point, so the point moves into the exponent. */
bool python_parse_real(struct text_view text, double *real)
{
    char plain[400];
    if (text.size == 0 || text.size > sizeof plain - 32)
        return false;
    size_t start = sign_size(text), size = 0, i = start;
    int64_t exponent = 0, decimals = 0;
    bool after_point = false;
    for (; i < text.size && ascii_lower(text.data[i]) != 'e'; i++) {
        if (text.data[i] == '.' && !after_point) {
            after_point = true;
        } else if (ascii_is_digit(text.data[i])) {
            plain[size++] = text.data[i];
            decimals += after_point;
        } else if (text.data[i] != '_') {
            return false;
        }
    }
    if (size == 0 ||
        (i < text.size && !python_parse_integer(view_slice(text, i + 1, text.size), &exponent)))
        return false;
    exponent = exponent < INT32_MIN ? INT32_MIN : exponent;
    snprintf(plain + size, sizeof plain - size, "e%lld", (long long)(exponent - decimals));
    *real = strtod(plain, NULL) * (text.data[0] == '-' ? -1 : 1);
    return true;
}

/* Returns the decimal exponent of the first digit. */
static int shortest_digits(double magnitude, char digits[MAX_DIGITS + 1])
{
    char printed[48];
    for (int decimals = 0; decimals < MAX_DIGITS; decimals++) {
        snprintf(printed, sizeof printed, "%.*e", decimals, magnitude);
        if (strtod(printed, NULL) == magnitude)
            break;
    }
    const char *letter = printed;
    for (; *letter != 'e'; letter++)
        if (ascii_is_digit(*letter))
            *digits++ = *letter;
    *digits = '\0';
    return (int)strtol(letter + 1, NULL, 10);
}

void python_print_real(double real, struct bytes *out)
{
    static const char zeros[] = "0000000000000000";
    if (signbit(real) && !isnan(real))
        bytes_append_text(out, "-");
    if (!isfinite(real)) {
        bytes_append_text(out, isnan(real) ? "nan" : "inf");
        return;
    }
    char digits[MAX_DIGITS + 1] = "";
    int exponent = shortest_digits(fabs(real), digits), count = (int)strlen(digits);
    if (exponent < -4 || exponent >= 16)
        bytes_printf(out, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, exponent);
    else if (exponent < 0)
        bytes_printf(out, "0.%.*s%s", -exponent - 1, zeros, digits);
    else if (count <= exponent + 1)
        bytes_printf(out, "%s%.*s.0", digits, exponent + 1 - count, zeros);
    else
        bytes_printf(out, "%.*s.%s", exponent + 1, digits, digits + exponent + 1);
}
