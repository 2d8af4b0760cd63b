/* BART as a classifier. Its decoder reads the text again, one place later, and all of it at once:
 * a mask takes the place of a KV cache. */
#include "graph/graph.h"
#include "model/encoder/bert.h"
#include "model/translate/network.h"

#include <math.h>

/* Beyond any score, and exact in a float when multiplied by a position. */
#define MASK_STEP 0x1p20F
#define FIRST_POSITION 2

static const struct naming naming = {
    .base = &bart_naming,
    .layers = "layers.",
    .needs_biases = true,
    .parts =
        {
            [PART_EMBEDDING] = {"shared", "encoder.embed_tokens"},
            [PART_POOLER] = {"classification_head.dense"},
            [PART_HEAD] = {"classification_head.out_proj"},
        },
};

static const struct architecture decoder_architecture = {
    .norm = NORM_LAYER,
    .norm_place = POST_NORM,
    .mixer = MIXER_BIDIRECTIONAL,
    .pooler_activation = ACTIVATION_TANH,
    .cross_attention = true,
    .plain_feed = true,
};

static void read_half(struct native *native, struct config *config)
{
    struct settings *json = &native->settings;
    bool decodes = config->architecture->cross_attention;
    config->width = settings_count(json, "d_model", 0);
    config->layers = settings_count(json, decodes ? "decoder_layers" : "encoder_layers", 0);
    config->heads = config->key_heads =
        settings_count(json, decodes ? "decoder_attention_heads" : "encoder_attention_heads", 0);
    config->feed_width = settings_count(json, decodes ? "decoder_ffn_dim" : "encoder_ffn_dim", 0);
    config->head_size = size_max(config->width / config->heads, 1);
    config->attention_scale = 1 / sqrtf((float)config->head_size);
    config->embedding_scale =
        settings_flag(json, "scale_embedding", false) ? sqrtf((float)config->width) : 0;
    config->epsilon = 1e-5F;
    config->activation = native_activation(native, "activation_function", "gelu");
    if (config->width % config->heads)
        SETTINGS_FAIL(json, CLINFER_ERROR_INPUT, "d_model is not a multiple of the heads");
}

static void load_half(struct native *native, const struct config *config, const char *name)
{
    native->loader.half = name;
    bert_load_positions(native, FIRST_POSITION);
    load_norm(&native->loader, config, PART_EMBEDDING_NORM);
    load_layers(&native->loader, config);
    native->loader.half = NULL;
}

/* The decoder's first token, and the ramp that its mask is made of. */
static void load_decoder_start(struct native *native)
{
    struct loader *loader = &native->loader;
    const struct stored_tensor *words = native->words;
    size_t width = native->config.width, longest = native->description->info.max_tokens;
    size_t token = settings_size(&native->settings, "decoder_start_token_id", 2);
    if (words && token >= words->shape.sizes[0])
        SETTINGS_FAIL(&native->settings, CLINFER_ERROR_INPUT, "decoder_start_token_id is no token");
    float *row = loader_allocate(loader, width, sizeof *row);
    float *ramp = loader_allocate(loader, longest, sizeof *ramp);
    if (!words || !row || !ramp)
        return;
    type_decode(words->type, words->data + token * type_bytes(words->type, width), width, row);
    for (size_t i = 0; i < longest; i++)
        ramp[i] = (float)i * MASK_STEP;
    loader_keep_floats(loader, PART_CLASS_TOKEN, SHAPE(1, 1, width), row);
    loader_keep_floats(loader, PART_RELATIVE_BIAS, SHAPE(longest), ramp);
}

static void load_bart(struct native *native)
{
    struct loader *loader = &native->loader;
    if (native->description->task != CLINFER_ENCODER_CLASSIFY)
        SETTINGS_FAIL(&native->settings, CLINFER_ERROR_UNSUPPORTED,
                      "as an encoder, BART can only classify");
    struct config *decoder = loader_allocate(loader, 1, sizeof *decoder);
    if (!decoder)
        return;
    decoder->architecture = &decoder_architecture;
    native->decoder = decoder;
    read_half(native, &native->config);
    read_half(native, decoder);
    if (loader_failed(loader))
        return;
    bert_load_words(native);
    load_half(native, &native->config, "encoder.");
    loader_begin_block(loader, BLOCK_EMBEDDING);
    load_decoder_start(native);
    load_half(native, decoder, "decoder.");
    loader_begin_block(loader, BLOCK_HEAD);
    load_matrix(loader, PART_POOLER, decoder->width, decoder->width, true);
    native_load_classifier(native, decoder->width);
    native->description->pooling = POOLING_LAST;
    size_t widest = size_max(decoder->feed_width, native->config.feed_width);
    native->scratch =
        (2 * widest + 10 * decoder->width + native->description->info.max_tokens) * sizeof(float);
}

/* [1, 1, span, span]: 0 where the key is not later than the query. */
static struct tensor *causal_mask(const struct pass *pass)
{
    struct graph *graph = pass->graph;
    struct tensor *ramp =
        graph_narrow(graph, pass_weight(pass, PART_RELATIVE_BIAS), 0, 0, pass->span);
    struct tensor *lead = graph_binary(
        graph, FUNCTION_SUBTRACT, graph_reshape(graph, ramp, SHAPE(1, 1, pass->span, 1)), ramp);
    return graph_binary(graph, FUNCTION_MIN, lead, graph_scalar(graph, 0));
}

static struct tensor *scale_words(const struct pass *pass, struct tensor *words)
{
    float scale = pass->config->embedding_scale;
    return scale > 0 ? graph_multiply(pass->graph, words, graph_scalar(pass->graph, scale)) : words;
}

static struct tensor *build_bart(struct native *native, struct pass *pass)
{
    struct graph *graph = pass->graph;
    struct tensor *words = bert_build_words(native, pass);
    pass->encoded = bert_build_layers(pass, scale_words(pass, words), false);
    pass->config = native->decoder;
    graph->block = 1 + native->config.layers;
    struct tensor *shifted[] = {graph_expand(graph, pass_weight(pass, PART_CLASS_TOKEN),
                                             SHAPE(native->batch->count, 1, native->config.width)),
                                graph_narrow(graph, words, 1, 0, pass->span - 1)};
    struct tensor *x = scale_words(pass, graph_concat(graph, shifted, COUNT_OF(shifted), 1));
    x = bert_build_input(pass, x);
    pass->position_bias = causal_mask(pass);
    for (size_t layer = 0; x && layer < pass->config->layers; layer++)
        x = layer_finish(pass, layer_mix(pass, layer, x));
    return bert_build_head(native, pass, x);
}

const struct family bart_family = {"bart", BERT_LIKE(naming, POST_NORM, ACTIVATION_NONE), false,
                                   load_bart, build_bart};
