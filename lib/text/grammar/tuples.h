/* Hash-consing: equal tuples get one number, counted from 0. A zeroed table is empty. */
#pragma once

#include "base/latch.h"

#include <stddef.h>
#include <stdint.h>

/* What one job may spend, and its first failure. After that, all who share it do nothing. */
struct effort {
    clinfer_error error;
    const char *what;     /* for errors */
    const char *too_much; /* the cause to give when the steps run out */
    size_t steps;
};

#define REFUSE(effort, ...)                                                                        \
    LATCH(&(effort)->error, CLINFER_ERROR_INPUT, (effort)->what, __VA_ARGS__)

static inline bool effort_failed(const struct effort *effort)
{
    return latched(&effort->error);
}

/* These return false after any failure. */
bool effort_spend(struct effort *effort, size_t steps);
bool effort_check_memory(struct effort *effort, bool allocated);
/* As array_reserve. */
bool effort_reserve(struct effort *effort, void *array, size_t *capacity, size_t wanted,
                    size_t item_size);

struct tuple {
    uint32_t kind, a, b, c;
};

struct tuples {
    struct tuple *items;
    uint32_t *slots;
    size_t count, capacity, slot_count;
};

/* 0 after a failure. */
uint32_t tuples_intern(struct tuples *tuples, struct tuple tuple, struct effort *effort);
void tuples_free(struct tuples *tuples);

/* Zeroed means empty. */
struct ids {
    uint32_t *items;
    size_t count, capacity;
};

void ids_push(struct ids *ids, uint32_t id, struct effort *effort);
/* Also drops repeats. */
void ids_sort(struct ids *ids);
