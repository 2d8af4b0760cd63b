/* Walking UTF-8 that may be broken. */
#pragma once

#include "base/bytes.h"
#include "base/view.h"

#include <stdint.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

/* A byte that starts no character has size 1 and a negative code. */
struct character {
    int32_t code;
    size_t size;
};

struct character utf8_at(struct text_view text, size_t position);
/* The character that ends at `position`. */
struct character utf8_before(struct text_view text, size_t position);
size_t utf8_count(struct text_view text);
void utf8_append(struct bytes *out, int32_t code);
/* With `replacement` for each byte that starts no character. */
void utf8_append_valid(struct bytes *out, struct text_view text, const char *replacement);

/* Unicode's White_Space. */
bool character_is_space(int32_t code);
bool character_is_letter(int32_t code);
bool character_is_digit(int32_t code);
/* Unicode's \w. */
bool character_is_word(int32_t code);
