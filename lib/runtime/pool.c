/* Buffers that plans share, and that wait for the next plan when none uses them. A model whose
 * shapes change with each input makes plans all the time, and fresh memory costs page faults on the
 * host and a slow call on a device. Plans run one at a time and their temporaries last one run, so
 * one buffer can serve them all. */
#include "runtime/scheduler_private.h"

#include "base/bytes.h"

#include <stdlib.h>
#include <string.h>

#define SMALLEST (4 * KIB)
#define POOL_BYTES (512 * MIB)
#define IDLE_BUFFERS 256
#define SHARE_OF_DEVICE 8

struct pool_item {
    struct pooled pooled;
    size_t plans;
    uint64_t last_plan; /* which cannot have it twice */
};

/* Nothing for a model with a cache, which has counted its memory to the byte and keeps its plans.
 * On a device, only what the weights leave free. */
static size_t limit_of(const struct scheduler *scheduler, size_t backend)
{
    if (scheduler->lends_buffers)
        return 0;
    size_t room = scheduler->room[backend], taken = scheduler->scratch;
    for (size_t index = 0; index < scheduler->block_count; index++) {
        if (scheduler->blocks[index].state_bytes)
            return 0;
        if (scheduler->block_backends[index] == backend)
            taken += scheduler->blocks[index].weight_bytes;
    }
    size_t spare = size_min(room / SHARE_OF_DEVICE, room - size_min(room, taken));
    return backend == CPU ? POOL_BYTES : size_min(POOL_BYTES, spare);
}

/* Four sizes to each power of two. What is too large to keep is not rounded. */
static size_t size_class(size_t size, size_t limit)
{
    size_t step = SMALLEST;
    while (step < size / 8)
        step *= 2;
    return size <= limit / 2 ? round_up(size, step) : size;
}

static struct pooled remove_item(struct pool *pool, struct pool_item *item)
{
    struct pooled pooled = item->pooled;
    memmove(item, item + 1, (--pool->count - (size_t)(item - pool->items)) * sizeof *item);
    return pooled;
}

/* Keeps the newest idle buffers that fit in `limit`. Returns whether it freed any. */
static bool trim(struct scheduler *scheduler, size_t backend, size_t limit)
{
    struct pool *pool = &scheduler->pools[backend];
    size_t before = pool->count, idle = 0;
    for (size_t index = before; index-- > 0;) {
        struct pool_item *item = &pool->items[index];
        if (item->plans > 0)
            continue;
        if (item->pooled.size <= limit && ++idle <= IDLE_BUFFERS)
            limit -= item->pooled.size;
        else
            backend_release(scheduler->backends[backend], remove_item(pool, item).buffer);
    }
    return pool->count < before;
}

void pool_drain(struct scheduler *scheduler, size_t backend)
{
    struct pool *pool = &scheduler->pools[backend];
    trim(scheduler, backend, 0);
    if (pool->count == 0) {
        free(pool->items);
        *pool = (struct pool){0};
    }
}

/* The tightest, if it wastes no more than half. With `plan` 0, only an idle one. */
static struct pool_item *find_fit(struct pool *pool, size_t size, uint64_t plan)
{
    struct pool_item *best = NULL;
    for (size_t index = 0; index < pool->count; index++) {
        struct pool_item *item = &pool->items[index];
        size_t own = item->pooled.size;
        if (own >= size && own / 2 <= size && (plan ? item->last_plan != plan : item->plans == 0) &&
            (!best || own < best->pooled.size))
            best = item;
    }
    return best;
}

static bool add_item(struct pool *pool, struct pool_item item)
{
    if (!array_reserve(&pool->items, &pool->capacity, pool->count + 1, sizeof item))
        return false;
    pool->items[pool->count++] = item;
    return true;
}

clinfer_status pool_take(struct scheduler *scheduler, size_t backend, uint64_t plan,
                         struct pooled *pooled, clinfer_error *error)
{
    struct pool *pool = &scheduler->pools[backend];
    size_t limit = limit_of(scheduler, backend);
    pooled->size = size_class(pooled->size, limit);
    struct pool_item *item = find_fit(pool, pooled->size, plan);
    if (item) {
        item->plans++;
        item->last_plan = plan;
        *pooled = plan ? item->pooled : remove_item(pool, item);
        return CLINFER_OK;
    }
    clinfer_status status;
    do
        status = BACKEND_CALL(scheduler, backend, NULL, allocate, pooled->size, &pooled->buffer);
    while (status != CLINFER_OK && trim(scheduler, backend, 0));
    /* Without room in the list, it is simply the plan's own. */
    if (status == CLINFER_OK && plan && limit > 0)
        add_item(pool, (struct pool_item){*pooled, 1, plan});
    return scheduler_blame(scheduler, backend, status, error);
}

void pool_give(struct scheduler *scheduler, size_t backend, struct pooled pooled)
{
    struct pool *pool = &scheduler->pools[backend];
    struct pool_item item = {pooled, 0, 0};
    for (size_t index = 0; index < pool->count; index++) {
        if (pool->items[index].pooled.buffer != pooled.buffer)
            continue;
        if (--pool->items[index].plans > 0)
            return;
        remove_item(pool, &pool->items[index]);
        break;
    }
    if (!add_item(pool, item))
        backend_release(scheduler->backends[backend], pooled.buffer);
    trim(scheduler, backend, limit_of(scheduler, backend));
}
