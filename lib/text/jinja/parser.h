/* Recursive descent over lexemes. After an error every function still returns a node, and all that
 * is left to read is the end, so callers need no checks. */
#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

struct parser {
    struct compilation *compilation;
    size_t position;
    unsigned depth, open_loops;
    struct node spare; /* handed out when memory runs out */
};

const struct lexeme *parser_peek(const struct parser *parser, size_t ahead);
/* Whether the lexeme is this name or symbol. */
bool lexeme_is(const struct lexeme *lexeme, const char *text);
bool parser_accept(struct parser *parser, const char *text);
void parser_expect(struct parser *parser, const char *text);
struct text_view parser_expect_name(struct parser *parser);
void parser_unexpected(struct parser *parser, const char *wanted);
struct node *parser_node(struct parser *parser, enum node_kind kind);
/* `tail` points to the end of a list, and moves on. */
void node_append(struct node ***tail, struct node *node);
/* Counts a level of nesting; the caller lowers `depth` again. */
void parser_descend(struct parser *parser);
/* For lists with commas: true if another item follows; otherwise consumes `closing`. */
bool parser_list_continues(struct parser *parser, bool first, const char *closing);

struct node *parse_expression(struct parser *parser);
/* Several expressions with commas make a tuple. Without `conditional`, "if" is left unread. */
struct node *parse_tuple(struct parser *parser, bool conditional);
/* After the "|". */
struct node *parse_filter(struct parser *parser, struct node *subject);
