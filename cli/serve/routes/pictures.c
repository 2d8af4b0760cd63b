#include "cli/serve/routes/pictures.h"

#include "base/text.h"
#include "cli/serve/intake.h"

#include <nettle/base64.h>
#include <stdlib.h>

#define FIELD "messages"
#define STAND_IN "<__media__>" /* llama-server's */
#define MAX_PIXELS ((size_t)1 << 26)
#define MAX_PIXELS_IN_ALL ((size_t)1 << 29)
#define RESIZED_BYTES (3 * MIB) /* about the most that a model keeps of a picture by default */

/* Chat completions, responses and Anthropic's messages each have a place for it. */
static struct text_view base64_of(const json_t *part)
{
    const json_t *url = json_object_get(part, "image_url");
    if (!url)
        url = json_object_get(json_object_get(part, "source"), "data");
    struct text_view text = view_of_json(json_is_object(url) ? json_object_get(url, "url") : url);
    const struct text_view start = view_of(";base64,");
    size_t at = view_starts_with(text, view_of("data:")) ? view_find(text, 0, start) : text.size;
    if (at < text.size)
        return view_slice(text, at + start.size, text.size);
    return view_contains(text, view_of(":")) ? view_of("") : text;
}

/* One at a time, since a small file may hold many pixels. */
static clinfer_status decode(struct completion *completion, const struct bytes *file,
                             const char *name, clinfer_error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const clinfer_image_options options = {
        .size = sizeof options, .name = name, .max_pixels = MAX_PIXELS};
    clinfer_encoder_image image;
    pthread_mutex_lock(&lock);
    clinfer_status status = clinfer_image_decode(file->data, file->size, &options, &image, error);
    if (status == CLINFER_OK)
        status = clinfer_picture_create(completion->exchange->language->runner->model, &image,
                                        &completion->pictures[completion->picture_count], error);
    completion->pixel_count += status == CLINFER_OK ? image.width * image.height : MAX_PIXELS / 8;
    clinfer_image_free(&image);
    pthread_mutex_unlock(&lock);
    return status;
}

static bool refuse_amount(struct refusal *refusal)
{
    return refuse_field(refusal, FIELD, "may have %d images, of %zu pixels in all", MAX_PICTURES,
                        MAX_PIXELS_IN_ALL);
}

static bool check_room(struct completion *completion, struct refusal *refusal)
{
    if (!completion->exchange->language->runner->info->takes_pictures)
        return refuse_field(refusal, FIELD,
                            "has an image, but this model takes only text; serve Qwen3-VL, "
                            "Qwen3.5, Gemma 3 or Gemma 4 with its vision tower (--mmproj)");
    if (completion->picture_count == MAX_PICTURES || completion->pixel_count >= MAX_PIXELS_IN_ALL)
        return refuse_amount(refusal);
    return intake_hold(completion->exchange->server, &completion->picture_bytes,
                       (completion->picture_count + 1) * RESIZED_BYTES, refusal);
}

static bool add_picture(struct completion *completion, const json_t *part, struct refusal *refusal)
{
    struct text_view text = base64_of(part);
    if (!check_room(completion, refusal))
        return false;
    if (!text.size)
        return refuse_field(refusal, FIELD,
                            "has an image without its data; the server fetches no address, so send "
                            "it in base64");
    struct bytes file = {0};
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    size_t size = BASE64_DECODE_LENGTH(text.size);
    uint8_t *data = bytes_extend(&file, size);
    char name[32];
    snprintf(name, sizeof name, "image %zu", completion->picture_count + 1);
    clinfer_error error;
    if (!data) {
        refuse_no_memory(refusal);
    } else if (!base64_decode_update(&decoder, &size, data, text.size, text.data)) {
        refuse_field(refusal, FIELD, "has an image that is not in base64");
    } else {
        file.size = size;
        clinfer_status status = decode(completion, &file, name, &error);
        if (status == CLINFER_ERROR_UNSUPPORTED)
            status = CLINFER_ERROR_INPUT;
        completion->picture_count += refuse_unless_ok(refusal, status, &error);
        if (!refusal->status && completion->pixel_count > MAX_PIXELS_IN_ALL)
            refuse_amount(refusal);
    }
    bytes_free(&file);
    return !refusal->status;
}

/* Nobody can take an image back out of a tool's result, so there a bad one becomes a note. */
static void read_part(struct completion *completion, json_t *parts, size_t index, bool is_result)
{
    struct refusal *refusal = &completion->exchange->refusal, own = {0};
    const json_t *part = json_array_get(parts, index);
    const char *type = json_text_at(part, "type");
    if (text_find_word("image image_url input_image", type, strlen(type)) < 0)
        return;
    if (add_picture(completion, part, &own)) {
        const char *mark =
            clinfer_picture_mark(completion->pictures[completion->picture_count - 1]);
        if (json_array_set_new(parts, index,
                               json_pack("{s:s, s:s}", "type", "picture", "text", mark)) != 0)
            refuse_no_memory(refusal);
    } else if (!is_result || own.status != STATUS_BAD_REQUEST) {
        *refusal = own;
    }
}

void pictures_read(struct completion *completion, json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        json_t *parts = json_object_get(message, "content");
        for (size_t j = 0; j < json_array_size(parts) && !completion->exchange->refusal.status; j++)
            read_part(completion, parts, j, strcmp(json_text_at(message, "role"), "tool") == 0);
    }
}

void pictures_release(struct completion *completion)
{
    for (size_t i = 0; i < completion->picture_count; i++)
        clinfer_picture_free(completion->pictures[i]);
    intake_release(completion->exchange->server, &completion->picture_bytes);
}

json_t *pictures_hide_marks(const struct completion *completion, struct text_view prompt)
{
    struct bytes shown = {0};
    for (size_t start = 0; start < prompt.size;) {
        size_t end = prompt.size, size = 0;
        for (size_t i = 0; i < completion->picture_count; i++) {
            struct text_view mark = view_of(clinfer_picture_mark(completion->pictures[i]));
            size = mark.size;
            end = size_min(end, view_find(view_slice(prompt, 0, size_min(end + size, prompt.size)),
                                          start, mark));
        }
        bytes_append(&shown, prompt.data + start, end - start);
        bytes_append_text(&shown, end < prompt.size ? STAND_IN : "");
        start = end + size;
    }
    json_t *text = shown.failed ? NULL : json_from_bytes(view_of_bytes(&shown).data, shown.size);
    bytes_free(&shown);
    return text;
}

json_t *pictures_before_text(const json_t *images, json_t *text, struct refusal *refusal)
{
    if (json_array_size(images) > MAX_PICTURES ||
        (images && !json_is_array(images) && !json_is_null(images)))
        refuse_field(refusal, "images", "must be a list of up to %d", MAX_PICTURES);
    if (refusal->status || !json_array_size(images))
        return text;
    json_t *parts = json_array();
    for (size_t i = 0; i < json_array_size(images); i++)
        json_append(&parts, json_pack("{s:s, s:O}", "type", "image", "image_url",
                                      json_array_get(images, i)));
    json_append(&parts, json_pack("{s:s, s:o}", "type", "text", "text", text));
    return parts;
}
