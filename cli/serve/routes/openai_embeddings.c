/* /v1/embeddings. */
#include "cli/serve/routes/routes.h"

#include <nettle/base64.h>
#include <stdlib.h>

#define MAX_INPUTS 2048

/* Of the floats as a little-endian host holds them. */
static json_t *base64_json(const float *vector, size_t width)
{
    size_t size = width * sizeof *vector, length = BASE64_ENCODE_RAW_LENGTH(size);
    char *text = malloc(length);
    if (text)
        base64_encode_raw(text, size, (const uint8_t *)vector);
    json_t *value = text ? json_stringn(text, length) : NULL;
    free(text);
    return value;
}

static json_t *numbers_json(const float *vector, size_t width)
{
    json_t *numbers = json_array();
    for (size_t i = 0; i < width; i++)
        json_append(&numbers, json_real(vector[i]));
    return numbers;
}

struct embeddings {
    const float *vectors;
    size_t width;
    bool base64;
};

static json_t *embedding_json(const void *user, size_t index)
{
    const struct embeddings *all = user;
    json_t *vector =
        (all->base64 ? base64_json : numbers_json)(all->vectors + index * all->width, all->width);
    return json_pack("{s:s, s:I, s:o}", "object", "embedding", "index", (json_int_t)index,
                     "embedding", vector);
}

static json_t *summary_json(const struct embedder *embedder, size_t tokens)
{
    return json_pack("{s:s, s:o, s:{s:I, s:I}}", "object", "list", "model",
                     json_from_text(embedder->resident.name), "usage", "prompt_tokens",
                     (json_int_t)tokens, "total_tokens", (json_int_t)tokens);
}

/* Returns their number, or 0 after refusing. */
static size_t read_texts(const json_t *input, clinfer_encoder_text texts[MAX_INPUTS],
                         struct refusal *refusal)
{
    size_t count = json_is_array(input) ? json_array_size(input) : 1;
    if (!input || count == 0 || count > MAX_INPUTS)
        refuse_field(refusal, "input", "must be a string or a list of 1 to %d", MAX_INPUTS);
    for (size_t i = 0; i < count && !refusal->status; i++) {
        const json_t *text = json_is_array(input) ? json_array_get(input, i) : input;
        texts[i] = (clinfer_encoder_text){json_string_value(text), json_string_length(text)};
        if (!json_is_string(text))
            refuse_field(refusal, "input",
                         "must be text; token ids belong to another model's vocabulary");
    }
    return refusal->status ? 0 : count;
}

/* `truncate` is text-embeddings-inference's field, and the other vLLM's, where -1 is the model's
 * length. */
static size_t read_truncation(struct fields *fields)
{
    bool wanted = fields_flag(fields, "truncate", false);
    int64_t tokens = fields_whole(fields, "truncate_prompt_tokens", -1, INT32_MAX, wanted ? -1 : 0);
    return tokens < 0 ? SIZE_MAX : (size_t)tokens;
}

void route_embeddings(struct exchange *exchange)
{
    struct embedder *embedder = &exchange->server->embedder;
    struct refusal *refusal = &exchange->refusal;
    struct fields fields = fields_open(exchange->object, refusal);
    clinfer_encoder_text texts[MAX_INPUTS];
    size_t count = read_texts(fields_take(&fields, "input"), texts, refusal);
    size_t truncate = read_truncation(&fields);
    bool base64 = fields_choice(&fields, "encoding_format", "float base64");
    int64_t width = (int64_t)embedder->width;
    if (fields_whole(&fields, "dimensions", 1, INT32_MAX, width) != width)
        refuse_field(refusal, "dimensions", "can only be %zu for this model", embedder->width);
    fields_ignore(&fields, (const char *const[]){"model", "user", NULL});
    if (!fields_close(&fields) || !count)
        return;
    float *vectors = calloc(count, embedder->width * sizeof *vectors);
    struct embedding embedding = {texts, count, truncate, exchange->socket, vectors, 0};
    if (vectors && embedder_run(embedder, &embedding, refusal))
        exchange_reply_list(exchange, summary_json(embedder, embedding.token_count), count,
                            embedding_json, &(struct embeddings){vectors, embedder->width, base64});
    free(vectors);
}
