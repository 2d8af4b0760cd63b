#include "model/translate/network.h"

#include "graph/graph.h"
#include "model/layers/relative.h"

#include <math.h>
#include <stdio.h>

#define MAX_WIDTH 16384
#define MAX_FEED_WIDTH 131072
#define MAX_HALF_LAYERS 256
#define RULED_OUT (-1e9F)
#define LONGEST_WAVE 10000.0

void seq2seq_init(struct seq2seq *network)
{
    network->encoder.architecture.mixer = MIXER_BIDIRECTIONAL;
    network->decoder.architecture.cross_attention = true;
    network->encoder.config.architecture = &network->encoder.architecture;
    network->decoder.config.architecture = &network->decoder.architecture;
}

static const struct stored_tensor *find_weight(const struct checkpoint *checkpoint,
                                               const char *stem)
{
    char name[128];
    snprintf(name, sizeof name, "%s.weight", stem);
    return checkpoint_find(checkpoint, name);
}

const char *seq2seq_find(const struct checkpoint *checkpoint, const char *const *names)
{
    while (*names && !find_weight(checkpoint, *names))
        names++;
    return *names;
}

static bool has_sound_sizes(const struct seq2seq_half *half)
{
    const struct config *config = &half->config;
    return config->layers && config->layers <= MAX_HALF_LAYERS && config->width >= 4 &&
           config->width % 2 == 0 && config->width <= MAX_WIDTH && config->feed_width &&
           config->feed_width <= MAX_FEED_WIDTH && config->heads && config->head_size &&
           config->head_size <= MAX_HEAD_SIZE && config->heads <= MAX_WIDTH / config->head_size &&
           config->context >= 8 && half->vocabulary >= 2;
}

/* For the few tensors that belong to neither half. */
static void load_named(struct loader *loader, enum part part, const char *name, size_t rows,
                       size_t width)
{
    const struct naming *usual = loader->naming;
    const char *half = loader->half;
    struct naming naming = {0};
    naming.parts[part][0] = name;
    loader->naming = &naming;
    loader->half = NULL;
    load_matrix(loader, part, rows, width, false);
    loader->naming = usual;
    loader->half = half;
}

static float *make_waves(struct loader *loader, const struct seq2seq *network, size_t rows,
                         size_t width)
{
    float *table = loader_allocate(loader, rows, width * sizeof *table);
    size_t pairs = width / 2, steps = pairs - (network->positions == POSITIONS_FAIRSEQ);
    for (size_t pair = 0; table && pair < pairs; pair++) {
        double frequency = pow(LONGEST_WAVE, -(double)pair / (double)steps);
        for (size_t row = 0; row < rows; row++) {
            table[row * width + pair] = (float)sin((double)row * frequency);
            table[row * width + pairs + pair] = (float)cos((double)row * frequency);
        }
    }
    return table;
}

static void load_positions(struct loader *loader, const struct seq2seq *network,
                           struct config *config)
{
    size_t first = network->first_position, rows = config->context + first, width = config->width;
    config->context = size_min(config->context, SEQ2SEQ_MAX_POSITIONS);
    if (network->positions == POSITIONS_RELATIVE) {
        load_relative_bias(loader, config);
        return;
    }
    const float *table = network->positions == POSITIONS_STORED
                             ? loader_values(loader, PART_POSITIONS, "weight", SHAPE(rows, width))
                             : make_waves(loader, network, config->context + first, width);
    if (table)
        loader_keep_floats(loader, PART_POSITIONS, SHAPE(config->context, width),
                           table + first * width);
}

static void load_half(struct loader *loader, const struct seq2seq *network,
                      struct seq2seq_half *half, const char *name)
{
    struct config *config = &half->config;
    half->architecture.learned_positions = network->positions != POSITIONS_RELATIVE;
    config->key_heads = config->heads;
    loader->half = name;
    loader_begin_block(loader, BLOCK_EMBEDDING);
    if (half->embedding)
        load_named(loader, PART_EMBEDDING, half->embedding, half->vocabulary, config->width);
    load_positions(loader, network, config);
    if (half->embedding_norm)
        load_norm(loader, config, PART_EMBEDDING_NORM);
    load_layers(loader, config);
    if (half->architecture.cross_attention)
        loader_begin_block(loader, BLOCK_HEAD);
    if (half->output_norm)
        load_norm(loader, config, PART_OUTPUT_NORM);
}

/* Many files hold a tied matrix twice. */
static bool has_own_head(const struct seq2seq *network, const struct checkpoint *checkpoint)
{
    if (!network->head)
        return false;
    const struct stored_tensor *head = find_weight(checkpoint, network->head),
                               *embedding = find_weight(checkpoint, network->decoder.embedding);
    return !head || head->type != embedding->type ||
           !shape_equal(&head->shape, &embedding->shape) ||
           memcmp(head->data, embedding->data, type_bytes(head->type, shape_count(&head->shape))) !=
               0;
}

static void load_head(struct loader *loader, struct seq2seq *network)
{
    size_t count = network->decoder.vocabulary;
    if (loader_failed(loader))
        return;
    struct parameter *head = &network->weights.blocks[network->decoder_block].parts[PART_EMBEDDING];
    if (has_own_head(network, loader->checkpoint)) {
        load_named(loader, PART_HEAD, network->head, count, network->decoder.config.width);
        head = loader_part(loader, PART_HEAD);
    }
    const struct stored_tensor *bias =
        network->head_bias ? checkpoint_find(loader->checkpoint, network->head_bias) : NULL;
    float *values = bias ? loader_allocate(loader, count, sizeof *values) : NULL;
    if (!values ||
        !loader_check(loader, bias, bias->shape.rank == 2 ? SHAPE(1, count) : SHAPE(count)))
        return;
    type_decode(bias->type, bias->data, count, values);
    head->bias = tensor_weight(TYPE_F32, SHAPE(count), values, false);
}

clinfer_status seq2seq_load(struct seq2seq *network, struct checkpoint *checkpoint,
                            enum type narrowest, clinfer_error *error)
{
    const struct seq2seq_half *encoder = &network->encoder, *decoder = &network->decoder;
    if (!has_sound_sizes(encoder) || !has_sound_sizes(decoder) ||
        encoder->config.width != decoder->config.width)
        return FAIL(error, CLINFER_ERROR_INPUT, checkpoint->path,
                    "its sizes are not those of a model, or exceed %d layers of width %d",
                    MAX_HALF_LAYERS, MAX_WIDTH);
    const struct stored_tensor *embedding =
        decoder->embedding ? find_weight(checkpoint, decoder->embedding) : NULL;
    if (!embedding)
        return FAIL(error, CLINFER_ERROR_INPUT, checkpoint->path, "it has no token embeddings");
    /* bfloat16 is as small, and has a range that float16 lacks. */
    struct loader loader = {
        checkpoint, &checkpoint->arena, &network->weights, network->naming,
        .quantize = narrowest == TYPE_F16 && embedding->type == TYPE_BF16 ? TYPE_NONE : narrowest};
    load_half(&loader, network, &network->encoder, "encoder.");
    network->decoder_block = network->weights.count;
    load_half(&loader, network, &network->decoder, "decoder.");
    load_head(&loader, network);
    return loader_finish(&loader, error);
}

/* That position always has this token, so its own row can cancel it. */
void seq2seq_start_from_zero(struct seq2seq *network, int32_t token)
{
    const struct parameter *parts = network->weights.blocks[network->decoder_block].parts;
    const struct tensor *embedding = &parts[PART_EMBEDDING].weight;
    float *first = (float *)parts[PART_POSITIONS].weight.data, row[MAX_WIDTH];
    size_t width = tensor_width(embedding);
    type_decode(embedding->type,
                (const char *)embedding->data + (size_t)token * type_bytes(embedding->type, width),
                width, row);
    for (size_t i = 0; i < width; i++)
        first[i] -= row[i] * scale_or_one(network->decoder.config.embedding_scale);
}

void seq2seq_rule_out(struct seq2seq *network, int32_t token)
{
    const struct weights *weights = &network->weights;
    const struct parameter *head = &weights->blocks[weights->count - 1].parts[PART_HEAD];
    if (!tensor_exists(&head->weight))
        head = &weights->blocks[network->decoder_block].parts[PART_EMBEDDING];
    if (tensor_exists(&head->bias) && (size_t)token < network->decoder.vocabulary)
        ((float *)head->bias.data)[token] = RULED_OUT;
}

struct tensor *seq2seq_encode(struct seq2seq *network, struct graph *graph,
                              const struct batch_row *rows, const int32_t *lengths, size_t count,
                              size_t span)
{
    const struct config *config = &network->encoder.config;
    struct pass pass = {.graph = graph,
                        .config = config,
                        .blocks = network->weights.blocks,
                        .span = span,
                        .output_rows = count * span,
                        .lengths = graph_input(graph, TYPE_I32, SHAPE(count), lengths)};
    struct tensor *batch = graph_input(graph, TYPE_I32, SHAPE(count * span, BATCH_COLUMNS), rows);
    graph->block = network->encoder.embedding ? 0 : network->decoder_block;
    struct tensor *x = graph_gather(graph, pass_weight(&pass, PART_EMBEDDING), batch, BATCH_TOKEN,
                                    count * span, scale_or_one(config->embedding_scale));
    graph->block = 0;
    if (config->architecture->learned_positions)
        x = graph_add(graph, x,
                      graph_gather(graph, pass_weight(&pass, PART_POSITIONS), batch, BATCH_POSITION,
                                   count * span, 1));
    x = stack_layers(&pass, stack_norm(&pass, x, PART_EMBEDDING_NORM));
    return stack_norm(&pass, x, PART_OUTPUT_NORM);
}
