/* What GBNF and regular expressions read alike. After a failure the text seems to have ended. */
#pragma once

#include "text/grammar/grammar.h"

#define MAX_NESTING 100
#define END_OF_TEXT (-1)

struct scanner {
    struct effort *effort;
    struct text_view text;
    size_t at;
    const char *noun; /* by which errors quote the text; NULL to give a line instead */
};

/* Refuses, and says where. */
void scanner_fail(struct scanner *scanner, const char *format, ...) PRINTF_LIKE(2);

/* A byte, or END_OF_TEXT. */
int scanner_peek(const struct scanner *scanner);
bool scanner_skip(struct scanner *scanner, const char *text);
void scanner_expect(struct scanner *scanner, const char *text);
uint32_t scanner_character(struct scanner *scanner);
/* A code point of `least` to `most` digits. */
uint32_t scanner_hex(struct scanner *scanner, size_t least, size_t most);
/* After \u: four digits, and the other half of a surrogate pair. */
uint32_t scanner_utf16(struct scanner *scanner);
/* Reads *, +, ? or bounds in braces, if they come next. */
bool scanner_quantifier(struct scanner *scanner, uint32_t *least, uint32_t *most);
