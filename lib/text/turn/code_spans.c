#include "text/turn/code_spans.h"

#define FENCE 3

static void end_delimiter(struct code_spans *spans)
{
    struct delimiter open = spans->open, latest = spans->latest;
    spans->latest.count = 0;
    if (!open.count && (latest.character == '`' || (latest.count >= FENCE && !latest.mid_line))) {
        spans->open = latest;
        spans->past_first_line = false;
    } else if (latest.character == open.character &&
               (spans->past_first_line ? latest.count >= open.count && !latest.mid_line
                                       : latest.count == open.count)) {
        spans->open.count = 0;
    }
}

void code_spans_add(struct code_spans *spans, struct text_view text)
{
    for (size_t at = 0; at < text.size; at++) {
        char character = text.data[at];
        if (spans->latest.count && character != spans->latest.character)
            end_delimiter(spans);
        if (spans->latest.count)
            spans->latest.count++;
        else if (character == '`' || character == '~')
            spans->latest = (struct delimiter){character, 1, spans->mid_line};
        spans->mid_line |= character != ' ' && character != '\t';
        if (character != '\n')
            continue;
        spans->mid_line = false;
        spans->past_first_line = true;
        /* So that a stray backtick hides no more than its line. */
        if (spans->open.count < FENCE)
            spans->open.count = 0;
    }
}

bool code_spans_inside(struct code_spans spans)
{
    code_spans_add(&spans, view_of("a"));
    return spans.open.count;
}
