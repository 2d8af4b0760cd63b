/* Choosing the next token of one sequence. The steps run in llama.cpp's order: the constraint,
 * biases, penalties, top-k, top-p, min-p, temperature. */
#pragma once

#include "base/error.h"
#include "text/search/logits.h"

#include <clinfer/generation.h>

#include <stdbool.h>

struct history {
    const int32_t *tokens;
    size_t count;
    size_t generated; /* how many of the latest were chosen, and are not the prompt's */
};

struct sampler_options {
    float temperature;    /* 0 is greedy */
    size_t top_k;         /* 0 is off */
    float top_p;          /* 1 is off */
    float min_p;          /* 0 is off */
    float repeat_penalty; /* 1 is off */
    size_t repeat_last_n; /* how many of the latest tokens are penalised */
    /* Subtracted for a generated token: once, and for each time. */
    float presence_penalty, frequency_penalty;
    uint64_t seed;         /* each draw moves it on */
    const int32_t *banned; /* borrowed; never chosen, as the end tokens under --ignore-eos */
    size_t banned_count;
    /* The constraint, or NULL: sets the logits of what may not follow to minus infinity. */
    void (*mask)(const void *constraint, struct history history, float *logits);
    /* NULL, or its verdict on one token. It then masks only when the likeliest do not decide. */
    bool (*allows)(const void *constraint, int32_t token);
    const void *constraint;
    const clinfer_token_bias *biases; /* copied */
    size_t bias_count;
    bool log_probabilities;
    size_t likeliest_count; /* beside them */
};

struct sampler {
    struct sampler_options options;
    size_t count;  /* of logits */
    float *logits; /* after penalties and bans */
    struct scored_token *candidates;
    clinfer_token_bias *biases;
    bool raises;         /* some logits */
    bool summary_failed; /* for the row that comes next, so none is made of it again */
    /* As of the latest choice. */
    clinfer_likely_token likeliest[CLINFER_MAX_LIKELIEST];
    size_t likeliest_count;
};

struct next_token {
    int32_t token;
    /* If asked for: before all steps, except a constraint that has no `allows`. */
    float log_probability;
};

/* An option out of range is an error that names it. Release the sampler after a failure too. */
clinfer_status sampler_start(struct sampler *sampler, const struct sampler_options *options,
                             size_t count, clinfer_error *error);
void sampler_release(struct sampler *sampler);

/* Draws one token or, if greedy, takes up to `most`, best first and with ties to the lowest id.
 * Returns their number, which is 0 if every logit is NaN or minus infinity. A constraint may mask
 * `logits` in place. */
size_t sampler_choose(struct sampler *sampler, float *logits, struct history history,
                      struct next_token *choices, size_t most);
/* The summary of a row that will most likely decide the next token. */
struct logits_wanted sampler_wants(const struct sampler *sampler, struct history history);
/* The choice that the whole row would give. False, with the seed unmoved, if that depends on more
 * than the summary holds. */
bool sampler_choose_from_summary(struct sampler *sampler, struct logits_summary summary,
                                 struct history history, struct next_token *choice);
