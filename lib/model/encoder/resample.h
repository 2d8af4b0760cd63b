/* Resizing an image to the very bytes that Pillow gives, since models were trained on those. */
#pragma once

#include <clinfer/encoder.h>

#define CHANNELS 3

/* Numbered as in Pillow and preprocessor_config.json. */
enum filter {
    FILTER_LANCZOS = 1,
    FILTER_BILINEAR,
    FILTER_BICUBIC,
};

/* One axis becomes `resized` pixels long, and `kept` of those are wanted from `first` on. */
struct window {
    size_t resized, first, kept;
};

/* False when out of memory. */
bool resample(const clinfer_encoder_image *image, enum filter filter, struct window across,
              struct window down, uint8_t *pixels);
