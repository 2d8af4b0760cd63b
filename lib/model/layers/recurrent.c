#include "model/layers/recurrent.h"

#include "graph/graph.h"
#include "tensor/transpose.h"

#include <math.h>

static size_t inner_width(const struct config *config)
{
    return (size_t)config->recurrence.heads * config->recurrence.value_size;
}

static size_t channels_of(const struct config *config, enum mixer mixer)
{
    return mixer == MIXER_CONVOLUTION ? config->width : recurrence_channels(&config->recurrence);
}

struct piece {
    enum part part;
    size_t rows;
};

/* From their own matrices, or if the file has `joined` from its rows, in this order. */
static void load_pieces(struct loader *loader, enum part joined, const struct piece *pieces,
                        size_t width)
{
    size_t total = 0, first = 0;
    for (const struct piece *piece = pieces; piece->rows; piece++)
        total += piece->rows;
    bool is_joined = loader_find(loader, joined, "weight");
    for (const struct piece *piece = pieces; piece->rows; first += piece++->rows) {
        if (is_joined)
            load_rows(loader, piece->part, joined, total, width, rows_from(first, piece->rows),
                      true);
        else
            load_matrix(loader, piece->part, piece->rows, width, true);
    }
}

#define PIECES(...) ((const struct piece[]){__VA_ARGS__, {0}})

static void load_filters(struct loader *loader, size_t channels, size_t taps)
{
    const float *stored = load_reshaped(loader, PART_FILTERS, SHAPE(channels, taps));
    float *filters = loader_allocate(loader, taps * channels, sizeof *filters);
    if (!stored || !filters)
        return;
    transpose_floats(stored, taps, channels, taps, filters, channels);
    struct parameter kept = {.weight =
                                 tensor_weight(TYPE_F32, SHAPE(taps, channels), filters, false)};
    if (loader_find(loader, PART_FILTERS, "bias"))
        kept.bias =
            tensor_weight(TYPE_F32, SHAPE(channels),
                          loader_values(loader, PART_FILTERS, "bias", SHAPE(channels)), false);
    loader_keep(loader, PART_FILTERS, kept);
}

/* Each group of Mamba-2's heads is normalised alone, but has weights of its own. */
static void load_group_norm(struct loader *loader, size_t width, size_t groups)
{
    const float *weights = load_reshaped(loader, PART_MIXER_NORM, SHAPE(width));
    float *ones = groups > 1 ? loader_allocate(loader, width / groups, sizeof *ones) : NULL;
    if (!ones)
        return;
    for (size_t i = 0; i < width / groups; i++)
        ones[i] = 1;
    loader_keep_floats(loader, PART_MIXER_NORM, SHAPE(width / groups), ones);
    loader_keep_floats(loader, PART_MIXER_SCALE, SHAPE(width), weights);
}

static void load_heads(struct loader *loader, const struct config *config, enum mixer mixer)
{
    size_t heads = config->recurrence.heads, inner = inner_width(config), width = config->width;
    const struct piece input = {PART_MIXER_INPUT, channels_of(config, mixer)};
    const struct piece gate = {PART_MIXER_GATE, inner}, steps = {PART_STEPS, heads};
    if (mixer == MIXER_DELTA_RULE) {
        load_pieces(loader, PART_JOINED_MIXER_INPUT, PIECES(input, gate), width);
        load_pieces(loader, PART_JOINED_STEPS, PIECES({PART_STRENGTHS, heads}, steps), width);
        load_reshaped(loader, PART_MIXER_NORM, SHAPE(config->recurrence.value_size));
    } else {
        load_pieces(loader, PART_JOINED_MIXER_INPUT, PIECES(gate, input, steps), width);
        load_reshaped(loader, PART_SKIPS, SHAPE(heads));
        load_group_norm(loader, inner, config->recurrence.groups);
    }
    load_reshaped(loader, PART_STEP_BIAS, SHAPE(heads));
    float *rates = load_reshaped(loader, PART_RATES, SHAPE(heads));
    /* A folder has log(-rate). */
    for (size_t i = 0; rates && loader->checkpoint->format != FORMAT_GGUF && i < heads; i++)
        rates[i] = -expf(rates[i]);
}

void load_recurrent(struct loader *loader, const struct config *config, enum mixer mixer)
{
    size_t width = config->width, inner = mixer == MIXER_CONVOLUTION ? width : inner_width(config);
    load_norm(loader, config, PART_ATTENTION_NORM);
    if (mixer == MIXER_CONVOLUTION)
        load_pieces(
            loader, PART_JOINED_MIXER_INPUT,
            PIECES({PART_MIXER_INPUT, width}, {PART_MIXER_GATE, width}, {PART_VALUE, width}),
            width);
    else
        load_heads(loader, config, mixer);
    load_filters(loader, channels_of(config, mixer), config->taps);
    load_rows(loader, PART_ATTENTION_OUTPUT, PART_MIXER_OUTPUT, width, inner, rows_from(0, width),
              true);
}

struct kv_cache recurrent_states(const struct config *config, enum mixer mixer, size_t slots)
{
    struct kv_cache states = {
        .kind = CACHE_SNAPSHOTS,
        .keys =
            tensor_state(TYPE_F32, SHAPE(slots, (config->taps - 1) * channels_of(config, mixer)))};
    if (mixer != MIXER_CONVOLUTION)
        states.values =
            tensor_state(TYPE_F32, SHAPE(slots, inner_width(config) * config->recurrence.key_size));
    return states;
}

size_t recurrent_row_values(const struct config *config)
{
    enum mixer mixer = config->architecture->recurrent_mixer;
    return config->taps ? 3 * channels_of(config, mixer) + 2 * inner_width(config) : 0;
}

static struct tensor *floats_of(const struct pass *pass, enum part part)
{
    return tensor_if_any(&pass_part(pass, part)->weight);
}

struct tensor *recur(const struct pass *pass, enum mixer mixer, struct tensor *x)
{
    struct graph *graph = pass->graph;
    struct kv_cache *states = &pass->blocks[graph->block].cache;
    bool has_heads = mixer != MIXER_CONVOLUTION;
    struct linear none = {0}, filters = pass_linear(pass, PART_FILTERS);
    struct tensor *inputs[MAX_RESULTS] = {0};
    MATMUL(pass, x, .norm = pass_norm(pass, PART_ATTENTION_NORM), .results = inputs,
           .linear = {pass_linear(pass, PART_MIXER_INPUT),
                      pass_linear(pass, has_heads ? PART_STEPS : PART_VALUE),
                      mixer == MIXER_DELTA_RULE ? pass_linear(pass, PART_STRENGTHS) : none});
    x = graph_causal_conv(
        graph, has_heads ? inputs[0] : graph_multiply(graph, inputs[0], inputs[1]), filters.weight,
        filters.bias, has_heads ? ACTIVATION_SILU : ACTIVATION_NONE,
        (struct recurrent_state){&states->keys, pass->snapshots});
    if (!has_heads)
        return x;
    return graph_recurrence(graph, x,
                            &(struct recurrence){.sizes = pass->config->recurrence,
                                                 .steps = inputs[1],
                                                 .strengths = inputs[2],
                                                 .bias = floats_of(pass, PART_STEP_BIAS),
                                                 .rates = floats_of(pass, PART_RATES),
                                                 .skips = floats_of(pass, PART_SKIPS),
                                                 .state = {&states->values, pass->snapshots}});
}

/* The delta rule normalises before its gate, and Mamba-2 after. Attention may have a gate too. */
struct tensor *gate_mixed(const struct pass *pass, enum mixer mixer, struct tensor *x,
                          struct tensor *mixed)
{
    struct graph *graph = pass->graph;
    if (!floats_of(pass, PART_MIXER_GATE))
        return mixed;
    struct tensor *gate = MATMUL(pass, x, .norm = pass_norm(pass, PART_ATTENTION_NORM),
                                 .linear = {pass_linear(pass, PART_MIXER_GATE)},
                                 .activation = mixer == MIXER_CAUSAL        ? ACTIVATION_SIGMOID
                                               : mixer == MIXER_CONVOLUTION ? ACTIVATION_NONE
                                                                            : ACTIVATION_SILU);
    struct norm norm = {.epsilon = pass->config->epsilon,
                        .weight = floats_of(pass, PART_MIXER_NORM)};
    if (mixer != MIXER_STATE_SPACE)
        return graph_multiply(graph, graph_norm(graph, mixed, &norm, NULL), gate);
    mixed = graph_norm(graph, graph_multiply(graph, mixed, gate), &norm, NULL);
    struct tensor *scale = floats_of(pass, PART_MIXER_SCALE);
    return scale ? graph_multiply(graph, mixed, scale) : mixed;
}
