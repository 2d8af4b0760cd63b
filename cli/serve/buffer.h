/* Bytes that arrive in pieces. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed means empty. After anything that succeeds, `data` is not NULL. */
struct buffer {
    char *data;
    size_t size, capacity;
};

/* Makes room for `more` bytes after `size`. These two return false when out of memory. */
bool buffer_reserve(struct buffer *buffer, size_t more);
bool buffer_append(struct buffer *buffer, const void *data, size_t size);
/* After dropping much, it gives the room back, so `data` may move. */
void buffer_drop_front(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);
