/* Normalisations. */
#include "model/onnx/lowering.h"

struct standardised {
    struct tensor *x, *mean, *deviation;
};

/* In the order in which exporters write a layer norm, which is what fusion looks for. */
static struct standardised standardise(struct lowering *at, struct tensor *x, uint32_t axes,
                                       bool centre, float epsilon)
{
    struct standardised out = {0};
    if (centre) {
        out.mean = graph_reduce(at->graph, REDUCE_MEAN, x, axes, true);
        x = BINARY(SUBTRACT, x, out.mean);
    }
    struct tensor *variance =
        graph_reduce(at->graph, REDUCE_MEAN, BINARY(MULTIPLY, x, x), axes, true);
    out.deviation = UNARY(SQRT, BINARY(ADD, variance, SCALAR(epsilon)));
    out.x = BINARY(DIVIDE, x, out.deviation);
    return out;
}

static struct tensor *affine(struct lowering *at, struct tensor *x, struct tensor *scale,
                             struct tensor *bias)
{
    x = BINARY(MULTIPLY, x, scale);
    return bias ? BINARY(ADD, x, bias) : x;
}

struct tensor *normalised(struct lowering *at, enum norm_kind kind, struct tensor *x,
                          struct tensor *scale, struct tensor *bias, float epsilon)
{
    if (!x || !scale || x->shape.rank == 0)
        return NULL;
    struct shape row = SHAPE(tensor_width(x));
    if (at->draft && shape_count(&x->shape) && shape_equal(&scale->shape, &row) &&
        (!bias || shape_equal(&bias->shape, &row)))
        return graph_norm(at->graph, x, &(struct norm){kind, epsilon, scale, bias}, NULL);
    x = standardise(at, x, 1U << (x->shape.rank - 1), kind == NORM_LAYER, epsilon).x;
    return affine(at, x, scale, bias);
}

static void lower_layer_norm(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    size_t axis = axis_attribute(at, -1);
    enum norm_kind kind = (enum norm_kind)at->operation->op->variant;
    float epsilon = real_attribute(at, "epsilon", NORM_EPSILON);
    struct tensor *x = operand(at, 0), *scale = operand(at, 1), *bias = operand(at, 2);
    if (axis + 1 == shape->rank && !output_of(at, 1) && !output_of(at, 2)) {
        give(at, 0, normalised(at, kind, x, scale, bias, epsilon));
        return;
    }
    struct standardised parts = standardise(
        at, x, (1U << size_min(shape->rank, MAX_RANK)) - (1U << size_min(axis, MAX_RANK)),
        kind == NORM_LAYER, epsilon);
    give(at, 0, affine(at, parts.x, scale, bias));
    if (output_of(at, 1))
        give(at, 1, parts.mean);
    if (output_of(at, 2))
        give(at, 2, UNARY(RECIPROCAL, parts.deviation));
}

static void lower_mean_variance(struct lowering *at)
{
    struct wholes axes = wholes_of(at, ABSENT, "axes");
    axes = axes.items ? axes : (struct wholes){(const int64_t[]){0, 2, 3}, 3};
    struct tensor *x = operand(at, 0);
    struct standardised parts =
        standardise(at, x, axes_within(at, axes, shape_of(at, 0)->rank), true, 0);
    struct tensor *divisor =
        BINARY(ADD, parts.deviation, SCALAR(real_attribute(at, "epsilon", 1e-9F)));
    give(at, 0, BINARY(DIVIDE, BINARY(SUBTRACT, x, parts.mean), divisor));
}

/* Input 0 as [images, channels, the rest]. */
static struct shape channel_layout(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    if (shape->rank < 2)
        lowering_refuse(at, "its input has no channels");
    return SHAPE(shape->sizes[0], shape->sizes[1], shape_span(shape, 2, shape->rank));
}

static struct tensor *per_channel(struct lowering *at, size_t input)
{
    return RESHAPED(operand(at, input), shape_of(at, 0)->sizes[1], 1);
}

static void give_like_input(struct lowering *at, struct tensor *x)
{
    give(at, 0, graph_reshape(at->graph, x, *shape_of(at, 0)));
}

static void lower_batch_norm(struct lowering *at)
{
    struct shape layout = channel_layout(at);
    struct tensor *x = graph_reshape(at->graph, operand(at, 0), layout);
    struct tensor *epsilon = SCALAR(real_attribute(at, "epsilon", NORM_EPSILON));
    struct tensor *deviation = UNARY(SQRT, BINARY(ADD, per_channel(at, 4), epsilon));
    struct tensor *scale = BINARY(DIVIDE, per_channel(at, 1), deviation);
    x = BINARY(SUBTRACT, x, per_channel(at, 3));
    give_like_input(at, affine(at, x, scale, per_channel(at, 2)));
}

/* An instance norm has a group for each channel. */
static void lower_group_norm(struct lowering *at)
{
    struct shape layout = channel_layout(at);
    size_t channels = layout.sizes[1];
    size_t groups = (size_t)whole_attribute(at, "num_groups", (int64_t)channels);
    if (groups == 0 || channels % groups) {
        lowering_refuse(at, "its groups do not divide the channels");
        return;
    }
    struct tensor *x =
        RESHAPED(operand(at, 0), layout.sizes[0], groups, channels / groups * layout.sizes[2]);
    x = graph_reshape(
        at->graph, standardise(at, x, 1U << 2, true, real_attribute(at, "epsilon", NORM_EPSILON)).x,
        layout);
    struct tensor *scale = per_channel(at, 1);
    give_like_input(at, affine(at, x, scale, per_channel(at, 2)));
}

/* The mean over neighbouring channels is a pooling of [images, 1, channels, the rest]. */
static void lower_local_response_norm(struct lowering *at)
{
    struct shape layout = channel_layout(at);
    int64_t size = whole_attribute(at, "size", 0);
    if (size < 1 || size > UINT16_MAX)
        lowering_refuse(at, "its size is not from 1 to %d", UINT16_MAX);
    struct tensor *x =
        RESHAPED(operand(at, 0), layout.sizes[0], 1, layout.sizes[1], layout.sizes[2]);
    struct window_axis down = {
        .size = (uint32_t)size, .before = ((uint32_t)size - 1) / 2, .after = (uint32_t)size / 2};
    struct pooling pooling = {.kind = POOL_AVERAGE_PADDED, .axes = {down, {.size = 1}}};
    struct tensor *mean = graph_pool(at->graph, BINARY(MULTIPLY, x, x), &pooling);
    struct tensor *base = affine(at, mean, SCALAR(real_attribute(at, "alpha", 1e-4F)),
                                 SCALAR(real_attribute(at, "bias", 1)));
    give_like_input(
        at, BINARY(DIVIDE, x, BINARY(POWER, base, SCALAR(real_attribute(at, "beta", 0.75F)))));
}

/* clang-format off */
const struct onnx_op onnx_norm_ops[] = {
    {"LayerNormalization", lower_layer_norm, NULL, "0ff", "axis epsilon stash_type=1", NORM_LAYER, 2, 3, .flags = REAL_ONLY | NEVER_FOLDS},
    {"RMSNormalization", lower_layer_norm, NULL, "1", "axis epsilon stash_type=1", NORM_RMS, 2, 2, .flags = REAL_ONLY | NEVER_FOLDS},
    {"BatchNormalization", lower_batch_norm, NULL, "0", "epsilon momentum is_test=1 spatial=1 training_mode=0", 0, 5, 5, .flags = REAL_ONLY},
    {"InstanceNormalization", lower_group_norm, NULL, "0", "epsilon", 0, 3, 3, .flags = REAL_ONLY},
    {"GroupNormalization", lower_group_norm, NULL, "0", "epsilon num_groups stash_type=1", 0, 3, 3, .flags = REAL_ONLY, .since = 21},
    {"LRN", lower_local_response_norm, NULL, "0", "alpha beta bias size", 0, 1, 1, .flags = REAL_ONLY | NEVER_FOLDS | NO_FLOAT64},
    {"MeanVarianceNormalization", lower_mean_variance, NULL, "0", "axes epsilon", 0, 1, 1, .flags = REAL_ONLY, .since = 9},
    {"SimplifiedLayerNormalization", lower_layer_norm, NULL, "1", "axis epsilon stash_type=1", NORM_RMS, 2, 2, .flags = REAL_ONLY | NEVER_FOLDS},
    {0},
};
/* clang-format on */
