/* RNN, GRU, LSTM and linear attention, unrolled over time. */
#include "model/onnx/lowering.h"

#include <math.h>

#define MAX_STEPS 16384

enum {
    SEQUENCE,
    INPUT_WEIGHTS,
    STATE_WEIGHTS,
    BIASES,
    LENGTHS,
    FIRST_HIDDEN,
    FIRST_CELL,
    PEEPHOLES,
    FIRST_SCALE, /* and then a zero point, and both for the state weights */
};

/* Each kind is its number of gates. */
enum {
    PLAIN_RNN = 1,
    GRU = 3,
    LSTM = 4,
};

/* One direction. States are [batch, size], and the gates lie side by side. */
struct cell {
    size_t size;
    struct tensor *weights, *bias; /* those that apply to the hidden state */
    struct tensor *peepholes;
    struct tensor *hidden, *memory;
};

static bool is_quantised(const struct lowering *at)
{
    return at->operation->input_count > FIRST_SCALE;
}

static struct tensor *linear(struct lowering *at, struct tensor *x, struct tensor *weights,
                             struct tensor *bias)
{
    x = is_quantised(at) ? requantised(at, x) : x;
    return graph_matmul(at->graph, x, &(struct matmul){.linear = {{weights, bias}}});
}

static struct tensor *gate(struct lowering *at, const struct cell *cell, struct tensor *gates,
                           size_t index)
{
    return graph_narrow(at->graph, gates, 1, index * cell->size, cell->size);
}

static struct tensor *lstm_gate(struct lowering *at, const struct cell *cell, struct tensor *gates,
                                size_t index)
{
    struct tensor *x = gate(at, cell, gates, index);
    if (cell->peepholes)
        x = BINARY(ADD, x, BINARY(MULTIPLY, gate(at, cell, cell->peepholes, index), cell->memory));
    return UNARY(SIGMOID, x);
}

/* The gates are input, output, forget and candidate. */
static void step_lstm(struct lowering *at, struct cell *cell, struct tensor *fed)
{
    struct tensor *gates = BINARY(ADD, linear(at, cell->hidden, cell->weights, cell->bias), fed);
    struct tensor *kept = BINARY(MULTIPLY, lstm_gate(at, cell, gates, 2), cell->memory);
    struct tensor *candidate = UNARY(TANH, gate(at, cell, gates, 3));
    cell->memory = BINARY(ADD, kept, BINARY(MULTIPLY, lstm_gate(at, cell, gates, 0), candidate));
    struct tensor *output = lstm_gate(at, cell, gates, 1);
    cell->hidden = BINARY(MULTIPLY, output, UNARY(TANH, cell->memory));
}

/* The gates are update, reset and candidate. */
static void step_gru(struct lowering *at, struct cell *cell, struct tensor *fed)
{
    struct tensor *own = linear(at, cell->hidden, cell->weights, cell->bias);
    struct tensor *gates = UNARY(SIGMOID, BINARY(ADD, own, fed)), *reset = gate(at, cell, gates, 1);
    if (whole_attribute(at, "linear_before_reset", 0)) {
        own = BINARY(MULTIPLY, gate(at, cell, own, 2), reset);
    } else {
        own = linear(at, BINARY(MULTIPLY, cell->hidden, reset), cell->weights, cell->bias);
        own = gate(at, cell, own, 2);
    }
    struct tensor *candidate = UNARY(TANH, BINARY(ADD, own, gate(at, cell, fed, 2)));
    struct tensor *change = BINARY(SUBTRACT, cell->hidden, candidate);
    cell->hidden = BINARY(ADD, candidate, BINARY(MULTIPLY, gate(at, cell, gates, 0), change));
}

static struct tensor *entry(struct lowering *at, struct tensor *x, size_t index)
{
    return entry_along(at, x, 0, index);
}

/* As [gates, width]. Quantised ones are stored the other way round. */
static struct tensor *weights_of(struct lowering *at, size_t input, size_t direction)
{
    struct tensor *weights = entry(at, operand(at, input), direction);
    if (!is_quantised(at))
        return weights;
    size_t scale = FIRST_SCALE + 2 * (input - INPUT_WEIGHTS);
    weights = BINARY(SUBTRACT, graph_convert(at->graph, weights, TYPE_F32),
                     entry(at, real_operand(at, scale + 1), direction));
    weights = BINARY(MULTIPLY, weights, entry(at, operand(at, scale), direction));
    return lowering_expect(at, weights, SHAPE(ANY_SIZE, ANY_SIZE), "weights")
               ? axis_moved(at, weights, 0, 1)
               : NULL;
}

/* With layout 1, the batch comes first. */
static struct tensor *laid_out(struct lowering *at, struct tensor *x, const size_t *order)
{
    return x && whole_attribute(at, "layout", 0) ? graph_transpose(at->graph, x, order) : x;
}

static const size_t swapped[MAX_RANK] = {1, 0, 2, 3, 4, 5, 6, 7};

static struct tensor *first_state(struct lowering *at, size_t input, size_t direction, size_t batch,
                                  size_t size)
{
    struct tensor *given = entry(at, laid_out(at, operand(at, input), swapped), direction);
    return given ? RESHAPED(given, batch, size)
                 : graph_fill(at->graph, TYPE_F32, SHAPE(batch, size), 0);
}

/* Returns the hidden states as [steps, 1, batch, size], and leaves the last ones in `cell`. */
static struct tensor *run_direction(struct lowering *at, struct tensor *x, size_t direction,
                                    struct cell *cell)
{
    size_t kind = (size_t)at->operation->op->variant,
           size = shape_from_end(shape_of(at, STATE_WEIGHTS), is_quantised(at));
    size_t steps = x->shape.sizes[0], batch = x->shape.sizes[1];
    struct tensor *biases = entry(at, operand(at, BIASES), direction);
    struct tensor *peepholes = entry(at, operand(at, PEEPHOLES), direction);
    biases = biases ? RESHAPED(biases, 2, kind * size) : NULL;
    *cell = (struct cell){.size = size,
                          .peepholes = peepholes ? RESHAPED(peepholes, 1, 3 * size) : NULL};
    cell->weights = RESHAPED(weights_of(at, STATE_WEIGHTS, direction), kind * size, size);
    cell->bias = entry(at, biases, 1);
    cell->hidden = first_state(at, FIRST_HIDDEN, direction, batch, size);
    cell->memory = first_state(at, FIRST_CELL, direction, batch, size);
    struct tensor *weights = weights_of(at, INPUT_WEIGHTS, direction);
    struct tensor *all_fed =
        RESHAPED(linear(at, x, weights, entry(at, biases, 0)), steps, batch, kind * size);
    struct tensor **states = lowering_allocate(at, steps, sizeof(struct tensor *));
    bool backwards = direction == 1 || attribute_is(at, "direction", "reverse");
    for (size_t step = 0; states && step < steps; step++) {
        size_t time = backwards ? steps - 1 - step : step;
        struct tensor *fed = entry(at, all_fed, time);
        if (kind == LSTM)
            step_lstm(at, cell, fed);
        else if (kind == GRU)
            step_gru(at, cell, fed);
        else
            cell->hidden =
                UNARY(TANH, BINARY(ADD, linear(at, cell->hidden, cell->weights, cell->bias), fed));
        states[time] = RESHAPED(cell->hidden, 1, 1, batch, size);
    }
    cell->hidden = RESHAPED(cell->hidden, 1, batch, size);
    cell->memory = RESHAPED(cell->memory, 1, batch, size);
    return states ? graph_concat(at->graph, states, steps, 0) : NULL;
}

static void lower_recurrent(struct lowering *at)
{
    if (shape_of(at, SEQUENCE)->rank != 3)
        lowering_refuse(at, "its input does not have three axes");
    struct tensor *x = laid_out(at, operand(at, SEQUENCE), swapped);
    if (!x)
        return;
    struct wholes lengths = wholes_of(at, LENGTHS, NULL);
    for (size_t index = 0; index < lengths.count; index++) {
        if (lengths.items[index] != (int64_t)x->shape.sizes[0])
            lowering_lacks(at, "sequences that are shorter than their input");
    }
    if (x->shape.sizes[0] > MAX_STEPS)
        lowering_lacks(at, "sequences of more than 16384 steps");
    size_t directions = attribute_is(at, "direction", "bidirectional") ? 2 : 1;
    struct tensor *all[2], *hidden[2], *memory[2];
    for (size_t direction = 0; direction < directions; direction++) {
        struct cell cell;
        all[direction] = run_direction(at, x, direction, &cell);
        hidden[direction] = cell.hidden;
        memory[direction] = cell.memory;
    }
    give(at, 0, laid_out(at, graph_concat(at->graph, all, directions, 1), (size_t[]){2, 0, 1, 3}));
    give(at, 1, laid_out(at, graph_concat(at->graph, hidden, directions, 0), swapped));
    give(at, 2, laid_out(at, graph_concat(at->graph, memory, directions, 0), swapped));
}

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_STATE,
    DECAY,
    BETA,
};

/* From [batch, steps, heads * size] to [steps, batch, heads, 1, size]. */
static struct tensor *by_step(struct lowering *at, size_t input, size_t heads, size_t repeats)
{
    const struct shape *shape = shape_of(at, QUERY);
    struct tensor *x = operand(at, input);
    if (!x || !lowering_expect(at, x, SHAPE(shape->sizes[0], shape->sizes[1], ANY_SIZE), "inputs"))
        return NULL;
    size_t size = tensor_width(x) / heads;
    x = axis_moved(at, RESHAPED(x, shape->sizes[0], shape->sizes[1], heads, 1, size), 1, 0);
    x = graph_expand(at->graph, x, SHAPE(repeats, 1));
    return RESHAPED(x, shape->sizes[1], shape->sizes[0], heads * repeats, 1, size);
}

static struct tensor *product(struct lowering *at, struct tensor *x, struct tensor *y)
{
    return graph_product(at->graph, x, y, &(struct product_options){.alpha = 1});
}

/* The state of each head is [key size, value size]. */
static void lower_linear_attention(struct lowering *at)
{
    size_t query_heads = head_count(at, "q_num_heads"), key_heads = head_count(at, "kv_num_heads");
    size_t heads =
        whole_attribute(at, "v_num_heads", 0) ? head_count(at, "v_num_heads") : key_heads;
    size_t repeats = heads / key_heads, group = query_heads / key_heads;
    bool decays =
        !attribute_is(at, "update_rule", "linear") && !attribute_is(at, "update_rule", "delta");
    bool corrects =
        !attribute_is(at, "update_rule", "linear") && !attribute_is(at, "update_rule", "gated");
    if (decays != (input_of(at, DECAY) != NULL) || corrects != (input_of(at, BETA) != NULL) ||
        heads % key_heads || query_heads % key_heads || (repeats > 1 && group > 1))
        lowering_refuse(at, "its heads or inputs do not match its rule");
    struct tensor *queries = by_step(at, QUERY, query_heads, repeats),
                  *keys = by_step(at, KEY, key_heads, repeats);
    struct tensor *values = by_step(at, VALUE, heads, 1), *decay = by_step(at, DECAY, heads, 1);
    struct tensor *beta =
        corrects ? by_step(at, BETA, shape_width(shape_of(at, BETA)) == 1 ? 1 : heads, 1) : NULL;
    if (!queries || !keys || !values || lowering_failed(at))
        return;
    size_t steps = keys->shape.sizes[0], batch = keys->shape.sizes[1];
    size_t key_size = tensor_width(keys), size = tensor_width(values);
    struct shape shape = SHAPE(batch, heads, key_size, size);
    struct tensor *state = input_of(at, PAST_STATE) ? operand(at, PAST_STATE)
                                                    : graph_fill(at->graph, TYPE_F32, shape, 0);
    lowering_expect(at, state, shape, "past state");
    if (steps > MAX_STEPS)
        lowering_lacks(at, "sequences of more than 16384 steps");
    struct tensor **outputs = lowering_allocate(at, 2 * (steps + 1), sizeof(struct tensor *));
    if (!outputs)
        return;
    struct tensor **states = outputs + steps + 1;
    outputs[steps] = graph_fill(at->graph, TYPE_F32, SHAPE(batch, 0, heads * group * size), 0);
    states[steps] = graph_fill(at->graph, TYPE_F32, SHAPE(batch, 0, heads, key_size, size), 0);
    decay = decay ? axis_moved(at, UNARY(EXP, decay), 4, 3) : NULL;
    for (size_t step = 0; step < steps; step++) {
        struct tensor *key = entry(at, keys, step), *value = entry(at, values, step);
        if (decay)
            state = BINARY(MULTIPLY, state, entry(at, decay, step));
        if (beta)
            value = BINARY(SUBTRACT, value, product(at, key, state));
        value = beta ? BINARY(MULTIPLY, value, entry(at, beta, step)) : value;
        state =
            BINARY(ADD, state, BINARY(MULTIPLY, RESHAPED(key, batch, heads, key_size, 1), value));
        struct tensor *query = RESHAPED(entry(at, queries, step), batch, heads, group, key_size);
        outputs[step] = RESHAPED(product(at, query, state), batch, 1, heads * group * size);
        states[step] = RESHAPED(state, batch, 1, heads, key_size, size);
    }
    double scale = real_attribute(at, "scale", 0);
    struct tensor *output = graph_concat(at->graph, outputs, steps + 1, 1);
    give(at, 0, BINARY(MULTIPLY, output, SCALAR(scale != 0 ? scale : 1 / sqrt((double)key_size))));
    give(at, 1, state);
    if (output_of(at, 2))
        give(at, 2, graph_concat(at->graph, states, steps + 1, 1));
}

/* clang-format off */
#define RECURRENT(name, yields, attributes, kind, inputs) \
    {name, lower_recurrent, NULL, yields, "direction=forward|reverse|bidirectional hidden_size layout" attributes, \
     kind, 3, inputs, 1 << LENGTHS, .flags = REAL_ONLY | NEVER_FOLDS | NO_FLOAT64, .since = 7}

const struct onnx_op onnx_recurrent_ops[] = {
    RECURRENT("RNN", "00", "", PLAIN_RNN, 6),
    RECURRENT("GRU", "00", " linear_before_reset", GRU, 6),
    RECURRENT("LSTM", "000", " input_forget=0", LSTM, 8),
    RECURRENT(MICROSOFT "DynamicQuantizeLSTM", "000", " input_forget=0", LSTM, 12),
    {"LinearAttention", lower_linear_attention, NULL, "0pp", "chunk_size kv_num_heads q_num_heads scale update_rule=linear|gated|delta|gated_delta v_num_heads", 0, 3, 6, .flags = REAL_ONLY | NEVER_FOLDS | NO_FLOAT64},
    {0},
};
/* clang-format on */
