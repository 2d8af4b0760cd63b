/* Cutting text at its punctuation. A voice needs the marks, and espeak-ng drops them. */
#pragma once

#include "base/view.h"

#define MAX_CLAUSE_SIZE 600 /* bytes; espeak-ng cuts longer clauses itself */

struct clause {
    const char *text;
    size_t size;
    size_t marked_size; /* with its punctuation */
    size_t used;        /* with its marks and the spaces after it */
    char mark;          /* one of ".?!,;:", or 0 */
    bool ends_sentence, ends_line;
    bool is_phonemes; /* it was IPA in double square brackets */
};

/* `size` is not 0. The clause may have no text, but uses some. */
struct clause clause_first(const char *text, size_t size);
/* Appends text as one line of valid UTF-8 that holds no command for espeak-ng. */
void clause_append(struct bytes *line, struct text_view text);
