/* What the graphs of encoders share. Loading latches its first error in the loader. */
#pragma once

#include "format/settings.h"
#include "model/encoder/native.h"
#include "model/layers/stack.h"

struct native {
    const struct family *family;
    struct description *description;
    const struct encoder_batch *batch;
    struct loader loader;
    struct settings settings;
    struct config config;
    const struct config *decoder; /* BART's second half */
    struct weights weights;
    struct arena arena;
    size_t scratch; /* bytes of temporaries for each token, or each image */

    /* Texts only: the tokens' rows are looked up on the host, so the table is never uploaded. */
    const struct stored_tensor *words;
    const float *types; /* a row for each token type, if the model has any */
    float *looked_up;

    struct scheduler *scheduler;
    size_t result_tokens; /* of an image; for a text, 0 stands for its length */
    float *results;
};

struct family {
    const char *model_types; /* separated by spaces */
    struct architecture architecture;
    bool takes_images;
    void (*load)(struct native *native);
    struct tensor *(*build)(struct native *native, struct pass *pass);
};

extern const struct family bert_family, distilbert_family, roberta_family, mpnet_family,
    bart_family;
extern const struct family vit_family, dinov2_family, resnet_family, timm_family;

enum activation native_activation(struct native *native, const char *key, const char *fallback);
/* Adds to the newest block a classifier of `width` features, if the model has labels. */
void native_load_classifier(struct native *native, size_t width);
/* The batch's images. */
struct tensor *native_pixels(const struct native *native, struct graph *graph);
