/* A model's plans, one for each shape of batch, kept within the memory set aside for them. */
#pragma once

#include "runtime/scheduler.h"

#define MAX_PLANS 16

/* What a graph depends on; the rest of a batch is data. */
struct batch_shape {
    size_t rows, logit_rows, span;
    bool one_sequence, long_rope;
    /* Unless 0, the output is only the largest of each this many logits. The rows' values come
     * first, then an i64 for each with its place among those logits. */
    size_t peak_span;
};

struct kept_plan {
    struct plan *plan;
    struct batch_shape shape;
    size_t cost;
    uint64_t last_use;
};

/* The owner sets the first four fields and zeroes the rest. */
struct plans {
    struct scheduler *scheduler;
    void (*build)(void *user, const struct batch_shape *shape, struct graph *graph);
    void *user;
    size_t budget; /* for all costs together, in a unit of the owner's choice */

    struct kept_plan kept[MAX_PLANS];
    size_t count;
    uint64_t uses;
};

/* Runs the plan for this shape. If there is none it is made, and others make room for its cost. */
clinfer_status plans_run(struct plans *plans, const struct batch_shape *shape, size_t cost,
                         clinfer_error *error);
void plans_clear(struct plans *plans);
