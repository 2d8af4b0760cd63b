/* Wyoming's framing: a line of JSON, then more JSON and a payload if it gives their sizes. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#define WYOMING_MAX_JSON ((size_t)256 << 10) /* for the line, and again for what follows */
#define WYOMING_MAX_PAYLOAD ((size_t)16 << 20)

struct wyoming_event {
    char type[64];
    json_t *data;        /* an object, which the caller releases */
    const char *payload; /* within the bytes that were parsed */
    size_t payload_size;
    size_t size;         /* of all of it; while it is incomplete, the least that it can be */
    const char *problem; /* if it is malformed */
};

enum wyoming_parse {
    WYOMING_COMPLETE,
    WYOMING_INCOMPLETE,
    WYOMING_MALFORMED,
};

/* Parses the first event of any `size` bytes. `data` is NULL unless it is complete. */
enum wyoming_parse wyoming_parse(const char *bytes, size_t size, struct wyoming_event *event);
