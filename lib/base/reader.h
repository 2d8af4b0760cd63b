/* Bounded little-endian reading. Reading past the end latches `failed` and yields zeros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are read in place");

struct reader {
    const unsigned char *data;
    size_t size, position;
    bool failed;
};

static inline size_t reader_left(const struct reader *reader)
{
    return reader->size - reader->position;
}

/* The next `size` bytes in place, or NULL. */
static inline const void *reader_take(struct reader *reader, uint64_t size)
{
    if (reader->failed || size > reader_left(reader)) {
        reader->failed = true;
        return NULL;
    }
    reader->position += (size_t)size;
    return reader->data + reader->position - size;
}

static inline void reader_copy(struct reader *reader, void *out, size_t size)
{
    const void *source = reader_take(reader, size);
    if (source)
        memcpy(out, source, size);
    else
        memset(out, 0, size);
}

static inline uint32_t reader_u32(struct reader *reader)
{
    uint32_t value;
    reader_copy(reader, &value, sizeof value);
    return value;
}

static inline uint64_t reader_u64(struct reader *reader)
{
    uint64_t value;
    reader_copy(reader, &value, sizeof value);
    return value;
}
