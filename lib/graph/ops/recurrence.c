#include "graph/define.h"

struct tensor *graph_recurrence(struct graph *graph, struct tensor *x,
                                const struct recurrence *recurrence)
{
    return APPEND(.op = OP_RECURRENCE, .params.recurrence = recurrence->sizes,
                  .in = {[IN_X] = x,
                         [IN_STEPS] = recurrence->steps,
                         [IN_BIAS] = recurrence->bias,
                         [IN_RATES] = recurrence->rates,
                         [IN_STRENGTHS] = recurrence->strengths,
                         [IN_SKIPS] = recurrence->skips,
                         [IN_SNAPSHOTS] = recurrence->state.snapshots},
                  .out = {NULL, recurrence->state.slots});
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct recurrence_params *sizes = &node->params.recurrence;
    size_t rows = tensor_rows(node->in[IN_X]), heads = sizes->heads;
    if (!sizes->groups || heads % sizes->groups || !sizes->key_size || sizes->key_size % 4 ||
        sizes->key_size > MAX_KEY_SIZE)
        return "the groups do not divide the heads, or keys are not a multiple of 4 up to 256";
    if (!node->in[IN_STRENGTHS] == !node->in[IN_SKIPS])
        return "it takes either strengths or skips";
    if (!is_f32(node->in[IN_X], SHAPE(rows, recurrence_channels(sizes))) ||
        !is_f32(node->in[IN_STEPS], SHAPE(rows, heads)) ||
        !is_absent_or_f32(node->in[IN_STRENGTHS], SHAPE(rows, heads)) ||
        !is_f32(node->in[IN_BIAS], SHAPE(heads)) || !is_f32(node->in[IN_RATES], SHAPE(heads)) ||
        !is_absent_or_f32(node->in[IN_SKIPS], SHAPE(heads)) ||
        !has_recurrent_state(node, heads * sizes->value_size * sizes->key_size))
        return "an input or the state does not match the heads";
    produce(results, 0, TYPE_F32, SHAPE(rows, heads * sizes->value_size));
    produce(results, 1, TYPE_F32, node->out[1]->shape);
    return NULL;
}

struct head_columns recurrence_columns(const struct node *node, size_t head)
{
    const struct recurrence_params *sizes = &node->params.recurrence;
    size_t group = sizes->tiled ? head % sizes->groups : head / (sizes->heads / sizes->groups);
    size_t keys = (size_t)sizes->groups * sizes->key_size, own = group * sizes->key_size;
    size_t values = (size_t)sizes->heads * sizes->value_size, value = head * sizes->value_size;
    if (node->in[IN_STRENGTHS])
        return (struct head_columns){.query = own, .key = keys + own, .value = 2 * keys + value};
    return (struct head_columns){.value = value, .key = values + own, .query = values + keys + own};
}

static double inverse_length(const float *x, size_t size)
{
    double squares = UNIT_LENGTH_EPSILON;
    for (size_t i = 0; i < size; i++)
        squares += (double)x[i] * x[i];
    return 1 / sqrt(squares);
}

/* Takes one row of a head's S through one row of X. */
static double advance(const struct node *node, const struct operands *operands, size_t row,
                      size_t column, double *state)
{
    const struct recurrence_params *sizes = &node->params.recurrence;
    size_t head = column / sizes->value_size, size = sizes->key_size,
           at = row * sizes->heads + head;
    struct head_columns columns = recurrence_columns(node, head);
    const float *x = (const float *)operands->in[IN_X] + row * recurrence_channels(sizes);
    const float *key = x + columns.key, *query = x + columns.query;
    double value = x[columns.value + column % sizes->value_size];
    double step =
        (double)float_at(operands->in[IN_STEPS], at) + float_at(operands->in[IN_BIAS], head);
    step = fmax(step, 0) + log1p(exp(-fabs(step)));
    double decay = exp(step * float_at(operands->in[IN_RATES], head)), recalled = 0, result = 0;
    for (size_t i = 0; i < size; i++) {
        state[i] *= decay;
        recalled += state[i] * key[i];
    }
    double added = step * value, scale = 1;
    if (node->in[IN_STRENGTHS]) {
        double unit = inverse_length(key, size);
        added = unit * (value - unit * recalled) /
                (1 + exp(-optional_at(operands->in[IN_STRENGTHS], at)));
        scale = inverse_length(query, size) / sqrt((double)size);
    }
    for (size_t i = 0; i < size; i++) {
        state[i] += added * key[i];
        result += state[i] * query[i];
    }
    return result * scale + optional_at(operands->in[IN_SKIPS], head) * value;
}

static void reference(const struct node *node, const struct operands *operands)
{
    size_t width = tensor_width(node->out[0]), size = node->params.recurrence.key_size;
    const struct snapshot_move *snapshots = operands->in[IN_SNAPSHOTS];
    for (size_t column = 0; column < width; column++) {
        double state[MAX_KEY_SIZE] = {0};
        float *slots = (float *)operands->out[1] + column * size;
        for (size_t row = 0; row < tensor_rows(node->in[IN_X]); row++) {
            int32_t from = snapshots[row].from, to = snapshots[row].to;
            for (size_t i = 0; i < size && from != SNAPSHOT_ROW_BEFORE; i++)
                state[i] = from < 0 ? 0 : slots[(size_t)from * width * size + i];
            ((float *)operands->out[0])[row * width + column] =
                (float)advance(node, operands, row, column, state);
            for (size_t i = 0; i < size && to >= 0; i++)
                slots[(size_t)to * width * size + i] = (float)state[i];
        }
    }
}

/* The last variety is Mamba-2. Wide extents give heads that take several work-groups. */
static struct tensor *make_example(struct example *example)
{
    uint32_t variety = example->extent.variety, wide = example->extent.width > 100;
    struct recurrence recurrence = {.sizes = {.heads = wide ? 4 : 1,
                                              .groups = wide ? 2 : 1,
                                              .key_size = (uint32_t[]){128, 20, 148}[variety],
                                              .value_size = wide ? 37 : 5,
                                              .tiled = variety == 1}};
    const struct recurrence_params *sizes = &recurrence.sizes;
    size_t rows = 2 * example->extent.rows + 7, heads = sizes->heads;
    enum type delta = variety < 2 ? TYPE_F32 : TYPE_NONE, mamba = delta ? TYPE_NONE : TYPE_F32;
    recurrence.steps = example_tensor(example, TENSOR_INPUT, TYPE_F32, SHAPE(rows, heads));
    recurrence.strengths = example_tensor(example, TENSOR_INPUT, delta, SHAPE(rows, heads));
    recurrence.bias = example_tensor(example, TENSOR_WEIGHT, TYPE_F32, SHAPE(heads));
    recurrence.skips = example_tensor(example, TENSOR_WEIGHT, mamba, SHAPE(heads));
    recurrence.rates = example_tensor(example, TENSOR_WEIGHT, TYPE_F32, SHAPE(heads));
    for (size_t head = 0; recurrence.rates && head < heads; head++)
        ((float *)recurrence.rates->data)[head] = -0.1F * (float)(head + 1);
    recurrence.state =
        example_recurrent_state(example, rows, heads * sizes->value_size * sizes->key_size);
    return graph_recurrence(
        &example->graph,
        example_tensor(example, TENSOR_INPUT, TYPE_F32, SHAPE(rows, recurrence_channels(sizes))),
        &recurrence);
}

const struct op_traits recurrence_op = {
    .name = "recurrence",
    .required = {[IN_X] = true,
                 [IN_STEPS] = true,
                 [IN_BIAS] = true,
                 [IN_RATES] = true,
                 [IN_SNAPSHOTS] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_RECURRENCE, .varieties = 3}),
    .example = make_example,
};
