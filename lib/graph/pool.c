/* Idle buffers, kept for the next plan. A model whose shapes change with each input makes plans
 * all the time, and fresh memory costs page faults on the host and a slow call on a device. */
#include "graph/schedule.h"

#include <string.h>

#define SMALLEST (4 * KIB)
#define POOL_BYTES (512 * MIB)
#define SHARE_OF_DEVICE 8
/* A larger state is a cache, which lives long and would only lose by being rounded up. */
#define LARGEST_STATE (16 * MIB)

/* A placed model has counted its memory to the byte. */
static bool is_pooling(const struct scheduler *scheduler)
{
    return scheduler->block_count == 0 || scheduler->always_pools;
}

void scheduler_always_pool(struct scheduler *scheduler)
{
    scheduler->always_pools = true;
}

static size_t limit_of(const struct scheduler *scheduler, size_t backend)
{
    return backend == CPU ? POOL_BYTES
                          : size_min(POOL_BYTES, scheduler->room[backend] / SHARE_OF_DEVICE);
}

/* Four sizes to each power of two. What is too large to keep is not rounded. */
static size_t size_class(const struct scheduler *scheduler, size_t backend, size_t size)
{
    size_t step = SMALLEST;
    while (step < size / 8)
        step *= 2;
    bool keepable = is_pooling(scheduler) && size <= limit_of(scheduler, backend) / 2;
    return keepable ? round_up(size, step) : size;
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

/* A buffer of `item->size` up to `most` bytes. */
static clinfer_status take(struct scheduler *scheduler, size_t backend, size_t most,
                           struct pooled *item, clinfer_error *error)
{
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

clinfer_status pool_take(struct scheduler *scheduler, size_t backend, struct pooled *item,
                         clinfer_error *error)
{
    item->size = size_class(scheduler, backend, item->size);
    return take(scheduler, backend, 2 * size_min(item->size, POOL_BYTES), item, error);
}

void pool_give(struct scheduler *scheduler, size_t backend, struct pooled item)
{
    struct pool *pool = &scheduler->pools[backend];
    size_t limit = limit_of(scheduler, backend);
    if (!is_pooling(scheduler) || item.size > limit) {
        scheduler->backends[backend]->calls->release(scheduler->backends[backend], item.buffer);
        return;
    }
    while (pool->count == POOL_BUFFERS || pool->bytes + item.size > limit)
        release_oldest(scheduler, backend);
    pool->items[pool->count++] = item;
    pool->bytes += item.size;
}

/* A state does not remember its buffer's size, so it gets exactly that of its class. */
static size_t state_bytes(const struct scheduler *scheduler, size_t backend,
                          const struct tensor *state)
{
    size_t size = tensor_bytes(state);
    return size <= LARGEST_STATE ? size_class(scheduler, backend, size) : size;
}

clinfer_status pool_take_state(struct scheduler *scheduler, size_t backend,
                               const struct tensor *state, struct buffer **buffer,
                               clinfer_error *error)
{
    struct pooled item = {.size = state_bytes(scheduler, backend, state)};
    clinfer_status status = take(scheduler, backend, item.size, &item, error);
    *buffer = item.buffer;
    return status;
}

void pool_give_state(struct scheduler *scheduler, size_t backend, const struct tensor *state)
{
    struct backend *owner = scheduler->backends[backend];
    if (state->kind == TENSOR_STATE && tensor_bytes(state) <= LARGEST_STATE)
        pool_give(
            scheduler, backend,
            (struct pooled){state->resident[backend], state_bytes(scheduler, backend, state)});
    else
        owner->calls->release(owner, state->resident[backend]);
}
