/* Speculative decoding. A draft is guessed tokens, computed in one batch with the last known one.
 * Tokens are still chosen one at a time, by the usual sampler from the model's own logits; a right
 * guess only means that the next logits exist already. So no draft changes the distribution. */
#include "api/generation.h"

#include "text/tokenizer.h"

#include <math.h>

/* A guess must promise this much more than plain decoding, since the costs are only estimates. */
#define LEAST_GAIN 1.15
#define MODEL_PRIOR 0.7
#define LAUNCH_COST 0.05 /* of a step of the smallest draft model */
#define MAX_MODEL_DRAFT 7

struct draft {
    size_t count;
    double gain; /* tokens in the time of one */
};

/* Batches are powers of two, so that there are few plans. */
static struct draft best_draft(const double *chances, size_t most, double exponent,
                               double guess_cost)
{
    struct draft best = {0};
    double all_right = 1, tokens = 1;
    for (size_t count = 1; count <= most; count++) {
        all_right *= chances[count - 1];
        tokens += all_right;
        double gain = tokens / (pow((double)count + 1, exponent) + (double)count * guess_cost);
        if ((count & (count + 1)) == 0 && gain > best.gain)
            best = (struct draft){count, gain};
    }
    return best;
}

static size_t room_for_guesses(const clinfer_generation *generation)
{
    const struct decoder *decoder = generation->owner->decoder;
    size_t known = generation_history(generation).count;
    size_t most = size_min(MAX_DRAFT, decoder_logit_rows(decoder) - 1);
    most = size_min(most, decoder_context(decoder) - known - 1);
    if (generation->max_tokens)
        most = size_min(most, generation->max_tokens - generation->state.token_count - 1);
    return decoder_takes_long_rope(decoder, known + most) == decoder_takes_long_rope(decoder, known)
               ? most
               : 0;
}

/* Gives the draft model the tokens that it lacks, and returns its logits for the next. */
static clinfer_status catch_up(clinfer_decoder *drafter, const int32_t *tokens, size_t count,
                               size_t known, struct logits_wanted wanted, clinfer_error *error)
{
    size_t first = decoder_reusable(drafter->decoder, 0, tokens, count - 1, count);
    decoder_truncate(drafter->decoder, 0, first);
    clinfer_status status = CLINFER_OK;
    for (size_t done = 0; first < count && status == CLINFER_OK; first += done) {
        struct decoder_row rows[DECODER_MAX_BATCH];
        size_t size = size_min(count - first, COUNT_OF(rows));
        for (size_t at = first; at < first + size; at++)
            rows[at - first] = (struct decoder_row){
                .token = (size_t)tokens[at] < drafter->model->info.vocabulary_size ? tokens[at] : 0,
                .position = (int32_t)at,
                .wants_logits = at + 1 == count,
                .total = (int32_t)count,
                .checkpoint = at + 1 == known ? CHECKPOINT_LASTING : CHECKPOINT_NONE};
        status = decoder_step(drafter->decoder, rows, size, wanted, &done, error);
    }
    return status;
}

/* With the answer's own seed, the two models draw alike wherever their distributions are alike. */
static clinfer_status ask_model(clinfer_generation *generation, size_t most, clinfer_error *error)
{
    clinfer_decoder *drafter = generation->owner->drafter;
    struct sampler *sampler = &generation->draft_sampler;
    struct sampler_options options = generation->sampler.options;
    options.mask = NULL;
    options.allows = NULL;
    options.log_probabilities = false;
    options.likeliest_count = 0;
    size_t size = size_min(generation->sampler.count, drafter->model->info.vocabulary_size);
    clinfer_status status =
        sampler->count ? CLINFER_OK : sampler_start(sampler, &options, size, error);
    sampler->options = options;
    if (drafter->sequence_uses->cache_salt != generation->cache_salt)
        decoder_truncate(drafter->decoder, 0, 0);
    drafter->sequence_uses->cache_salt = generation->cache_salt;

    struct history history = generation_history(generation);
    for (size_t known = history.count; status == CLINFER_OK && generation->guesses < most;
         generation->guesses++, history.generated++) {
        status = catch_up(drafter, history.tokens, history.count, known,
                          sampler_wants(sampler, history), error);
        struct next_token choice;
        float *logits;
        if (status != CLINFER_OK ||
            !(sampler_choose_from_summary(sampler, decoder_summary(drafter->decoder, 0), history,
                                          &choice) ||
              ((logits = decoder_whole_row(drafter->decoder, 0)) &&
               sampler_choose(sampler, logits, history, &choice, 1))))
            break;
        generation->tokens[history.count++] = choice.token;
    }
    return status;
}

clinfer_status generation_draft(clinfer_generation *generation, clinfer_error *error)
{
    const clinfer_decoder *decoder = generation->owner, *drafter = decoder->drafter;
    struct history history = generation_history(generation);
    size_t most = room_for_guesses(generation);
    double chances[MAX_DRAFT], exponent = decoder_cost_exponent(decoder->decoder);
    ngrams_follow(&generation->ngrams, history);
    for (size_t i = 0; i < most; i++)
        chances[i] = ngrams_chance(&generation->ngrams, i);
    struct draft copied = best_draft(chances, most, exponent, 0), modelled = {0};
    /* A draft model cannot see the pictures. */
    if (drafter && !generation->pictures.count &&
        history.count + MAX_MODEL_DRAFT <= decoder_context(drafter->decoder)) {
        for (size_t i = 0; i < most; i++)
            chances[i] = hit_rate_estimate(generation->model_guesses, MODEL_PRIOR);
        double share = (double)model_info(drafter->model->model)->weight_bytes /
                       (double)model_info(decoder->model->model)->weight_bytes;
        modelled =
            best_draft(chances, size_min(most, MAX_MODEL_DRAFT), exponent, LAUNCH_COST + share);
    }
    generation->model_guessed = copied.gain < LEAST_GAIN || copied.gain < modelled.gain;
    if (generation->model_guessed)
        return modelled.count ? ask_model(generation, modelled.count, error) : CLINFER_OK;
    ngrams_guess(&generation->ngrams, generation->tokens, copied.count);
    while (generation->guesses < copied.count &&
           generation->tokens[history.count + generation->guesses] >= 0)
        generation->guesses++;
    return CLINFER_OK;
}

void generation_check_guess(clinfer_generation *generation, int32_t token)
{
    generation->guessed_right =
        generation->guesses && token == generation->tokens[generation_history(generation).count];
    if (generation->guesses && generation->model_guessed)
        hit_rate_note(&generation->model_guesses, generation->guessed_right);
    generation->state.draft_accepted += generation->guessed_right;
    generation->guesses -= generation->guessed_right;
}

void generation_drop_guesses(clinfer_generation *generation)
{
    if (generation->guesses || generation->guessed_right)
        decoder_truncate(generation->owner->decoder, generation->sequence,
                         generation_history(generation).count - 1);
    generation->guesses = 0;
    generation->guessed_right = false;
}

clinfer_status generation_check_drafter(const clinfer_model *model, const clinfer_model *drafter,
                                        clinfer_error *error)
{
    const struct tokenizer *own = model_info(model->model)->tokenizer;
    const struct tokenizer *other = model_info(drafter->model)->tokenizer;
    size_t count = size_min(model->info.vocabulary_size, drafter->info.vocabulary_size);
    for (int32_t token = 0; (size_t)token < count; token++) {
        struct text_view a = tokenizer_bytes(own, token), b = tokenizer_bytes(other, token);
        /* The sizes of one family often differ in their reserved tokens. */
        if (tokenizer_is_control(own, token) || tokenizer_is_control(other, token) || !a.size ||
            !b.size || (a.size == b.size && memcmp(a.data, b.data, a.size) == 0))
            continue;
        error_set(error, CLINFER_ERROR_INPUT, drafter->path,
                  "it cannot draft for %s, because their vocabularies differ from token %d on",
                  model->path, (int)token);
        error_hint(error, "take a small model of the same family");
        return CLINFER_ERROR_INPUT;
    }
    return CLINFER_OK;
}
