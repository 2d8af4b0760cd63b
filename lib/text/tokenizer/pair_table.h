/* A hash table of fixed capacity from two ids to two numbers. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>

struct pair_entry {
    int32_t left, right;
    int32_t result;
    uint32_t rank; /* from 1; 0 marks an empty slot */
};

struct pair_table {
    struct pair_entry *slots;
    size_t mask;
};

/* A power of two that keeps an open-addressed table of `count` entries at most 2/3 full. */
static inline size_t table_slot_count(size_t count)
{
    size_t slots = 2;
    while (slots <= count + count / 2)
        slots *= 2;
    return slots;
}

static inline bool pair_table_create(struct pair_table *table, struct arena *arena, size_t count)
{
    table->mask = table_slot_count(count) - 1;
    table->slots = arena_allocate(arena, table->mask + 1, sizeof *table->slots);
    return table->slots;
}

/* The pair's entry, or the empty slot where it belongs. */
static inline struct pair_entry *pair_table_slot(const struct pair_table *table, int32_t left,
                                                 int32_t right)
{
    uint64_t key = (uint64_t)(uint32_t)left << 32 | (uint32_t)right;
    key = (key ^ key >> 21) * 0x9e3779b97f4a7c15U;
    for (size_t index = (size_t)(key >> 32);; index++) {
        struct pair_entry *entry = &table->slots[index & table->mask];
        if (!entry->rank || (entry->left == left && entry->right == right))
            return entry;
    }
}
