/* /v1/rerank, as Cohere, Jina and llama-server have it, and text-embeddings-inference's /rerank. */
#include "cli/serve/routes/routes.h"

#include "cli/support/ranking.h"

#include <stdlib.h>
#include <sys/param.h>

#define MAX_DOCUMENTS 2048

struct order {
    const clinfer_encoder_text *documents;
    const struct ranked *ranked;
    bool is_bare; /* a list, for a client that sent "texts" */
    bool echoes;
};

static json_t *result_json(const void *user, size_t place)
{
    const struct order *order = user;
    struct ranked ranked = order->ranked[place];
    const clinfer_encoder_text *document = &order->documents[ranked.index];
    json_t *text = order->echoes ? json_from_bytes(document->text, document->size) : NULL;
    if (text && !order->is_bare)
        text = json_pack("{s:o}", "text", text);
    return json_pack("{s:I, s:f, s:o*}", "index", (json_int_t)ranked.index,
                     order->is_bare ? "score" : "relevance_score", (double)ranked.score,
                     order->is_bare ? "text" : "document", text);
}

static void reply(struct exchange *exchange, const struct order *order, size_t count, size_t tokens)
{
    if (order->is_bare) {
        json_t *results = json_array();
        for (size_t i = 0; i < count; i++)
            json_append(&results, result_json(order, i));
        exchange_reply_json(exchange, results);
        return;
    }
    json_t *summary =
        json_pack("{s:s, s:o, s:{s:I, s:I}}", "object", "list", "model",
                  json_from_text(exchange->server->reranker.resident.name), "usage",
                  "prompt_tokens", (json_int_t)tokens, "total_tokens", (json_int_t)tokens);
    exchange_reply_list(exchange, summary, "results", count, result_json, order);
}

/* A string, or an object that has nothing but its "text". */
static bool read_text(const json_t *value, clinfer_encoder_text *text)
{
    value = json_object_size(value) == 1 ? json_object_get(value, "text") : value;
    *text = (clinfer_encoder_text){json_string_value(value), json_string_length(value)};
    return json_is_string(value);
}

void route_rerank(struct exchange *exchange)
{
    struct refusal *refusal = &exchange->refusal;
    struct fields fields = fields_open(exchange->object, refusal);
    clinfer_encoder_text query, documents[MAX_DOCUMENTS];
    if (!read_text(fields_take(&fields, "query"), &query))
        refuse_field(refusal, "query", "must be a string");
    const json_t *list = fields_take(&fields, "documents");
    struct order order = {documents, .is_bare = !list};
    list = list ? list : fields_take(&fields, "texts");
    size_t count = json_array_size(list);
    if (!json_is_array(list) || count > MAX_DOCUMENTS)
        refuse_field(refusal, "documents", "must be a list of up to %d", MAX_DOCUMENTS);
    for (size_t i = 0; i < count && !refusal->status; i++)
        if (!read_text(json_array_get(list, i), &documents[i]))
            refuse_field(refusal, "documents",
                         "must be strings, or objects with only a \"text\"; index %zu is neither",
                         i);
    size_t top = (size_t)fields_whole(&fields, "top_n", 0, INT32_MAX, 0);
    /* Jina's clients count on them, and the others' pass them over. */
    order.echoes = order.is_bare ? fields_flag(&fields, "return_text", false)
                                 : fields_flag(&fields, "return_documents", true);
    float scores[MAX_DOCUMENTS];
    struct embedding work = {
        .texts = documents,
        .count = count,
        .truncate = (size_t)fields_whole(&fields, "max_tokens_per_doc", 1, INT32_MAX, 0),
        .socket = exchange->socket,
        .vectors = scores,
        .query = &query,
    };
    /* A long document is read whole, so there is no cut to allow. */
    fields_ignore(&fields,
                  (const char *const[]){"model", "user", "priority", "truncate", "truncation",
                                        "truncation_direction", "max_chunks_per_doc", NULL});
    fields_expect_neutral(&fields, (const struct neutral[]){{"rank_fields", "[[\"text\"]]"}, {0}});
    if (!fields_close(&fields) || !embedder_run(&exchange->server->reranker, &work, refusal))
        return;
    struct ranked *ranked = rank_scores(scores, count);
    order.ranked = ranked;
    if (ranked)
        reply(exchange, &order, top ? MIN(top, count) : count, work.token_count);
    free(ranked);
}
