#include "text/tokenizer/alignment.h"

#include <stdlib.h>

struct alignment_edit {
    struct text_span before, after;
};

void alignment_note(struct alignment *alignment, struct text_span before, struct text_span after)
{
    if (!alignment)
        return;
    if (array_reserve(&alignment->edits, &alignment->capacity, alignment->count + 1,
                      sizeof *alignment->edits))
        alignment->edits[alignment->count++] = (struct alignment_edit){before, after};
    else
        alignment->failed = true;
}

static struct text_span trace_byte(const struct alignment *alignment, size_t position)
{
    size_t passed = 0;
    for (size_t end = alignment->count; passed < end;) {
        size_t middle = passed + (end - passed) / 2;
        if (alignment->edits[middle].after.start <= position)
            passed = middle + 1;
        else
            end = middle;
    }
    if (passed) {
        const struct alignment_edit *edit = &alignment->edits[passed - 1];
        if (position < edit->after.end)
            return edit->before;
        position = edit->before.end + (position - edit->after.end);
    }
    return (struct text_span){position, position + 1};
}

struct text_span alignment_trace(const struct alignment *alignment, struct text_span after)
{
    struct text_span first = trace_byte(alignment, after.start);
    /* A token that is only an inserted prefix has shrunk to a place. */
    if (after.end == after.start)
        return (struct text_span){first.start, first.start};
    return (struct text_span){first.start, trace_byte(alignment, after.end - 1).end};
}

void alignment_free(struct alignment *alignment)
{
    free(alignment->edits);
}

bool span_list_append(struct span_list *list, struct text_span span)
{
    if (!array_reserve(&list->spans, &list->capacity, list->count + 1, sizeof span))
        return false;
    list->spans[list->count++] = span;
    return true;
}

void span_list_free(struct span_list *list)
{
    free(list->spans);
    *list = (struct span_list){0};
}
