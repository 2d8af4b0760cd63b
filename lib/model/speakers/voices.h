/* What is kept of a recording. The segmentation model tells up to three voices apart within a
 * window of ten seconds; embeddings then tell which are the same person in other windows. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define WINDOW_SAMPLES ((size_t)160000)
#define WINDOW_FRAMES ((size_t)589)
#define WINDOW_VOICES 3
#define FRAME_SAMPLES ((size_t)270)
#define FRAME_OFFSET ((size_t)360) /* samples before a window's first frame */
/* From one window to the next: 2.16 s, which is whole frames of both models. */
#define STEP_FRAMES ((size_t)128)
#define STEP_SAMPLES (STEP_FRAMES * FRAME_SAMPLES)
#define OVERLAPPING_WINDOWS (WINDOW_FRAMES / STEP_FRAMES + 1)

struct window {
    uint8_t active[WINDOW_FRAMES]; /* a bit for each voice */
};

/* A voice is cut at its pauses, since the model often takes people who speak in turn for one. */
struct phrase {
    size_t window;
    size_t embedding;    /* shared with the same phrase in other windows */
    float seconds;       /* that it speaks alone */
    uint16_t first, end; /* frames of the window */
    unsigned bit;
    unsigned speaker;
    float margin; /* by which that speaker is more like it than the next; above 0 */
};

/* Zeroed means empty. */
struct voices {
    struct window *windows;
    struct phrase *phrases; /* in the order of their windows */
    float *embeddings;      /* [embedding_count][width], each of length 1 or 0 */
    size_t window_count, phrase_count, embedding_count, width;
    size_t window_capacity, phrase_capacity, embedding_capacity;
};
