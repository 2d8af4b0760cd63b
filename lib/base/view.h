/* Bytes owned by someone else: not terminated, and not always valid UTF-8. */
#pragma once

#include "base/bytes.h"

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct text_view {
    const char *data;
    size_t size;
};

/* For "%.*s" in messages; long text is cut. */
#define VIEW_FORMAT(view) (int)((view).size < 80 ? (view).size : 80), (view).data ? (view).data : ""

static inline struct text_view view_of(const char *text)
{
    return (struct text_view){text, text ? strlen(text) : 0};
}

static inline struct text_view view_slice(struct text_view view, size_t start, size_t end)
{
    return (struct text_view){start ? view.data + start : view.data, end - start};
}

static inline bool view_equal(struct text_view a, struct text_view b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool view_is(struct text_view view, const char *text)
{
    return view_equal(view, view_of(text));
}

static inline bool view_starts_with(struct text_view view, struct text_view prefix)
{
    return view.size >= prefix.size && view_equal(view_slice(view, 0, prefix.size), prefix);
}

static inline bool view_ends_with(struct text_view view, struct text_view suffix)
{
    return view.size >= suffix.size &&
           view_equal(view_slice(view, view.size - suffix.size, view.size), suffix);
}

/* Where `wanted` first occurs at or after `start`, or the size of the text. */
static inline size_t view_find(struct text_view text, size_t start, struct text_view wanted)
{
    if (start >= text.size || wanted.size == 0)
        return start;
    const char *found = memmem(text.data + start, text.size - start, wanted.data, wanted.size);
    return found ? (size_t)(found - text.data) : text.size;
}

static inline bool view_contains(struct text_view text, struct text_view wanted)
{
    return wanted.size == 0 || view_find(text, 0, wanted) < text.size;
}

static inline struct text_view view_of_bytes(const struct bytes *bytes)
{
    return (struct text_view){bytes->data ? bytes->data : "", bytes->size};
}

/* Empty unless `string` is one. */
static inline struct text_view view_of_json(const json_t *string)
{
    return (struct text_view){json_string_value(string), json_string_length(string)};
}
