/* Cuts timed words into cues that can be read. Times are in milliseconds. */
#pragma once

#include "base/bytes.h"
#include "cli/support/line_breaks.h"

#define SUBTITLE_DEFAULT_WIDTH 42
#define SUBTITLE_DEFAULT_LINES 2
#define SUBTITLE_LEAST_WIDTH 2 /* holds any character */
#define SUBTITLE_SHORTEST 1000 /* unless the next cue comes sooner */
#define SUBTITLE_LONGEST 7000
#define SUBTITLE_PAUSE 1000 /* no cue spans one this long */

struct cue {
    int64_t start, end;
    const char *text; /* lines, with a newline between two */
    int speaker;
};

/* Characters that stay on one line. */
struct subtitle_piece {
    size_t offset, size, width;
    int64_t start, end;
    int speaker;
    enum line_break before;
    bool has_space, starts_word; /* before it */
};

/* Zero it, and set the members up to `user`. */
struct subtitles {
    size_t width, lines;
    size_t indent; /* columns of each first line that a label takes; below half of the width */
    void (*on_cue)(void *user, const struct cue *cue);
    void *user;

    struct subtitle_piece *pieces; /* that wait for their cues; the last may still grow */
    size_t count, capacity;
    struct bytes text;
    int32_t last_code;
    bool has_space; /* since that character */
    bool failed;
};

/* `text` is a word with any space before it, or several words that share the time evenly. A cue
 * has one speaker. Cues come as soon as no later word can change them. */
void subtitles_add(struct subtitles *subtitles, const char *text, int64_t start, int64_t end,
                   int speaker);
/* Gives the last cues, which linger no later than `end`. */
void subtitles_finish(struct subtitles *subtitles, int64_t end);
void subtitles_free(struct subtitles *subtitles);
