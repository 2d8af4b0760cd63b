#include "model/whisper/generate.h"

#include "base/random.h"
#include "model/whisper/logits.h"

#include <math.h>
#include <stdlib.h>

#define MAX_FIRST_TIMESTAMP 50 /* one second */
#define MAX_CHOICES (WHISPER_MAX_BEAMS + 1)

/* What may come next. The end token counts as text. */
struct allowed {
    struct token_range text, times;
};

/* Timestamps come in pairs that close one segment and open the next, and never go back. */
static struct allowed allowed_after(const struct search *search, const struct hypothesis *past)
{
    const struct whisper_tokens *tokens = &search->runner->network.model->tokens;
    const int32_t zero = tokens->first_timestamp;
    struct allowed allowed = {.text = {0, tokens->end + 1}};
    if (search->fixed_length || past->count == 0)
        allowed.text.end = tokens->end;
    if (!search->timestamps)
        return allowed;
    if (past->count == 0)
        return (struct allowed){.times = {zero, zero + MAX_FIRST_TIMESTAMP + 1}};
    size_t latest = past->count - 1;
    while (past->tokens[latest] < zero)
        latest--;
    allowed.times = (struct token_range){past->tokens[latest] + 1, zero + WHISPER_TIMESTAMPS};
    if (latest + 1 < past->count)
        return allowed;
    if (latest == 0 || past->tokens[latest - 1] >= zero)
        return (struct allowed){.text = allowed.text};
    allowed.text.start = tokens->end;
    allowed.times.start--;
    return allowed;
}

/* The next token's distribution: the log-probability of an allowed token is its logit - offset. */
struct outlook {
    const float *logits;
    struct allowed allowed;
    float offset;
    struct scored_token best[MAX_CHOICES];
};

static void clear_best(struct scored_token *best)
{
    for (size_t place = 0; place < MAX_CHOICES; place++)
        best[place] = (struct scored_token){NO_TOKEN, -INFINITY};
}

/* False if no allowed token has a number for its logit. */
static bool look_ahead(const struct search *search, const struct hypothesis *past, float *logits,
                       size_t choices, struct outlook *outlook)
{
    const struct whisper_tokens *tokens = &search->runner->network.model->tokens;
    for (size_t index = 0; index < tokens->suppressed.count; index++)
        logits[tokens->suppressed.ids[index]] = -INFINITY;
    if (past->count == 0 && tokens->space != NO_TOKEN)
        logits[tokens->space] = -INFINITY;
    struct allowed allowed = allowed_after(search, past);
    struct scored_token *best = outlook->best, best_time = {NO_TOKEN, -INFINITY};
    clear_best(best);
    logits_take_best(logits, allowed.text, best, choices);
    logits_take_best(logits, allowed.times, &best_time, 1);
    float time_total =
        best_time.score + logf(logits_mass(logits, allowed.times, best_time.score, 1));
    /* Neighbouring times share their probability, so it is their sum that competes with text. */
    if (time_total > best[0].score) {
        allowed.text = (struct token_range){0};
        clear_best(best);
    }
    logits_take_best(logits, allowed.times, best, choices);
    float peak = best[0].score;
    outlook->logits = logits;
    outlook->allowed = allowed;
    outlook->offset =
        peak + logf(logits_mass(logits, allowed.text, peak, 1) + expf(time_total - peak));
    return isfinite(outlook->offset);
}

static int32_t draw(const struct search *search, const struct outlook *outlook)
{
    const struct allowed *allowed = &outlook->allowed;
    float peak = outlook->best[0].score, sharpness = 1 / search->temperature;
    float text = logits_mass(outlook->logits, allowed->text, peak, sharpness);
    float times = logits_mass(outlook->logits, allowed->times, peak, sharpness);
    float mass = (float)random_unit(search->random) * (text + times);
    int32_t token =
        mass < text
            ? logits_find_mass(outlook->logits, allowed->text, peak, sharpness, mass)
            : logits_find_mass(outlook->logits, allowed->times, peak, sharpness, mass - text);
    return token < 0 ? outlook->best[0].token : token;
}

struct candidate {
    double score;
    size_t parent;
    int32_t token;
    float log_probability;
};

struct beams {
    const struct search *search;
    struct hypothesis pools[2][WHISPER_MAX_BEAMS], *living;
    size_t living_count, parents[WHISPER_MAX_BEAMS];
    struct candidate candidates[WHISPER_MAX_BEAMS * MAX_CHOICES];
    size_t candidate_count;
    struct hypothesis best; /* of the finished */
    size_t finished;
};

static double merit(const struct hypothesis *hypothesis)
{
    return hypothesis->score / (double)size_max(hypothesis->count, 1);
}

static void finish(struct beams *beams, const struct hypothesis *hypothesis, double score)
{
    if (beams->finished == beams->search->beams)
        return;
    struct hypothesis ended = *hypothesis;
    ended.score = score;
    if (beams->finished++ == 0 || merit(&ended) > merit(&beams->best))
        beams->best = ended;
}

/* Keeps the candidates in descending order. */
static void propose(struct beams *beams, size_t parent, const struct outlook *outlook,
                    int32_t token)
{
    float log_probability = outlook->logits[token] - outlook->offset;
    struct candidate candidate = {beams->living[parent].score + log_probability, parent, token,
                                  log_probability};
    size_t place = beams->candidate_count++;
    for (; place > 0 && candidate.score > beams->candidates[place - 1].score; place--)
        beams->candidates[place] = beams->candidates[place - 1];
    beams->candidates[place] = candidate;
}

/* A sample has one successor, except that the empty one starts them all. A beam has one more than
 * there are beams, since one of them may end. */
static bool list_candidates(struct beams *beams, float *logits)
{
    const struct search *search = beams->search;
    size_t stride = search->runner->network.config->vocabulary_size;
    bool samples = search->temperature > 0;
    size_t choices = samples || search->beams == 1 ? 1 : search->beams + 1;
    beams->candidate_count = 0;
    for (size_t parent = 0; parent < beams->living_count; parent++) {
        const struct hypothesis *past = &beams->living[parent];
        struct outlook outlook;
        if (!look_ahead(search, past, logits + parent * stride, choices, &outlook))
            return false;
        for (size_t left = past->count ? 1 : search->beams; samples && left > 0; left--)
            propose(beams, parent, &outlook, draw(search, &outlook));
        for (size_t place = 0; !samples && place < choices && outlook.best[place].token != NO_TOKEN;
             place++)
            propose(beams, parent, &outlook, outlook.best[place].token);
    }
    return true;
}

static void advance(struct beams *beams)
{
    struct hypothesis *next = beams->pools[beams->living == beams->pools[0]];
    int32_t end = beams->search->runner->network.model->tokens.end;
    size_t count = 0;
    for (size_t index = 0; index < beams->candidate_count && count < beams->search->beams;
         index++) {
        const struct candidate *candidate = &beams->candidates[index];
        if (candidate->token == end) {
            finish(beams, &beams->living[candidate->parent], candidate->score);
            continue;
        }
        struct hypothesis *grown = &next[count];
        *grown = beams->living[candidate->parent];
        grown->score = candidate->score;
        grown->tokens[grown->count] = candidate->token;
        grown->log_probabilities[grown->count++] = candidate->log_probability;
        beams->parents[count++] = candidate->parent;
    }
    beams->living = next;
    beams->living_count = count;
}

/* Spare rows repeat the first, so that one plan serves the whole search. */
static clinfer_status evaluate(const struct beams *beams, clinfer_error *error)
{
    const struct search *search = beams->search;
    int32_t tokens[WHISPER_MAX_BEAMS];
    size_t parents[WHISPER_MAX_BEAMS], last = beams->living[0].count - 1;
    for (size_t row = 0; row < search->beams; row++) {
        size_t beam = row < beams->living_count ? row : 0;
        tokens[row] = beams->living[beam].tokens[last];
        parents[row] = beams->parents[beam];
    }
    if (search->keep_going && !search->keep_going(search->user))
        return FAIL(error, CLINFER_CANCELLED, "transcription", "cancelled");
    return whisper_step(search->runner, tokens, parents, search->beams,
                        search->prompt_length + last, error);
}

static clinfer_status run(struct beams *beams, clinfer_error *error)
{
    const struct search *search = beams->search;
    const struct whisper_network *network = &search->runner->network;
    size_t context = network->config->text_context;
    size_t most = size_min(context / 2, context + 1 - search->prompt_length);
    if (search->fixed_length)
        most = size_min(most, search->fixed_length);
    for (size_t length = 1;; length++) {
        if (!list_candidates(beams, length == 1 ? search->first_logits : network->logits))
            return FAIL(error, CLINFER_ERROR_INPUT, network->model->source.checkpoint.path,
                        "its results are not numbers, so its weights are probably damaged");
        advance(beams);
        if (length == most || beams->living_count == 0 || beams->finished == search->beams)
            break;
        clinfer_status status = evaluate(beams, error);
        if (status != CLINFER_OK)
            return status;
    }
    for (size_t beam = 0; beam < beams->living_count; beam++)
        finish(beams, &beams->living[beam], beams->living[beam].score);
    return CLINFER_OK;
}

clinfer_status whisper_search(const struct search *search, struct hypothesis *best,
                              clinfer_error *error)
{
    struct beams *beams = calloc(1, sizeof *beams);
    if (!beams)
        return FAIL_MEMORY(error, "transcription");
    beams->search = search;
    beams->living = beams->pools[0];
    beams->living_count = 1;
    clinfer_status status = run(beams, error);
    *best = beams->best;
    free(beams);
    return status;
}
