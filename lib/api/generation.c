#include "api/handles.h"
#include "api/sized.h"
#include "text/sampler.h"
#include "text/stream.h"

#include <clinfer/generation.h>

#include <stdlib.h>

struct clinfer_generation {
    clinfer_decoder *owner;
    size_t sequence, max_tokens;
    struct sampler *sampler;
    struct text_stream *stream;
    int32_t *tokens; /* the prompt, then the answer; with room for a full context */
    size_t prompt_count;
    struct bytes text;
    clinfer_generation_state state;
};

static clinfer_status check_prompt(const clinfer_decoder *decoder, size_t count,
                                   clinfer_error *error)
{
    size_t context = clinfer_decoder_context(decoder);
    size_t trained = decoder->model->info.trained_context;
    if (count == 0)
        return FAIL(error, CLINFER_ERROR_INPUT, "the prompt", "it is empty");
    if (count < context)
        return CLINFER_OK;
    error_set(error, CLINFER_ERROR_INPUT, "the prompt",
              "its %zu tokens leave no room for an answer in a context of %zu", count, context);
    if (count < trained)
        error_hint(error, "ask for a larger context (-c); this model takes up to %zu", trained);
    else
        error_hint(error, "shorten it; this model was trained for %zu tokens", trained);
    return CLINFER_ERROR_INPUT;
}

static clinfer_status start(clinfer_generation *generation, const clinfer_generation_options *given,
                            clinfer_error *error)
{
    const struct model_info *model = model_info(generation->owner->model->model);
    struct sampler_options sampling = {
        .temperature = given->temperature,
        .top_k = given->top_k,
        .top_p = given->top_p != 0 ? given->top_p : 1,
        .min_p = given->min_p,
        .repeat_penalty = given->repeat_penalty != 0 ? given->repeat_penalty : 1,
        .repeat_last_n = given->repeat_last_n,
        .seed = given->seed,
        .banned = model->end_tokens,
        .banned_count = given->ignore_end ? model->end_token_count : 0,
    };
    clinfer_status status =
        sampler_create(&sampling, model->vocabulary_size, &generation->sampler, error);
    if (status != CLINFER_OK)
        return status;
    struct text_stream_options streaming = {
        .stops = given->stops,
        .stop_count = given->stop_count,
        .starts_text = !given->continues_text,
    };
    return text_stream_create(model->tokenizer, &streaming, &generation->stream, error);
}

clinfer_status clinfer_generation_replace_prompt(clinfer_generation *generation,
                                                 const int32_t *prompt, size_t count,
                                                 clinfer_error *error)
{
    clinfer_generation_state *state = &generation->state;
    clinfer_status status = check_prompt(generation->owner, count + state->token_count, error);
    if (status != CLINFER_OK)
        return status;
    int32_t *tokens = generation->tokens;
    memmove(tokens + count, tokens + generation->prompt_count, state->token_count * sizeof *tokens);
    memcpy(tokens, prompt, count * sizeof *tokens);
    generation->prompt_count = count;
    state->tokens = tokens + count;

    /* The prompt's last token is always computed again, because its logits were not kept. */
    struct decoder *decoder = generation->owner->decoder;
    const int32_t *held = decoder_tokens(decoder, generation->sequence);
    size_t length = decoder_length(decoder, generation->sequence), common = 0;
    while (common < length && common + 1 < count && held[common] == tokens[common])
        common++;
    decoder_truncate(decoder, generation->sequence, common);
    state->prompt_reused = state->prompt_done = common;
    return CLINFER_OK;
}

clinfer_status clinfer_generation_create(clinfer_decoder *decoder, const int32_t *prompt,
                                         size_t count, const clinfer_generation_options *options,
                                         clinfer_generation **generation, clinfer_error *error)
{
    *generation = NULL;
    clinfer_generation_options given;
    clinfer_status status =
        sized_copy(&given, sizeof given, options, "clinfer_generation_options", error);
    if (status == CLINFER_OK)
        status = handle_check_sequence(decoder, given.sequence, error);
    if (status != CLINFER_OK)
        return status;

    clinfer_generation *created = malloc(sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, "generation");
    *created = (clinfer_generation){
        .owner = decoder,
        .sequence = given.sequence,
        .max_tokens = given.max_tokens,
        .tokens = calloc(clinfer_decoder_context(decoder), sizeof *created->tokens),
        .state = {.text = "", .piece = ""},
    };
    status = created->tokens ? start(created, &given, error) : FAIL_MEMORY(error, "generation");
    if (status == CLINFER_OK)
        status = clinfer_generation_replace_prompt(created, prompt, count, error);
    if (status == CLINFER_OK)
        *generation = created;
    else
        clinfer_generation_free(created);
    return status;
}

static clinfer_status publish(clinfer_generation *generation, struct text_view ready,
                              clinfer_error *error)
{
    clinfer_generation_state *state = &generation->state;
    bytes_append(&generation->text, ready.data, ready.size);
    if (generation->text.failed)
        return FAIL_MEMORY(error, "generation");
    state->text = generation->text.data;
    state->text_size = generation->text.size;
    state->piece_size += ready.size;
    state->piece = state->text + state->text_size - state->piece_size;
    return CLINFER_OK;
}

static clinfer_finish finish_after_text(const clinfer_generation *generation)
{
    size_t count = generation->state.token_count;
    if (text_stream_stopped(generation->stream))
        return CLINFER_FINISH_STOP_TEXT;
    if (count == generation->max_tokens)
        return CLINFER_FINISH_MAX_TOKENS;
    if (generation->prompt_count + count == clinfer_decoder_context(generation->owner))
        return CLINFER_FINISH_CONTEXT_FULL;
    return CLINFER_FINISH_NONE;
}

static clinfer_status choose(clinfer_generation *generation, const float *logits,
                             clinfer_error *error)
{
    clinfer_generation_state *state = &generation->state;
    size_t count = generation->prompt_count + state->token_count;
    int32_t token;
    clinfer_status status =
        sampler_choose(generation->sampler, logits, generation->tokens, count, &token, error);
    if (status != CLINFER_OK)
        return status;
    generation->tokens[count] = token;
    state->token_count++;

    struct text_view ready;
    if (model_is_end_token(generation->owner->model->model, token)) {
        state->finish = CLINFER_FINISH_END_TOKEN;
    } else {
        status = text_stream_push(generation->stream, token, &ready, error);
        if (status == CLINFER_OK)
            status = publish(generation, ready, error);
        state->finish = finish_after_text(generation);
    }
    if (status != CLINFER_OK || !state->finish)
        return status;
    status = text_stream_finish(generation->stream, &ready, error);
    return status == CLINFER_OK ? publish(generation, ready, error) : status;
}

clinfer_status clinfer_generation_step(clinfer_generation *generation, clinfer_error *error)
{
    clinfer_generation_state *state = &generation->state;
    state->piece = state->text + state->text_size;
    state->piece_size = 0;
    if (state->finish)
        return CLINFER_OK;

    struct decoder *decoder = generation->owner->decoder;
    size_t known = generation->prompt_count + state->token_count;
    /* After a step that failed in choosing, the last token is computed again. */
    decoder_truncate(decoder, generation->sequence, known - 1);
    size_t done = decoder_length(decoder, generation->sequence);
    size_t count = size_min(known - done, generation->owner->batch);
    bool last = done + count == known;
    float *logits = NULL;
    clinfer_status status = decoder_append(decoder, generation->sequence, generation->tokens + done,
                                           count, last ? &logits : NULL, error);
    if (status != CLINFER_OK)
        return status;
    state->prompt_done = size_min(done + count, generation->prompt_count);
    return last ? choose(generation, logits, error) : CLINFER_OK;
}

const clinfer_generation_state *clinfer_generation_get_state(const clinfer_generation *generation)
{
    return &generation->state;
}

void clinfer_generation_free(clinfer_generation *generation)
{
    if (!generation)
        return;
    sampler_free(generation->sampler);
    text_stream_free(generation->stream);
    bytes_free(&generation->text);
    free(generation->tokens);
    free(generation);
}
