/* A context-free grammar, as a graph of nodes over symbols. Builders latch their first failure in
 * the effort, and from then on return NOTHING. */
#pragma once

#include "base/view.h"
#include "text/grammar/tuples.h"

#define MAX_GRAMMAR_NODES 500000
#define UNBOUNDED UINT32_MAX

/* A model's grammar has bytes as its symbols, and above them whole tokens. Patterns are first built
 * in a grammar of code points. */
#define FIRST_TOKEN 0x100U
#define FIRST_CONTROL 0x80000000U
#define LAST_SYMBOL (UINT32_MAX - 1)
#define LAST_CHARACTER 0x10ffffU

typedef uint32_t node_id;

enum {
    NOTHING, /* matches no text */
    EMPTY,
};

/* What a node's tuple holds. Only a rule's body can be newer than the node that has it. */
enum node_kind {
    NODE_CONSTANT,
    NODE_RANGE,    /* one symbol from a to b */
    NODE_SEQUENCE, /* a, then b */
    NODE_CHOICE,   /* a or b */
    NODE_REPEAT,   /* a, from b to c times */
    NODE_RULE,     /* a; b is where its name starts */
};

struct node_facts {
    uint32_t rank; /* above that of every node that it can start with */
    bool nullable, productive;
};

struct grammar {
    struct effort *effort; /* while it is built */
    struct tuples nodes;
    struct bytes names;
    struct node_facts *facts; /* of each node, as of grammar_analyse */
};

struct grammar grammar_create(struct effort *effort);
void grammar_free(struct grammar *grammar);

node_id grammar_range(struct grammar *grammar, uint32_t first, uint32_t last);
node_id grammar_literal(struct grammar *grammar, struct text_view bytes);
node_id grammar_sequence(struct grammar *grammar, node_id first, node_id second);
node_id grammar_choice(struct grammar *grammar, node_id one, node_id other);
node_id grammar_repeat(struct grammar *grammar, node_id node, uint32_t least, uint32_t most);
/* A node that can be used before it is defined, and until then is NOTHING. */
node_id grammar_rule(struct grammar *grammar, struct text_view name);
void grammar_define(struct grammar *grammar, node_id rule, node_id body);

node_id grammar_chain(struct grammar *grammar, const node_id *nodes, size_t count);
#define CHAIN(grammar, ...)                                                                        \
    grammar_chain(grammar, (node_id[]){__VA_ARGS__},                                               \
                  sizeof((node_id[]){__VA_ARGS__}) / sizeof(node_id))

static inline node_id grammar_symbol(struct grammar *grammar, uint32_t symbol)
{
    return grammar_range(grammar, symbol, symbol);
}

static inline node_id grammar_optional(struct grammar *grammar, node_id node)
{
    return grammar_choice(grammar, node, EMPTY);
}

static inline node_id grammar_any_text(struct grammar *grammar)
{
    return grammar_repeat(grammar, grammar_range(grammar, 0, LAST_CHARACTER), 0, UNBOUNDED);
}

/* Returns how many of `children` it has set. */
size_t grammar_children(const struct grammar *grammar, node_id node, node_id children[2]);
/* Sets the facts, and refuses left recursion. False after any failure. */
bool grammar_analyse(struct grammar *grammar);
