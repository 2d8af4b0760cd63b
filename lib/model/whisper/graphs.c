#include "model/whisper/graphs.h"

#include "graph/arrays.h"
#include "graph/dense.h"

#include <math.h>

#define EPSILON 1e-5F

/* One graph being built. */
struct pass {
    struct graph *graph;
    struct whisper_network *network;
    const struct whisper_config *config;
    uint32_t head_size;
    /* In the decoder. */
    struct tensor *batch, *ancestry;
    bool one_sequence;
};

static struct norm layer_norm(struct parameter *parameter)
{
    return (struct norm){NORM_LAYER, EPSILON, &parameter->weight, &parameter->bias};
}

static struct tensor *project(const struct pass *pass, struct tensor *x, struct parameter *norm,
                              struct parameter *linear, struct tensor *residual)
{
    return graph_matmul(pass->graph, x,
                        &(struct matmul){.norm = norm ? layer_norm(norm) : (struct norm){0},
                                         .linear = {linear_of(linear)},
                                         .residual = residual});
}

static struct parameter *enter_layer(const struct pass *pass, size_t layer)
{
    pass->graph->block = whisper_block_of_layer(pass->config, layer);
    return pass->network->parameters + whisper_layer_start(layer);
}

static float score_scale(const struct pass *pass)
{
    return 1 / sqrtf((float)pass->head_size);
}

static struct tensor *attend_to_audio(const struct pass *pass, struct tensor *queries,
                                      struct tensor *keys, struct tensor *values)
{
    return graph_full_attention(
        pass->graph, queries,
        &(struct full_attention){.keys = keys,
                                 .values = values,
                                 .head_size = pass->head_size,
                                 .span = (uint32_t)pass->config->audio_context,
                                 .scale = score_scale(pass)});
}

static struct tensor *feed_forward(const struct pass *pass, struct parameter *parts,
                                   struct tensor *x)
{
    struct tensor *inner =
        graph_matmul(pass->graph, x,
                     &(struct matmul){.norm = layer_norm(&parts[WHISPER_FEED_NORM]),
                                      .linear = {linear_of(&parts[WHISPER_FEED_UP])},
                                      .activation = ACTIVATION_GELU});
    return project(pass, inner, NULL, &parts[WHISPER_FEED_DOWN], x);
}

static struct tensor *convolve(const struct pass *pass, struct tensor *x,
                               struct parameter *parameter, uint32_t stride)
{
    return graph_conv(pass->graph, x,
                      &(struct convolution){
                          .weight = &parameter->weight,
                          .axes = {{.stride = stride, .before = 1, .after = 1}},
                          .epilogue = {.bias = &parameter->bias, .activation = ACTIVATION_GELU}});
}

/* -> [audio_context, width] */
static struct tensor *embed_audio(const struct pass *pass)
{
    const struct whisper_config *config = pass->config;
    struct graph *graph = pass->graph;
    struct parameter *globals = pass->network->parameters;
    struct tensor *x = graph_input(
        graph, TYPE_F32, SHAPE(1, config->mel_bins, 2 * config->audio_context), pass->network->mel);
    x = convolve(pass, x, &globals[WHISPER_FIRST_CONVOLUTION], 1);
    x = convolve(pass, x, &globals[WHISPER_SECOND_CONVOLUTION], 2);
    x = graph_reshape(graph, x, SHAPE(config->width, config->audio_context));
    x = graph_transpose(graph, x, (size_t[]){1, 0});
    return graph_add(graph, x, &globals[WHISPER_AUDIO_POSITIONS].weight);
}

static struct tensor *encoder_layer(const struct pass *pass, struct parameter *parts,
                                    struct tensor *x)
{
    struct norm norm = layer_norm(&parts[WHISPER_SELF_NORM]);
    struct tensor *normed = graph_norm(pass->graph, x, &norm, NULL);
    struct tensor *queries = project(pass, normed, NULL, &parts[WHISPER_SELF_QUERY], NULL);
    struct tensor *keys = project(pass, normed, NULL, &parts[WHISPER_SELF_KEY], NULL);
    struct tensor *values = project(pass, normed, NULL, &parts[WHISPER_SELF_VALUE], NULL);
    x = project(pass, attend_to_audio(pass, queries, keys, values), NULL,
                &parts[WHISPER_SELF_OUTPUT], x);
    return feed_forward(pass, parts, x);
}

static void store(struct graph *graph, struct tensor *x, struct tensor *rows, struct tensor *cache)
{
    graph_append(graph, &(struct node){
                            .op = OP_STORE, .in = {[IN_X] = x, [IN_BATCH] = rows}, .out = {cache}});
}

void whisper_build_encoder(struct whisper_network *network, struct graph *graph)
{
    const struct whisper_config *config = network->config;
    const struct pass pass = {.graph = graph,
                              .network = network,
                              .config = config,
                              .head_size = (uint32_t)(config->width / config->encoder_heads)};
    struct tensor *x = embed_audio(&pass);
    for (size_t layer = 0; layer < config->encoder_layers; layer++)
        x = encoder_layer(&pass, enter_layer(&pass, layer), x);
    struct norm norm = layer_norm(&network->parameters[WHISPER_ENCODER_NORM]);
    x = graph_norm(graph, x, &norm, NULL);
    graph_output(graph, x, network->encoded);

    struct tensor *rows = graph_input(graph, TYPE_I32, SHAPE(config->audio_context, BATCH_COLUMNS),
                                      network->audio_rows);
    for (size_t layer = 0; layer < config->decoder_layers; layer++) {
        struct parameter *parts = enter_layer(&pass, config->encoder_layers + layer);
        struct layer_cache *cache = &network->caches[layer].audio;
        store(graph, project(&pass, x, NULL, &parts[WHISPER_CROSS_KEY], NULL), rows, &cache->keys);
        store(graph, project(&pass, x, NULL, &parts[WHISPER_CROSS_VALUE], NULL), rows,
              &cache->values);
    }
}

static struct pass start_decoder(struct whisper_network *network, size_t rows, bool one_sequence,
                                 struct graph *graph)
{
    const struct whisper_config *config = network->config;
    struct pass pass = {.graph = graph,
                        .network = network,
                        .config = config,
                        .head_size = (uint32_t)(config->width / config->decoder_heads),
                        .batch =
                            graph_input(graph, TYPE_I32, SHAPE(rows, BATCH_COLUMNS), network->rows),
                        .one_sequence = one_sequence};
    if (!one_sequence)
        pass.ancestry = graph_input(graph, TYPE_I32, SHAPE(network->beams, config->text_context),
                                    network->ancestry);
    return pass;
}

/* -> [rows, width] */
static struct tensor *embed_text(const struct pass *pass, size_t rows)
{
    struct graph *graph = pass->graph;
    struct parameter *globals = pass->network->parameters;
    graph->block = whisper_block_of_embedding(pass->config);
    struct tensor *x =
        graph_gather(graph, &globals[WHISPER_EMBEDDING].weight, pass->batch, BATCH_TOKEN, rows, 1);
    return graph_add(graph, x,
                     graph_gather(graph, &globals[WHISPER_TEXT_POSITIONS].weight, pass->batch,
                                  BATCH_POSITION, rows, 1));
}

static struct tensor *attend_to_text(const struct pass *pass, struct parameter *parts,
                                     struct layer_cache *cache, struct tensor *x)
{
    const struct self_attention attention = {
        .norm = layer_norm(&parts[WHISPER_SELF_NORM]),
        .query = linear_of(&parts[WHISPER_SELF_QUERY]),
        .key = linear_of(&parts[WHISPER_SELF_KEY]),
        .value = linear_of(&parts[WHISPER_SELF_VALUE]),
        .key_cache = &cache->keys,
        .value_cache = &cache->values,
        .batch = pass->batch,
        .ancestry = pass->ancestry,
        .head_size = pass->head_size,
        .span = (uint32_t)pass->config->text_context,
        .one_sequence = pass->one_sequence,
        .scale = score_scale(pass),
    };
    return project(pass, graph_self_attention(pass->graph, x, &attention), NULL,
                   &parts[WHISPER_SELF_OUTPUT], x);
}

/* What follows the self-attention. */
static struct tensor *finish_decoder_layer(const struct pass *pass, struct parameter *parts,
                                           struct layer_cache *audio, struct tensor *x)
{
    struct tensor *queries =
        project(pass, x, &parts[WHISPER_CROSS_NORM], &parts[WHISPER_CROSS_QUERY], NULL);
    struct tensor *heard = attend_to_audio(pass, queries, &audio->keys, &audio->values);
    return feed_forward(pass, parts, project(pass, heard, NULL, &parts[WHISPER_CROSS_OUTPUT], x));
}

void whisper_build_decoder(struct whisper_network *network, const struct batch_shape *shape,
                           struct graph *graph)
{
    const struct whisper_config *config = network->config;
    const struct pass pass = start_decoder(network, shape->rows, shape->one_sequence, graph);
    struct tensor *x = embed_text(&pass, shape->rows);
    for (size_t layer = 0; layer < config->decoder_layers; layer++) {
        struct parameter *parts = enter_layer(&pass, config->encoder_layers + layer);
        x = attend_to_text(&pass, parts, &network->caches[layer].own, x);
        /* Once the last layer's keys and values are stored, only rows with logits matter. */
        if (layer + 1 == config->decoder_layers && shape->logit_rows < shape->rows)
            x = graph_gather(graph, x, pass.batch, BATCH_OUTPUT, shape->logit_rows, 1);
        x = finish_decoder_layer(&pass, parts, &network->caches[layer].audio, x);
    }
    struct parameter *globals = network->parameters;
    struct parameter *head =
        &globals[tensor_exists(&globals[WHISPER_HEAD].weight) ? WHISPER_HEAD : WHISPER_EMBEDDING];
    graph->block = whisper_block_of_head(config);
    graph_output(graph, project(&pass, x, &globals[WHISPER_DECODER_NORM], head, NULL),
                 network->logits);
}

void whisper_build_aligner(struct whisper_network *network, size_t count, float *scores,
                           struct graph *graph)
{
    const struct whisper_config *config = network->config;
    const struct whisper *model = network->model;
    const struct pass pass = start_decoder(network, count, true, graph);
    struct tensor *encoded =
        graph_input(graph, TYPE_F32, SHAPE(config->audio_context, config->width), network->encoded);
    struct tensor *x = embed_text(&pass, count);
    for (size_t layer = 0, left = model->alignment_head_count; left > 0; layer++) {
        struct parameter *parts = enter_layer(&pass, config->encoder_layers + layer);
        x = attend_to_text(&pass, parts, &network->caches[layer].own, x);
        for (size_t head = 0; head < model->alignment_head_count; head++) {
            if (model->alignment_heads[head].layer != layer)
                continue;
            struct whisper_aligner *aligner = &network->aligners[head];
            struct tensor *queries =
                project(&pass, x, &parts[WHISPER_CROSS_NORM], &aligner->query, NULL);
            struct tensor *keys = project(&pass, encoded, NULL, &aligner->key, NULL);
            graph_output(graph, graph_matmul(graph, queries, &(struct matmul){.linear = {{keys}}}),
                         scores + head * count * config->audio_context);
            left--;
        }
        if (left > 0)
            x = finish_decoder_layer(&pass, parts, &network->caches[layer].audio, x);
    }
}
