/* The words of a window's segments, and when each is spoken. */
#pragma once

#include "model/whisper/segments.h"

struct word {
    size_t segment;
    size_t first, count; /* of the hypothesis's tokens */
    size_t start, end;   /* in samples from the start of the window */
    float probability;
};

struct words {
    struct word items[WHISPER_MAX_TOKENS];
    size_t count;
};

struct word_request {
    struct whisper_runner *runner;
    const int32_t *task; /* the start token, and the language and the task if the model has any */
    size_t task_length;
    bool has_spaces; /* the language sets its words apart */
    const struct hypothesis *hypothesis;
    const struct window *window;
};

/* Every text token of the segments is in one word, and every word has a length. The segments' times
 * become their words'. */
clinfer_status whisper_find_words(const struct word_request *request, struct segments *segments,
                                  struct words *words, clinfer_error *error);
