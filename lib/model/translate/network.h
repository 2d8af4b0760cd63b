/* The layers of a text-to-text model: an encoder, and a decoder that attends to its result. */
#pragma once

#include "model/layers/weights.h"

#define SEQ2SEQ_MAX_POSITIONS 1024

enum position_kind {
    POSITIONS_RELATIVE,
    POSITIONS_STORED,
    POSITIONS_MARIAN,  /* sines, then cosines, whose wavelengths stop a step short of 10,000 */
    POSITIONS_FAIRSEQ, /* the same, reaching it */
};

/* A reader fills all but the weights. It must not move, as each config points at its architecture.
 */
struct seq2seq {
    struct seq2seq_half {
        struct architecture architecture;
        struct config config;
        const char *embedding; /* its name in the file; NULL in an encoder that has the decoder's */
        size_t vocabulary;
        bool embedding_norm, output_norm;
    } encoder, decoder;
    const struct naming *naming;
    const char *head, *head_bias; /* the second is a whole name; either may be NULL */
    enum position_kind positions;
    size_t first_position; /* the row of the table that a sequence begins with */

    struct weights weights;
    size_t decoder_block;
};

extern const struct naming bart_naming;

/* Readies the halves for a reader. */
void seq2seq_init(struct seq2seq *network);
/* The first of `names`, which ends with NULL, that has a weight in the file; or NULL. */
const char *seq2seq_find(const struct checkpoint *checkpoint, const char *const *names);
/* Of config.json's model_type. */
clinfer_status seq2seq_check_type(const char *type, const char *path, clinfer_error *error);
/* From the config.json of BART, Marian, M2M100 or T5. */
clinfer_status seq2seq_read_config(struct seq2seq *network, const struct checkpoint *checkpoint,
                                   clinfer_error *error);
/* Matrices that are wider than `narrowest` are rounded to it, unless that is TYPE_NONE. */
clinfer_status seq2seq_load(struct seq2seq *network, struct checkpoint *checkpoint,
                            enum type narrowest, clinfer_error *error);
/* Makes this token's embedding count for nothing at the decoder's first position. */
void seq2seq_start_from_zero(struct seq2seq *network, int32_t token);

/* Takes a token out of the softmax, if the head has a bias to do that with. */
void seq2seq_rule_out(struct seq2seq *network, int32_t token);

/* `rows` [count, span], of which `lengths` [count] are not padding -> [count * span, width] */
struct tensor *seq2seq_encode(struct seq2seq *network, struct graph *graph,
                              const struct batch_row *rows, const int32_t *lengths, size_t count,
                              size_t span);
