/* Values as models write them: JSON, Python's literals, and Gemma's bare keys and quote token. */
#pragma once

#include "base/view.h"

/* Of a text that may go on: what was written to `json` before anything depended on the rest. */
struct frontier {
    const struct bytes *json;
    struct bytes *certain;
    bool reached;
};

struct cursor {
    struct text_view text;
    size_t at;
    const char *quote;         /* around strings that have no escapes; or NULL */
    struct frontier *frontier; /* or NULL */
};

/* Notes that what is read next depends on more text. It is within a `string` that starts so and is
 * meant for `json`, unless that is NULL. */
void cursor_run_out(const struct cursor *cursor, const struct bytes *json, struct text_view string);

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
