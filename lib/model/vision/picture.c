#include "model/vision/picture.h"

#include "model/encoder/preprocess.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

/* -1 stands for no token. */
#define FIRST_TOKEN (-2)

/* Returns the one that was there already, or `made`, or NULL once the tokens have run out. */
static clinfer_picture *intern(struct gallery *gallery, clinfer_picture *made, size_t bytes)
{
    pthread_mutex_lock(&gallery->lock);
    clinfer_picture *same = gallery->pictures;
    while (same &&
           (same->grid.width != made->grid.width || same->grid.height != made->grid.height ||
            memcmp(same->pixels, made->pixels, bytes) != 0))
        same = same->next;
    if (!same && gallery->count < INT32_MAX) {
        made->token = FIRST_TOKEN - gallery->count++;
        made->next = gallery->pictures;
        same = gallery->pictures = made;
    }
    if (same)
        same->holders++;
    pthread_mutex_unlock(&gallery->lock);
    return same;
}

clinfer_status gallery_add(struct gallery *gallery, const struct vision *vision,
                           const clinfer_encoder_image *image, clinfer_picture **picture,
                           clinfer_error *error)
{
    if (!image->pixels || !image->width || !image->height ||
        size_max(image->width, image->height) > MAX_IMAGE_SIDE)
        return FAIL(error, CLINFER_ERROR_INPUT, "picture",
                    "it must have from 1 to %d pixels on each side", MAX_IMAGE_SIDE);
    struct area grid;
    clinfer_status status =
        vision_measure(vision, (struct area){image->width, image->height}, &grid, error);
    if (status != CLINFER_OK)
        return status;
    size_t side = vision->patch * vision->merge;
    size_t width = grid.width * side, height = grid.height * side,
           bytes = width * height * CHANNELS;
    clinfer_picture *made = calloc(1, sizeof *made + bytes);
    uint64_t random[2];
    if (!made || getrandom(random, sizeof random, 0) != sizeof random ||
        !resample(image, vision->filter, (struct window){width, 0, width},
                  (struct window){height, 0, height}, made->pixels)) {
        free(made);
        return FAIL_MEMORY(error, "picture");
    }
    made->gallery = gallery;
    made->grid = grid;
    snprintf(made->mark, sizeof made->mark, PICTURE_MARK_START "%016" PRIx64 "%016" PRIx64 "]",
             random[0], random[1]);
    *picture = intern(gallery, made, bytes);
    if (*picture != made)
        free(made);
    return *picture ? CLINFER_OK
                    : FAIL(error, CLINFER_ERROR_FAILED, "picture",
                           "the model has had two billion pictures; load it again");
}

static clinfer_picture *find(struct gallery *gallery, int32_t token, const char *mark)
{
    pthread_mutex_lock(&gallery->lock);
    clinfer_picture *found = gallery->pictures;
    while (found &&
           (mark ? memcmp(found->mark, mark, PICTURE_MARK_SIZE) != 0 : found->token != token))
        found = found->next;
    if (found)
        found->holders++;
    pthread_mutex_unlock(&gallery->lock);
    return found;
}

clinfer_picture *gallery_find_token(struct gallery *gallery, int32_t token)
{
    return gallery ? find(gallery, token, NULL) : NULL;
}

clinfer_picture *gallery_find_mark(struct gallery *gallery, struct text_view text)
{
    return text.size >= PICTURE_MARK_SIZE ? find(gallery, 0, text.data) : NULL;
}

void picture_hold(clinfer_picture *picture)
{
    pthread_mutex_lock(&picture->gallery->lock);
    picture->holders++;
    pthread_mutex_unlock(&picture->gallery->lock);
}

void picture_release(clinfer_picture *picture)
{
    struct gallery *gallery = picture->gallery;
    pthread_mutex_lock(&gallery->lock);
    if (--picture->holders == 0) {
        clinfer_picture **link = &gallery->pictures;
        while (*link != picture)
            link = &(*link)->next;
        *link = picture->next;
        free(picture);
    }
    pthread_mutex_unlock(&gallery->lock);
}
