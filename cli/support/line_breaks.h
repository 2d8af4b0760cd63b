/* Where a line of text may end, and how well. */
#pragma once

#include "base/view.h"

#include <stdint.h>

/* From the best to the worst. */
enum line_break {
    BREAK_SENTENCE,
    BREAK_CLAUSE,
    BREAK_SPACE,
    BREAK_WEAK,   /* after a short word or a title, or between words of a script without spaces */
    BREAK_FORCED, /* perhaps inside a word */
};

/* The columns that a character takes: 2 for Chinese, 0 for a combining mark. */
size_t line_columns(int32_t code);
/* Between two characters that are not spaces, but may have one between them. */
bool line_may_break(int32_t before, int32_t after, bool has_space);
/* Of a break between two runs of characters. */
enum line_break line_break_between(struct text_view before, struct text_view after, bool has_space);
