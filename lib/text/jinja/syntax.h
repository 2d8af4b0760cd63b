/* A parsed template. */
#pragma once

#include "text/jinja/value.h"

enum operator_kind {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_POWER,
    OPERATOR_CONCATENATE,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_EQUAL,
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_EQUAL,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
};

/* Beside each kind is what its fields hold. `items`, `body` and `otherwise` are lists. */
enum node_kind {
    NODE_CONSTANT,    /* constant */
    NODE_VARIABLE,    /* name */
    NODE_LIST,        /* [items] */
    NODE_TUPLE,       /* (items) */
    NODE_DICT,        /* {items}, keys and values in turn */
    NODE_ATTRIBUTE,   /* subject.name */
    NODE_SUBSCRIPT,   /* subject[operand] */
    NODE_SLICE,       /* subject[items], always three */
    NODE_CALL,        /* subject(items) */
    NODE_KEYWORD,     /* name=operand, or **operand; a macro's parameter may have no operand */
    NODE_FILTER,      /* subject|name(items); no subject means the text of a block */
    NODE_TEST,        /* subject is name(items) */
    NODE_NOT,         /* not subject */
    NODE_BINARY,      /* subject operation operand */
    NODE_COMPARISON,  /* subject, then items that each have an operation and an operand */
    NODE_CONDITIONAL, /* subject if condition else operand */

    NODE_OUTPUT,  /* {{ subject }}, or plain text */
    NODE_IF,      /* if condition: body, else: otherwise */
    NODE_FOR,     /* for target in subject if condition: body, else: otherwise */
    NODE_SET,     /* set target = subject */
    NODE_CAPTURE, /* body, through the filters in subject if any, to target or else the output */
    NODE_MACRO,   /* macro name(items): body */
    NODE_BREAK,
    NODE_CONTINUE,
};

struct node {
    enum node_kind kind;
    enum operator_kind operation;
    unsigned line;
    struct text_view name;
    struct value constant;
    struct node *subject, *operand, *condition, *target;
    struct node *items, *body, *otherwise;
    struct node *next;
};

struct jinja_template {
    struct arena arena;
    const char *origin;
    struct node *body;
};
