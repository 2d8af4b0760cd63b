#include "model/encoder/preprocess.h"

#include "base/sizes.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>

#define MAX_INPUT_SIDE 2048
#define USUAL_SIDE 224
#define CONVNEXT_WARPS_FROM 384

/* The processors of transformers that only resize, crop and scale. */
static const struct processor {
    const char *prefix;
    enum filter filter;
    bool keeps_proportions; /* when the size is one number */
    bool crops;
    bool crops_by_share;
} processors[] = {
    {"ViT", FILTER_BILINEAR, false, false, false},
    {"ConvNext", FILTER_BICUBIC, true, false, true},
    {"DeiT", FILTER_BICUBIC, false, true, false},
    {"Bit", FILTER_BICUBIC, true, true, false},
};

static const struct processor *find_processor(struct settings *settings, bool like_convnext)
{
    const char *name = settings_text(settings, "image_processor_type",
                                     settings_text(settings, "feature_extractor_type", NULL));
    if (!name)
        return &processors[like_convnext];
    for (size_t i = 0; i < COUNT_OF(processors); i++) {
        if (text_starts(name, processors[i].prefix))
            return &processors[i];
    }
    SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                  "the image processor %.80s is not supported; ViT's, ConvNext's, DeiT's and Bit's "
                  "are",
                  name);
    return processors;
}

/* One number, which also sets `*single`, or a height and a width. */
static struct extent read_extent(struct settings *settings, const char *key, size_t *single)
{
    struct settings inner = settings_section(settings, key);
    *single = json_is_object(inner.object) ? settings_size(&inner, "shortest_edge", 0)
                                           : settings_count(settings, key, USUAL_SIDE);
    struct extent extent = {settings_count(&inner, "width", *single),
                            settings_count(&inner, "height", *single)};
    if (size_max(extent.width, extent.height) > MAX_INPUT_SIDE)
        SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT, "%s is over the limit of %d pixels", key,
                      MAX_INPUT_SIDE);
    return extent;
}

static void read_geometry(struct preprocess *preprocess, struct settings *settings,
                          const struct processor *processor)
{
    size_t edge, unused;
    preprocess->result = read_extent(settings, "size", &edge);
    if (!settings_flag(settings, "do_resize", true)) {
        edge = 0;
    } else if (processor->crops_by_share && edge && edge < CONVNEXT_WARPS_FROM) {
        double share = settings_number(settings, "crop_pct", 0.875);
        if (share < 0.1 || share > 1)
            SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT, "crop_pct must be from 0.1 to 1");
        else
            preprocess->shortest_edge = (size_t)((double)edge / share);
    } else if (edge && !processor->crops_by_share &&
               (processor->keeps_proportions || json_is_object(settings_get(settings, "size")))) {
        preprocess->shortest_edge = edge;
    } else {
        preprocess->resized = preprocess->result;
    }
    if (processor->crops && settings_flag(settings, "do_center_crop", true))
        preprocess->result = read_extent(settings, "crop_size", &unused);
    else if (preprocess->shortest_edge && !processor->crops_by_share)
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                      "resizing by the shortest edge without a crop is not supported");
}

static float read_for_channel(struct settings *settings, const char *key, size_t channel)
{
    const json_t *all = settings_get(settings, key);
    const json_t *value = json_array_size(all) == CHANNELS ? json_array_get(all, channel) : all;
    if (all && (!json_is_number(value) || fabs(json_number_value(value)) > 1e6))
        SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT, "%s must be one number, or three", key);
    return latched(settings->error) || !all ? 0.5F : (float)json_number_value(value);
}

/* Without `mean_key` they are only scaled. */
static void read_values(struct preprocess *preprocess, struct settings *settings, double factor,
                        const char *mean_key, const char *spread_key)
{
    for (size_t channel = 0; channel < CHANNELS; channel++) {
        float mean = mean_key ? read_for_channel(settings, mean_key, channel) : 0;
        float spread = mean_key ? read_for_channel(settings, spread_key, channel) : 1;
        if (spread == 0)
            SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT, "%s is zero", spread_key);
        for (size_t byte = 0; byte <= UINT8_MAX && spread != 0; byte++)
            preprocess->values[channel][byte] = ((float)((double)byte * factor) - mean) / spread;
    }
}

void preprocess_read(struct preprocess *preprocess, struct settings *settings, bool like_convnext)
{
    const struct processor *processor = find_processor(settings, like_convnext);
    *preprocess = (struct preprocess){0};
    read_geometry(preprocess, settings, processor);
    size_t filter = settings_size(settings, "resample", processor->filter);
    if (filter < FILTER_LANCZOS || filter > FILTER_BICUBIC)
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                      "resample is %zu; 1 (Lanczos), 2 (bilinear) and 3 (bicubic) are supported",
                      filter);
    else
        preprocess->filter = (enum filter)filter;

    bool normalizes = settings_flag(settings, "do_normalize", true);
    double factor = settings_flag(settings, "do_rescale", true)
                        ? settings_number(settings, "rescale_factor", 1.0 / UINT8_MAX)
                        : 1;
    read_values(preprocess, settings, factor, normalizes ? "image_mean" : NULL, "image_std");
}

void preprocess_read_timm(struct preprocess *preprocess, struct settings *settings)
{
    const json_t *size = settings_get(settings, "input_size");
    json_int_t side = json_integer_value(json_array_get(size, 1));
    double share = settings_number(settings, "crop_pct", 0.875);
    const char *filter = settings_text(settings, "interpolation", "bicubic");
    *preprocess = (struct preprocess){.rounds_margins = true};
    preprocess->filter = strcmp(filter, "bilinear") == 0 ? FILTER_BILINEAR : FILTER_BICUBIC;
    if (side < 1 || side > MAX_INPUT_SIDE || side != json_integer_value(json_array_get(size, 2)) ||
        share < 0.1 || share > 1 ||
        (preprocess->filter == FILTER_BICUBIC && strcmp(filter, "bicubic") != 0) ||
        strcmp(settings_text(settings, "crop_mode", "center"), "center") != 0) {
        SETTINGS_FAIL(
            settings, CLINFER_ERROR_UNSUPPORTED,
            "pretrained_cfg must resize bilinearly or bicubically, and cut a square of up to "
            "%d pixels from the center",
            MAX_INPUT_SIDE);
        return;
    }
    preprocess->result = (struct extent){(size_t)side, (size_t)side};
    preprocess->shortest_edge = (size_t)((double)side / share);
    read_values(preprocess, settings, 1.0 / UINT8_MAX, "mean", "std");
}

static struct extent resized_extent(const struct preprocess *preprocess,
                                    const clinfer_encoder_image *image)
{
    size_t edge = preprocess->shortest_edge, shortest = size_min(image->width, image->height);
    if (edge)
        return (struct extent){edge * image->width / shortest, edge * image->height / shortest};
    return preprocess->resized.width ? preprocess->resized
                                     : (struct extent){image->width, image->height};
}

static struct window middle(const struct preprocess *preprocess, size_t resized, size_t kept)
{
    size_t spare = resized - kept;
    return (struct window){resized, spare / 2 + (preprocess->rounds_margins && spare % 4 == 3),
                           kept};
}

clinfer_status preprocess_apply(const struct preprocess *preprocess,
                                const clinfer_encoder_image *image, float *planes,
                                clinfer_error *error)
{
    if (!image->pixels || !image->width || !image->height ||
        size_max(image->width, image->height) > MAX_IMAGE_SIDE)
        return FAIL(error, CLINFER_ERROR_INPUT, "image",
                    "it must have from 1 to %d pixels on each side", MAX_IMAGE_SIDE);
    struct extent resized = resized_extent(preprocess, image), result = preprocess->result;
    if (resized.width < result.width || resized.height < result.height)
        return FAIL(error, CLINFER_ERROR_INPUT, "image",
                    "the model takes %zu by %zu pixels, and its preprocessing leaves %zu by %zu",
                    result.width, result.height, resized.width, resized.height);
    size_t count = result.width * result.height;
    const uint8_t *pixels = image->pixels;
    uint8_t *made = NULL;
    if (size_max(image->width, resized.width) != result.width ||
        size_max(image->height, resized.height) != result.height ||
        image->width * image->height != count) {
        pixels = made = calloc(count, CHANNELS);
        if (!made ||
            !resample(image, preprocess->filter, middle(preprocess, resized.width, result.width),
                      middle(preprocess, resized.height, result.height), made)) {
            free(made);
            return FAIL_MEMORY(error, "image");
        }
    }
    for (size_t channel = 0; channel < CHANNELS; channel++) {
        for (size_t i = 0; i < count; i++)
            *planes++ = preprocess->values[channel][pixels[i * CHANNELS + channel]];
    }
    free(made);
    return CLINFER_OK;
}
