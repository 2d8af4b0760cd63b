/* What the standard's attention operators and onnxruntime's share. Attention is spelled out in the
 * order that the fusion pass makes one node of. */
#pragma once

#include "model/onnx/lowering.h"

/* Queries, keys and values are [batch, heads, tokens, size]. The rest is optional. */
struct attending {
    struct tensor *queries, *keys, *values;
    struct tensor *bias;  /* added to the scores, to which it broadcasts */
    struct tensor *sinks; /* [heads] or one: scores for one more key, whose value is 0 */
    double scale;         /* 0 for 1 / sqrt(size) */
    double soft_cap;
    struct tensor *stages[4]; /* set to the scores: scaled, capped, biased, and as probabilities */
    bool wants_stages;
};

/* A row whose bias hides every key gives zeros. */
struct tensor *attend(struct lowering *at, struct attending *parts);
/* Adds to the bias: 0 where `sees`, and else `hidden`. */
void attend_only(struct lowering *at, struct attending *parts, struct tensor *sees, double hidden);
void attend_biased(struct lowering *at, struct attending *parts, struct tensor *bias);
/* A query sees so many keys before and after its own, or all if that is negative. The first one's
 * own is at `offsets`: [batch, 1, 1, 1], or one for all. */
void attend_within(struct lowering *at, struct attending *parts, struct tensor *offsets,
                   int64_t before, int64_t after);
/* Input `input`, a number for each sequence, as [batch, 1, 1, 1]. */
struct tensor *per_sequence(struct lowering *at, size_t input);

/* Between [batch, tokens, heads * size] and [batch, heads, tokens, size]. The first leaves alone
 * what has four axes. */
struct tensor *split_heads(struct lowering *at, struct tensor *x, size_t heads);
struct tensor *join_heads(struct lowering *at, struct tensor *x);
/* Puts any `past` tokens first. */
struct tensor *after_past(struct lowering *at, struct tensor *past, struct tensor *x);

/* `x` has its heads split. The cosines and sines are [batch or 1, tokens, half of what turns]. */
struct tensor *rotated(struct lowering *at, struct tensor *x, struct tensor *cosines,
                       struct tensor *sines, bool interleaved);
/* The same with the rows of inputs `cosines` and the next that `positions` [batch or 1, tokens]
 * name. */
struct tensor *rotated_at(struct lowering *at, struct tensor *x, size_t cosines,
                          struct tensor *positions, bool interleaved);
