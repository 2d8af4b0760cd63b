/* The wire format of protocol buffers, read in place. */
#pragma once

#include "base/reader.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

struct field {
    uint32_t number;
    enum wire_type type;
    uint64_t bits;         /* of a number */
    struct reader content; /* the field's bytes: a text, a message, or one or more numbers */
};

static inline uint64_t protobuf_varint(struct reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        const unsigned char *byte = reader_take(reader, 1);
        if (!byte)
            break;
        value |= (uint64_t)(*byte & 0x7f) << shift;
        if (*byte < 0x80)
            return value;
    }
    reader->failed = true;
    return 0;
}

static inline uint64_t protobuf_number(struct reader *reader, enum wire_type type)
{
    return type == WIRE_VARINT    ? protobuf_varint(reader)
           : type == WIRE_FIXED32 ? reader_u32(reader)
                                  : reader_u64(reader);
}

static inline bool protobuf_has_more(const struct reader *reader)
{
    return !reader->failed && reader_left(reader) > 0;
}

/* False at the end of the message, and after damage, which latches `message->failed`. */
static inline bool protobuf_next(struct reader *message, struct field *field)
{
    if (!protobuf_has_more(message))
        return false;
    uint64_t key = protobuf_varint(message), type = key & 7;
    if (key >> 3 == 0 || key > UINT32_MAX || (type > WIRE_BYTES && type != WIRE_FIXED32)) {
        message->failed = true;
        return false;
    }
    *field = (struct field){.number = (uint32_t)(key >> 3), .type = (enum wire_type)type};
    uint64_t size = type == WIRE_BYTES ? protobuf_varint(message) : 0;
    size_t start = message->position;
    if (type == WIRE_BYTES)
        reader_take(message, size);
    else
        field->bits = protobuf_number(message, field->type);
    field->content = (struct reader){message->data + start, message->position - start, 0, false};
    return !message->failed;
}

static inline size_t protobuf_count_fields(struct reader message, uint32_t number)
{
    size_t count = 0;
    for (struct field field; protobuf_next(&message, &field);)
        count += field.number == number;
    return count;
}

/* Reads a repeated number, packed or not, keeping the low `size` bytes of the first `capacity`.
 * Returns how many there are, or SIZE_MAX after damage. */
static inline size_t protobuf_repeated(struct reader message, uint32_t number, enum wire_type type,
                                       void *out, size_t size, size_t capacity)
{
    size_t count = 0;
    for (struct field field; protobuf_next(&message, &field);) {
        if (field.number != number)
            continue;
        for (; protobuf_has_more(&field.content); count++) {
            uint64_t bits = protobuf_number(&field.content, type);
            if (count < capacity)
                memcpy((char *)out + count * size, &bits, size);
        }
        message.failed |= field.content.failed || (field.type != type && field.type != WIRE_BYTES);
    }
    return message.failed ? SIZE_MAX : count;
}
