/* From a window's tokens to its segments, and to where the next window starts. */
#pragma once

#include "model/whisper/search.h"
#include "model/whisper/windows.h"

struct segment {
    size_t first, count; /* of the hypothesis's tokens, with the timestamps */
    size_t start, end;   /* in samples from the start of the window */
};

struct segments {
    struct segment items[WHISPER_MAX_TOKENS];
    size_t count;
    size_t covered; /* samples of the window that are done with; never 0 */
};

/* Every segment that is kept has text. Speech that the window's end may have cut, or that the model
 * did not get to, is left for the next window. */
void whisper_split(const struct whisper_tokens *tokens, const struct hypothesis *hypothesis,
                   const struct window *window, struct segments *segments);
/* Whether the text seems to leave out a sentence that the voice detector heard. */
bool whisper_omits_speech(const struct window *window, const struct segments *segments);
