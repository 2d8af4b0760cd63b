#include "base/bytes.h"

#include "base/sizes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORTH_GIVING_BACK (256 * KIB)

bool array_reserve(void *array, size_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted <= *capacity)
        return true;
    size_t count = size_max(size_max(wanted, 16), *capacity + *capacity / 2);
    size_t size;
    if (!size_multiply(count, item_size, &size))
        return false;
    void *items;
    memcpy(&items, array, sizeof items);
    items = realloc(items, size);
    if (!items)
        return false;
    memcpy(array, &items, sizeof items);
    *capacity = count;
    return true;
}

bool bytes_reserve(struct bytes *bytes, size_t more)
{
    size_t wanted;
    bytes->failed = bytes->failed || !size_add(bytes->size + 1, more, &wanted) ||
                    !array_reserve(&bytes->data, &bytes->capacity, wanted, 1);
    return !bytes->failed;
}

void *bytes_extend(struct bytes *bytes, size_t size)
{
    if (!bytes_reserve(bytes, size))
        return NULL;
    bytes->size += size;
    bytes->data[bytes->size] = '\0';
    return bytes->data + bytes->size - size;
}

bool bytes_append(struct bytes *bytes, const void *data, size_t size)
{
    void *end = bytes_extend(bytes, size);
    if (end && size)
        memcpy(end, data, size);
    return end != NULL;
}

bool bytes_append_text(struct bytes *bytes, const char *text)
{
    return bytes_append(bytes, text, strlen(text));
}

void bytes_printf(struct bytes *bytes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    bytes->failed |= length < 0;
    char *end = bytes_extend(bytes, (size_t)length);
    if (!end)
        return;
    va_start(arguments, format);
    vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
}

void bytes_append_quoted(struct bytes *bytes, const char *word)
{
    bytes_append_text(bytes, "'");
    for (; *word; word++)
        bytes_append(bytes, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    bytes_append_text(bytes, "'");
}

void bytes_drop_front(struct bytes *bytes, size_t size)
{
    bytes->size -= size;
    if (size)
        memmove(bytes->data, bytes->data + size, bytes->size);
    char *data = size < WORTH_GIVING_BACK ? NULL : realloc(bytes->data, bytes->size + 1);
    if (data)
        *bytes = (struct bytes){data, bytes->size, bytes->size + 1, bytes->failed};
}

void bytes_free(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}
