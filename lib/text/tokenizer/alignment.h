/* What one rewriting of a text changed, so that a token can be traced to the text it came from. */
#pragma once

#include "text/tokenizer.h"

/* Zeroed means that nothing changed. */
struct alignment {
    struct alignment_edit *edits;
    size_t count, capacity;
    bool failed;
};

/* `before` became `after`, and what lies between such edits was copied. They come in order.
 * Does nothing to NULL. */
void alignment_note(struct alignment *alignment, struct text_span before, struct text_span after);
/* From a part of the rewritten text to all that it came from. */
struct text_span alignment_trace(const struct alignment *alignment, struct text_span after);
void alignment_free(struct alignment *alignment);

/* False when out of memory. */
bool span_list_append(struct span_list *list, struct text_span span);
