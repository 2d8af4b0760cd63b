/* The pictures of a model that anybody holds. In a sequence a picture is a run of one negative
 * token. Equal pixels have the same token, and no token is ever given to other pixels, so whatever
 * compares tokens compares pictures exactly. Any thread may call these. */
#pragma once

#include "base/view.h"
#include "model/vision/vision.h"

#include <clinfer/picture.h>

#include <pthread.h>

#define PICTURE_MARK_START "[picture "
#define PICTURE_MARK_SIZE (sizeof PICTURE_MARK_START + 32) /* with the bracket that ends it */

struct clinfer_picture {
    struct gallery *gallery;
    clinfer_picture *next;
    size_t holders;
    struct area grid; /* of its tokens */
    int32_t token;
    char mark[PICTURE_MARK_SIZE +
              1];     /* random, so that no text names a picture by chance or guess */
    uint8_t pixels[]; /* resized */
};

/* Zeroed, with its lock initialised, means empty. */
struct gallery {
    pthread_mutex_t lock;
    clinfer_picture *pictures;
    int32_t count; /* that it has ever had */
};

static inline size_t picture_tokens(const clinfer_picture *picture)
{
    return picture->grid.width * picture->grid.height;
}

/* These give the caller a hold, which picture_release ends. */
clinfer_status gallery_add(struct gallery *gallery, const struct vision *vision,
                           const clinfer_encoder_image *image, clinfer_picture **picture,
                           clinfer_error *error);
/* NULL if nobody holds such a picture. `text` starts with a mark. */
clinfer_picture *gallery_find_token(struct gallery *gallery, int32_t token);
clinfer_picture *gallery_find_mark(struct gallery *gallery, struct text_view text);
void picture_hold(clinfer_picture *picture);
void picture_release(clinfer_picture *picture);
