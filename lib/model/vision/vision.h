/* A language model's vision tower, which turns a picture into the embeddings of some tokens. It
 * does not change once loaded. */
#pragma once

#include "model/encoder/resample.h"
#include "model/layers/weights.h"

#define MAX_DEEPSTACK 8
#define MAX_PICTURE_TOKENS 4096

struct area {
    size_t width, height;
};

struct vision {
    const struct vision_family *family;
    const struct checkpoint *checkpoint; /* the model's own, or `projector` */
    struct checkpoint projector;
    struct config config;
    /* The stem, the layers, the head, and a head for each of `deepstack`. */
    struct weights weights;
    struct arena arena;

    size_t patch, merge; /* pixels along a patch, and patches along a token */
    size_t least_pixels, most_pixels;
    size_t longest_side; /* in patches; 0 for no limit */
    enum filter filter;
    float mean[CHANNELS], spread[CHANNELS];
    bool channels_last; /* within a patch */
    const struct stored_tensor *positions;
    size_t side;      /* positions along an axis of that table */
    double rope_base; /* 0 for no RoPE */
    bool x_turns_first;

    /* What the language model does with a picture. */
    size_t text_width;
    /* After these layers the tower gives what is added after the language model's first ones. */
    size_t deepstack[MAX_DEEPSTACK], deepstack_count;
    size_t rope_sections[2]; /* M-RoPE: the pairs that turn by the row, and by the column */
    bool looks_ahead[PAGED_KINDS];
    const char *before, *after; /* the text around its tokens */
};

struct vision_options {
    const char *projector; /* NULL: in the model's own files, or beside them */
    size_t most_tokens;    /* 0: the default */
    const struct logger *logger;
};

/* For a language model with this checkpoint and configuration. `error` is never NULL. */
clinfer_status vision_load(struct checkpoint *checkpoint, const struct config *config,
                           const struct vision_options *options, struct vision **vision,
                           clinfer_error *error);
void vision_free(struct vision *vision);

/* Then a picture's tokens must be computed in one batch. */
static inline bool vision_looks_ahead(const struct vision *vision)
{
    return vision && (vision->looks_ahead[CACHE_FULL] || vision->looks_ahead[CACHE_WINDOW]);
}

static inline bool vision_has_mrope(const struct vision *vision)
{
    return vision->rope_sections[0] || vision->rope_sections[1];
}

/* The tokens across and down that an image of this size becomes. */
clinfer_status vision_measure(const struct vision *vision, struct area size, struct area *grid,
                              clinfer_error *error);
/* From the resized pixels to [1 + deepstack_count, tokens, text_width], which the caller frees. The
 * tower visits the device a layer at a time, so it takes no memory from the language model. */
clinfer_status vision_encode(const struct vision *vision, struct scheduler *scheduler,
                             const uint8_t *pixels, struct area grid, float **features,
                             clinfer_error *error);
