/* Cutting a window's voices into phrases. A row is one frame of the filter bank. */
#pragma once

#include "model/speakers/voices.h"
#include "signal/fbank.h"

#define FEATURE_ROWS(samples) (((samples)-SPECTRUM_SPAN) / AUDIO_HOP + 1)
#define STEP_ROWS (STEP_SAMPLES / AUDIO_HOP)
#define PHRASE_MAX_ROWS 400

/* What an embedding is made from. */
struct excerpt {
    size_t window, count;
    uint16_t rows[PHRASE_MAX_ROWS]; /* of that window, ascending */
};

/* Those of the newest embeddings. Zeroed means empty. */
struct excerpts {
    struct excerpt *items;
    size_t count, capacity;
};

/* Appends the window's phrases to `voices`. One that no earlier window had counts a new embedding,
 * and appends its excerpt. `features` are the window's. False when out of memory. */
bool phrases_add(struct voices *voices, size_t window, const float *features,
                 struct excerpts *excerpts);
/* Drops those that cannot overlap this window or a later one. */
void excerpts_forget(struct excerpts *excerpts, size_t window);
