/* The ResNets of transformers and of timm, with each batch norm folded into the convolution before
 * it. */
#include "base/text.h"
#include "graph/graph.h"
#include "model/encoder/family.h"

#include <math.h>
#include <stdio.h>

#define BATCH_NORM_EPSILON 1e-5
#define BOTTLENECK_REDUCTION 4
#define TIMM_STAGES 4

static const struct naming naming = {
    .root = "resnet.",
    .needs_biases = true,
    .parts =
        {
            [PART_SHORTCUT] = {"shortcut"},
            [PART_FIRST_CONV] = {"layer.0"},
            [PART_SECOND_CONV] = {"layer.1"},
            [PART_THIRD_CONV] = {"layer.2"},
            [PART_STEM] = {"embedder.embedder"},
            [PART_HEAD] = {"classifier.1"},
        },
};

static const struct naming timm_naming = {
    .root = "timm_model.",
    .needs_biases = true,
    .parts =
        {
            [PART_SHORTCUT] = {"downsample.0"},
            [PART_FIRST_CONV] = {"conv1"},
            [PART_SECOND_CONV] = {"conv2"},
            [PART_THIRD_CONV] = {"conv3"},
            [PART_STEM] = {"conv1"},
            [PART_HEAD] = {"fc"},
        },
};

static const struct naming timm_norms = {
    .root = "timm_model.",
    .parts =
        {
            [PART_SHORTCUT] = {"downsample.1"},
            [PART_FIRST_CONV] = {"bn1"},
            [PART_SECOND_CONV] = {"bn2"},
            [PART_THIRD_CONV] = {"bn3"},
            [PART_STEM] = {"bn1"},
        },
};

static float *norm_values(struct loader *loader, enum part part, const char *name, size_t count)
{
    const struct naming *usual = loader->naming;
    char suffix[32];
    snprintf(suffix, sizeof suffix, "%s%s", usual == &naming ? "normalization." : "", name);
    loader->naming = usual == &naming ? usual : &timm_norms;
    float *values = loader_values(loader, part, suffix, SHAPE(count));
    loader->naming = usual;
    return values;
}

static void load_conv(struct loader *loader, enum part part, size_t inputs, size_t outputs,
                      size_t side, uint32_t stride)
{
    struct shape shape = SHAPE(outputs, inputs, side, side), each = SHAPE(outputs);
    float *weight = loader_values(
        loader, part, loader->naming == &naming ? "convolution.weight" : "weight", shape);
    float *bias = norm_values(loader, part, "bias", outputs);
    const float *gain = norm_values(loader, part, "weight", outputs);
    const float *mean = norm_values(loader, part, "running_mean", outputs);
    const float *variance = norm_values(loader, part, "running_var", outputs);
    if (!weight || !bias || !gain || !mean || !variance)
        return;
    for (size_t output = 0, taps = inputs * side * side; output < outputs; output++) {
        float factor = (float)(gain[output] / sqrt(variance[output] + BATCH_NORM_EPSILON));
        for (size_t tap = 0; tap < taps; tap++)
            weight[output * taps + tap] *= factor;
        bias[output] -= mean[output] * factor;
    }
    loader_keep(loader, part,
                (struct parameter){.weight = tensor_weight(TYPE_F32, shape, weight, false),
                                   .bias = tensor_weight(TYPE_F32, each, bias, false),
                                   .stride = stride});
}

static void load_unit(struct native *native, size_t inputs, size_t outputs, uint32_t stride)
{
    struct settings *json = &native->settings;
    loader_begin_block(&native->loader, BLOCK_LAYER);
    if (inputs != outputs || stride != 1)
        load_conv(&native->loader, PART_SHORTCUT, inputs, outputs, 1, stride);
    bool narrows = strcmp(settings_text(json, "layer_type", ""), "basic") != 0;
    unsigned strided = narrows && !settings_flag(json, "downsample_in_bottleneck", false);
    for (unsigned step = 0; step < (narrows ? 3 : 2); step++) {
        size_t made = narrows && step < 2 ? outputs / BOTTLENECK_REDUCTION : outputs;
        load_conv(&native->loader, PART_FIRST_CONV + step, inputs, made,
                  narrows && step != 1 ? 1 : 3, step == strided ? stride : 1);
        inputs = made;
    }
}

static size_t count_in_list(struct settings *config, const char *key, size_t index)
{
    json_int_t count = json_integer_value(json_array_get(settings_get(config, key), index));
    if (count >= 1 && count <= INT32_MAX)
        return (size_t)count;
    SETTINGS_FAIL(config, CLINFER_ERROR_INPUT, "%s must have a positive number for each stage",
                  key);
    return 1;
}

static void load_resnet(struct native *native)
{
    struct settings *config = &native->settings;
    struct loader *loader = &native->loader;
    native->config.activation = native_activation(native, "hidden_act", "relu");
    size_t channels = settings_count(config, "embedding_size", 64);
    struct extent size = native->description->preprocess.result;
    /* Four results at once, each the size of the stem's. */
    native->scratch = size.width * size.height * channels * sizeof(float);
    load_conv(loader, PART_STEM, CHANNELS, channels, 7, 2);

    size_t stages = size_max(json_array_size(settings_get(config, "depths")), 1);
    for (size_t stage = 0; stage < stages && !loader_failed(loader); stage++) {
        size_t outputs = count_in_list(config, "hidden_sizes", stage);
        size_t depth = count_in_list(config, "depths", stage);
        bool halves = stage > 0 || settings_flag(config, "downsample_in_first_stage", false);
        for (size_t index = 0; index < depth && !loader_failed(loader); index++) {
            snprintf(loader->scope, sizeof loader->scope, "encoder.stages.%zu.layers.%zu.", stage,
                     index);
            load_unit(native, channels, outputs, halves && index == 0 ? 2 : 1);
            channels = outputs;
        }
    }
    loader_begin_block(loader, BLOCK_HEAD);
    native_load_classifier(native, channels);
    native->result_tokens = 1;
}

/* timm's configuration has only a name, so the sizes are the file's. Returns the outputs. */
static size_t load_as_stored(struct loader *loader, enum part part, size_t inputs, size_t side,
                             uint32_t stride)
{
    const struct stored_tensor *weight = loader_find(loader, part, "weight");
    bool is_conv = weight && weight->shape.rank == 4 && shape_count(&weight->shape);
    size_t outputs = is_conv ? weight->shape.sizes[0] : 1;
    /* ResNeXt's are in groups. */
    size_t in_group = is_conv && side == 3 && inputs % weight->shape.sizes[1] == 0
                          ? weight->shape.sizes[1]
                          : inputs;
    load_conv(loader, part, in_group, outputs, side, stride);
    return outputs;
}

static size_t load_timm_unit(struct loader *loader, size_t inputs, uint32_t stride)
{
    loader_begin_block(loader, BLOCK_LAYER);
    if (loader_find(loader, PART_SHORTCUT, "weight"))
        load_as_stored(loader, PART_SHORTCUT, inputs, 1, stride);
    bool narrows = loader_find(loader, PART_THIRD_CONV, "weight");
    for (unsigned step = 0; step < (narrows ? 3 : 2); step++)
        inputs = load_as_stored(loader, PART_FIRST_CONV + step, inputs,
                                narrows && step != 1 ? 1 : 3, step == narrows ? stride : 1);
    return inputs;
}

/* Letters after the depth stand for changes that not all show in the tensors. */
static bool is_plain_resnet(const char *name)
{
    static const char *const starts[] = {"resnet", "resnext", "wide_resnet"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        const char *depth = text_starts(name, starts[i]) ? name + strlen(starts[i]) : "";
        const char *rest = depth + strspn(depth, "0123456789");
        if (rest > depth && (!*rest || (i > 0 && *rest == '_' && ascii_is_digit(rest[1]))))
            return true;
    }
    return false;
}

static void load_timm(struct native *native)
{
    struct settings *config = &native->settings;
    struct loader *loader = &native->loader;
    const char *name = settings_text(config, "architecture", "");
    if (!is_plain_resnet(name) || json_object_size(settings_get(config, "model_args")) ||
        strcmp(settings_text(config, "global_pool", "avg"), "avg") != 0) {
        SETTINGS_FAIL(
            config, CLINFER_ERROR_UNSUPPORTED,
            "timm's '%.40s' is not supported; ResNet, Wide ResNet and ResNeXt are, without a "
            "letter after their depth and without model_args",
            name);
        return;
    }
    native->config.activation = ACTIVATION_RELU;
    size_t channels = load_as_stored(loader, PART_STEM, CHANNELS, 7, 2);
    struct extent size = native->description->preprocess.result;
    /* As above, with room for the wider kinds. */
    native->scratch = 2 * size.width * size.height * channels * sizeof(float);
    for (size_t stage = 1; stage <= TIMM_STAGES; stage++) {
        for (size_t index = 0; !loader_failed(loader); index++) {
            snprintf(loader->scope, sizeof loader->scope, "layer%zu.%zu.", stage, index);
            if (index > 0 && !loader_find(loader, PART_FIRST_CONV, "weight"))
                break;
            channels = load_timm_unit(loader, channels, stage > 1 && index == 0 ? 2 : 1);
        }
    }
    loader_begin_block(loader, BLOCK_HEAD);
    native_load_classifier(native, channels);
    native->result_tokens = 1;
}

static struct tensor *convolve(const struct pass *pass, struct tensor *x, enum part part,
                               enum activation activation, struct tensor *residual)
{
    struct parameter *conv = pass_part(pass, part);
    uint32_t pad = (uint32_t)tensor_width(&conv->weight) / 2;
    const struct window_axis axis = {.stride = conv->stride, .before = pad, .after = pad};
    return graph_conv(
        pass->graph, x,
        &(struct convolution){
            .weight = &conv->weight,
            .axes = {axis, axis},
            .groups = x ? (uint32_t)(x->shape.sizes[1] / conv->weight.shape.sizes[1]) : 1,
            .epilogue = {.bias = &conv->bias,
                         .activation = activation,
                         .residual = residual,
                         .residual_first = residual != NULL}});
}

static struct tensor *build_resnet(struct native *native, struct pass *pass)
{
    const uint32_t height_and_width = 1 << 2 | 1 << 3;
    struct graph *graph = pass->graph;
    enum activation activation = pass->config->activation;
    const struct window_axis window = {.size = 3, .stride = 2, .before = 1, .after = 1};
    struct tensor *x = convolve(pass, native_pixels(native, graph), PART_STEM, activation, NULL);
    x = graph_pool(graph, x, &(struct pooling){.kind = POOL_MAX, .axes = {window, window}});
    while (pass->blocks[++graph->block].kind == BLOCK_LAYER) {
        struct tensor *residual = tensor_exists(&pass_part(pass, PART_SHORTCUT)->weight)
                                      ? convolve(pass, x, PART_SHORTCUT, ACTIVATION_NONE, NULL)
                                      : x;
        bool narrows = tensor_exists(&pass_part(pass, PART_THIRD_CONV)->weight);
        /* As in transformers, hidden_act applies only to the end of a unit. */
        x = convolve(pass, x, PART_FIRST_CONV, ACTIVATION_RELU, NULL);
        if (narrows)
            x = convolve(pass, x, PART_SECOND_CONV, ACTIVATION_RELU, NULL);
        x = convolve(pass, x, narrows ? PART_THIRD_CONV : PART_SECOND_CONV, activation, residual);
    }
    return graph_reduce(graph, REDUCE_MEAN, x, height_and_width, false);
}

const struct family resnet_family = {
    "resnet", {.folder_naming = &naming}, true, load_resnet, build_resnet};
const struct family timm_family = {
    "timm", {.folder_naming = &timm_naming}, true, load_timm, build_resnet};
