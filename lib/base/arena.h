/* Many small allocations with one lifetime. A zeroed arena is empty and ready. */
#pragma once

#include "base/error.h"

#include <stddef.h>

struct arena {
    struct arena_page *pages;
};

/* Zeroed and aligned for any standard type. NULL when out of memory or the size overflows. */
void *arena_allocate(struct arena *arena, size_t count, size_t size);
/* A terminated copy of `length` bytes. */
char *arena_copy_text(struct arena *arena, const char *text, size_t length);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
size_t arena_bytes(const struct arena *arena);
void arena_free(struct arena *arena);
