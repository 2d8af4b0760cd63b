/* Text that remembers which of its bytes came from a chat message, and so may not spell a control
 * token. */
#pragma once

#include "base/view.h"

enum mark {
    MARK_NONE,
    MARK_MESSAGE,
    MARK_ASSISTANT, /* an earlier answer, which keeps the tags that the model wrote in it */
};

struct marked_view {
    struct text_view text;
    const char *from_message; /* one mark for each byte, or NULL for none */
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

/* The strictest that any byte has. */
static inline enum mark mark_of(struct marked_view view)
{
    if (!view.from_message)
        return MARK_NONE;
    if (memchr(view.from_message, MARK_MESSAGE, view.text.size))
        return MARK_MESSAGE;
    return memchr(view.from_message, MARK_ASSISTANT, view.text.size) ? MARK_ASSISTANT : MARK_NONE;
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
/* Gives one mark to all that was appended to `bytes->text` directly. */
void marked_fill(struct marked_bytes *bytes, enum mark mark);
void marked_clear(struct marked_bytes *bytes);
void marked_free(struct marked_bytes *bytes);
