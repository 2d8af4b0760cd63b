/* /tokenize and /detokenize. llama.cpp's server and TGI both have the first, with other fields. */
#include "cli/serve/routes/logprobs.h"
#include "cli/serve/routes/routes.h"

#include "base/utf8.h"

struct listing {
    const clinfer_model *model;
    bool from_tgi, with_pieces;
    struct text_view rest; /* of the text */
    size_t characters;     /* before that */
};

/* With its place in the text, which is empty for a token that the text does not spell. */
static json_t *tgi_token_json(struct listing *listing, int32_t token)
{
    struct text_view piece;
    piece.data = clinfer_model_spell(listing->model, token, &piece.size);
    if (!view_starts_with(listing->rest, piece) && *piece.data == ' ')
        piece = view_slice(piece, 1, piece.size);
    piece.size = view_starts_with(listing->rest, piece) ? piece.size : 0;
    size_t start = listing->characters;
    for (size_t i = 0; i < piece.size; i++)
        listing->characters += (piece.data[i] & 0xc0) != 0x80;
    listing->rest = view_slice(listing->rest, piece.size, listing->rest.size);
    return json_pack("{s:i, s:o, s:I, s:I}", "id", token, "text",
                     json_from_bytes(piece.data, piece.size), "start", (json_int_t)start, "stop",
                     (json_int_t)listing->characters);
}

static json_t *token_json(struct listing *listing, int32_t token)
{
    if (listing->from_tgi)
        return tgi_token_json(listing, token);
    if (!listing->with_pieces)
        return json_integer(token);
    size_t size;
    const char *piece = clinfer_model_spell(listing->model, token, &size);
    json_t *text = json_stringn(piece, size);
    return json_pack("{s:i, s:o}", "id", token, "piece",
                     text ? text : token_bytes_json(listing->model, token));
}

/* One token at a time, since as Jansson's values they take many times the memory of their text. */
static void reply_tokens(struct exchange *exchange, struct listing *listing,
                         const clinfer_tokens *tokens)
{
    struct bytes out = {0};
    bytes_append_text(&out, listing->from_tgi ? "[" : "{\"tokens\":[");
    for (size_t i = 0; i < tokens->count && bytes_append_text(&out, i ? "," : ""); i++)
        json_write(&out, token_json(listing, tokens->ids[i]), JSON_COMPACT | JSON_ENCODE_ANY);
    if (bytes_append_text(&out, listing->from_tgi ? "]" : "]}"))
        exchange_reply_text(exchange, "application/json", out.data);
    else
        bytes_free(&out);
}

void route_tokenize(struct exchange *exchange)
{
    struct listing listing = {.model = exchange->language->runner->model,
                              .from_tgi = json_object_get(exchange->object, "inputs")};
    const char *name = listing.from_tgi ? "inputs" : "content";
    exchange->dialect = listing.from_tgi ? DIALECT_TGI : exchange->dialect;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    listing.rest = view_of(fields_text(&fields, name, ""));
    listing.with_pieces = fields_flag(&fields, "with_pieces", false);
    unsigned flags =
        (fields_flag(&fields, "add_special", listing.from_tgi) ? 0U : CLINFER_TOKENIZE_NO_BOS) |
        (fields_flag(&fields, "parse_special", true) ? CLINFER_TOKENIZE_PARSE_SPECIAL : 0U);
    fields_ignore(&fields, (const char *const[]){"model", "parameters", NULL});
    /* A token with its piece takes many times the bytes of its text. */
    size_t limit = exchange->allowance.text / (listing.from_tgi || listing.with_pieces ? 8 : 1);
    if (listing.rest.size > limit)
        refuse_field(&exchange->refusal, name,
                     "may have %zu bytes here; a larger --max-body allows more", limit);
    if (!fields_close(&fields))
        return;
    clinfer_tokens tokens = {0};
    clinfer_error error;
    clinfer_status status = clinfer_model_tokenize(listing.model, listing.rest.data,
                                                   listing.rest.size, flags, &tokens, &error);
    if (refuse_unless_ok(&exchange->refusal, status, &error))
        reply_tokens(exchange, &listing, &tokens);
    clinfer_tokens_free(&tokens);
}

void route_detokenize(struct exchange *exchange)
{
    const struct runner *runner = exchange->language->runner;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    const json_t *ids = fields_list(&fields, "tokens");
    fields_ignore(&fields, (const char *const[]){"model", NULL});
    struct bytes text = {0};
    for (size_t i = 0; i < json_array_size(ids) && !exchange->refusal.status; i++) {
        const json_t *id = json_array_get(ids, i);
        if (!json_is_integer(id) ||
            (uint64_t)json_integer_value(id) >= runner->info->vocabulary_size)
            refuse_field(&exchange->refusal, "tokens", "may have only token ids from 0 to %zu",
                         runner->info->vocabulary_size - 1);
        size_t size;
        const char *piece =
            clinfer_model_spell(runner->model, (int32_t)json_integer_value(id), &size);
        bytes_append(&text, piece, size);
        if (text.size > exchange->allowance.text)
            refuse_field(&exchange->refusal, "tokens",
                         "may spell %zu bytes; a larger --max-body allows more",
                         exchange->allowance.text);
    }
    if (fields_close(&fields) && !text.failed)
        exchange_reply_json(exchange,
                            json_pack("{s:o}", "content", json_from_bytes(text.data, text.size)));
    bytes_free(&text);
}
