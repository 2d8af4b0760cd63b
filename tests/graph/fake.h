/* A backend that runs the scalar references, checks the scheduler's side of the contract, and
 * misbehaves on request. */
#pragma once

#include "graph/backend.h"

/* Nodes that are told apart from the rest of their op. */
enum {
    FAKE_PROJECT = OP_COUNT,
    FAKE_GATED,
    FAKE_ADD,
    FAKE_MULTIPLY,
    FAKE_ACTIVATE,
    FAKE_KINDS,
};

struct fake {
    struct backend base;

    /* Set by tests. */
    enum support support[FAKE_KINDS];
    size_t most_rows; /* faults apply only to nodes whose result has more rows than this */
    size_t capacity;  /* allocations beyond it are refused */
    size_t runs_left; /* then every op fails */
    bool fails_late;  /* as on a queue: the next read or finish reports it */

    /* Read by tests. */
    size_t ran[FAKE_KINDS];
    size_t allocated, buffers, steps, uploads, reads, writes, prepared;
    bool has_queued_writes, broken;
};

/* A fake named "cpu" declines fused ops, like the real one. */
void fake_init(struct fake *fake, const char *name);
void fake_set_fused(struct fake *fake, enum support support);
