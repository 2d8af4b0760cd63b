/* Template source to lexemes, with the white space rules already applied. */
#pragma once

#include "base/arena.h"
#include "base/view.h"
#include "text/jinja/failure.h"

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
    struct lexeme *lexemes; /* malloc'ed; the last is LEXEME_END */
    size_t count, capacity;
    clinfer_error latch;
};

static inline bool compilation_ok(const struct compilation *compilation)
{
    return !latched(&compilation->latch);
}

#define compilation_fail(compilation, line, ...)                                                   \
    jinja_fail(&(compilation)->latch, (compilation)->origin, line, __VA_ARGS__)

/* Latches the error if `memory` is NULL, and returns it. */
void *compilation_check(struct compilation *compilation, void *memory);

void lex_template(struct compilation *compilation, struct text_view source);
