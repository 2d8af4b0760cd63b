/* Follows an analysed grammar symbol by symbol. A state stands for all that may still come, and
 * from every state but DEAD some text completes the grammar. After a failure every step is DEAD. */
#pragma once

#include "text/grammar/grammar.h"

typedef uint32_t state_id;

#define DEAD 0

/* The symbols from `first` to `last` may come, and then what `stack` holds. */
struct edge {
    uint32_t first, last, stack;
};

struct state {
    uint32_t stack, first_edge, edge_count;
    bool accepts;
};

struct matcher {
    const struct grammar *grammar;
    struct effort *effort;
    struct tuples stacks;
    struct stack_note *notes; /* one for each stack */
    struct state *states;
    struct edge *edges;
    struct visit *visits; /* a heap */
    size_t state_count, edge_count, visit_count;
    size_t note_capacity, state_capacity, edge_capacity, visit_capacity;
    struct ids pending, members;
};

/* Returns the state before any of `node`. Release the matcher after a failure too. */
state_id matcher_start(struct matcher *matcher, const struct grammar *grammar, node_id node,
                       struct effort *effort);
void matcher_release(struct matcher *matcher);

state_id matcher_step(struct matcher *matcher, state_id state, uint32_t symbol);
state_id matcher_unite(struct matcher *matcher, state_id one, state_id other);

static inline bool matcher_accepts(const struct matcher *matcher, state_id state)
{
    return state != DEAD && matcher->states[state].accepts;
}

/* They last until the next step. */
const struct edge *matcher_edges(const struct matcher *matcher, state_id state, size_t *count);

size_t matcher_bytes(const struct matcher *matcher);
/* Forgets every other state, and returns this one's new number. */
state_id matcher_keep_only(struct matcher *matcher, state_id state);
