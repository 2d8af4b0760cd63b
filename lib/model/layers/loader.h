/* Finds a language model's parts under the names that its family gives them, and makes weights of
 * them. Errors are latched in the fetcher. */
#pragma once

#include "model/fetch.h"
#include "model/language/weights.h"
#include "model/layers/rows.h"

struct finder {
    struct fetcher fetcher;
    const struct naming *naming;
    enum type quantize; /* for the matrices loaded from now on */
    size_t layer;       /* in which the parts of a layer are looked for */

    struct threads *threads;
    const char *root; /* what comes before most names, such as "model." */
    bool *used;       /* for each of the checkpoint's tensors */
};

/* Set the first two fields beforehand. */
void finder_start(struct finder *finder);
/* Refuses a tensor that was never used, and returns the latched error. */
clinfer_status finder_finish(struct finder *finder, clinfer_error *error);

/* Whether this family's files may hold the part at all. */
bool finder_can_name(const struct finder *finder, enum part part);
/* The part's weight as stored, or NULL. It counts as used. */
const struct stored_tensor *finder_peek(struct finder *finder, enum part part);

/* Weights of these sizes; a bias is taken along if there is one. */
struct parameter finder_norm(struct finder *finder, enum part part, size_t width, bool biased);
struct parameter finder_rows(struct finder *finder, enum part part, size_t rows, size_t width,
                             struct row_range range, bool biased);
/* [experts, rows, width] */
struct parameter finder_experts(struct finder *finder, enum part part, size_t experts, size_t rows,
                                size_t width);
