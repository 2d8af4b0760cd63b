/* Runs a language model over one or more sequences, and keeps their KV cache. */
#pragma once

#include "base/bytes.h"
#include "model/language/model.h"
#include "runtime/scheduler.h"
#include "text/search/logits.h"

#define DECODER_DEFAULT_CONTEXT 4096
#define DECODER_MAX_BATCH 512

/* All zeros are the defaults. */
struct decoder_options {
    /* Positions in each sequence. 0: the default or the model's if smaller, shrunk to fit. */
    size_t context;
    size_t sequences;   /* 0: one */
    bool fit_sequences; /* halve them until they cost neither layers on a device nor context */
    size_t batch;       /* rows computed together; 0 or above the limit: the limit */
    enum type key_type, value_type; /* TYPE_F32, TYPE_F16 or TYPE_Q8_0; TYPE_NONE: TYPE_F16 */
    const struct logger *logger;    /* borrowed */
};

/* A row's position is its sequence's length so far, counting the rows before it. */
struct decoder_row {
    int32_t token, sequence, position;
    bool wants_logits;
};

/* Receives the vocabulary_size logits of rows[row], in the order of the rows. They may be changed
 * in place. Those of the last batch (so always the last row's) stay valid until the decoder next
 * evaluates; others only during the call. Returning false stops with CLINFER_CANCELLED. */
typedef bool (*decoder_logits_fn)(void *user, size_t row, float *logits);

/* The logits of a batch's rows: all of them, or only the `top_k` highest of each, best first. */
struct decoder_logits {
    size_t top_k; /* 0 for all */
    float *all;
    const struct scored_token *best;
};

struct decoder;

/* Places the model but allocates nothing on a device until the first evaluation. The model and
 * the scheduler are borrowed, and a scheduler serves one decoder at a time. */
clinfer_status decoder_create(const struct model *model, struct scheduler *scheduler,
                              const struct decoder_options *options, struct decoder **decoder,
                              clinfer_error *error);
/* Before its scheduler. */
void decoder_free(struct decoder *decoder);

size_t decoder_context(const struct decoder *decoder);
size_t decoder_sequences(const struct decoder *decoder);
/* The most rows with logits that are sure to be one batch, if they take the same RoPE. */
size_t decoder_logit_rows(const struct decoder *decoder);
size_t decoder_length(const struct decoder *decoder, size_t sequence);
/* Whether a text of this length takes RoPE's long factors. Those that differ in it share neither a
 * batch nor their keys. */
bool decoder_takes_long_rope(const struct decoder *decoder, size_t length);
/* Whether the sequence's keys were computed with them. */
bool decoder_holds_long_rope(const struct decoder *decoder, size_t sequence);

/* Takes any number of rows. A device that fails is left behind and the work repeated elsewhere.
 * Bad rows change nothing; after other failures the batches that were finished are kept. */
clinfer_status decoder_evaluate(struct decoder *decoder, const struct decoder_row *rows,
                                size_t count, decoder_logits_fn receive, void *user,
                                clinfer_error *error);
/* The same for rows that are one batch, of whose logits the `needed` highest would do. A device
 * then picks at least those, and the rest are never read. Valid until the decoder next evaluates.
 */
clinfer_status decoder_step(struct decoder *decoder, const struct decoder_row *rows, size_t count,
                            size_t needed, struct decoder_logits *logits, clinfer_error *error);
/* Evaluates `count` (at least one) more tokens of one sequence. If they are a chunk of a prompt,
 * `total` is the length of all of it. Unless it is NULL, `*logits` is set to the last token's,
 * which are valid until the decoder next evaluates. */
clinfer_status decoder_prefill(struct decoder *decoder, size_t sequence, const int32_t *tokens,
                               size_t count, size_t total, float **logits, clinfer_error *error);

/* Keeps at most the first `length` tokens. */
void decoder_truncate(struct decoder *decoder, size_t sequence, size_t length);
/* Makes sequence `to` the same as at most the first `length` tokens of `from`. */
clinfer_status decoder_copy(struct decoder *decoder, size_t from, size_t to, size_t length,
                            clinfer_error *error);
/* How many of the tokens the sequence starts with. */
size_t decoder_common(const struct decoder *decoder, size_t sequence, const int32_t *tokens,
                      size_t count);

/* Appends the context and what each backend holds, as lines of text for a person. */
void decoder_describe(const struct decoder *decoder, struct bytes *text);
