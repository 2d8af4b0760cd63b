/* Pictures in prompts. Load the model with `pictures` set, and put a picture's mark where it
 * belongs in a message or a text:
 *
 *     clinfer_picture_create(model, &image, &picture, &error);
 *     snprintf(content, sizeof content, "%sWhat is this?", clinfer_picture_mark(picture));
 *
 * Tokenizing turns the mark into a run of one negative token, with the family's own tokens around
 * it. Decoders and generations take those as any others. Any thread may call these.
 */
#ifndef CLINFER_PICTURE_H
#define CLINFER_PICTURE_H

#include <clinfer/encoder.h>
#include <clinfer/model.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_picture clinfer_picture;

/* Keeps a copy of the image, resized as the model wants it. If the model takes no pictures, the
 * error says why. The vision tower runs later, on the devices of the decoder that meets it. */
CLINFER_API clinfer_status clinfer_picture_create(const clinfer_model *model,
                                                  const clinfer_encoder_image *image,
                                                  clinfer_picture **picture, clinfer_error *error);
/* A short text in ASCII that nobody can guess, and that lives as long as the picture. In
 * clinfer_model_tokenize it needs CLINFER_TOKENIZE_PARSE_SPECIAL. In a chat's `conversation`, a
 * part
 * {"type": "picture", "text": MARK} is joined to its neighbours without a newline. */
CLINFER_API const char *clinfer_picture_mark(const clinfer_picture *picture);
/* Once its tokens were given to a generation or a decoder, and before the model. */
CLINFER_API void clinfer_picture_free(clinfer_picture *picture);

#ifdef __cplusplus
}
#endif

#endif
