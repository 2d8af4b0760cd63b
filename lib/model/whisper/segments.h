/* From a window's tokens to its segments, and to where the next window starts. */
#pragma once

#include "model/whisper/generate.h"
#include "model/whisper/windows.h"

/* Tokens with their times: a segment, or a word of one. */
struct segment {
    size_t first, count; /* of the hypothesis's tokens, with the timestamps */
    size_t start, end;   /* in samples from the start of the window */
    size_t parent;       /* a word's segment */
    float probability;   /* a word's */
};

struct segments {
    struct segment items[WHISPER_MAX_TOKENS];
    size_t count;
    size_t covered; /* samples of the window that are done with; never 0 */
};

/* Every segment that is kept has text and a length. Speech that the window's end may have cut, or
 * that the model did not get to, is left for the next window. */
void whisper_split(const struct whisper_tokens *tokens, const struct hypothesis *hypothesis,
                   const struct window *window, struct segments *segments);
/* Moves times that are in order just enough that each lasts `least`, or its share of `limit` if
 * that is less, and that none overlaps the next or passes `limit`. */
void whisper_give_lengths(struct segment *times, size_t count, size_t least, size_t limit);
/* Whether the text seems to leave out a sentence that the voice detector found. */
bool whisper_omits_speech(const struct window *window, const struct segments *segments);
