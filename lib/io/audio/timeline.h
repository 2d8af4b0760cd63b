/* Samples at the times that a container gives them, with silence where it has none. They come from
 * ffmpeg as Matroska: one track of stereo floats at 16 kHz. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TIMELINE_CHANNELS 2
#define TIMELINE_FRAME_BYTES (TIMELINE_CHANNELS * sizeof(float))
#define TIMELINE_MAX_GAP_HOURS 24

enum timeline_status {
    TIMELINE_OK,
    TIMELINE_UNREADABLE, /* the cause is in errno */
    TIMELINE_LONG_GAP,
};

/* Zero it and set `descriptor`. */
struct timeline {
    int descriptor;
    uint64_t cluster_time;    /* in milliseconds */
    uint64_t position;        /* bytes given out */
    uint64_t silence, stored; /* bytes to give out next, in this order */
};

/* `*size` is 0 only at the end. */
enum timeline_status timeline_read(struct timeline *timeline, void *out, size_t capacity,
                                   size_t *size);
