/* The ops that carry a state from row to row. Result 1 of each is the caller's state
 * [slots, width], and SNAPSHOTS says for each row which slots it is loaded from and stored in. */
#pragma once

#include "graph/ports.h"

enum {
    IN_SNAPSHOTS = IN_BATCH,
    IN_FILTERS = IN_Y,
    IN_STEPS = IN_Y,
    IN_STRENGTHS = IN_RESIDUAL,
    IN_RATES = IN_BIAS + 1,
    IN_SKIPS = IN_BIAS + 2,
};

/* A row of SNAPSHOTS, which is i32 [rows, 2]: slots, or the codes in graph/codes.h. A slot that one
 * run of rows stores is not touched by another. */
struct snapshot_move {
    int32_t from, to;
};

struct recurrent_state {
    struct tensor *slots, *snapshots;
};

/* OP_CAUSAL_CONV: X [rows, channels], FILTERS [taps, channels], BIAS? -> `activation` of each
 * channel's filter over its last `taps` rows, plus the bias. A state is the rows before the newest,
 * oldest first. */
#define MAX_TAPS 4

struct tensor *graph_causal_conv(struct graph *graph, struct tensor *x, struct tensor *filters,
                                 struct tensor *bias, enum activation activation,
                                 struct recurrent_state state);

/* OP_RECURRENCE: X, STEPS [rows, heads], BIAS [heads], RATES [heads] -> [rows, heads * value_size].
 * X has a value v for each head, and a key k and a query q for each group of heads. Each head's
 * state is a matrix S [value_size, key_size]. For each row, with t = softplus(step + bias), S is
 * first multiplied by exp(rate * t), and then:
 *
 *   with STRENGTHS [rows, heads], the gated delta rule: X is q, k, v; k and q are scaled to length
 *     1; S += sigmoid(strength) (v - S k) k^T; the result is S q / sqrt(key_size).
 *   with SKIPS [heads], Mamba-2: X is v, k, q; S += t v k^T; the result is S q + skip v. */
#define MAX_KEY_SIZE 256
#define UNIT_LENGTH_EPSILON 1e-6F

struct recurrence_params {
    uint32_t heads, groups, key_size, value_size; /* a key's size is a multiple of 4 */
    uint32_t tiled; /* the groups take turns from head to head, instead of one after the other */
};

struct recurrence {
    struct recurrence_params sizes;
    struct tensor *steps, *bias, *rates, *strengths, *skips;
    struct recurrent_state state;
};

struct tensor *graph_recurrence(struct graph *graph, struct tensor *x,
                                const struct recurrence *recurrence);

/* The width of X. */
static inline size_t recurrence_channels(const struct recurrence_params *sizes)
{
    return 2 * (size_t)sizes->groups * sizes->key_size + (size_t)sizes->heads * sizes->value_size;
}

/* Where a head's inputs start in a row of X. */
struct head_columns {
    size_t key, query, value;
};

struct head_columns recurrence_columns(const struct node *node, size_t head);

/* What the two share. */
bool has_recurrent_state(const struct node *node, size_t width);
struct recurrent_state example_recurrent_state(struct example *example, size_t rows, size_t width);
