/* Channels to mono: their mean, less any channel that would cancel those before it, as one with
 * the opposite polarity does. */
#pragma once

#include <clinfer/io.h>

/* Zero it and set `rate` and `count`. */
struct downmix {
    size_t rate, count;
    struct downmix_channel {
        /* Running means: of the channel, and of its product with the sum of those before it, and
         * of the squares of both. */
        double offset, product, power;
        double muting; /* from 0 to 1 */
    } channels[CLINFER_AUDIO_MAX_CHANNELS];
};

/* Leaves one sample for each frame. What is not finite counts as silence. */
void downmix_in_place(struct downmix *downmix, float *samples, size_t frames);
