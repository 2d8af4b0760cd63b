/* Python's rules for white space and numbers, whatever the locale. */
#pragma once

#include "base/text.h"
#include "base/view.h"

#include <stdint.h>

bool python_is_space(int32_t code);
/* Where the text starts and ends without `characters`, or white space if their data is NULL. */
size_t python_strip_start(struct text_view text, struct text_view characters);
size_t python_strip_end(struct text_view text, struct text_view characters);

/* These take the whole text, with an optional sign and underscores. */
bool python_parse_integer(struct text_view text, int64_t *integer);
bool python_parse_real(struct text_view text, double *real);
/* As repr() does: the shortest digits that read back the same. */
void python_print_real(double real, struct bytes *out);

static inline bool is_name_character(char character)
{
    return ascii_is_letter(character) || ascii_is_digit(character) || character == '_';
}
