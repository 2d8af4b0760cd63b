/* Choosing a window's tokens: greedily, by beam search or by sampling. */
#pragma once

#include "model/whisper/runner.h"

#define WHISPER_MAX_TOKENS (WHISPER_MAX_TEXT_CONTEXT / 2)

struct hypothesis {
    size_t count; /* without the end token */
    double score; /* the sum of the log-probabilities, with that of the end token */
    int32_t tokens[WHISPER_MAX_TOKENS];
    float log_probabilities[WHISPER_MAX_TOKENS];
};

struct search {
    struct whisper_runner *runner;
    size_t prompt_length;
    float *first_logits; /* a copy of those that follow the prompt; they are changed */
    size_t beams;        /* or, at a temperature above 0, samples */
    float temperature;
    bool timestamps;
    size_t fixed_length; /* if not 0, nothing ends sooner: for timing */
    uint64_t *random;
    bool (*keep_going)(void *user); /* asked before each token; may be NULL */
    void *user;
};

/* After whisper_prompt, any number of times. */
clinfer_status whisper_search(const struct search *search, struct hypothesis *best,
                              clinfer_error *error);
