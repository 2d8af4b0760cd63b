/* Choosing the next token. The steps run in llama.cpp's order: penalties, top-k, top-p,
 * min-p, temperature. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sampler_options {
    float temperature;    /* 0 is greedy */
    size_t top_k;         /* 0 is off */
    float top_p;          /* 1 is off */
    float min_p;          /* 0 is off */
    float repeat_penalty; /* 1 is off */
    size_t repeat_last_n; /* how many of the latest tokens are penalised */
    /* Subtracted for a token that this sampler has chosen: once, and for each time. */
    float presence_penalty, frequency_penalty;
    uint64_t seed;
    const int32_t *banned; /* copied; never chosen, as the end tokens under --ignore-eos */
    size_t banned_count;
};

struct sampler;

/* `count` is the number of logits. An option out of range is an error that names it. */
clinfer_status sampler_create(const struct sampler_options *options, size_t count,
                              struct sampler **sampler, clinfer_error *error);
void sampler_free(struct sampler *sampler);

/* `history` is the sequence so far, prompt included. A NaN is never chosen; it is an error if
 * nothing else is left. Ties go to the lowest id. */
clinfer_status sampler_choose(struct sampler *sampler, const float *logits, const int32_t *history,
                              size_t history_count, int32_t *token, clinfer_error *error);
bool sampler_bans(const struct sampler *sampler, int32_t token);
/* Of `token` in the softmax of the logits as they are. */
float sampler_log_probability(struct sampler *sampler, const float *logits, int32_t token);
