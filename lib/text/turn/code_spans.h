/* Whether a place in Markdown is code: between backticks, or in a fenced block. */
#pragma once

#include "base/view.h"

/* Zeroed means the start of a text. */
struct code_spans {
    struct delimiter {
        char character;
        size_t count;
        bool mid_line;
    } open, latest; /* the latter may still grow */
    bool mid_line, past_first_line;
};

void code_spans_add(struct code_spans *spans, struct text_view text);
/* For a letter that would come next. */
bool code_spans_inside(struct code_spans spans);
