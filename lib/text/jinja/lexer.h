/* Template source to lexemes, with the white space rules already applied. */
#pragma once

#include "base/arena.h"
#include "text/view.h"

enum lexeme_kind {
    LEXEME_END,
    LEXEME_TEXT,
    LEXEME_OPEN_OUTPUT,    /* {{ */
    LEXEME_OPEN_STATEMENT, /* {% */
    LEXEME_CLOSE,          /* }} or %} */
    LEXEME_NAME,
    LEXEME_STRING, /* unescaped */
    LEXEME_NUMBER,
    LEXEME_SYMBOL,
};

struct lexeme {
    enum lexeme_kind kind;
    unsigned line;
    struct text_view text;
};

/* Shared by the lexer and the parser. The first error is latched. */
struct compilation {
    struct arena *arena;
    const char *origin;
    clinfer_error *error;
    clinfer_status status;
    struct lexeme *lexemes; /* malloc'ed; the last is LEXEME_END */
    size_t count, capacity;
};

void compilation_fail(struct compilation *compilation, unsigned line, const char *format, ...)
    PRINTF_LIKE(3);
/* Latches the error if `memory` is NULL, and returns it. */
void *compilation_check(struct compilation *compilation, void *memory);

void lex_template(struct compilation *compilation, struct text_view source);
