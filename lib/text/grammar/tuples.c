#include "text/grammar/tuples.h"

#include "base/bytes.h"

#include <stdlib.h>
#include <string.h>

bool effort_spend(struct effort *effort, size_t steps)
{
    if (steps > effort->steps)
        REFUSE(effort, "%s", effort->too_much);
    else
        effort->steps -= steps;
    return !effort_failed(effort);
}

bool effort_check_memory(struct effort *effort, bool allocated)
{
    if (!allocated)
        LATCH_MEMORY(&effort->error, effort->what);
    return !effort_failed(effort);
}

bool effort_reserve(struct effort *effort, void *array, size_t *capacity, size_t wanted,
                    size_t item_size)
{
    return effort_check_memory(effort, wanted <= *capacity ||
                                           array_reserve(array, capacity, wanted, item_size));
}

/* The tuple's, or the empty one where it belongs. A slot holds a number plus 1. */
static uint32_t *find_slot(const struct tuples *tuples, struct tuple tuple)
{
    uint64_t hash = ((uint64_t)tuple.kind << 32 | tuple.a) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ hash >> 29 ^ ((uint64_t)tuple.c << 32 | tuple.b)) * 0xbf58476d1ce4e5b9U;
    for (size_t at = hash >> 32;; at++) {
        uint32_t *slot = &tuples->slots[at & (tuples->slot_count - 1)];
        if (!*slot || memcmp(&tuples->items[*slot - 1], &tuple, sizeof tuple) == 0)
            return slot;
    }
}

static bool add_slots(struct tuples *tuples)
{
    size_t count = tuples->slot_count ? 2 * tuples->slot_count : 64;
    uint32_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return false;
    free(tuples->slots);
    tuples->slots = slots;
    tuples->slot_count = count;
    for (uint32_t i = 0; i < tuples->count; i++)
        *find_slot(tuples, tuples->items[i]) = i + 1;
    return true;
}

uint32_t tuples_intern(struct tuples *tuples, struct tuple tuple, struct effort *effort)
{
    if (!effort_spend(effort, 1) ||
        !effort_check_memory(effort, 2 * tuples->count < tuples->slot_count || add_slots(tuples)))
        return 0;
    uint32_t *slot = find_slot(tuples, tuple);
    if (!*slot) {
        if (!effort_reserve(effort, &tuples->items, &tuples->capacity, tuples->count + 1,
                            sizeof tuple))
            return 0;
        tuples->items[tuples->count++] = tuple;
        *slot = (uint32_t)tuples->count;
    }
    return *slot - 1;
}

void tuples_free(struct tuples *tuples)
{
    free(tuples->items);
    free(tuples->slots);
    *tuples = (struct tuples){0};
}

void ids_push(struct ids *ids, uint32_t id, struct effort *effort)
{
    if (effort_spend(effort, 1) &&
        effort_reserve(effort, &ids->items, &ids->capacity, ids->count + 1, sizeof id))
        ids->items[ids->count++] = id;
}

static int compare_ids(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

void ids_sort(struct ids *ids)
{
    if (ids->count < 2)
        return;
    qsort(ids->items, ids->count, sizeof *ids->items, compare_ids);
    size_t kept = 1;
    for (size_t i = 1; i < ids->count; i++)
        if (ids->items[i] != ids->items[kept - 1])
            ids->items[kept++] = ids->items[i];
    ids->count = kept;
}
