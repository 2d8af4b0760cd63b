/* What `classify` and `embed` share: their options, and running texts or images in batches. */
#pragma once

#include "cli/commands/encoder_model.h"
#include "cli/support/json.h"

struct encoding {
    struct encoder_model model;
    const char *prompt, *file, *pair, *pair_file;
    clinfer_encoder_text_options zero_shot; /* only its labels and what goes with them */
    struct text_list images;
    size_t batch;
    bool truncate, json;
    bool prompt_is_one_text; /* whatever lines it has */

    /* Prints one input's result, or with --json appends it to `results`. `image` is its path. */
    int (*take)(struct encoding *encoding, const float *result, const char *image);
    /* With --json: the object to print, given every result. */
    json_t *(*describe)(json_t *results);
    const clinfer_encoder_info *info;
    size_t width; /* of a result */
    size_t count; /* of inputs */
    json_t *results;
};

/* Parses the options, with the command's own `rows` for `settings`, and does the work. */
int encoding_run(struct encoding *encoding, const struct usage *usage,
                 const struct option_row *rows, void *settings, int count, char **arguments);
