/* Runs a translation model on a scheduler. Sentences enter the decoder's slots longest first, and
 * each that ends makes room for another, so a step is nearly always full. */
#pragma once

#include "model/decode/beams.h"
#include "model/translate/model.h"

struct ending {
    const int32_t *tokens;
    size_t count;
    double score;
    bool is_cut;
};

struct sentence {
    const int32_t *tokens, *prefix;
    size_t count, prefix_count;
    struct ending *endings; /* the results, best first */
    size_t ending_count;
    bool is_wordy; /* its translation outgrew the room that its length suggested */
};

struct translation_task {
    struct sentence *sentences; /* each within the model's limits, and not empty */
    size_t count;
    struct search_rules rules; /* `wanted` is the number of endings */
    struct arena *arena;       /* for those */
    bool (*progress)(void *user, double fraction);
    void *user;
};

struct translation_runner {
    struct translation_model *model;
    struct scheduler *scheduler;
    const struct backend *device; /* the first, or NULL */
    size_t max_batch;             /* 0: as suits the device */

    struct beam_decoder decoder;
    struct runner_slot *slots;
    struct beam_step *steps;
    struct batch_row *source_rows;
    int32_t *source_lengths;
    bool is_lost; /* what the caches held */
};

/* The caller sets the first four members and zeroes the rest. It must not move, and is to be
 * released after a failure too, before its scheduler. */
clinfer_status translation_runner_start(struct translation_runner *runner, clinfer_error *error);
void translation_runner_release(struct translation_runner *runner);

clinfer_status translation_run(struct translation_runner *runner,
                               const struct translation_task *task, clinfer_error *error);
