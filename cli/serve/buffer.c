#include "cli/serve/buffer.h"

#include <stdlib.h>
#include <string.h>

#define WORTH_GIVING_BACK (1 << 18)

bool buffer_reserve(struct buffer *buffer, size_t more)
{
    if (buffer->data && more <= buffer->capacity - buffer->size)
        return true;
    size_t capacity = buffer->size + buffer->size / 2 + more + 1;
    char *data = capacity > more ? realloc(buffer->data, capacity) : NULL;
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (!buffer_reserve(buffer, size))
        return false;
    if (size)
        memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return true;
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (size)
        memmove(buffer->data, buffer->data + size, buffer->size);
    if (size < WORTH_GIVING_BACK)
        return;
    char *data = realloc(buffer->data, buffer->size + 1);
    if (data) {
        buffer->data = data;
        buffer->capacity = buffer->size + 1;
    }
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
