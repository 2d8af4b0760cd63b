/* Shared by scheduler.c, assign.c and plan.c. Backends are numbered, with the CPU first. */
#pragma once

#include "graph/scheduler.h"

#define CPU 0

struct scheduler {
    struct scheduler_options options;
    struct backend *backends[MAX_BACKENDS];
    size_t room[MAX_BACKENDS]; /* what each device may hold; 0 once it is given up */
    size_t refusals[MAX_BACKENDS];
    size_t failed; /* the backend of the last error */

    struct block *blocks;
    uint8_t *block_backends;
    size_t block_count, scratch;

    struct tensor **residents; /* the weights and states that have storage somewhere */
    size_t resident_count, resident_capacity;
    uint64_t generation; /* grows when a state moves, which outdates the plans' bindings */

    struct fallback *fallbacks;
    size_t fallback_count, fallback_capacity;
    uint64_t device_ops, cpu_ops;
};

struct task {
    struct node node;
    size_t backend;
    struct step *step;
};

struct tasks {
    struct task *items;
    size_t count, capacity;
};

/* Gives every node a backend that can run it, decomposing where that helps. */
clinfer_status assign_graph(struct scheduler *scheduler, struct graph *graph, struct tasks *tasks,
                            clinfer_error *error);

size_t scheduler_block_backend(const struct scheduler *scheduler, size_t block);
/* Uploads a weight, or allocates or moves a state, unless it is on `backend` already. */
clinfer_status scheduler_make_resident(struct scheduler *scheduler, struct tensor *tensor,
                                       size_t backend, clinfer_error *error);
/* Reports a fault, or fails with it if fallback is forbidden. */
clinfer_status scheduler_fall_back(struct scheduler *scheduler, const char *what,
                                   const clinfer_error *cause, clinfer_error *error);

/* Returns `status`, remembering which backend to blame if it is an error. */
static inline clinfer_status scheduler_blame(struct scheduler *scheduler, size_t backend,
                                             clinfer_status status)
{
    if (status != CLINFER_OK)
        scheduler->failed = backend;
    return status;
}

/* Calls a backend by number: BACKEND_CALL(scheduler, 1, finish, error). */
#define BACKEND_CALL(scheduler, index, call, ...)                                                  \
    scheduler_blame(                                                                               \
        scheduler, index,                                                                          \
        (scheduler)->backends[index]->calls->call((scheduler)->backends[index], __VA_ARGS__))

/* A node's inputs and then its results, for `index` below NODE_TENSORS. May be NULL. */
#define NODE_TENSORS (PORT_COUNT + MAX_RESULTS)
static inline struct tensor *node_tensor(const struct node *node, size_t index)
{
    return index < PORT_COUNT ? node->in[index] : node->out[index - PORT_COUNT];
}
