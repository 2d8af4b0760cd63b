/* Text that remembers which of its bytes came from a chat message, and so may not spell a control
 * token. */
#pragma once

#include "text/view.h"

struct marked_view {
    struct text_view text;
    const char *from_message; /* one flag for each byte, or NULL for none */
};

/* Zeroed means empty. */
struct marked_bytes {
    struct bytes text, from_message;
};

static inline struct marked_view marked_slice(struct marked_view view, size_t start, size_t end)
{
    return (struct marked_view){view_slice(view.text, start, end),
                                view.from_message ? view.from_message + start : NULL};
}

static inline bool marked_anywhere(struct marked_view view)
{
    return view.from_message && memchr(view.from_message, true, view.text.size);
}

static inline struct marked_view marked_contents(const struct marked_bytes *bytes)
{
    return (struct marked_view){view_of_bytes(&bytes->text), bytes->from_message.data};
}

static inline bool marked_failed(const struct marked_bytes *bytes)
{
    return bytes->text.failed || bytes->from_message.failed;
}

void marked_append(struct marked_bytes *bytes, struct marked_view view);
/* Gives one flag to all that was appended to `bytes->text` directly. */
void marked_fill(struct marked_bytes *bytes, bool from_message);
void marked_clear(struct marked_bytes *bytes);
void marked_free(struct marked_bytes *bytes);
