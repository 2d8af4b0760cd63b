/* Several hypotheses that grow side by side: the beams of a beam search or, at a temperature above
 * 0, independent samples. The caller runs the model, so it can batch many searches. */
#pragma once

#include "text/search/sampler.h"

#define SEARCH_MAX_WIDTH 16
#define SEARCH_MAX_TOKENS 256

struct hypothesis {
    size_t count;  /* without the end token */
    size_t parent; /* the row of logits from which it got its last token */
    double score;  /* the sum of the log-probabilities, with that of the end token */
    int32_t tokens[SEARCH_MAX_TOKENS];
    float log_probabilities[SEARCH_MAX_TOKENS];
};

struct search {
    struct sampler sampler;
    size_t width, max_length, finished;
    int32_t end;
    struct hypothesis *living; /* best first; none are left when the search is over */
    size_t living_count;
    struct hypothesis best; /* of the finished, by log-probability for each token */
    struct hypothesis pools[2][SEARCH_MAX_WIDTH];
};

/* It starts with one empty hypothesis. Free it after a failure too. */
clinfer_status search_create(const struct sampler_options *options, size_t vocabulary_size,
                             size_t width, size_t max_length, int32_t end, struct search **search,
                             clinfer_error *error);
void search_free(struct search *search);
/* Takes a row of logits for each living hypothesis. False if one of them is not numbers. */
bool search_advance(struct search *search, float *logits);
