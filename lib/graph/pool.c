/* Idle buffers, kept for the next plan. A model whose shapes change with each input makes plans
 * all the time, and fresh memory costs page faults on the host and a slow call on a device. */
#include "graph/schedule.h"

#include <string.h>

#define SMALLEST (4 * KIB)
#define POOL_BYTES (512 * MIB)
#define SHARE_OF_DEVICE 8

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
static size_t size_class(const struct scheduler *scheduler, size_t backend, size_t size)
{
    size_t step = SMALLEST;
    while (step < size / 8)
        step *= 2;
    return size <= limit_of(scheduler, backend) / 2 ? round_up(size, step) : size;
}

static struct pooled remove_item(struct pool *pool, size_t index)
{
    struct pooled item = pool->items[index];
    pool->bytes -= item.size;
    memmove(pool->items + index, pool->items + index + 1, (--pool->count - index) * sizeof item);
    return item;
}

static void release_oldest(struct scheduler *scheduler, size_t backend)
{
    struct backend *owner = scheduler->backends[backend];
    owner->calls->release(owner, remove_item(&scheduler->pools[backend], 0).buffer);
}

bool pool_drain(struct scheduler *scheduler, size_t backend)
{
    bool held = scheduler->pools[backend].count > 0;
    while (scheduler->pools[backend].count > 0)
        release_oldest(scheduler, backend);
    return held;
}

clinfer_status pool_take(struct scheduler *scheduler, size_t backend, struct pooled *item,
                         clinfer_error *error)
{
    item->size = size_class(scheduler, backend, item->size);
    size_t most = 2 * size_min(item->size, POOL_BYTES);
    struct pool *pool = &scheduler->pools[backend];
    size_t best = pool->count;
    for (size_t index = 0; index < pool->count; index++) {
        if (pool->items[index].size >= item->size && pool->items[index].size <= most) {
            best = index;
            most = pool->items[index].size;
        }
    }
    if (best < pool->count) {
        *item = remove_item(pool, best);
        return CLINFER_OK;
    }
    clinfer_status status;
    do
        status = BACKEND_CALL(scheduler, backend, error, allocate, item->size, &item->buffer);
    while (status != CLINFER_OK && pool_drain(scheduler, backend));
    return status;
}

void pool_give(struct scheduler *scheduler, size_t backend, struct pooled item)
{
    struct pool *pool = &scheduler->pools[backend];
    size_t limit = limit_of(scheduler, backend);
    if (item.size > limit) {
        scheduler->backends[backend]->calls->release(scheduler->backends[backend], item.buffer);
        return;
    }
    while (pool->count == POOL_BUFFERS || pool->bytes + item.size > limit)
        release_oldest(scheduler, backend);
    pool->items[pool->count++] = item;
    pool->bytes += item.size;
}
