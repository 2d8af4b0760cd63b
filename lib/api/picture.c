#include "api/picture.h"

#include "api/required.h"
#include "model/language/loaded.h"

/* A short text could otherwise ask for any amount of memory. */
#define MAX_PROMPT_TOKENS ((size_t)1 << 24)

clinfer_status clinfer_picture_create(const clinfer_model *model,
                                      const clinfer_encoder_image *image, clinfer_picture **picture,
                                      clinfer_error *error)
{
    RETURN_IF_NULL(error, picture);
    *picture = NULL;
    RETURN_IF_NULL(error, model);
    RETURN_IF_NULL(error, image);
    const struct model *own = model->model;
    if (!own->vision && latched(&own->blindness))
        return latch_report(&own->blindness, error);
    if (!own->vision)
        return FAIL(error, CLINFER_ERROR_INPUT, model->path, "it was loaded without pictures");
    return gallery_add(own->gallery, own->vision, image, picture, error);
}

const char *clinfer_picture_mark(const clinfer_picture *picture)
{
    return picture ? picture->mark : NULL;
}

void clinfer_picture_free(clinfer_picture *picture)
{
    if (picture)
        picture_release(picture);
}

/* Where the next picture's mark is, or else the end and NULL. */
static size_t find_picture(struct gallery *gallery, struct text_view text, size_t at,
                           clinfer_picture **picture)
{
    for (*picture = NULL; (at = view_find(text, at, view_of(PICTURE_MARK_START))) < text.size; at++)
        if ((*picture = gallery_find_mark(gallery, view_slice(text, at, text.size))))
            break;
    return at;
}

static clinfer_status add_run(const clinfer_picture *picture, struct token_list *tokens,
                              clinfer_error *error)
{
    size_t end = tokens->count + picture_tokens(picture);
    if (end > MAX_PROMPT_TOKENS)
        return FAIL(error, CLINFER_ERROR_INPUT, "the prompt", "its pictures take over %zu tokens",
                    MAX_PROMPT_TOKENS);
    if (!array_reserve(&tokens->ids, &tokens->capacity, end, sizeof *tokens->ids))
        return FAIL_MEMORY(error, "the prompt");
    while (tokens->count < end)
        tokens->ids[tokens->count++] = picture->token;
    return CLINFER_OK;
}

/* What frames a picture is tokenized with the text beside it, since blank lines may merge. */
clinfer_status encode_with_pictures(const struct model *model, struct text_view text,
                                    struct encode_options options, struct token_list *tokens,
                                    clinfer_error *error)
{
    if (!model->vision || !options.parse_special ||
        !view_contains(text, view_of(PICTURE_MARK_START)))
        return tokenizer_encode(model->tokenizer, text, &options, tokens, error);
    const struct marked_view whole = {text, options.from_message};
    struct marked_bytes piece = {0};
    bool add_eos = options.add_eos;
    clinfer_status status = CLINFER_OK;
    for (size_t start = 0; start <= text.size && status == CLINFER_OK; options.add_bos = false) {
        clinfer_picture *picture;
        size_t end = find_picture(model->gallery, text, start, &picture);
        marked_clear(&piece);
        marked_append(&piece,
                      (struct marked_view){view_of(start ? model->vision->after : ""), NULL});
        marked_append(&piece, marked_slice(whole, start, end));
        marked_append(&piece,
                      (struct marked_view){view_of(picture ? model->vision->before : ""), NULL});
        options.from_message = piece.from_message.data;
        options.add_eos = add_eos && !picture;
        status = marked_failed(&piece)
                     ? FAIL_MEMORY(error, "the prompt")
                     : tokenizer_encode(model->tokenizer, view_of_bytes(&piece.text), &options,
                                        tokens, error);
        if (picture && status == CLINFER_OK)
            status = add_run(picture, tokens, error);
        clinfer_picture_free(picture);
        start = end + PICTURE_MARK_SIZE;
    }
    marked_free(&piece);
    return status;
}
