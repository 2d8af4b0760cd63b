/* Channels to mono: their mean, less any channel that would cancel those before it, as one with
 * the opposite polarity does. */
#pragma once

#include "io/audio/pcm.h"

/* Zero it and set `rate`. */
struct downmix {
    size_t rate;
    struct downmix_channel {
        /* Running means: of the channel, and of its product with the sum of those before it, and
         * of the squares of both. */
        double offset, product, power;
        double muting; /* from 0 to 1 */
    } channels[PCM_MAX_CHANNELS];
};

float downmix_frame(struct downmix *downmix, const float *samples, size_t channels);
