/* How much memory a model takes, where it goes, and how large a context there is room for. */
#pragma once

#include "model/decode/decoder.h"
#include "model/language/transformer.h"

struct fit {
    const struct model *model;
    struct scheduler *scheduler;
    struct transformer transformer;
    struct cache_size cache;
    size_t batch_rows, logit_rows; /* the most in one batch */
    size_t plan_bytes;             /* for the temporaries of all plans together */
};

/* Checks the options, settles the context and places the model. Free the transformer after a
 * failure too. */
clinfer_status fit_model(struct fit *fit, const struct model *model, struct scheduler *scheduler,
                         const struct decoder_options *options, clinfer_error *error);

bool fit_has_head_on_device(const struct fit *fit);

void fit_describe(const struct fit *fit, struct bytes *text);
