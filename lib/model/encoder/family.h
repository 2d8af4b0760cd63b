/* What the graphs of encoders share. Loading latches its first error in the fetcher. */
#pragma once

#include "format/settings.h"
#include "model/decode/plans.h"
#include "model/encoder/native.h"
#include "model/fetch.h"
#include "model/layers/weights.h"

#define MAX_BLOCKS 256

struct native {
    const struct family *family;
    struct description *description;
    const struct encoder_batch *batch;
    struct fetcher fetcher;
    struct settings config;
    struct arena arena;
    void *weights; /* the family's own */
    struct block blocks[MAX_BLOCKS];
    size_t block_count;
    size_t scratch; /* bytes of temporaries for each token, or each image */

    /* Texts only: the tokens' rows are looked up on the host, so the table is never uploaded. */
    const struct stored_tensor *words;
    const float *types; /* a row for each token type, if the model has any */
    float *looked_up;

    struct plans plans;
    size_t result_tokens; /* of an image; for a text, 0 stands for its length */
    float *results;
};

struct family {
    const char *model_type; /* which is also what the names of a classifier's body start with */
    bool takes_images;
    void (*load)(struct native *native);
    struct tensor *(*build)(struct native *native, struct graph *graph);
};

extern const struct family bert_family, distilbert_family, vit_family, resnet_family;

/* The weights loaded from now on belong to a new block. */
void native_begin_block(struct native *native, enum block_kind kind);
/* The values of STEM.SUFFIX, which the caller may change. */
float *native_values(struct native *native, const char *stem, const char *suffix,
                     struct shape shape);
/* Makes values a weight of the current block. */
struct tensor native_weight(struct native *native, struct shape shape, const float *values);
/* STEM.weight of this shape and STEM.bias for its first axis, in fp32. */
struct parameter native_parameter(struct native *native, const char *stem, struct shape shape,
                                  bool biased);
enum activation native_activation(struct native *native, const char *key, const char *fallback);

/* activation(x weight^T + bias) + residual */
struct tensor *native_linear(struct graph *graph, struct tensor *x, struct parameter *linear,
                             enum activation activation, struct tensor *residual);
/* The batch's images. */
struct tensor *native_pixels(const struct native *native, struct graph *graph);
