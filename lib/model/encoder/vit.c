/* ViT and DINOv2: layers like BERT's over the patches of an image. */
#include "graph/graph.h"
#include "model/encoder/bert.h"

#include <math.h>
#include <stdio.h>

#define CUBIC_SHARPNESS (-0.75) /* PyTorch's */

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

static const struct naming dinov2_naming = {
    .base = &vit_naming,
    .root = "dinov2.",
    .layers = "encoder.layer.",
    .needs_biases = true,
    .parts =
        {
            [PART_ATTENTION_NORM] = {"norm1"},
            [PART_MIXER_SCALE] = {"layer_scale1"},
            [PART_FEED_NORM] = {"norm2"},
            [PART_UP] = {"mlp.fc1"},
            [PART_DOWN] = {"mlp.fc2"},
            [PART_LAYER_SCALE] = {"layer_scale2"},
        },
};

static double cubic_weight(double distance)
{
    const double a = CUBIC_SHARPNESS, x = fabs(distance);
    return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
}

/* The four of `stored` places that one of `wanted` is interpolated from. */
struct taps {
    size_t places[4];
    float weights[4];
};

static struct taps taps_of(size_t place, size_t wanted, size_t stored)
{
    struct taps taps;
    double middle = ((double)place + 0.5) * (double)stored / (double)wanted - 0.5;
    for (size_t i = 0; i < COUNT_OF(taps.places); i++) {
        double at = floor(middle) - 1 + (double)i;
        taps.places[i] = (size_t)fmin(fmax(at, 0), (double)stored - 1);
        taps.weights[i] = (float)cubic_weight(at - middle);
    }
    return taps;
}

/* The class token's, and the file's square of `stored` by `stored` stretched over `grid`. */
static void load_positions(struct native *native, size_t stored, struct extent grid)
{
    struct loader *loader = &native->loader;
    size_t width = native->config.width, count = grid.width * grid.height;
    const float *table = loader_values(loader, PART_POSITIONS, "position_embeddings",
                                       SHAPE(1, 1 + stored * stored, width));
    float *made = loader_allocate(loader, 1 + count, width * sizeof *made);
    if (!table || !made)
        return;
    memcpy(made, table, width * sizeof *made);
    for (size_t patch = 0; patch < count; patch++) {
        struct taps down = taps_of(patch / grid.width, grid.height, stored);
        struct taps across = taps_of(patch % grid.width, grid.width, stored);
        for (size_t tap = 0; tap < 16; tap++) {
            size_t row = 1 + down.places[tap / 4] * stored + across.places[tap % 4];
            float weight = down.weights[tap / 4] * across.weights[tap % 4];
            for (size_t i = 0; i < width; i++)
                made[(1 + patch) * width + i] += weight * table[row * width + i];
        }
    }
    loader_keep_floats(loader, PART_POSITIONS, SHAPE(1 + count, width), made);
}

static void load_body(struct native *native, bool stretches)
{
    struct loader *loader = &native->loader;
    struct extent size = native->description->preprocess.result;
    size_t side = settings_count(&native->settings, "image_size", 224),
           width = native->config.width;
    size_t patch = settings_count(&native->settings, "patch_size", stretches ? 14 : 16);
    struct extent grid = {size.width / patch, size.height / patch};
    size_t tokens = 1 + grid.width * grid.height;
    if (patch > side || tokens == 1 || tokens > MAX_TEXT_TOKENS ||
        (!stretches && (size.width != side || size.height != side)))
        SETTINGS_FAIL(&native->settings, CLINFER_ERROR_INPUT,
                      "the model cuts %zu by %zu pixels into patches of %zu, and "
                      "preprocessor_config.json makes %zu by %zu",
                      side, side, patch, size.width, size.height);
    load_floats(loader, PART_STEM, SHAPE(width, CHANNELS, patch, patch), true);
    loader_keep_floats(loader, PART_CLASS_TOKEN, SHAPE(1, 1, width),
                       loader_values(loader, PART_CLASS_TOKEN, "cls_token", SHAPE(1, 1, width)));
    load_positions(native, side / patch, grid);
    native->result_tokens = tokens;
    bert_load_rest(native, tokens);
}

static void load_vit(struct native *native)
{
    if (!bert_read_config(native))
        return;
    load_body(native, false);
    native_load_classifier(native, native->config.width);
}

/* LayerScale multiplies each output of a sublayer, so it can go into that one's last matrix. */
static void fold_scales(struct native *native, size_t layer, enum part scales, enum part matrix)
{
    struct loader *loader = &native->loader;
    if (loader_failed(loader))
        return;
    struct parameter *linear = &native->weights.blocks[1 + layer].parts[matrix];
    struct shape shape = linear->weight.shape;
    snprintf(loader->scope, sizeof loader->scope, "%s%zu.", loader->naming->layers, layer);
    const float *factors = loader_values(loader, scales, "lambda1", SHAPE(native->config.width));
    float *values = loader_values(loader, matrix, "weight", shape);
    if (!factors || !values)
        return;
    for (size_t row = 0, width = shape_width(&shape); row < native->config.width; row++) {
        for (size_t i = 0; i < width; i++)
            values[row * width + i] *= factors[row];
        ((float *)linear->bias.data)[row] *= factors[row];
    }
    linear->weight = tensor_weight(TYPE_F32, shape, values, false);
}

static void load_dinov2(struct native *native)
{
    struct config *config = &native->config;
    settings_expect(&native->settings, "use_swiglu_ffn", false);
    if (!bert_read_config(native))
        return;
    config->epsilon = (float)settings_number(&native->settings, "layer_norm_eps", 1e-6);
    config->feed_width = config->width * settings_count(&native->settings, "mlp_ratio", 4);
    load_body(native, true);
    native_load_classifier(native, config->width * (native->description->info.labels ? 2 : 1));
    for (size_t layer = 0; layer < config->layers && !loader_failed(&native->loader); layer++) {
        fold_scales(native, layer, PART_MIXER_SCALE, PART_ATTENTION_OUTPUT);
        fold_scales(native, layer, PART_LAYER_SCALE, PART_DOWN);
    }
}

static struct tensor *build_body(struct native *native, struct pass *pass, bool first_only)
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
    x = bert_build_layers(pass, graph_concat(graph, tokens, COUNT_OF(tokens), 1), first_only);
    return bert_build_head(native, pass, x);
}

static struct tensor *build_vit(struct native *native, struct pass *pass)
{
    return build_body(native, pass, native->description->pooling == POOLING_FIRST);
}

/* Its classifier reads the class token beside the mean of the patches. */
static struct tensor *build_dinov2(struct native *native, struct pass *pass)
{
    if (!native->description->info.labels)
        return build_vit(native, pass);
    struct graph *graph = pass->graph;
    size_t count = native->batch->count, width = pass->config->width;
    struct tensor *x = build_body(native, pass, false);
    x = graph_reshape(graph, x, SHAPE(count, pass->span, width));
    struct tensor *halves[] = {
        graph_reshape(graph, graph_narrow(graph, x, 1, 0, 1), SHAPE(count, width)),
        graph_reduce(graph, REDUCE_MEAN, graph_narrow(graph, x, 1, 1, pass->span - 1), 1 << 1,
                     false)};
    return graph_concat(graph, halves, COUNT_OF(halves), 1);
}

const struct family vit_family = {"vit", BERT_LIKE(vit_naming, PRE_NORM, ACTIVATION_NONE), true,
                                  load_vit, build_vit};
const struct family dinov2_family = {"dinov2", BERT_LIKE(dinov2_naming, PRE_NORM, ACTIVATION_NONE),
                                     true, load_dinov2, build_dinov2};
