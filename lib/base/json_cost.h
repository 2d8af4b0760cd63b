/* The memory that JSON will take once Jansson has parsed it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In bytes, for Jansson 2.14 on a 64-bit glibc. */
enum {
    JSON_COST_ITEM = 48, /* a number, and its place in a table that doubles */
    JSON_COST_STRING = 48,
    JSON_COST_ARRAY = 128 + JSON_COST_ITEM,
    JSON_COST_OBJECT = 224 + JSON_COST_ITEM,
    JSON_COST_MEMBER = 160, /* also in one shallow copy of its object */
};

static inline size_t json_cost_of(char punctuation)
{
    switch (punctuation) {
    case ',':
        return JSON_COST_ITEM;
    case '"':
        return JSON_COST_STRING;
    case '[':
        return JSON_COST_ARRAY;
    case '{':
        return JSON_COST_OBJECT;
    case ':':
        return JSON_COST_MEMBER;
    default:
        return 0;
    }
}

/* At least what the values take beside the bytes of their strings. Takes any bytes. */
static inline size_t json_cost(const char *text, size_t size)
{
    size_t cost = 0;
    bool quoted = false;
    for (size_t at = 0; at < size;) {
        if (!quoted && __builtin_add_overflow(cost, json_cost_of(text[at]), &cost))
            return SIZE_MAX;
        quoted ^= text[at] == '"';
        at += quoted && text[at] == '\\' ? 2 : 1;
    }
    return cost;
}
