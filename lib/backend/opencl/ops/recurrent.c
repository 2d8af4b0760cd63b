/* The ops with a state. */
#include "backend/opencl/ops/lower.h"

/* So many sequences of a batch run side by side; see kernels/recurrent/runs.cl. */
#define MAX_SHARES 32

_Static_assert(2 * RECURRENCE_LEAST_LANES * RECURRENCE_HELD >= MAX_KEY_SIZE, "lanes hold a key");

void lower_causal_conv(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    struct causal_conv_args args = {.rows = u32(tensor_rows(node->in[IN_X])),
                                    .channels = u32(tensor_width(node->in[IN_X])),
                                    .taps = u32(tensor_rows(node->in[IN_FILTERS])),
                                    .has_bias = node->in[IN_BIAS] != NULL,
                                    .activation = node->params.activation};
    struct grid grid = {
        CAUSAL_CONV_GROUP,
        {divide_up(args.channels, CAUSAL_CONV_GROUP), size_min(args.rows, MAX_SHARES)}};
    add_launch(
        lowering, &(struct build){.file = "causal_conv.cl"}, "causal_conv", grid,
        ARGUMENTS(args, IN(IN_X), IN(IN_FILTERS), IN(IN_BIAS), IN(IN_SNAPSHOTS), OUT(0), OUT(1)));
}

void lower_recurrence(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct recurrence_params *sizes = &node->params.recurrence;
    struct head_columns columns = recurrence_columns(node, 0);
    bool wide = sizes->key_size > RECURRENCE_LEAST_LANES * RECURRENCE_HELD;
    struct recurrence_args args = {.rows = u32(tensor_rows(node->in[IN_X])),
                                   .channels = u32(recurrence_channels(sizes)),
                                   .heads = sizes->heads,
                                   .groups = sizes->groups,
                                   .key_size = sizes->key_size,
                                   .value_size = sizes->value_size,
                                   .tiled = sizes->tiled,
                                   .delta = node->in[IN_STRENGTHS] != NULL,
                                   .keys = u32(columns.key),
                                   .queries = u32(columns.query),
                                   .values = u32(columns.value),
                                   .lanes = RECURRENCE_LEAST_LANES << wide,
                                   .epsilon = UNIT_LENGTH_EPSILON};
    size_t shares = size_min(args.rows, MAX_SHARES);
    struct grid grid = {
        RECURRENCE_GROUP,
        {divide_up(args.value_size, RECURRENCE_GROUP / args.lanes), args.heads, shares}};
    /* Four multiplications for each value and row, or in decoding a load and a store. */
    size_t work = size_max(4 * (size_t)args.rows / shares, 2 * sizeof(float) * WORK_PER_BYTE);
    add_long_launch(lowering, &(struct build){.file = "recurrence.cl"}, "recurrence", grid,
                    work * RECURRENCE_GROUP * RECURRENCE_HELD,
                    ARGUMENTS(args, IN(IN_X), IN(IN_STEPS), IN(IN_STRENGTHS), IN(IN_BIAS),
                              IN(IN_RATES), IN(IN_SKIPS), IN(IN_SNAPSHOTS), OUT(0), OUT(1)));
}
