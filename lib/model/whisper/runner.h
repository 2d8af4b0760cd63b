/* Runs Whisper on a scheduler: one window of audio, and the tokens of its beams. */
#pragma once

#include "model/decode/pages.h"
#include "model/whisper/placing.h"
#include "runtime/executor.h"

#define WHISPER_MAX_BEAMS 16

struct whisper_runner_options {
    size_t beams; /* from 1 to WHISPER_MAX_BEAMS */
    enum whisper_compute compute;
    size_t threads; /* that convert the weights; 0 for one on each core */
    const struct logger *logger;
};

struct whisper_runner {
    struct whisper_network network;
    struct scheduler *scheduler;
    enum whisper_compute compute; /* never WHISPER_COMPUTE_AUTO */
    bool encoded;                 /* the audio's keys and values exist */
    struct page_pool pool;
    struct page_table beams[WHISPER_MAX_BEAMS], children[WHISPER_MAX_BEAMS];
    struct arena arena;
};

/* Fills a zeroed runner, which must not move, and is to be released after a failure too. The model
 * and the scheduler are borrowed. */
clinfer_status whisper_runner_start(struct whisper_runner *runner, const struct whisper *model,
                                    struct scheduler *scheduler,
                                    const struct whisper_runner_options *options,
                                    clinfer_error *error);
/* Before its scheduler. */
void whisper_runner_release(struct whisper_runner *runner);

/* Takes the window in network.mel. What follows refers to it, in the same executor_attempt. */
clinfer_status whisper_encode(struct whisper_runner *runner, clinfer_error *error);
/* Starts every beam with these tokens. network.logits gets those that follow tokens[marked] and,
 * unless that is the last token, those that follow the last. */
clinfer_status whisper_prompt(struct whisper_runner *runner, const int32_t *tokens, size_t count,
                              size_t marked, clinfer_error *error);
/* Beam i becomes what beam parents[i] was before `position`, followed by tokens[i]. network.logits
 * gets a row for each. */
clinfer_status whisper_step(struct whisper_runner *runner, const int32_t *tokens,
                            const size_t *parents, size_t beams, size_t position,
                            clinfer_error *error);
/* See whisper_build_aligner. The beams are lost. */
clinfer_status whisper_align(struct whisper_runner *runner, const int32_t *tokens, size_t count,
                             float *scores, clinfer_error *error);
