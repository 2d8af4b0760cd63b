/* Runs a language model over one or more sequences. It keeps their tokens, so whatever the cache
 * loses, to other sequences or with a device, is computed again. */
#pragma once

#include "base/bytes.h"
#include "model/decode/cache.h"
#include "model/decode/pictures.h"
#include "model/language/model.h"
#include "runtime/scheduler.h"
#include "text/search/logits.h"

#define DECODER_MAX_SEQUENCES 1024

/* All zeros are the defaults. */
struct decoder_options {
    /* Positions in each sequence. 0: the model's, as far as memory allows; SIZE_MAX: all of it. */
    size_t context;
    size_t sequences;   /* 0: one */
    bool fit_sequences; /* only one is sure of its room, and the pool has what else is spare */
    size_t batch;       /* rows computed together; 0 or above the limit: the limit */
    enum type key_type, value_type; /* TYPE_NONE: TYPE_F16 */
    const struct logger *logger;    /* borrowed */
};

/* A row's position is its sequence's length so far, counting the rows before it. */
struct decoder_row {
    int32_t token, sequence, position;
    bool wants_logits;
    int32_t total;                   /* in a prompt, the length of all of it; or 0 */
    enum checkpoint_kind checkpoint; /* after this row */
};

/* Receives the vocabulary_size logits of rows[row], in the order of the rows. They may be changed
 * in place, and last for the call. Returning false stops with CLINFER_CANCELLED. */
typedef bool (*decoder_logits_fn)(void *user, size_t row, float *logits);

struct decoder;

/* Places the model but allocates nothing on a device until the first evaluation. The model and
 * the scheduler are borrowed, and a scheduler serves one decoder at a time. */
clinfer_status decoder_create(const struct model *model, struct scheduler *scheduler,
                              const struct decoder_options *options, struct decoder **decoder,
                              clinfer_error *error);
/* Before its scheduler. */
void decoder_free(struct decoder *decoder);

size_t decoder_context(const struct decoder *decoder);
/* The most rows with logits in one batch. */
size_t decoder_logit_rows(const struct decoder *decoder);
/* The time of a small batch grows roughly as this power of its rows. */
double decoder_cost_exponent(const struct decoder *decoder);
/* For what it holds, and for admission. Only the decoder changes that. */
struct cache *decoder_cache(struct decoder *decoder);

size_t decoder_length(const struct decoder *decoder, size_t sequence);
/* Whether a text of this length takes RoPE's long factors. Those that differ in it share neither a
 * batch nor their keys. */
bool decoder_takes_long_rope(const struct decoder *decoder, size_t length);
/* Whether a picture's tokens see each other. Then its rows must come together, to its end. */
bool decoder_needs_whole_pictures(const struct decoder *decoder);
/* How many of the tokens the sequence starts with. */
size_t decoder_common(const struct decoder *decoder, size_t sequence, const int32_t *tokens,
                      size_t count);
/* How many of those need no computing, for a text that is going to have `total` tokens. */
size_t decoder_reusable(const struct decoder *decoder, size_t sequence, const int32_t *tokens,
                        size_t count, size_t total);

/* Takes any number of rows. A device that fails is left behind and the work repeated elsewhere.
 * Bad rows change nothing; after other failures the batches that were finished are kept. */
clinfer_status decoder_evaluate(struct decoder *decoder, const struct decoder_row *rows,
                                size_t count, decoder_logits_fn receive, void *user,
                                clinfer_error *error);
/* The same for as many of the first rows as are one batch, which `*done` counts. Where the summary
 * that is `wanted` of their logits can be made on the device, only that is read. */
clinfer_status decoder_step(struct decoder *decoder, const struct decoder_row *rows, size_t count,
                            struct logits_wanted wanted, size_t *done, clinfer_error *error);

/* Which of the last batch's logits follow the sequence's token at `position`. SIZE_MAX if none, or
 * if that token has since been taken back. */
size_t decoder_find_logits(const struct decoder *decoder, size_t sequence, size_t position);
/* Of that row. Its count is 0 if the whole row was read instead. */
struct logits_summary decoder_summary(const struct decoder *decoder, size_t row);
/* The whole row, which may be changed in place. NULL if the device failed to give it; the next
 * batch then deals with that. */
float *decoder_whole_row(struct decoder *decoder, size_t row);

/* Keeps at most the first `length` tokens. */
void decoder_truncate(struct decoder *decoder, size_t sequence, size_t length);
/* Makes sequence `to` the same as at most the first `length` tokens of `from`, by sharing pages. */
clinfer_status decoder_copy(struct decoder *decoder, size_t from, size_t to, size_t length,
                            clinfer_error *error);

/* Appends the context and what each backend holds, as lines of text for a person. */
void decoder_describe(struct decoder *decoder, struct bytes *text);
