/* Who holds which page of a KV cache. Sequences share pages by reference, and a page is free once
 * the last of them lets go. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is an empty one, like a table. */
struct page_pool {
    uint32_t *holders;
    int32_t *free; /* the last is taken first */
    size_t count, free_count;
};

/* A sequence's pages in order. Those before `first` have left its window, and are page 0. */
struct page_table {
    int32_t *pages;
    size_t first, count, capacity;
};

/* These three return false when out of memory, and then change nothing. */
bool pages_grow(struct page_pool *pool, size_t count);
bool pages_reserve(struct page_table *table, size_t count);
/* Makes `to` the first `count` pages of `from`. */
bool pages_share(struct page_pool *pool, const struct page_table *from, struct page_table *to,
                 size_t count);
void pages_free(struct page_pool *pool);

/* One must be free. */
int32_t pages_take(struct page_pool *pool);
void pages_release(struct page_pool *pool, int32_t page);
void pages_truncate(struct page_pool *pool, struct page_table *table, size_t count);
void pages_drop_before(struct page_pool *pool, struct page_table *table, size_t first);
/* Writes a row of an attention's PAGES. */
void pages_list(const struct page_table *table, size_t width, int32_t *row);
