/* Reading a row of logits, quickly enough to do it for every beam and token. A NaN counts as minus
 * infinity. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct scored_token {
    float logit;
    int32_t id;
};

/* What a device tells of a row, in place of all of it. */
struct logits_summary {
    const struct scored_token *best; /* the highest, in order */
    size_t count;
    double total; /* of exp(logit), if it was wanted; it may have overflowed */
};

struct logits_wanted {
    size_t count; /* SIZE_MAX for the whole row */
    bool total;
};

/* The first index from `from` on whose logit is above `floor`, or `count`. */
size_t logits_find_above(const float *logits, size_t from, size_t count, float floor);
/* The first of the highest. */
struct scored_token logits_best(const float *logits, size_t count);
/* The sum of exp((logit - best) / temperature), to about six digits and several times faster than
 * by expf. No logit exceeds `best`. */
double logits_weigh(const float *logits, size_t count, float best, float temperature);
/* Sets to minus infinity each logit that has no bit set. */
void logits_keep(float *logits, size_t count, const uint64_t *bits, size_t word_count);
/* What turns a logit into its log-probability when it is subtracted. */
float logits_log_sum_exp(const float *logits, size_t count, float best);
