#include "text/jinja/parser.h"

#include <stdio.h>

#define MAX_NESTING 100

const struct lexeme *parser_peek(const struct parser *parser, size_t ahead)
{
    const struct compilation *compilation = parser->compilation;
    size_t last = compilation->count - 1;
    return &compilation
                ->lexemes[compilation_ok(compilation) ? size_min(parser->position + ahead, last)
                                                      : last];
}

bool lexeme_is(const struct lexeme *lexeme, const char *text)
{
    return lexeme->kind != LEXEME_STRING && lexeme->kind != LEXEME_TEXT &&
           view_is(lexeme->text, text);
}

bool parser_accept(struct parser *parser, const char *text)
{
    bool found = lexeme_is(parser_peek(parser, 0), text);
    parser->position += found;
    return found;
}

void parser_unexpected(struct parser *parser, const char *wanted)
{
    const struct lexeme *found = parser_peek(parser, 0);
    const char *quote = found->kind == LEXEME_END ? "" : "\"";
    compilation_fail(parser->compilation, found->line, "expected %s but found %s%.*s%s", wanted,
                     quote, VIEW_FORMAT(found->text), quote);
}

void parser_expect(struct parser *parser, const char *text)
{
    if (parser_accept(parser, text))
        return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "\"%s\"", text);
    parser_unexpected(parser, quoted);
}

struct text_view parser_expect_name(struct parser *parser)
{
    const struct lexeme *lexeme = parser_peek(parser, 0);
    if (lexeme->kind != LEXEME_NAME)
        parser_unexpected(parser, "a name");
    parser->position++;
    return lexeme->text;
}

struct node *parser_node(struct parser *parser, enum node_kind kind)
{
    struct node *node = arena_allocate(parser->compilation->arena, 1, sizeof *node);
    if (!compilation_check(parser->compilation, node))
        return &parser->spare;
    node->kind = kind;
    node->line = parser_peek(parser, 0)->line;
    return node;
}

void node_append(struct node ***tail, struct node *node)
{
    **tail = node;
    *tail = &node->next;
}

void parser_descend(struct parser *parser)
{
    if (++parser->depth > MAX_NESTING)
        compilation_fail(parser->compilation, parser_peek(parser, 0)->line,
                         "nested more than %d levels deep", MAX_NESTING);
}

bool parser_list_continues(struct parser *parser, bool first, const char *closing)
{
    if (first || parser_accept(parser, ","))
        return !parser_accept(parser, closing) && compilation_ok(parser->compilation);
    parser_expect(parser, closing);
    return false;
}
