/* Reading stretches of a row of logits, quickly enough to do it for every beam and token. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The tokens from `start` up to `end`. */
struct token_range {
    int32_t start, end;
};

struct scored_token {
    int32_t token;
    float score;
};

/* Merges the range's highest logits into `best`, which holds `count` in descending order and
 * starts as minus infinities. Ties go to the one seen first, and NaN is never taken. */
void logits_take_best(const float *logits, struct token_range range, struct scored_token *best,
                      size_t count);
/* The sum of exp((logit - peak) * sharpness), where no logit is above `peak`. */
float logits_mass(const float *logits, struct token_range range, float peak, float sharpness);
/* The first token at which that sum exceeds `mass`, or -1. */
int32_t logits_find_mass(const float *logits, struct token_range range, float peak, float sharpness,
                         float mass);
