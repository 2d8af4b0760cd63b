/* A window's tokens: the search under Whisper's rules for what may follow what. */
#pragma once

#include "model/whisper/runner.h"
#include "text/search/search.h"

#define WHISPER_MAX_TOKENS (WHISPER_MAX_TEXT_CONTEXT / 2)

struct generate_request {
    struct whisper_runner *runner;
    size_t prompt_length;
    float *first_logits; /* a copy of those that follow the prompt; they are changed */
    size_t beams;        /* or, at a temperature above 0, samples */
    float temperature;
    bool timestamps;
    size_t fixed_length;            /* if not 0, nothing ends sooner: for timing */
    uint64_t seed;                  /* each draw moves it on */
    bool (*keep_going)(void *user); /* asked before each token; may be NULL */
    void *user;
};

/* After whisper_prompt, any number of times. */
clinfer_status whisper_generate(struct generate_request *request, struct hypothesis *best,
                                clinfer_error *error);
