/* Products, convolutions and pooling. */
#include "model/onnx/lowering.h"

/* Of a size, stride, dilation or pad. */
#define MAX_WINDOW_NUMBER (1 << 24)

static struct tensor *swap_last_axes(struct lowering *at, struct tensor *x)
{
    size_t order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (!x || x->shape.rank < 2)
        return x;
    order[x->shape.rank - 2]++;
    order[x->shape.rank - 1]--;
    return graph_transpose(at->graph, x, order);
}

static struct tensor *add_addend(struct lowering *at, struct tensor *x, struct tensor *c,
                                 float beta)
{
    if (!x || !c || beta == 0)
        return x;
    struct tensor *sum = BINARY(ADD, x, beta == 1 ? c : BINARY(MULTIPLY, c, SCALAR(beta)));
    if (sum && !shape_equal(&sum->shape, &x->shape))
        lowering_refuse(at, "the residual does not broadcast to the product");
    return sum;
}

/* Zeros, for which only the factors' shapes count, as the model has them. */
static struct tensor *empty_product(struct lowering *at, struct product_options product)
{
    enum type type = plain_type(input_of(at, 0)->element);
    struct tensor *a = graph_temporary(at->graph, type, *shape_of(at, 0));
    struct tensor *b = graph_temporary(at->graph, type, *shape_of(at, 1));
    struct tensor *c = product.epilogue.bias ? product.epilogue.bias : product.epilogue.residual;
    product.epilogue.bias = product.epilogue.residual = NULL;
    return add_addend(at, graph_product(at->graph, a, b, &product), c, product.beta);
}

/* With a weight as factor `side`. On the left, it is W X = (X^T W^T)^T. */
static struct tensor *weight_product(struct lowering *at, size_t side, struct tensor *weight,
                                     struct tensor *x, const struct product_options *product)
{
    if (side ? product->transpose_a : !product->transpose_b)
        x = swap_last_axes(at, x);
    if (x && (x->shape.rank == 0 || tensor_width(x) != tensor_width(weight)))
        lowering_refuse(at, "the factors' shapes do not match");
    bool is_direct = side && product->alpha == 1;
    struct tensor *bias = product->epilogue.bias, *c = product->epilogue.residual;
    x = graph_matmul(at->graph, x, &(struct matmul){.linear = {{weight, is_direct ? bias : NULL}}});
    x = side ? x : swap_last_axes(at, x);
    x = product->alpha == 1 ? x : BINARY(MULTIPLY, x, SCALAR(product->alpha));
    return add_addend(at, x, c || is_direct ? c : bias, product->beta);
}

static void give_product(struct lowering *at, struct tensor *a, struct tensor *b,
                         const struct product_options *product)
{
    if (a && b && !(shape_count(&a->shape) && shape_count(&b->shape)))
        give(at, 0, empty_product(at, *product));
    else if (b && (input_of(at, 1)->matrix || (product->transpose_b && b->kind == TENSOR_WEIGHT)))
        give(at, 0, weight_product(at, 1, b, a, product));
    else if (a && input_of(at, 0)->matrix)
        give(at, 0, weight_product(at, 0, a, b, product));
    else
        give(at, 0, graph_product(at->graph, a, b, product));
}

static void lower_matmul(struct lowering *at)
{
    struct tensor *a = operand(at, 0), *b = operand(at, 1);
    give_product(at, a, b, &(struct product_options){.alpha = 1, .beta = 1});
}

static void lower_gemm(struct lowering *at)
{
    struct tensor *a = operand(at, 0), *b = operand(at, 1), *c = operand(at, 2);
    struct product_options product = {.transpose_a = whole_attribute(at, "transA", 0),
                                      .transpose_b = whole_attribute(at, "transB", 0),
                                      .alpha = real_attribute(at, "alpha", 1),
                                      .beta = real_attribute(at, "beta", 1)};
    if (shape_of(at, 0)->rank != 2 || shape_of(at, 1)->rank != 2)
        lowering_lacks(at, "Gemm of anything but two matrices");
    bool is_bias = c && product.beta == 1 && c->shape.rank == 1 &&
                   tensor_width(c) == shape_of(at, 1)->sizes[!product.transpose_b];
    *(is_bias ? &product.epilogue.bias : &product.epilogue.residual) = c;
    give_product(at, a, b, &product);
}

static uint32_t window_number(struct lowering *at, const char *name, size_t count, size_t index,
                              uint32_t least)
{
    struct wholes list = wholes_of(at, ABSENT, name);
    if (list.count == 0)
        return least;
    if (list.count == count && list.items[index] >= least && list.items[index] <= MAX_WINDOW_NUMBER)
        return (uint32_t)list.items[index];
    lowering_refuse(at, "its %s are not %zu numbers from %u to %d", name, count, least,
                    MAX_WINDOW_NUMBER);
    return least;
}

static bool pads_to_same(const struct lowering *at)
{
    return attribute_is(at, "auto_pad", "SAME_UPPER") || attribute_is(at, "auto_pad", "SAME_LOWER");
}

static void share_padding(struct lowering *at, int64_t total, struct window_axis *axis)
{
    if (total > 2 * (int64_t)MAX_WINDOW_NUMBER)
        lowering_refuse(at, "its window is too large");
    uint32_t all = total > 0 ? (uint32_t)total : 0;
    axis->before = attribute_is(at, "auto_pad", "SAME_UPPER") ? all / 2 : all - all / 2;
    axis->after = all - axis->before;
}

static int64_t window_span(const struct window_axis *axis)
{
    return ((int64_t)axis->size - 1) * axis->dilation + 1;
}

/* Returns how many there are. The sizes are those of `weight`, if there is one. */
static size_t read_window(struct lowering *at, const struct shape *weight,
                          struct window_axis axes[2])
{
    const struct shape *shape = shape_of(at, 0);
    if (shape->rank > 4)
        lowering_lacks(at, "windows in 3 or more dimensions");
    if (shape->rank < 3 || (weight && weight->rank != shape->rank))
        lowering_refuse(at, "its input is not [images, channels, size...] with a window to match");
    size_t count = lowering_failed(at) ? 0 : shape->rank - 2;
    for (size_t index = 0; index < count; index++) {
        axes[index] = (struct window_axis){
            .size = weight ? (uint32_t)weight->sizes[2 + index]
                           : window_number(at, "kernel_shape", count, index, 1),
            .stride = window_number(at, "strides", count, index, 1),
            .dilation = window_number(at, "dilations", count, index, 1),
            .before = window_number(at, "pads", 2 * count, index, 0),
            .after = window_number(at, "pads", 2 * count, count + index, 0),
            .extra = window_number(at, "output_padding", count, index, 0),
        };
    }
    return count;
}

static void pad_window(struct lowering *at, struct window_axis *axes, size_t count)
{
    for (size_t index = 0; index < count && pads_to_same(at); index++) {
        size_t size = shape_of(at, 0)->sizes[2 + index], stride = size_max(axes[index].stride, 1);
        int64_t last = (int64_t)round_up(size, stride) - (int64_t)stride;
        share_padding(at, last + window_span(&axes[index]) - (int64_t)size, &axes[index]);
    }
}

/* Its padding is what has to be cut off to leave the size that is asked for. A result that falls
 * short grows at its end, or with SAME at both: `zeros` then says what to put before the input. */
static void pad_transposed_window(struct lowering *at, struct window_axis *axes, size_t count,
                                  ptrdiff_t zeros[MAX_RANK])
{
    size_t given = wholes_of(at, ABSENT, "output_shape").count;
    for (size_t index = 0; index < count && (given || pads_to_same(at)); index++) {
        struct window_axis *axis = &axes[index];
        int64_t size = (int64_t)shape_of(at, 0)->sizes[2 + index];
        size_t listed = given == count + 2 ? given : count;
        int64_t wanted = given
                             ? window_number(at, "output_shape", listed, listed - count + index, 1)
                             : size * axis->stride;
        int64_t excess = (size - 1) * axis->stride + window_span(axis) + axis->extra - wanted;
        share_padding(at, excess, axis);
        if (excess >= 0)
            continue;
        size_t missing = (size_t)-excess;
        size_t first =
            pads_to_same(at) ? (missing + attribute_is(at, "auto_pad", "SAME_UPPER")) / 2 : 0;
        zeros[2 + index] = (ptrdiff_t)divide_up(first, axis->stride);
        axis->before = (uint32_t)(round_up(first, axis->stride) - first);
        axis->extra += (uint32_t)(missing - first);
    }
}

static void lower_conv(struct lowering *at)
{
    struct convolution convolution = {.groups = window_number(at, "group", 1, 0, 1),
                                      .transposed = at->operation->op->variant};
    size_t count = read_window(at, shape_of(at, 1), convolution.axes);
    ptrdiff_t zeros[MAX_RANK] = {0}, none[MAX_RANK] = {0};
    if (convolution.transposed)
        pad_transposed_window(at, convolution.axes, count, zeros);
    else
        pad_window(at, convolution.axes, count);
    struct tensor *x = operand(at, 0);
    if (zeros[2] || zeros[3])
        x = graph_pad(at->graph, x, zeros, none, PAD_CONSTANT, 0);
    convolution.weight = operand(at, 1);
    convolution.epilogue.bias = operand(at, 2);
    if (!lowering_failed(at))
        give(at, 0, graph_conv(at->graph, x, &convolution));
}

static void lower_pool(struct lowering *at)
{
    struct pooling pooling = {.kind = (enum pool_kind)at->operation->op->variant,
                              .round_up = whole_attribute(at, "ceil_mode", 0) &&
                                          !attribute_is(at, "auto_pad", "VALID")};
    if (whole_attribute(at, "count_include_pad", 0))
        pooling.kind = POOL_AVERAGE_PADDED;
    pad_window(at, pooling.axes, read_window(at, NULL, pooling.axes));
    if (!lowering_failed(at))
        give(at, 0, graph_pool(at->graph, operand(at, 0), &pooling));
}

/* clang-format off */
#define WINDOW "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides"
#define DENSE (REAL_ONLY | NEVER_FOLDS)

const struct onnx_op onnx_dense_ops[] = {
    {"MatMul", lower_matmul, NULL, "0", NULL, 0, 2, 2, .flags = DENSE},
    {"Gemm", lower_gemm, NULL, "0", "alpha beta transA transB broadcast", 0, 2, 3, .flags = DENSE},
    {"Conv", lower_conv, NULL, "0", WINDOW " group", false, 2, 3, .flags = DENSE | NO_FLOAT64},
    {"ConvTranspose", lower_conv, NULL, "0", WINDOW " group output_padding output_shape", true, 2, 3, .flags = DENSE | NO_FLOAT64},
    {"MaxPool", lower_pool, NULL, "0", WINDOW " ceil_mode=0|1 storage_order", POOL_MAX, 1, 1, .flags = DENSE | NO_FLOAT64},
    {"AveragePool", lower_pool, NULL, "0", WINDOW " ceil_mode=0|1 count_include_pad=0|1", POOL_AVERAGE, 1, 1, .flags = DENSE | NO_FLOAT64},
    {0},
};
/* clang-format on */
