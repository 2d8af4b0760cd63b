#include "text/turn/begun.h"

#include "base/sizes.h"

static bool goes_on_with(const struct begun_calls *begun, struct text_view name,
                         struct text_view arguments)
{
    return begun->open && view_is(name, begun->open->name) &&
           view_starts_with(arguments, view_of_bytes(&begun->arguments));
}

static const char *keep(struct begun_calls *begun, struct text_view text)
{
    const char *copy = arena_copy_text(&begun->arena, text.data, text.size);
    begun->failed |= !copy;
    return copy ? copy : "";
}

static void open_call(struct begun_calls *begun, struct text_view name)
{
    if (begun->open)
        begun->open->arguments = keep(begun, view_of_bytes(&begun->arguments));
    begun->arguments.size = 0;
    begun->open = arena_allocate(&begun->arena, 1, sizeof *begun->open);
    begun->failed |= !begun->open;
    if (!begun->open)
        return;
    *begun->open = (clinfer_tool_call){keep(begun, name), "", true};
    begun->items[begun->count++] = begun->open;
}

static void add_whole(struct begun_calls *begun, const clinfer_tool_call *call)
{
    if (!goes_on_with(begun, view_of(call->name), view_of(call->arguments)))
        open_call(begun, view_of(call->name));
    if (begun->open) {
        begun->open->arguments = keep(begun, view_of(call->arguments));
        begun->open->unfinished = false;
    }
    begun->open = NULL;
}

void begun_update(struct begun_calls *begun, const struct call_list *calls,
                  const struct call_start *next, size_t most)
{
    while (begun->whole_count < size_min(calls->count, most))
        add_whole(begun, calls->items[begun->whole_count++]);
    struct text_view name = view_of_bytes(&next->name), arguments = view_of_bytes(&next->arguments);
    /* So that no client takes the arguments for whole before the call is. */
    arguments.size -= view_ends_with(arguments, view_of("}"));
    if (!arguments.size || calls->count != begun->whole_count || calls->count == most)
        return;
    if (!begun->open)
        open_call(begun, name);
    if (!goes_on_with(begun, name, arguments))
        return;
    size_t told = begun->arguments.size;
    begun->failed |= !bytes_append(&begun->arguments, arguments.data + told, arguments.size - told);
    begun->open->arguments = view_of_bytes(&begun->arguments).data;
}

void begun_release(struct begun_calls *begun)
{
    bytes_free(&begun->arguments);
    arena_free(&begun->arena);
}
