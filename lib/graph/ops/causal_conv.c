#include "graph/define.h"

struct tensor *graph_causal_conv(struct graph *graph, struct tensor *x, struct tensor *filters,
                                 struct tensor *bias, enum activation activation,
                                 struct recurrent_state state)
{
    return APPEND(.op = OP_CAUSAL_CONV, .params.activation = activation,
                  .in = {[IN_X] = x,
                         [IN_FILTERS] = filters,
                         [IN_BIAS] = bias,
                         [IN_SNAPSHOTS] = state.snapshots},
                  .out = {NULL, state.slots});
}

bool has_recurrent_state(const struct node *node, size_t width)
{
    const struct tensor *slots = node->out[1];
    return slots && slots->kind == TENSOR_STATE && is_f32_matrix(slots) &&
           tensor_width(slots) == width &&
           is_absent_or_i32(node->in[IN_SNAPSHOTS], SHAPE(tensor_rows(node->in[IN_X]), 2));
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    size_t channels = tensor_width(x), taps = tensor_rows(node->in[IN_FILTERS]);
    if (!is_f32_matrix(x) || !is_f32(node->in[IN_FILTERS], SHAPE(taps, channels)) ||
        !is_absent_or_f32(node->in[IN_BIAS], SHAPE(channels)))
        return "the filters or the bias do not match the input";
    if (taps < 2 || taps > MAX_TAPS || !has_recurrent_state(node, (taps - 1) * channels))
        return "filters have 2 to 4 taps, and the state a row for each but one";
    produce(results, 0, TYPE_F32, x->shape);
    produce(results, 1, TYPE_F32, node->out[1]->shape);
    return NULL;
}

static void reference(const struct node *node, const struct operands *operands)
{
    size_t channels = tensor_width(node->in[IN_X]), past = tensor_rows(node->in[IN_FILTERS]) - 1;
    const struct snapshot_move *snapshots = operands->in[IN_SNAPSHOTS];
    for (size_t channel = 0; channel < channels; channel++) {
        float window[MAX_TAPS] = {0}, *slots = (float *)operands->out[1] + channel;
        for (size_t row = 0; row < tensor_rows(node->in[IN_X]); row++) {
            int32_t from = snapshots[row].from, to = snapshots[row].to;
            for (size_t tap = 0; tap < past && from != SNAPSHOT_ROW_BEFORE; tap++)
                window[tap] = from < 0 ? 0 : slots[((size_t)from * past + tap) * channels];
            window[past] = float_at(operands->in[IN_X], row * channels + channel);
            double sum = optional_at(operands->in[IN_BIAS], channel);
            for (size_t tap = 0; tap <= past; tap++)
                sum += (double)window[tap] *
                       float_at(operands->in[IN_FILTERS], tap * channels + channel);
            ((float *)operands->out[0])[row * channels + channel] =
                (float)apply_epilogue(&node->params, sum, 0);
            memmove(window, window + 1, past * sizeof *window);
            for (size_t tap = 0; tap < past && to >= 0; tap++)
                slots[((size_t)to * past + tap) * channels] = window[tap];
        }
    }
}

/* A long run that is stored midway and ends in the slot it came from, a new sequence, and two that
 * go on from one slot. */
struct recurrent_state example_recurrent_state(struct example *example, size_t rows, size_t width)
{
    static const struct snapshot_move last[] = {
        {SNAPSHOT_ROW_BEFORE, 0}, {SNAPSHOT_NONE, 2}, {3, 4}, {3, SNAPSHOT_NONE}};
    struct recurrent_state state = {
        .slots = example_tensor(example, TENSOR_STATE, TYPE_F32, SHAPE(6, width))};
    state.snapshots = example_tensor(example, TENSOR_INPUT, TYPE_I32, SHAPE(rows, 2));
    for (size_t row = 0; state.snapshots && row < rows; row++)
        ((struct snapshot_move *)state.snapshots->data)[row] =
            row + COUNT_OF(last) >= rows ? last[row + COUNT_OF(last) - rows]
                                         : (struct snapshot_move){row ? SNAPSHOT_ROW_BEFORE : 0,
                                                                  row == 1 ? 1 : SNAPSHOT_NONE};
    return state;
}

static struct tensor *make_example(struct example *example)
{
    size_t rows = 2 * example->extent.rows + 7, channels = example->extent.width;
    size_t taps = MAX_TAPS - example->extent.variety;
    struct tensor *x = example_tensor(example, TENSOR_INPUT, TYPE_F32, SHAPE(rows, channels));
    struct tensor *filters =
        example_tensor(example, TENSOR_WEIGHT, TYPE_F32, SHAPE(taps, channels));
    struct tensor *bias =
        example_tensor(example, TENSOR_WEIGHT, taps % 2 ? TYPE_NONE : TYPE_F32, SHAPE(channels));
    return graph_causal_conv(&example->graph, x, filters, bias,
                             taps == MAX_TAPS ? ACTIVATION_SILU : ACTIVATION_NONE,
                             example_recurrent_state(example, rows, (taps - 1) * channels));
}

const struct op_traits causal_conv_op = {
    .name = "causal_conv",
    .required = {[IN_X] = true, [IN_FILTERS] = true, [IN_SNAPSHOTS] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_CAUSAL_CONV, .varieties = 3}),
    .example = make_example,
};
