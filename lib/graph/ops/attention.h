/* X [rows, heads * head_size], KEYS and VALUES (states as in OP_STORE), BATCH, PAGES ->
 * causal attention of each row over its own sequence, shaped like X. PAGES [rows, or 1 if
 * `one_sequence`; any] (i32) lists the sequence's pages in order. Those before a window are not
 * read. If `bidirectional` there are neither BATCH nor PAGES: KEYS and VALUES, which need not be
 * states, have `span` rows for each sequence, and the sequences have equal shares of the rows of X.
 * A row sees all keys of its sequence, or the first LENGTHS? [sequences] (i32) of them and at least
 * one. LENGTHS [sequences, 2] also says which run of `span` rows has a sequence's keys and values.
 * MASK? [sequences or 1, heads or 1, queries or 1, span] is added to the scaled and capped
 * scores in fp32. Only a row that is -infinity throughout gives NaN, as in OP_SOFTMAX.
 * Causal attention takes a MASK only with a sequence for each row, and without BIAS.
 * In causal attention BIAS? [heads] are sinks: scores for one more key, whose value is 0. */
#pragma once

#include "graph/ports.h"

/* Attention that is not causal: an encoder's, or a decoder's over an encoder's result. */
struct full_attention {
    struct tensor *keys, *values; /* [sequences * span, width], in any rank */
    struct tensor *lengths;       /* optional, the keys that are not padding: see OP_ATTENTION */
    struct tensor *mask;          /* optional, added to the scores: see OP_ATTENTION */
    uint32_t head_size, span;
    float scale;
    bool half_precision; /* see op_params */
};

/* `queries` is [sequences * any number, width], and so is the result. */
struct tensor *graph_full_attention(struct graph *graph, struct tensor *queries,
                                    const struct full_attention *attention);
/* Causal attention comes from graph_self_attention. */
