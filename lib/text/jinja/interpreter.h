/* Expressions and statements call each other through macros. */
#pragma once

#include "text/jinja/builtins.h"

/* The template has one, and so has each pass of a loop, each macro call and each captured block. */
struct scope {
    struct scope *parent;
    struct dict variables;
};

struct value evaluate(struct machine *machine, struct scope *scope, const struct node *node);
/* A chain of filters that starts from `text`. */
struct value evaluate_block_filters(struct machine *machine, struct scope *scope,
                                    const struct node *filters, struct value text);
struct value call_macro(struct machine *machine, struct value macro, struct arguments arguments);
