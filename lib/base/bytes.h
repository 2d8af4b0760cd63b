/* Growing storage: a byte string, and room in any array. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Zeroed means empty. A failed append latches `failed`, so callers check once at the end.
 * After any append that succeeds, `data` ends in a NUL that `size` does not count. */
struct bytes {
    char *data;
    size_t size, capacity;
    bool failed;
};

bool bytes_append(struct bytes *bytes, const void *data, size_t size);
bool bytes_append_text(struct bytes *bytes, const char *text);
void bytes_printf(struct bytes *bytes, const char *format, ...) PRINTF_LIKE(2);
/* As one word for a shell. */
void bytes_append_quoted(struct bytes *bytes, const char *word);
/* Makes room for `more` bytes after `size`, and a terminator. */
bool bytes_reserve(struct bytes *bytes, size_t more);
/* After dropping much, it gives the room back, so `data` may move. */
void bytes_drop_front(struct bytes *bytes, size_t size);
/* Appends `size` unwritten bytes and returns them, or NULL. */
void *bytes_extend(struct bytes *bytes, size_t size);
void bytes_free(struct bytes *bytes);

/* Makes room for `wanted` items in the malloc'ed array that `array` points to (a T **).
 * On failure the array is unchanged. */
bool array_reserve(void *array, size_t *capacity, size_t wanted, size_t item_size);
