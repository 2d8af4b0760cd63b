/* A plan's memory: temporaries whose lifetimes do not overlap share a slot. */
#pragma once

#include "runtime/scheduler_private.h"

struct slot {
    size_t backend, size;
    size_t free_from; /* the first task that may take it over */
    struct buffer *buffer;
};

/* One temporary or input on one backend. */
struct copy {
    bool exists;
    size_t first_task, last_task;
    size_t slot;
};

struct value {
    struct tensor *tensor;
    size_t producer; /* the backend that computes it */
    struct copy on[MAX_BACKENDS];
};

struct memory_plan {
    struct value *values; /* by tensor id */
    size_t value_count;
    struct slot *slots;
    size_t slot_count, slot_capacity;
};

static inline bool tensor_is_transient(const struct tensor *tensor)
{
    return tensor && (tensor->kind == TENSOR_TEMPORARY || tensor->kind == TENSOR_INPUT);
}

/* Plans the slots and finds buffers for them. Free the plan after a failure too. */
clinfer_status memory_plan_create(struct scheduler *scheduler, const struct tasks *tasks,
                                  struct memory_plan *memory, clinfer_error *error);
void memory_plan_free(struct memory_plan *memory);

/* Gives the slots on one backend their buffers. Other plans may be unbound to make room. */
clinfer_status pool_assign(struct scheduler *scheduler, size_t backend, struct memory_plan *memory,
                           clinfer_error *error);
void pool_clear(struct scheduler *scheduler);

/* Of any tensor that a task on `backend` uses. */
struct buffer *memory_buffer(const struct memory_plan *memory, const struct tensor *tensor,
                             size_t backend);
