/* Taking weights out of a checkpoint. The first error is latched and later calls give NULL, so a
 * model is loaded as a plain list of its parts. */
#pragma once

#include "base/latch.h"
#include "format/checkpoint.h"
#include "graph/tensor.h"

struct fetcher {
    const struct checkpoint *checkpoint;
    struct arena *arena; /* for what cannot be used where it lies */
    /* For fetch_find and fetch_named: what names start with, unless the model was saved without
     * its head. */
    const char *prefix;
    clinfer_error error;
};

static inline bool fetch_failed(const struct fetcher *fetcher)
{
    return latched(&fetcher->error);
}

/* Zeroed, in the arena. */
void *fetch_memory(struct fetcher *fetcher, size_t count, size_t size);

/* PREFIX.STEM.SUFFIX or else STEM.SUFFIX, unchecked. NULL, and no error, if there is neither. */
const struct stored_tensor *fetch_find(const struct fetcher *fetcher, const char *stem,
                                       const char *suffix);
/* `tensor`, looked for as `name`, must not be NULL and must hold weights of this shape. */
const struct stored_tensor *fetch_check(struct fetcher *fetcher, const struct stored_tensor *tensor,
                                        const char *name, struct shape shape);
/* Finds and checks. */
const struct stored_tensor *fetch_named(struct fetcher *fetcher, const char *stem,
                                        const char *suffix, struct shape shape);

/* These take a tensor that was checked, or NULL. */

/* A copy of its values that the caller may change. */
float *fetch_floats(struct fetcher *fetcher, const struct stored_tensor *tensor);
/* A weight that uses it where it lies; for NULL, one of TYPE_NONE. */
struct tensor fetch_in_place(const struct fetcher *fetcher, const struct stored_tensor *tensor);
