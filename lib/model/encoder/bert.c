/* BERT, DistilBERT and ViT: their names, and what comes before and after the layers. */
#include "graph/graph.h"
#include "model/encoder/family.h"

#include <math.h>

static const struct naming bert_naming = {
    .root = "bert.",
    .layers = "encoder.layer.",
    .needs_biases = true,
    .parts =
        {
            [PART_QUERY] = {"attention.self.query"},
            [PART_KEY] = {"attention.self.key"},
            [PART_VALUE] = {"attention.self.value"},
            [PART_ATTENTION_OUTPUT] = {"attention.output.dense"},
            [PART_AFTER_ATTENTION_NORM] = {"attention.output.LayerNorm"},
            [PART_UP] = {"intermediate.dense"},
            [PART_DOWN] = {"output.dense"},
            [PART_AFTER_FEED_NORM] = {"output.LayerNorm"},
            [PART_EMBEDDING] = {"embeddings.word_embeddings"},
            [PART_TOKEN_TYPES] = {"embeddings.token_type_embeddings"},
            [PART_POSITIONS] = {"embeddings.position_embeddings"},
            [PART_EMBEDDING_NORM] = {"embeddings.LayerNorm"},
            [PART_POOLER] = {"pooler.dense"},
            [PART_HEAD] = {"classifier"},
        },
};

static const struct naming distilbert_naming = {
    .base = &bert_naming,
    .root = "distilbert.",
    .layers = "transformer.layer.",
    .needs_biases = true,
    .parts =
        {
            [PART_QUERY] = {"attention.q_lin"},
            [PART_KEY] = {"attention.k_lin"},
            [PART_VALUE] = {"attention.v_lin"},
            [PART_ATTENTION_OUTPUT] = {"attention.out_lin"},
            [PART_AFTER_ATTENTION_NORM] = {"sa_layer_norm"},
            [PART_UP] = {"ffn.lin1"},
            [PART_DOWN] = {"ffn.lin2"},
            [PART_AFTER_FEED_NORM] = {"output_layer_norm"},
            [PART_POOLER] = {"pre_classifier"},
        },
};

static const struct naming vit_naming = {
    .base = &bert_naming,
    .root = "vit.",
    .layers = "encoder.layer.",
    .needs_biases = true,
    .parts =
        {
            [PART_ATTENTION_NORM] = {"layernorm_before"},
            [PART_QUERY] = {"attention.attention.query"},
            [PART_KEY] = {"attention.attention.key"},
            [PART_VALUE] = {"attention.attention.value"},
            [PART_FEED_NORM] = {"layernorm_after"},
            [PART_STEM] = {"embeddings.patch_embeddings.projection"},
            [PART_CLASS_TOKEN] = {"embeddings"},
            [PART_POSITIONS] = {"embeddings"},
            [PART_OUTPUT_NORM] = {"layernorm"},
        },
};

/* False after an error. */
static bool read_config(struct native *native)
{
    struct settings *json = &native->settings;
    struct config *config = &native->config;
    bool distilled = native->family == &distilbert_family;
    const char *width = distilled ? "dim" : "hidden_size";
    const char *heads = distilled ? "n_heads" : "num_attention_heads";
    config->width = settings_count(json, width, 768);
    config->feed_width = settings_count(json, distilled ? "hidden_dim" : "intermediate_size", 3072);
    config->heads = config->key_heads = settings_count(json, heads, 12);
    config->layers = distilled ? settings_count(json, "n_layers", 6)
                               : settings_count(json, "num_hidden_layers", 12);
    config->head_size = size_max(config->width / config->heads, 1);
    config->attention_scale = 1 / sqrtf((float)config->head_size);
    config->epsilon = (float)settings_number(json, "layer_norm_eps", 1e-12);
    config->activation = native_activation(native, distilled ? "activation" : "hidden_act", "gelu");
    for (size_t i = 0; i < COUNT_OF(config->unbiased); i++)
        config->unbiased[i] = !settings_flag(json, "qkv_bias", true);
    settings_expect(json, "is_decoder", false);
    if (strcmp(settings_text(json, "position_embedding_type", "absolute"), "absolute") != 0)
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED, "only absolute positions are supported");
    if (config->width % config->heads)
        SETTINGS_FAIL(json, CLINFER_ERROR_INPUT, "%s is not a multiple of %s", width, heads);
    return !loader_failed(&native->loader);
}

static void load_rest(struct native *native, size_t tokens_in_unit)
{
    struct loader *loader = &native->loader;
    const struct config *config = &native->config;
    load_layers(loader, config);
    loader_begin_block(loader, BLOCK_HEAD);
    if (config->architecture->norm_place == PRE_NORM)
        load_norm(loader, config, PART_OUTPUT_NORM);
    if (native->description->info.labels && config->architecture->pooler_activation)
        load_matrix(loader, PART_POOLER, config->width, config->width, true);
    native_load_classifier(native, config->width);
    if (native->description->pooling == POOLING_FIRST)
        native->result_tokens = 1;
    native->scratch = tokens_in_unit * (2 * config->feed_width + 8 * config->width) * sizeof(float);
}

/* A table of the model's width, with at least `least` rows. */
static struct shape table_shape(struct native *native, enum part part, size_t least)
{
    const struct stored_tensor *table = loader_find(&native->loader, part, "weight");
    return SHAPE(size_max(table ? table->shape.sizes[0] : 0, least), native->config.width);
}

static void load_texts(struct native *native)
{
    if (!read_config(native))
        return;
    struct loader *loader = &native->loader;
    size_t tokens = wordpiece_id_limit(native->description->wordpiece);
    size_t longest = native->description->info.max_tokens;
    size_t types = native->description->has_token_types ? 2 : 1;
    native->words = loader_require(loader, PART_EMBEDDING, "weight",
                                   table_shape(native, PART_EMBEDDING, tokens));
    loader_keep_floats(loader, PART_POSITIONS, SHAPE(longest, native->config.width),
                       loader_values(loader, PART_POSITIONS, "weight",
                                     table_shape(native, PART_POSITIONS, longest)));
    if (native->family == &bert_family)
        native->types = loader_values(loader, PART_TOKEN_TYPES, "weight",
                                      table_shape(native, PART_TOKEN_TYPES, types));
    load_norm(loader, &native->config, PART_EMBEDDING_NORM);
    load_rest(native, 1);
}

static void load_vit(struct native *native)
{
    if (!read_config(native))
        return;
    struct loader *loader = &native->loader;
    struct extent size = native->description->preprocess.result;
    size_t side = settings_count(&native->settings, "image_size", 224),
           width = native->config.width;
    size_t patch = settings_count(&native->settings, "patch_size", 16);
    size_t tokens = 1 + (side / patch) * (side / patch);
    if (size.width != side || size.height != side || patch > side)
        SETTINGS_FAIL(&native->settings, CLINFER_ERROR_INPUT,
                      "the model cuts %zu by %zu pixels into patches of %zu, and "
                      "preprocessor_config.json makes %zu by %zu",
                      side, side, patch, size.width, size.height);
    load_floats(loader, PART_STEM, SHAPE(width, CHANNELS, patch, patch), true);
    loader_keep_floats(loader, PART_CLASS_TOKEN, SHAPE(1, 1, width),
                       loader_values(loader, PART_CLASS_TOKEN, "cls_token", SHAPE(1, 1, width)));
    loader_keep_floats(
        loader, PART_POSITIONS, SHAPE(tokens, width),
        loader_values(loader, PART_POSITIONS, "position_embeddings", SHAPE(1, tokens, width)));
    native->result_tokens = tokens;
    load_rest(native, tokens);
}

/* [count, span, width] -> [count * span, width], or [count, width] if only first tokens count. */
static struct tensor *build_rest(struct native *native, struct pass *pass, struct tensor *x)
{
    struct graph *graph = pass->graph;
    size_t count = native->batch->count;
    pass->output_rows = native->description->pooling == POOLING_FIRST ? count : count * pass->span;
    x = graph_add(graph, x,
                  graph_narrow(graph, &pass_part(pass, PART_POSITIONS)->weight, 0, 0, pass->span));
    x = graph_reshape(graph, x, SHAPE(count * pass->span, pass->config->width));
    x = stack_layers(pass, stack_norm(pass, x, PART_EMBEDDING_NORM));
    graph->block = native->weights.count - 1;
    x = stack_norm(pass, x, PART_OUTPUT_NORM);
    if (!tensor_exists(&pass_part(pass, PART_POOLER)->weight))
        return x;
    return MATMUL(pass, x, .linear = {pass_linear(pass, PART_POOLER)},
                  .activation = pass->config->architecture->pooler_activation);
}

static struct tensor *build_texts(struct native *native, struct pass *pass)
{
    const struct encoder_batch *batch = native->batch;
    pass->span = batch->length;
    pass->lengths = graph_input(pass->graph, TYPE_I32, SHAPE(batch->count), batch->lengths);
    struct shape shape = SHAPE(batch->count, batch->length, pass->config->width);
    return build_rest(native, pass, graph_input(pass->graph, TYPE_F32, shape, native->looked_up));
}

static struct tensor *build_vit(struct native *native, struct pass *pass)
{
    struct graph *graph = pass->graph;
    struct parameter *patches = pass_part(pass, PART_STEM);
    size_t count = native->batch->count, width = pass->config->width;
    uint32_t patch = (uint32_t)tensor_width(&patches->weight);
    pass->span = tensor_rows(&pass_part(pass, PART_POSITIONS)->weight);
    struct tensor *x =
        graph_conv(graph, native_pixels(native, graph),
                   &(struct convolution){.weight = &patches->weight,
                                         .axes = {{.stride = patch}, {.stride = patch}},
                                         .epilogue.bias = &patches->bias});
    x = graph_reshape(graph, x, SHAPE(count, width, pass->span - 1));
    struct tensor *tokens[] = {
        graph_expand(graph, &pass_part(pass, PART_CLASS_TOKEN)->weight, SHAPE(count, 1, width)),
        graph_transpose(graph, x, (size_t[]){0, 2, 1})};
    return build_rest(native, pass, graph_concat(graph, tokens, COUNT_OF(tokens), 1));
}

#define BERT_LIKE(naming, place, pooler)                                                           \
    {                                                                                              \
        .folder_naming = &(naming), .norm = NORM_LAYER, .norm_place = (place),                     \
        .mixer = MIXER_BIDIRECTIONAL, .pooler_activation = (pooler), .plain_feed = true            \
    }

const struct family bert_family = {"bert", BERT_LIKE(bert_naming, POST_NORM, ACTIVATION_TANH),
                                   false, load_texts, build_texts};
const struct family distilbert_family = {"distilbert",
                                         BERT_LIKE(distilbert_naming, POST_NORM, ACTIVATION_RELU),
                                         false, load_texts, build_texts};
const struct family vit_family = {"vit", BERT_LIKE(vit_naming, PRE_NORM, ACTIVATION_NONE), true,
                                  load_vit, build_vit};
