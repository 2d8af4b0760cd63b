#include "model/decode/pages.h"

#include "base/bytes.h"
#include "base/sizes.h"

#include <stdlib.h>
#include <string.h>

bool pages_grow(struct page_pool *pool, size_t count)
{
    if (count <= pool->count)
        return true;
    uint32_t *holders = reallocarray(pool->holders, count, sizeof *holders);
    if (!holders)
        return false;
    pool->holders = holders;
    int32_t *free_pages = reallocarray(pool->free, count, sizeof *free_pages);
    if (!free_pages)
        return false;
    pool->free = free_pages;
    for (size_t page = count; page-- > pool->count;) {
        holders[page] = 0;
        free_pages[pool->free_count++] = (int32_t)page;
    }
    pool->count = count;
    return true;
}

void pages_free(struct page_pool *pool)
{
    free(pool->holders);
    free(pool->free);
}

bool pages_reserve(struct page_table *table, size_t count)
{
    return array_reserve(&table->pages, &table->capacity, count, sizeof *table->pages);
}

int32_t pages_take(struct page_pool *pool)
{
    int32_t page = pool->free[--pool->free_count];
    pool->holders[page] = 1;
    return page;
}

void pages_release(struct page_pool *pool, int32_t page)
{
    if (--pool->holders[page] == 0)
        pool->free[pool->free_count++] = page;
}

void pages_truncate(struct page_pool *pool, struct page_table *table, size_t count)
{
    for (; table->count > count; table->count--)
        if (table->count > table->first)
            pages_release(pool, table->pages[table->count - 1]);
    table->first = size_min(table->first, table->count);
}

void pages_drop_before(struct page_pool *pool, struct page_table *table, size_t first)
{
    for (; table->first < size_min(first, table->count); table->first++) {
        pages_release(pool, table->pages[table->first]);
        table->pages[table->first] = 0;
    }
}

bool pages_share(struct page_pool *pool, const struct page_table *from, struct page_table *to,
                 size_t count)
{
    count = size_min(count, from->count);
    if (!pages_reserve(to, count))
        return false;
    pages_truncate(pool, to, 0);
    to->first = size_min(from->first, count);
    for (; to->count < count; to->count++) {
        to->pages[to->count] = from->pages[to->count];
        pool->holders[to->pages[to->count]] += to->count >= to->first;
    }
    return true;
}

void pages_list(const struct page_table *table, size_t width, int32_t *row)
{
    size_t count = size_min(table->count, width);
    if (count)
        memcpy(row, table->pages, count * sizeof *row);
    memset(row + count, 0, (width - count) * sizeof *row);
}
