#include "base/arena.h"

#include "base/sizes.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE_BYTES (32 * KIB)

struct arena_page {
    struct arena_page *next;
    size_t used, capacity;
    alignas(max_align_t) unsigned char bytes[];
};

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
    size_t wanted;
    if (!size_multiply(count, size, &wanted) || wanted > SIZE_MAX / 2)
        return NULL;
    wanted = round_up(wanted, alignof(max_align_t));
    struct arena_page *page = arena->pages;
    if (!page || page->capacity - page->used < wanted) {
        size_t capacity = size_max(wanted, PAGE_BYTES);
        page = calloc(1, sizeof *page + capacity);
        if (!page)
            return NULL;
        page->capacity = capacity;
        page->next = arena->pages;
        arena->pages = page;
    }
    page->used += wanted;
    return page->bytes + page->used - wanted;
}

char *arena_copy_text(struct arena *arena, const char *text, size_t length)
{
    char *copy = length < SIZE_MAX ? arena_allocate(arena, length + 1, 1) : NULL;
    if (copy && length)
        memcpy(copy, text, length);
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : arena_allocate(arena, (size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

size_t arena_bytes(const struct arena *arena)
{
    size_t bytes = 0;
    for (const struct arena_page *page = arena->pages; page; page = page->next)
        bytes += page->capacity;
    return bytes;
}

void arena_free(struct arena *arena)
{
    while (arena->pages) {
        struct arena_page *next = arena->pages->next;
        free(arena->pages);
        arena->pages = next;
    }
}
