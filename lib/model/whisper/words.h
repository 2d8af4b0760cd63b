/* The words of a window's segments, and when each is spoken. */
#pragma once

#include "model/whisper/segments.h"

struct word_request {
    struct whisper_runner *runner;
    const int32_t *sot; /* the start token, and the language and the task if the model has any */
    size_t sot_length;
    bool has_spaces; /* the language sets its words apart */
    const struct hypothesis *hypothesis;
    const struct window *window;
};

/* Every text token of the segments is in one word, and every word has a length. The segments' times
 * become their words'. */
clinfer_status whisper_find_words(const struct word_request *request, struct segments *segments,
                                  struct segments *words, clinfer_error *error);
