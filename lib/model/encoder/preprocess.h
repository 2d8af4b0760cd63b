/* From an image to a model's input, as preprocessor_config.json says. */
#pragma once

#include "format/settings.h"
#include "model/encoder/resample.h"

#define MAX_IMAGE_SIDE 65535

struct extent {
    size_t width, height;
};

struct preprocess {
    size_t shortest_edge;  /* if not 0, resizing keeps the proportions */
    struct extent resized; /* otherwise; 0 by 0 leaves the size alone */
    struct extent result;  /* cut out of the middle */
    enum filter filter;
    bool rounds_margins; /* of the cut, to even as torchvision does; otherwise down */
    float values[CHANNELS][UINT8_MAX + 1]; /* what each byte becomes */
};

/* `like_convnext` holds for a file that names no processor. */
void preprocess_read(struct preprocess *preprocess, struct settings *settings, bool like_convnext);
/* From the "pretrained_cfg" of timm's config.json. */
void preprocess_read_timm(struct preprocess *preprocess, struct settings *settings);
/* Writes [CHANNELS, result.height, result.width]. */
clinfer_status preprocess_apply(const struct preprocess *preprocess,
                                const clinfer_encoder_image *image, float *planes,
                                clinfer_error *error);
