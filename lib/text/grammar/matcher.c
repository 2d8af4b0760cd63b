/* The stacks are graph-structured: all ways that reach a node at one place in the text go on as
 * one, with the union of what each has left to match. So ambiguity does not multiply them. */
#include "text/grammar/matcher.h"

#include <stdlib.h>

/* A step's worth of the memory that a state takes, here and in its user's tables. */
#define STEPS_FOR_A_STATE 64

enum stack_kind {
    STACK_CONSTANT, /* DEAD or DONE */
    STACK_NODE,     /* node a, of which c rounds are done if it repeats; then stack b */
    STACK_UNION,    /* stack a, which is no union, or stack b, whose members are older */
};

#define DONE 1

struct stack_note {
    state_id state;   /* that it is the stack of; or DEAD */
    state_id seen_by; /* the latest state that it was opened for */
};

struct visit {
    uint64_t order; /* the node's rank, and its rounds */
    node_id node;
    uint32_t then;
};

static uint32_t add_stack(struct matcher *matcher, struct tuple stack)
{
    size_t count = matcher->stacks.count;
    if (!effort_reserve(matcher->effort, &matcher->notes, &matcher->note_capacity, count + 1,
                        sizeof *matcher->notes))
        return DEAD;
    matcher->notes[count] = (struct stack_note){0};
    return tuples_intern(&matcher->stacks, stack, matcher->effort);
}

static uint32_t push(struct matcher *matcher, node_id node, uint32_t rounds, uint32_t then)
{
    return add_stack(matcher, (struct tuple){STACK_NODE, node, then, rounds});
}

/* Of the pending stacks, which it clears. */
static uint32_t unite(struct matcher *matcher)
{
    struct ids *members = &matcher->members;
    size_t count = matcher->pending.count;
    matcher->pending.count = members->count = 0;
    if (count < 2)
        return count ? matcher->pending.items[0] : DEAD;
    for (size_t i = 0; i < count && !effort_failed(matcher->effort); i++) {
        uint32_t stack = matcher->pending.items[i];
        for (; matcher->stacks.items[stack].kind == STACK_UNION;
             stack = matcher->stacks.items[stack].b)
            ids_push(members, matcher->stacks.items[stack].a, matcher->effort);
        ids_push(members, stack, matcher->effort);
    }
    if (!effort_spend(matcher->effort, members->count))
        return DEAD;
    ids_sort(members);
    uint32_t all = members->items[0];
    for (size_t i = 1; i < members->count; i++)
        all = add_stack(matcher, (struct tuple){STACK_UNION, members->items[i], all, 0});
    return all;
}

static void add_visit(struct matcher *matcher, node_id node, uint32_t rounds, uint32_t then)
{
    struct node_facts facts = matcher->grammar->facts[node];
    if (!facts.productive || !effort_spend(matcher->effort, 2) ||
        !effort_reserve(matcher->effort, &matcher->visits, &matcher->visit_capacity,
                        matcher->visit_count + 1, sizeof *matcher->visits))
        return;
    struct visit *heap = matcher->visits, visit = {(uint64_t)facts.rank << 32 | rounds, node, then};
    size_t at = matcher->visit_count++;
    for (; at && heap[(at - 1) / 2].order < visit.order; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = visit;
}

static struct visit take_visit(struct matcher *matcher)
{
    size_t count = --matcher->visit_count, at = 0;
    struct visit *heap = matcher->visits, highest = heap[0], moved = heap[count];
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1].order > heap[child].order;
        if (heap[child].order <= moved.order)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return highest;
}

/* Visits the top of a stack, and what lies under all that may be skipped. True if all may. */
static bool open_stack(struct matcher *matcher, uint32_t top, state_id state)
{
    const struct grammar *grammar = matcher->grammar;
    struct ids *pending = &matcher->pending;
    bool accepts = false;
    for (ids_push(pending, top, matcher->effort); pending->count;) {
        uint32_t id = pending->items[--pending->count];
        struct tuple stack = matcher->stacks.items[id];
        accepts |= id == DONE;
        if (stack.kind == STACK_CONSTANT || matcher->notes[id].seen_by == state)
            continue;
        matcher->notes[id].seen_by = state;
        if (stack.kind == STACK_UNION)
            ids_push(pending, stack.a, matcher->effort);
        else
            add_visit(matcher, stack.a, stack.c, stack.b);
        if (stack.kind == STACK_UNION || grammar->facts[stack.a].nullable ||
            (stack.c && stack.c >= grammar->nodes.items[stack.a].b))
            ids_push(pending, stack.b, matcher->effort);
    }
    return accepts;
}

static void visit_node(struct matcher *matcher, node_id id, uint32_t rounds, uint32_t then)
{
    struct tuple node = matcher->grammar->nodes.items[id];
    switch ((enum node_kind)node.kind) {
    case NODE_CONSTANT:
        break;
    case NODE_RANGE:
        if (effort_reserve(matcher->effort, &matcher->edges, &matcher->edge_capacity,
                           matcher->edge_count + 1, sizeof *matcher->edges))
            matcher->edges[matcher->edge_count++] = (struct edge){node.a, node.b, then};
        break;
    case NODE_SEQUENCE:
        add_visit(matcher, node.a, 0, push(matcher, node.b, 0, then));
        if (matcher->grammar->facts[node.a].nullable)
            add_visit(matcher, node.b, 0, then);
        break;
    case NODE_CHOICE:
        add_visit(matcher, node.a, 0, then);
        add_visit(matcher, node.b, 0, then);
        break;
    case NODE_REPEAT:
        /* Rounds are counted only while their number matters, so that states come again. */
        rounds += node.c != UNBOUNDED || rounds < node.b;
        add_visit(matcher, node.a, 0, rounds == node.c ? then : push(matcher, id, rounds, then));
        break;
    case NODE_RULE:
        add_visit(matcher, node.a, 0, then);
        break;
    }
}

static state_id add_state(struct matcher *matcher, uint32_t stack)
{
    if (!effort_spend(matcher->effort, STEPS_FOR_A_STATE) ||
        !effort_reserve(matcher->effort, &matcher->states, &matcher->state_capacity,
                        matcher->state_count + 1, sizeof *matcher->states))
        return DEAD;
    state_id state = matcher->notes[stack].state = (state_id)matcher->state_count++;
    size_t first = matcher->edge_count;
    bool accepts = open_stack(matcher, stack, state);
    /* By falling rank, so that every way to a node is known when its turn comes. */
    while (matcher->visit_count && !effort_failed(matcher->effort)) {
        struct visit visit = matcher->visits[0];
        while (matcher->visit_count && matcher->visits[0].order == visit.order)
            ids_push(&matcher->pending, take_visit(matcher).then, matcher->effort);
        visit_node(matcher, visit.node, (uint32_t)visit.order, unite(matcher));
    }
    matcher->states[state] =
        (struct state){stack, (uint32_t)first, (uint32_t)(matcher->edge_count - first), accepts};
    return effort_failed(matcher->effort) ? DEAD : state;
}

static state_id state_of(struct matcher *matcher, uint32_t stack)
{
    if (stack == DEAD || effort_failed(matcher->effort))
        return DEAD;
    return matcher->notes[stack].state ? matcher->notes[stack].state : add_state(matcher, stack);
}

static void begin(struct matcher *matcher, const struct grammar *grammar, struct effort *effort)
{
    *matcher = (struct matcher){.grammar = grammar, .effort = effort};
    add_stack(matcher, (struct tuple){STACK_CONSTANT, DEAD, 0, 0});
    add_stack(matcher, (struct tuple){STACK_CONSTANT, DONE, 0, 0});
    add_state(matcher, DEAD);
}

state_id matcher_start(struct matcher *matcher, const struct grammar *grammar, node_id node,
                       struct effort *effort)
{
    begin(matcher, grammar, effort);
    if (effort_failed(effort) || !grammar->facts[node].productive)
        return DEAD;
    return state_of(matcher, push(matcher, node, 0, DONE));
}

void matcher_release(struct matcher *matcher)
{
    tuples_free(&matcher->stacks);
    free(matcher->notes);
    free(matcher->states);
    free(matcher->edges);
    free(matcher->visits);
    free(matcher->pending.items);
    free(matcher->members.items);
}

const struct edge *matcher_edges(const struct matcher *matcher, state_id state, size_t *count)
{
    *count = state == DEAD ? 0 : matcher->states[state].edge_count;
    return *count ? matcher->edges + matcher->states[state].first_edge : NULL;
}

state_id matcher_step(struct matcher *matcher, state_id state, uint32_t symbol)
{
    size_t count;
    const struct edge *edges = matcher_edges(matcher, state, &count);
    if (!effort_spend(matcher->effort, 1 + count / 32))
        return DEAD;
    for (size_t i = 0; i < count; i++)
        if (symbol >= edges[i].first && symbol <= edges[i].last)
            ids_push(&matcher->pending, edges[i].stack, matcher->effort);
    return state_of(matcher, unite(matcher));
}

state_id matcher_unite(struct matcher *matcher, state_id one, state_id other)
{
    if (one == DEAD || other == DEAD)
        return one == DEAD ? other : one;
    ids_push(&matcher->pending, matcher->states[one].stack, matcher->effort);
    ids_push(&matcher->pending, matcher->states[other].stack, matcher->effort);
    return state_of(matcher, unite(matcher));
}

size_t matcher_bytes(const struct matcher *matcher)
{
    return matcher->stacks.count * (sizeof(struct tuple) + 2 * sizeof *matcher->notes) +
           matcher->state_count * sizeof *matcher->states +
           matcher->edge_count * sizeof *matcher->edges;
}

/* A stack is newer than its parts, so one pass down marks them and one pass up copies them. */
state_id matcher_keep_only(struct matcher *matcher, state_id state)
{
    struct matcher old = *matcher;
    uint32_t top = old.states[state].stack, *copies = calloc(top + 2, sizeof *copies);
    if (!copies) {
        effort_check_memory(matcher->effort, false);
        return DEAD;
    }
    begin(matcher, old.grammar, old.effort);
    copies[top] = copies[DONE] = DONE;
    for (uint32_t id = top; id > DONE; id--) {
        struct tuple stack = old.stacks.items[id];
        if (copies[id])
            copies[stack.b] = copies[stack.kind == STACK_UNION ? stack.a : stack.b] = DONE;
    }
    for (uint32_t id = DONE + 1; id <= top; id++) {
        struct tuple stack = old.stacks.items[id];
        stack.a = stack.kind == STACK_UNION ? copies[stack.a] : stack.a;
        stack.b = copies[stack.b];
        copies[id] = copies[id] ? add_stack(matcher, stack) : DEAD;
    }
    state = state_of(matcher, copies[top]);
    free(copies);
    matcher_release(&old);
    return state;
}
