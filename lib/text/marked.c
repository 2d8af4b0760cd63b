#include "text/marked.h"

void marked_append(struct marked_bytes *bytes, struct marked_view view)
{
    bytes_append(&bytes->text, view.text.data, view.text.size);
    if (view.from_message)
        bytes_append(&bytes->from_message, view.from_message, view.text.size);
    else
        marked_fill(bytes, MARK_NONE);
}

void marked_fill(struct marked_bytes *bytes, enum mark mark)
{
    if (marked_failed(bytes))
        return;
    size_t missing = bytes->text.size - bytes->from_message.size;
    void *flags = bytes_extend(&bytes->from_message, missing);
    if (flags)
        memset(flags, (int)mark, missing);
}

void marked_clear(struct marked_bytes *bytes)
{
    bytes->text.size = bytes->from_message.size = 0;
}

void marked_free(struct marked_bytes *bytes)
{
    bytes_free(&bytes->text);
    bytes_free(&bytes->from_message);
}
