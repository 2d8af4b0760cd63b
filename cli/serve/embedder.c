#include "cli/serve/embedder.h"

#include "cli/report.h"

#include <stdlib.h>

/* Others get the model in between, so that a query does not wait for a whole library. */
#define TEXTS_IN_A_TURN 32

static clinfer_status load(struct resident *resident, clinfer_error *error)
{
    clinfer_encoder_options options = {
        .size = sizeof options,
        .task = CLINFER_ENCODER_EMBED,
        .devices = resident->devices,
    };
    struct embedder *embedder = (struct embedder *)resident;
    clinfer_status status =
        clinfer_encoder_load(resident->path, &options, &embedder->encoder, error);
    if (status != CLINFER_OK || !resident->counts.loads)
        return status;
    const clinfer_encoder_info *info = clinfer_encoder_get_info(embedder->encoder);
    return info->width == embedder->width && info->max_tokens == embedder->max_tokens
               ? CLINFER_OK
               : resident_fail_replaced(resident, error);
}

static int rehearse(struct resident *resident)
{
    struct embedder *embedder = (struct embedder *)resident;
    const clinfer_encoder_info *info = clinfer_encoder_get_info(embedder->encoder);
    embedder->width = info->width;
    embedder->max_tokens = info->max_tokens;
    float *vector = calloc(info->width, sizeof *vector);
    if (!vector)
        return report_no_memory();
    clinfer_error error;
    clinfer_status status = clinfer_encoder_run_texts(
        embedder->encoder, &(clinfer_encoder_text){"a", 1}, 1, vector, NULL, &error);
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
    .rehearse = rehearse,
};

static void take_turn(struct embedder *embedder, const clinfer_encoder_text *texts, size_t count,
                      int socket, float *vectors, size_t *token_count, struct refusal *refusal)
{
    if (!resident_take(&embedder->resident, socket, refusal))
        return;
    size_t tokens[TEXTS_IN_A_TURN] = {0};
    clinfer_error error;
    clinfer_status status =
        clinfer_encoder_run_texts(embedder->encoder, texts, count, vectors, tokens, &error);
    resident_give(&embedder->resident, 0);
    for (size_t i = 0; i < count; i++)
        *token_count += tokens[i] < embedder->max_tokens ? tokens[i] : embedder->max_tokens;
    refuse_unless_ok(refusal, status, &error);
}

bool embedder_run(struct embedder *embedder, const clinfer_encoder_text *texts, size_t count,
                  int socket, float *vectors, size_t *token_count, struct refusal *refusal)
{
    if (!resident_join(&embedder->resident, refusal))
        return false;
    *token_count = 0;
    for (size_t done = 0; done < count && !refusal->status; done += TEXTS_IN_A_TURN)
        take_turn(embedder, texts + done,
                  count - done < TEXTS_IN_A_TURN ? count - done : TEXTS_IN_A_TURN, socket,
                  vectors + done * embedder->width, token_count, refusal);
    resident_part(&embedder->resident);
    return !refusal->status;
}
