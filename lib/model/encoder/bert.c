/* BERT and its heirs: their names, and what comes before and after the layers. */
#include "model/encoder/bert.h"

#include "graph/graph.h"
#include "model/layers/relative.h"

#include <math.h>

/* transformers fixes them, whatever config.json says. */
#define MPNET_BUCKETS 32
#define MPNET_DISTANCE 128

const struct naming bert_naming = {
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

static const struct naming roberta_naming = {
    .base = &bert_naming,
    .root = "roberta.",
    .layers = "encoder.layer.",
    .needs_biases = true,
    .parts = {[PART_POOLER] = {"classifier.dense"}, [PART_HEAD] = {"classifier.out_proj"}},
};

static const struct naming mpnet_naming = {
    .base = &roberta_naming,
    .root = "mpnet.",
    .layers = "encoder.layer.",
    .needs_biases = true,
    .parts =
        {
            [PART_QUERY] = {"attention.attn.q"},
            [PART_KEY] = {"attention.attn.k"},
            [PART_VALUE] = {"attention.attn.v"},
            [PART_ATTENTION_OUTPUT] = {"attention.attn.o"},
            [PART_AFTER_ATTENTION_NORM] = {"attention.LayerNorm"},
            [PART_RELATIVE_BIAS] = {"encoder.relative_attention_bias"},
        },
};

bool bert_read_config(struct native *native)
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

void bert_load_rest(struct native *native, size_t tokens_in_unit)
{
    struct loader *loader = &native->loader;
    const struct config *config = &native->config;
    load_layers(loader, config);
    loader_begin_block(loader, BLOCK_HEAD);
    if (config->architecture->norm_place == PRE_NORM)
        load_norm(loader, config, PART_OUTPUT_NORM);
    if (native->description->task == CLINFER_ENCODER_CLASSIFY &&
        config->architecture->pooler_activation)
        load_matrix(loader, PART_POOLER, config->width, config->width, true);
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

void bert_load_words(struct native *native)
{
    size_t tokens = native->description->tokenizer.id_limit;
    native->words = loader_require(&native->loader, PART_EMBEDDING, "weight",
                                   table_shape(native, PART_EMBEDDING, tokens));
}

void bert_load_positions(struct native *native, size_t first)
{
    size_t longest = native->description->info.max_tokens, width = native->config.width;
    const float *table = loader_values(&native->loader, PART_POSITIONS, "weight",
                                       table_shape(native, PART_POSITIONS, first + longest));
    if (table)
        loader_keep_floats(&native->loader, PART_POSITIONS, SHAPE(longest, width),
                           table + first * width);
}

static void load_texts(struct native *native)
{
    if (!bert_read_config(native))
        return;
    struct loader *loader = &native->loader;
    size_t types = native->description->has_token_types ? 2 : 1;
    bert_load_words(native);
    bert_load_positions(native, native->description->first_position);
    if (native->family == &bert_family || native->family == &roberta_family)
        native->types = loader_values(loader, PART_TOKEN_TYPES, "weight",
                                      table_shape(native, PART_TOKEN_TYPES, types));
    load_norm(loader, &native->config, PART_EMBEDDING_NORM);
    if (native->family == &mpnet_family) {
        native->config.relative_buckets = MPNET_BUCKETS;
        native->config.relative_distance = MPNET_DISTANCE;
        load_relative_bias(loader, &native->config);
    }
    bert_load_rest(native, 1);
    native_load_classifier(native, native->config.width);
}

struct tensor *bert_build_input(const struct pass *pass, struct tensor *x)
{
    struct graph *graph = pass->graph;
    x = graph_add(graph, x,
                  graph_narrow(graph, &pass_part(pass, PART_POSITIONS)->weight, 0, 0, pass->span));
    x = graph_reshape(graph, x, SHAPE(x ? tensor_rows(x) : 0, pass->config->width));
    return stack_norm(pass, x, PART_EMBEDDING_NORM);
}

struct tensor *bert_build_layers(struct pass *pass, struct tensor *x, bool first_only)
{
    x = bert_build_input(pass, x);
    pass->output_rows = x ? tensor_rows(x) / (first_only ? pass->span : 1) : 0;
    return stack_layers(pass, x);
}

struct tensor *bert_build_head(const struct native *native, const struct pass *pass,
                               struct tensor *x)
{
    pass->graph->block = native->weights.count - 1;
    x = stack_norm(pass, x, PART_OUTPUT_NORM);
    if (!tensor_exists(&pass_part(pass, PART_POOLER)->weight))
        return x;
    return MATMUL(pass, x, .linear = {pass_linear(pass, PART_POOLER)},
                  .activation = pass->config->architecture->pooler_activation);
}

struct tensor *bert_build_words(const struct native *native, struct pass *pass)
{
    const struct encoder_batch *batch = native->batch;
    pass->span = batch->length;
    pass->lengths = graph_input(pass->graph, TYPE_I32, SHAPE(batch->count), batch->lengths);
    return graph_input(pass->graph, TYPE_F32,
                       SHAPE(batch->count, batch->length, pass->config->width), native->looked_up);
}

static struct tensor *build_texts(struct native *native, struct pass *pass)
{
    struct tensor *x = bert_build_layers(pass, bert_build_words(native, pass),
                                         native->description->pooling == POOLING_FIRST);
    return bert_build_head(native, pass, x);
}

#define TEXT_FAMILY(types, naming, pooler)                                                         \
    {                                                                                              \
        types, BERT_LIKE(naming, POST_NORM, pooler), false, load_texts, build_texts                \
    }

const struct family bert_family = TEXT_FAMILY("bert", bert_naming, ACTIVATION_TANH);
const struct family distilbert_family =
    TEXT_FAMILY("distilbert", distilbert_naming, ACTIVATION_RELU);
const struct family roberta_family =
    TEXT_FAMILY("roberta xlm-roberta camembert", roberta_naming, ACTIVATION_TANH);
const struct family mpnet_family = TEXT_FAMILY("mpnet", mpnet_naming, ACTIVATION_TANH);
