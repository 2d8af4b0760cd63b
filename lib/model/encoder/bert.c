/* BERT, DistilBERT and ViT: one stack of attention layers under different names. */
#include "graph/arrays.h"
#include "graph/dense.h"
#include "model/encoder/family.h"

#include <math.h>
#include <stdio.h>

enum piece {
    QUERY,
    KEY,
    VALUE,
    MIXED,
    UP,
    DOWN,
    ATTENTION_NORM,
    FEED_NORM,
    PIECE_COUNT,
};

struct dialect {
    const char *width, *inner, *heads, *depth, *activation; /* keys of config.json */
    const char *layers, *pieces[PIECE_COUNT];
    const char *pooler; /* between the first token and the classifier, or NULL */
    enum activation pooler_activation;
    bool norms_first; /* and one after the last layer, instead of one after the embedding */
};

#define USUAL_KEYS                                                                                 \
    "hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers", "hidden_act"

static const struct dialect bert = {
    USUAL_KEYS,
    "encoder.layer",
    {"attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense",
     "intermediate.dense", "output.dense", "attention.output.LayerNorm", "output.LayerNorm"},
    "pooler.dense",
    ACTIVATION_TANH,
    false,
};

static const struct dialect distilbert = {
    "dim",
    "hidden_dim",
    "n_heads",
    "n_layers",
    "activation",
    "transformer.layer",
    {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "ffn.lin1",
     "ffn.lin2", "sa_layer_norm", "output_layer_norm"},
    "pre_classifier",
    ACTIVATION_RELU,
    false,
};

static const struct dialect vit = {
    USUAL_KEYS,
    "encoder.layer",
    {"attention.attention.query", "attention.attention.key", "attention.attention.value",
     "attention.output.dense", "intermediate.dense", "output.dense", "layernorm_before",
     "layernorm_after"},
    NULL,
    ACTIVATION_NONE,
    true,
};

struct stack {
    const struct dialect *dialect;
    size_t width, inner, heads, depth;
    float epsilon;
    enum activation activation;
    struct tensor positions, class_token;
    struct parameter patches, outer_norm, pooler, classifier;
    struct parameter layers[MAX_BLOCKS][PIECE_COUNT];
};

static struct stack *start_stack(struct native *native, const struct dialect *dialect)
{
    struct settings *config = &native->config;
    struct stack *stack = native->weights = fetch_memory(&native->fetcher, 1, sizeof *stack);
    if (!stack)
        return NULL;
    stack->dialect = dialect;
    stack->width = settings_count(config, dialect->width, 768);
    stack->inner = settings_count(config, dialect->inner, 3072);
    stack->heads = settings_count(config, dialect->heads, 12);
    stack->depth = settings_count(config, dialect->depth, dialect == &distilbert ? 6 : 12);
    stack->epsilon = (float)settings_number(config, "layer_norm_eps", 1e-12);
    stack->activation = native_activation(native, dialect->activation, "gelu");
    settings_expect(config, "is_decoder", false);
    if (strcmp(settings_text(config, "position_embedding_type", "absolute"), "absolute") != 0)
        SETTINGS_FAIL(config, CLINFER_ERROR_UNSUPPORTED, "only absolute positions are supported");
    if (stack->width % stack->heads)
        SETTINGS_FAIL(config, CLINFER_ERROR_INPUT, "%s is not a multiple of %s", dialect->width,
                      dialect->heads);
    return fetch_failed(&native->fetcher) ? NULL : stack;
}

static void load_layer(struct native *native, struct stack *stack, size_t layer)
{
    bool biased_inputs = settings_flag(&native->config, "qkv_bias", true);
    native_begin_block(native, BLOCK_LAYER);
    for (enum piece piece = QUERY; piece < PIECE_COUNT && !fetch_failed(&native->fetcher);
         piece++) {
        char stem[100];
        snprintf(stem, sizeof stem, "%s.%zu.%s", stack->dialect->layers, layer,
                 stack->dialect->pieces[piece]);
        struct shape shape = piece >= ATTENTION_NORM
                                 ? SHAPE(stack->width)
                                 : SHAPE(piece == UP ? stack->inner : stack->width,
                                         piece == DOWN ? stack->inner : stack->width);
        stack->layers[layer][piece] =
            native_parameter(native, stem, shape, piece > VALUE || biased_inputs);
    }
}

static void load_rest(struct native *native, struct stack *stack, size_t tokens_in_unit)
{
    clinfer_encoder_info *info = &native->description->info;
    size_t width = stack->width;
    for (size_t layer = 0; layer < stack->depth && !fetch_failed(&native->fetcher); layer++)
        load_layer(native, stack, layer);
    native_begin_block(native, BLOCK_HEAD);
    if (stack->dialect->norms_first)
        stack->outer_norm = native_parameter(native, "layernorm", SHAPE(width), true);
    if (info->labels && stack->dialect->pooler)
        stack->pooler = native_parameter(native, stack->dialect->pooler, SHAPE(width, width), true);
    if (info->labels)
        stack->classifier = native_parameter(native, "classifier", SHAPE(info->width, width), true);
    else
        info->width = width;
    if (native->description->pooling == POOLING_FIRST)
        native->result_tokens = 1;
    native->scratch = tokens_in_unit * (2 * stack->inner + 8 * width) * sizeof(float);
}

/* A table of the model's width, with at least `least` rows. */
static struct shape table_shape(const struct native *native, const char *stem, size_t least)
{
    const struct stack *stack = native->weights;
    const struct stored_tensor *table = fetch_find(&native->fetcher, stem, "weight");
    return SHAPE(size_max(table ? table->shape.sizes[0] : 0, least), stack->width);
}

static void load_texts(struct native *native, const struct dialect *dialect)
{
    static const char words[] = "embeddings.word_embeddings";
    static const char places[] = "embeddings.position_embeddings";
    static const char segments[] = "embeddings.token_type_embeddings";
    struct stack *stack = start_stack(native, dialect);
    if (!stack)
        return;
    size_t tokens = wordpiece_id_limit(native->description->wordpiece);
    size_t longest = native->description->info.max_tokens;
    native->words =
        fetch_named(&native->fetcher, words, "weight", table_shape(native, words, tokens));
    float *positions =
        native_values(native, places, "weight", table_shape(native, places, longest));
    size_t types = native->description->has_token_types ? 2 : 1;
    if (dialect == &bert)
        native->types =
            native_values(native, segments, "weight", table_shape(native, segments, types));
    stack->positions = native_weight(native, SHAPE(longest, stack->width), positions);
    stack->outer_norm = native_parameter(native, "embeddings.LayerNorm", SHAPE(stack->width), true);
    load_rest(native, stack, 1);
}

static void load_bert(struct native *native)
{
    load_texts(native, &bert);
}

static void load_distilbert(struct native *native)
{
    load_texts(native, &distilbert);
}

static void load_vit(struct native *native)
{
    struct stack *stack = start_stack(native, &vit);
    if (!stack)
        return;
    struct extent size = native->description->preprocess.result;
    size_t side = settings_count(&native->config, "image_size", 224), width = stack->width;
    size_t patch = settings_count(&native->config, "patch_size", 16);
    size_t tokens = 1 + (side / patch) * (side / patch);
    if (size.width != side || size.height != side || patch > side)
        SETTINGS_FAIL(&native->config, CLINFER_ERROR_INPUT,
                      "the model cuts %zu by %zu pixels into patches of %zu, and "
                      "preprocessor_config.json makes %zu by %zu",
                      side, side, patch, size.width, size.height);
    stack->patches = native_parameter(native, "embeddings.patch_embeddings.projection",
                                      SHAPE(width, CHANNELS, patch, patch), true);
    stack->class_token =
        native_weight(native, SHAPE(1, 1, width),
                      native_values(native, "embeddings", "cls_token", SHAPE(1, 1, width)));
    stack->positions = native_weight(
        native, SHAPE(tokens, width),
        native_values(native, "embeddings", "position_embeddings", SHAPE(1, tokens, width)));
    native->result_tokens = tokens;
    load_rest(native, stack, tokens);
}

static struct tensor *layer_norm(struct graph *graph, const struct stack *stack, struct tensor *x,
                                 struct parameter *norm)
{
    return graph_norm(graph, x,
                      &(struct norm){NORM_LAYER, stack->epsilon, &norm->weight, &norm->bias}, NULL);
}

/* From [count * tokens, width] to [count, width]. */
static struct tensor *first_tokens(struct graph *graph, const struct stack *stack, struct tensor *x,
                                   size_t count)
{
    size_t tokens = x ? tensor_rows(x) / count : 1;
    x = graph_reshape(graph, x, SHAPE(count, tokens * stack->width));
    return graph_narrow(graph, x, 1, 0, stack->width);
}

/* `x` is [count * tokens, width]. */
static struct tensor *build_stack(struct native *native, struct graph *graph, struct tensor *x,
                                  size_t tokens, struct tensor *lengths)
{
    struct stack *stack = native->weights;
    bool norms_first = stack->dialect->norms_first;
    size_t head_size = stack->width / stack->heads;
    struct full_attention attention = {.lengths = lengths,
                                       .head_size = (uint32_t)head_size,
                                       .span = (uint32_t)tokens,
                                       .scale = 1 / sqrtf((float)head_size)};
    for (size_t layer = 0; layer < stack->depth; layer++) {
        struct parameter *pieces = stack->layers[layer];
        graph->block++;
        struct tensor *y = norms_first ? layer_norm(graph, stack, x, &pieces[ATTENTION_NORM]) : x;
        attention.keys = native_linear(graph, y, &pieces[KEY], ACTIVATION_NONE, NULL);
        attention.values = native_linear(graph, y, &pieces[VALUE], ACTIVATION_NONE, NULL);
        if (layer + 1 == stack->depth && native->description->pooling == POOLING_FIRST) {
            /* Nothing reads what the other tokens would become. */
            x = first_tokens(graph, stack, x, native->batch->count);
            y = norms_first ? first_tokens(graph, stack, y, native->batch->count) : x;
        }
        y = native_linear(graph, y, &pieces[QUERY], ACTIVATION_NONE, NULL);
        y = graph_full_attention(graph, y, &attention);
        x = native_linear(graph, y, &pieces[MIXED], ACTIVATION_NONE, x);
        y = layer_norm(graph, stack, x, &pieces[norms_first ? FEED_NORM : ATTENTION_NORM]);
        struct tensor *inner = native_linear(graph, y, &pieces[UP], stack->activation, NULL);
        x = native_linear(graph, inner, &pieces[DOWN], ACTIVATION_NONE, norms_first ? x : y);
        x = norms_first ? x : layer_norm(graph, stack, x, &pieces[FEED_NORM]);
    }
    graph->block++;
    if (norms_first)
        x = layer_norm(graph, stack, x, &stack->outer_norm);
    if (tensor_exists(&stack->pooler.weight))
        x = native_linear(graph, x, &stack->pooler, stack->dialect->pooler_activation, NULL);
    if (tensor_exists(&stack->classifier.weight))
        x = native_linear(graph, x, &stack->classifier, ACTIVATION_NONE, NULL);
    return x;
}

static struct tensor *build_texts(struct native *native, struct graph *graph)
{
    struct stack *stack = native->weights;
    size_t count = native->batch->count, tokens = native->batch->length;
    struct tensor *x =
        graph_input(graph, TYPE_F32, SHAPE(count, tokens, stack->width), native->looked_up);
    x = graph_add(graph, x, graph_narrow(graph, &stack->positions, 0, 0, tokens));
    x = graph_reshape(graph, x, SHAPE(count * tokens, stack->width));
    x = layer_norm(graph, stack, x, &stack->outer_norm);
    return build_stack(native, graph, x, tokens,
                       graph_input(graph, TYPE_I32, SHAPE(count), native->batch->lengths));
}

static struct tensor *build_vit(struct native *native, struct graph *graph)
{
    struct stack *stack = native->weights;
    size_t count = native->batch->count, tokens = tensor_rows(&stack->positions);
    uint32_t patch = (uint32_t)tensor_width(&stack->patches.weight);
    struct tensor *x =
        graph_conv(graph, native_pixels(native, graph),
                   &(struct convolution){.weight = &stack->patches.weight,
                                         .axes = {{.stride = patch}, {.stride = patch}},
                                         .epilogue.bias = &stack->patches.bias});
    x = graph_reshape(graph, x, SHAPE(count, stack->width, tokens - 1));
    struct tensor *parts[] = {
        graph_expand(graph, &stack->class_token, SHAPE(count, 1, stack->width)),
        graph_transpose(graph, x, (size_t[]){0, 2, 1})};
    x = graph_add(graph, graph_concat(graph, parts, COUNT_OF(parts), 1), &stack->positions);
    x = graph_reshape(graph, x, SHAPE(count * tokens, stack->width));
    return build_stack(native, graph, x, tokens, NULL);
}

const struct family bert_family = {"bert", false, load_bert, build_texts};
const struct family distilbert_family = {"distilbert", false, load_distilbert, build_texts};
const struct family vit_family = {"vit", true, load_vit, build_vit};
