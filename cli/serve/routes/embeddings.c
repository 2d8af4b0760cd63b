/* OpenAI's /v1/embeddings, llama-server's /embeddings, and Ollama's /api/embed and /api/embeddings.
 */
#include "cli/serve/routes/routes.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"

#include <math.h>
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
    float *vectors; /* from malloc */
    size_t count, width, token_count;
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

static json_t *vector_json(const void *user, size_t index)
{
    const struct embeddings *all = user;
    return numbers_json(all->vectors + index * all->width, all->width);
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

/* Closes the fields. False after refusing. */
static bool embed(struct exchange *exchange, struct fields *fields, const json_t *input,
                  size_t truncate, struct embeddings *all)
{
    struct embedder *embedder = &exchange->server->embedder;
    struct refusal *refusal = &exchange->refusal;
    clinfer_encoder_text texts[MAX_INPUTS];
    all->count = read_texts(input, texts, refusal);
    all->width = embedder->width;
    int64_t width = (int64_t)embedder->width;
    if (fields_whole(fields, "dimensions", 1, INT32_MAX, width) != width)
        refuse_field(refusal, "dimensions", "can only be %zu for this model", embedder->width);
    fields_ignore(fields, (const char *const[]){"model", "user", "keep_alive", "options", NULL});
    if (!fields_close(fields) || !all->count)
        return false;
    all->vectors = calloc(all->count, embedder->width * sizeof *all->vectors);
    struct embedding embedding = {texts, all->count, truncate, exchange->socket,
                                  .vectors = all->vectors};
    bool done = all->vectors && embedder_run(embedder, &embedding, refusal);
    all->token_count = embedding.token_count;
    return done;
}

void route_embeddings(struct exchange *exchange)
{
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    struct embeddings all = {.base64 = fields_choice(&fields, "encoding_format", "float base64")};
    size_t truncate = read_truncation(&fields);
    if (embed(exchange, &fields, fields_take(&fields, "input"), truncate, &all))
        exchange_reply_list(exchange, summary_json(&exchange->server->embedder, all.token_count),
                            "data", all.count, embedding_json, &all);
    free(all.vectors);
}

/* Each text has a list of vectors, which after pooling is of one. */
void route_llama_embeddings(struct exchange *exchange)
{
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    struct embeddings all = {0};
    const json_t *input = fields_take(&fields, "input"), *content = fields_take(&fields, "content");
    fields_choice(&fields, "encoding_format", "float");
    if (embed(exchange, &fields, input ? input : content, 0, &all)) {
        struct bytes out = {0};
        for (size_t i = 0; i < all.count && bytes_append_text(&out, i ? "," : "["); i++)
            json_write(&out,
                       json_pack("{s:I, s:[o]}", "index", (json_int_t)i, "embedding",
                                 vector_json(&all, i)),
                       JSON_COMPACT);
        if (bytes_append_text(&out, "]"))
            exchange_reply_text(exchange, "application/json", out.data);
        else
            bytes_free(&out);
    }
    free(all.vectors);
}

/* Where names choose models, another's vectors would spoil a client's index unnoticed. */
static void check_model(struct exchange *exchange, struct fields *fields)
{
    const char *own = exchange->server->embedder.resident.name;
    const char *name = fields_text(fields, "model", "");
    if (exchange->server->settings->local_models && *name && ascii_strcasecmp(name, own) != 0 &&
        ascii_strcasecmp(name, path_of("%s:latest", own).text) != 0)
        refuse(&exchange->refusal, STATUS_NOT_FOUND,
               "there is no embedding model '%.100s'; name '%.100s', or start the server with "
               "another --embed-model",
               name, own);
}

/* Ollama promises vectors of length 1 here, and its clients take dot products for cosines. */
static void normalise(const struct embeddings *all)
{
    for (float *vector = all->vectors; vector < all->vectors + all->count * all->width;
         vector += all->width) {
        double sum = 0;
        for (size_t i = 0; i < all->width; i++)
            sum += (double)vector[i] * vector[i];
        for (size_t i = 0; i < all->width && sum > 0; i++)
            vector[i] = (float)(vector[i] / sqrt(sum));
    }
}

void route_ollama_embed(struct exchange *exchange)
{
    double began = clock_seconds();
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    struct embeddings all = {0};
    check_model(exchange, &fields);
    size_t truncate = fields_flag(&fields, "truncate", true) ? SIZE_MAX : 0;
    if (embed(exchange, &fields, fields_take(&fields, "input"), truncate, &all)) {
        normalise(&all);
        json_t *summary = json_pack("{s:o, s:I, s:I}", "model",
                                    json_from_text(exchange->server->embedder.resident.name),
                                    "total_duration", (json_int_t)((clock_seconds() - began) * 1e9),
                                    "prompt_eval_count", (json_int_t)all.token_count);
        exchange_reply_list(exchange, summary, "embeddings", all.count, vector_json, &all);
    }
    free(all.vectors);
}

void route_ollama_embeddings(struct exchange *exchange)
{
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    struct embeddings all = {0};
    check_model(exchange, &fields);
    const json_t *prompt = fields_take(&fields, "prompt");
    if (!json_is_string(prompt))
        refuse_field(&exchange->refusal, "prompt", "must be a string");
    if (embed(exchange, &fields, prompt, SIZE_MAX, &all))
        exchange_reply_json(exchange, json_pack("{s:o}", "embedding", vector_json(&all, 0)));
    free(all.vectors);
}
