/* The pictures among a sequence's tokens, and what a batch needs of them. */
#pragma once

#include "model/decode/batch.h"
#include "model/vision/picture.h"

struct model;

struct placed_picture {
    clinfer_picture *picture;
    size_t start, end;
    /* Under M-RoPE a picture takes only as many positions as its longer side has tokens. This is
     * how far RoPE's positions lag behind the sequence's after it. */
    size_t lag;
};

/* Zeroed means empty. It holds its pictures. */
struct picture_list {
    struct placed_picture *items;
    size_t count, capacity;
    float *features; /* from vision_encode, of the picture whose token is `encoded`; or NULL */
    int32_t encoded;
};

/* For each token in turn. Refuses a picture that is gone, and a token that interrupts one. */
clinfer_status pictures_add_token(struct picture_list *list, const struct model *model,
                                  int32_t token, size_t position, clinfer_error *error);
/* Keeps those that start within `length`. With 0 it keeps no features either. */
void pictures_truncate(struct picture_list *list, size_t length);
void pictures_free(struct picture_list *list);
/* False when out of memory. */
bool pictures_copy(const struct picture_list *from, struct picture_list *to, size_t length);

/* NULL for a position of text. */
const struct placed_picture *pictures_at(const struct picture_list *list, size_t position);
size_t pictures_lag(const struct picture_list *list, size_t position);

static inline bool pictures_have_features(const struct picture_list *list,
                                          const struct placed_picture *placed)
{
    return list->features && list->encoded == placed->picture->token;
}

void pictures_drop_features(struct picture_list *list);
/* Fills the batch's `embedded` and `turns` for `rows` of a picture that has its features. */
void pictures_fill_batch(const struct picture_list *list, const struct model *model,
                         size_t position, size_t rows, struct batch_data *data);
