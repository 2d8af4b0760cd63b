/* Values as models write them: JSON, Python's literals, and Gemma's bare keys and quote token. */
#pragma once

#include "base/view.h"

struct cursor {
    struct text_view text;
    size_t at;
    const char *quote; /* around strings that have no escapes; or NULL */
};

/* Passes over `wanted`, where any white space or none stands for its own and may come first. White
 * space after it stays. Without a match, nothing is passed over. */
bool cursor_accept(struct cursor *cursor, const char *wanted);
/* A name of a tool or an argument; empty if there is none. */
struct text_view cursor_name(struct cursor *cursor);

/* Appends the value as compact JSON. Numbers keep their digits. */
bool literal_read(struct cursor *cursor, struct bytes *json);
/* The same for an object's key and the colon after it. */
bool literal_read_key(struct cursor *cursor, struct bytes *json);
void literal_write_string(struct bytes *json, struct text_view text);
