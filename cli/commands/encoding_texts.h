/* The texts that `classify` and `embed` are given, one at a time. */
#pragma once

#include "cli/support/input.h"

#include <clinfer/encoder.h>

/* What was typed, the lines of a file, and those piped in. Any may be absent. Zero it first. */
struct text_source {
    struct bytes parts[3];
    const char *origins[3]; /* what errors call them */
    bool is_one_text;       /* the first part, whatever lines it has */
    bool takes_piped;
    size_t count;
};

/* A place in a source. Zeroed means its start. */
struct text_cursor {
    size_t part, offset;
    size_t line; /* of the text that was last taken, from 1 */
};

/* `typed` is the value of `option`, or NULL; `path` may be NULL too. Free it after a failure too.
 */
int text_source_read(struct text_source *source, const char *option, const char *typed,
                     const char *path);
void text_source_free(struct text_source *source);
/* A source of one text gives it again and again. */
clinfer_encoder_text text_source_next(const struct text_source *source, struct text_cursor *cursor);
