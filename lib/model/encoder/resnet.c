/* ResNet, with each batch norm folded into the convolution before it. */
#include "graph/arrays.h"
#include "graph/dense.h"
#include "model/encoder/family.h"

#include <math.h>
#include <stdio.h>

#define BATCH_NORM_EPSILON 1e-5
#define BOTTLENECK_REDUCTION 4

struct filter_bank {
    struct parameter parameter;
    uint32_t stride;
};

struct unit {
    struct filter_bank shortcut; /* without a weight where the input is added as it is */
    struct filter_bank steps[3];
};

struct resnet {
    enum activation activation;
    size_t unit_count, step_count;
    struct filter_bank stem;
    struct parameter classifier;
    struct unit units[MAX_BLOCKS];
};

static struct filter_bank load_bank(struct native *native, const char *name, size_t inputs,
                                    size_t outputs, size_t side, uint32_t stride)
{
    char convolution[128], norm[128];
    snprintf(convolution, sizeof convolution, "%s.convolution", name);
    snprintf(norm, sizeof norm, "%s.normalization", name);
    struct shape shape = SHAPE(outputs, inputs, side, side);
    float *weight = native_values(native, convolution, "weight", shape);
    float *bias = native_values(native, norm, "bias", SHAPE(outputs));
    const float *gain = native_values(native, norm, "weight", SHAPE(outputs));
    const float *mean = native_values(native, norm, "running_mean", SHAPE(outputs));
    const float *variance = native_values(native, norm, "running_var", SHAPE(outputs));
    if (!weight || !bias || !gain || !mean || !variance)
        return (struct filter_bank){0};
    for (size_t output = 0, taps = inputs * side * side; output < outputs; output++) {
        float factor = (float)(gain[output] / sqrt(variance[output] + BATCH_NORM_EPSILON));
        for (size_t tap = 0; tap < taps; tap++)
            weight[output * taps + tap] *= factor;
        bias[output] -= mean[output] * factor;
    }
    return (struct filter_bank){
        {native_weight(native, shape, weight), native_weight(native, SHAPE(outputs), bias)},
        stride};
}

static void load_unit(struct native *native, const char *name, size_t inputs, size_t outputs,
                      uint32_t stride)
{
    struct resnet *resnet = native->weights;
    native_begin_block(native, BLOCK_LAYER);
    if (fetch_failed(&native->fetcher))
        return;
    struct unit *unit = &resnet->units[resnet->unit_count++];
    char part[108];
    snprintf(part, sizeof part, "%s.shortcut", name);
    if (inputs != outputs || stride != 1)
        unit->shortcut = load_bank(native, part, inputs, outputs, 1, stride);
    bool narrows = resnet->step_count == 3;
    size_t strided = narrows && !settings_flag(&native->config, "downsample_in_bottleneck", false);
    for (size_t step = 0; step < resnet->step_count; step++) {
        size_t made = narrows && step < 2 ? outputs / BOTTLENECK_REDUCTION : outputs;
        snprintf(part, sizeof part, "%s.layer.%zu", name, step);
        unit->steps[step] = load_bank(native, part, inputs, made, narrows && step != 1 ? 1 : 3,
                                      step == strided ? stride : 1);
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
    struct settings *config = &native->config;
    struct resnet *resnet = native->weights = fetch_memory(&native->fetcher, 1, sizeof *resnet);
    if (!resnet)
        return;
    resnet->activation = native_activation(native, "hidden_act", "relu");
    resnet->step_count = strcmp(settings_text(config, "layer_type", ""), "basic") == 0 ? 2 : 3;
    size_t channels = settings_count(config, "embedding_size", 64);
    struct extent size = native->description->preprocess.result;
    /* Four results at once, each the size of the stem's. */
    native->scratch = size.width * size.height * channels * sizeof(float);
    resnet->stem = load_bank(native, "embedder.embedder", CHANNELS, channels, 7, 2);

    size_t stages = size_max(json_array_size(settings_get(config, "depths")), 1);
    for (size_t stage = 0; stage < stages && !fetch_failed(&native->fetcher); stage++) {
        size_t outputs = count_in_list(config, "hidden_sizes", stage);
        size_t depth = count_in_list(config, "depths", stage);
        bool halves = stage > 0 || settings_flag(config, "downsample_in_first_stage", false);
        for (size_t index = 0; index < depth && !fetch_failed(&native->fetcher); index++) {
            char name[80];
            snprintf(name, sizeof name, "encoder.stages.%zu.layers.%zu", stage, index);
            load_unit(native, name, channels, outputs, halves && index == 0 ? 2 : 1);
            channels = outputs;
        }
    }
    clinfer_encoder_info *info = &native->description->info;
    native_begin_block(native, BLOCK_HEAD);
    if (info->labels)
        resnet->classifier =
            native_parameter(native, "classifier.1", SHAPE(info->width, channels), true);
    else
        info->width = channels;
    native->result_tokens = 1;
}

static struct tensor *convolve(struct graph *graph, struct tensor *x, struct filter_bank *bank,
                               enum activation activation, struct tensor *residual)
{
    uint32_t pad = (uint32_t)tensor_width(&bank->parameter.weight) / 2;
    const struct window_axis axis = {.stride = bank->stride, .before = pad, .after = pad};
    return graph_conv(graph, x,
                      &(struct convolution){.weight = &bank->parameter.weight,
                                            .axes = {axis, axis},
                                            .epilogue = {.bias = &bank->parameter.bias,
                                                         .activation = activation,
                                                         .residual = residual,
                                                         .residual_first = residual != NULL}});
}

static struct tensor *build_resnet(struct native *native, struct graph *graph)
{
    enum {
        HEIGHT_AND_WIDTH = 1 << 2 | 1 << 3
    };
    struct resnet *resnet = native->weights;
    const struct window_axis window = {.size = 3, .stride = 2, .before = 1, .after = 1};
    struct tensor *x =
        convolve(graph, native_pixels(native, graph), &resnet->stem, resnet->activation, NULL);
    x = graph_pool(graph, x, &(struct pooling){.kind = POOL_MAX, .axes = {window, window}});
    for (struct unit *unit = resnet->units; unit < resnet->units + resnet->unit_count; unit++) {
        graph->block++;
        struct tensor *residual = tensor_exists(&unit->shortcut.parameter.weight)
                                      ? convolve(graph, x, &unit->shortcut, ACTIVATION_NONE, NULL)
                                      : x;
        /* As in transformers, hidden_act applies only to the end of a unit. */
        for (size_t step = 0; step + 1 < resnet->step_count; step++)
            x = convolve(graph, x, &unit->steps[step], ACTIVATION_RELU, NULL);
        x = convolve(graph, x, &unit->steps[resnet->step_count - 1], resnet->activation, residual);
    }
    graph->block++;
    x = graph_reduce(graph, REDUCE_MEAN, x, HEIGHT_AND_WIDTH, false);
    return tensor_exists(&resnet->classifier.weight)
               ? native_linear(graph, x, &resnet->classifier, ACTIVATION_NONE, NULL)
               : x;
}

const struct family resnet_family = {"resnet", true, load_resnet, build_resnet};
