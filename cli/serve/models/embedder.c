#include "cli/serve/models/embedder.h"

#include "cli/support/report.h"

#include <stdlib.h>
#include <sys/param.h>

/* Others get the model in between, so that a query does not wait for a whole library. */
#define BATCH_TEXTS 32

static clinfer_status load(struct resident *resident, clinfer_error *error)
{
    clinfer_encoder_options options = {
        .size = sizeof options,
        .task =
            resident->calls == &reranker_calls ? CLINFER_ENCODER_CLASSIFY : CLINFER_ENCODER_EMBED,
        .devices = resident->devices,
    };
    struct embedder *embedder = (struct embedder *)resident;
    clinfer_status status =
        clinfer_encoder_load(resident->path, &options, &embedder->encoder, error);
    if (status != CLINFER_OK)
        return status;
    const clinfer_encoder_info *info = clinfer_encoder_get_info(embedder->encoder);
    return resident_check_same(
        resident, info->width == embedder->width && info->max_tokens == embedder->max_tokens,
        error);
}

static int warm_up(struct resident *resident)
{
    struct embedder *embedder = (struct embedder *)resident;
    const clinfer_encoder_info *info = clinfer_encoder_get_info(embedder->encoder);
    embedder->width = info->width;
    embedder->max_tokens = info->max_tokens;
    float *vector = calloc(info->width, sizeof *vector);
    if (!vector)
        return report_no_memory();
    clinfer_error error;
    const clinfer_encoder_text text = {"a", 1};
    clinfer_status status =
        resident->calls == &reranker_calls
            ? clinfer_encoder_rank(embedder->encoder, &text, &text, 1, NULL, vector, NULL, &error)
            : clinfer_encoder_run_texts(embedder->encoder, &text, 1, vector, NULL, &error);
    free(vector);
    return report_status(status, &error);
}

static void unload(struct resident *resident)
{
    struct embedder *embedder = (struct embedder *)resident;
    clinfer_encoder_free(embedder->encoder);
    embedder->encoder = NULL;
}

static const clinfer_report *report(struct resident *resident)
{
    return clinfer_encoder_report(((struct embedder *)resident)->encoder);
}

const struct resident_calls embedder_calls = {
    .kind = "embedding",
    .load = load,
    .unload = unload,
    .report = report,
    .warm_up = warm_up,
};

const struct resident_calls reranker_calls = {
    .kind = "reranking",
    .load = load,
    .unload = unload,
    .report = report,
    .warm_up = warm_up,
};

static void check_batch(struct embedder *embedder, struct embedding *embedding, size_t first,
                        size_t count, struct refusal *refusal)
{
    size_t most = MIN(embedder->max_tokens, embedding->truncate ? embedding->truncate : SIZE_MAX);
    size_t tokens[BATCH_TEXTS] = {0};
    clinfer_encoder_text_options options = {.size = sizeof options, .truncate = most};
    clinfer_error error;
    refuse_unless_ok(refusal,
                     clinfer_encoder_check_texts(embedder->encoder, embedding->texts + first, count,
                                                 &options, tokens, &error),
                     &error);
    for (size_t i = 0; i < count && !refusal->status; i++) {
        embedding->token_count += MIN(tokens[i], most);
        if (tokens[i] > most && !embedding->truncate) {
            refuse_field(refusal, "input",
                         "has %zu tokens at index %zu, and the model takes %zu; split the text, or "
                         "ask for a cut with \"truncate\": true",
                         tokens[i], first + i, most);
            refusal->code = "context_length_exceeded";
        }
    }
}

static void run_batch(struct embedder *embedder, struct embedding *embedding, size_t first,
                      size_t count, struct refusal *refusal)
{
    clinfer_encoder_text_options options = {.size = sizeof options,
                                            .truncate = embedding->truncate};
    clinfer_error error;
    refuse_unless_ok(
        refusal,
        clinfer_encoder_run_texts_with(embedder->encoder, embedding->texts + first, count, &options,
                                       embedding->vectors + first * embedder->width, NULL, &error),
        &error);
}

static void rank_batch(struct embedder *embedder, struct embedding *embedding, size_t first,
                       size_t count, struct refusal *refusal)
{
    size_t tokens[BATCH_TEXTS] = {0};
    clinfer_encoder_rank_options options = {sizeof options, embedding->truncate};
    clinfer_error error;
    refuse_unless_ok(refusal,
                     clinfer_encoder_rank(embedder->encoder, embedding->query,
                                          embedding->texts + first, count, &options,
                                          embedding->vectors + first, tokens, &error),
                     &error);
    for (size_t i = 0; i < count; i++)
        embedding->token_count += tokens[i];
}

static void each_batch(struct embedder *embedder, struct embedding *embedding,
                       void (*step)(struct embedder *, struct embedding *, size_t, size_t,
                                    struct refusal *),
                       struct refusal *refusal)
{
    for (size_t done = 0; done < embedding->count && !refusal->status; done += BATCH_TEXTS) {
        if (!resident_take(&embedder->resident, embedding->socket, refusal))
            return;
        step(embedder, embedding, done, MIN(embedding->count - done, BATCH_TEXTS), refusal);
        resident_give(&embedder->resident, 0);
    }
}

bool embedder_run(struct embedder *embedder, struct embedding *embedding, struct refusal *refusal)
{
    if (!resident_join(&embedder->resident, refusal))
        return false;
    embedding->token_count = 0;
    if (!embedding->query)
        each_batch(embedder, embedding, check_batch, refusal);
    each_batch(embedder, embedding, embedding->query ? rank_batch : run_batch, refusal);
    resident_part(&embedder->resident);
    return !refusal->status;
}
