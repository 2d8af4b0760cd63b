/* What the dense ops accept and produce. Backends rely on these checks. */
#include "graph/definitions.h"
#include "graph/dense.h"

/* Keeps every position along an axis, padding included, within a signed 32-bit number. */
#define MAX_REACH ((uint64_t)1 << 29)

static bool all_are_f32(const struct node *node)
{
    for (size_t port = 0; port < PORT_COUNT; port++) {
        if (node->in[port] && node->in[port]->type != TYPE_F32)
            return false;
    }
    return true;
}

static bool bias_has(const struct node *node, size_t count)
{
    return !node->in[IN_BIAS] || shape_count(&node->in[IN_BIAS]->shape) == count;
}

struct stepping {
    size_t sizes[4], steps[4];
};

static struct stepping stepping_of(const struct gemm_params *params, const struct matrix_view *view,
                                   size_t rows, size_t columns)
{
    return (struct stepping){{params->batches[0], params->batches[1], rows, columns},
                             {view->batch[0], view->batch[1], view->row, view->column}};
}

static bool lies_within(const struct gemm_params *params, const struct matrix_view *view,
                        size_t rows, size_t columns, const struct tensor *tensor)
{
    struct stepping stepping = stepping_of(params, view, rows, columns);
    size_t last = view->offset, reach;
    for (size_t axis = 0; axis < 4; axis++) {
        if (stepping.sizes[axis] == 0 ||
            !size_multiply(stepping.sizes[axis] - 1, stepping.steps[axis], &reach) ||
            !size_add(last, reach, &last))
            return false;
    }
    return last < shape_count(&tensor->shape) && shape_count(&tensor->shape) <= UINT32_MAX;
}

/* Whether each step clears all that the smaller steps reach, so no value is written twice. */
static bool is_nested(const struct stepping *stepping)
{
    for (size_t axis = 0; axis < 4; axis++) {
        size_t reach = 0;
        for (size_t other = 0; other < 4; other++) {
            if (other != axis && stepping->steps[other] <= stepping->steps[axis])
                reach += (stepping->sizes[other] - 1) * stepping->steps[other];
        }
        if (stepping->sizes[axis] > 1 && stepping->steps[axis] <= reach)
            return false;
    }
    return true;
}

const char *infer_gemm(const struct node *node, struct results *results)
{
    const struct gemm_params *params = &node->params.gemm;
    const struct tensor *out = node->out[0], *residual = node->in[IN_RESIDUAL];
    size_t m = params->m, n = params->n, k = params->k;
    if (!out || out->type != TYPE_F32 || !all_are_f32(node))
        return "an operand is not fp32";
    if (!lies_within(params, &params->a, m, k, node->in[IN_X]) ||
        !lies_within(params, &params->b, k, n, node->in[IN_Y]) ||
        !lies_within(params, &params->out, m, n, out) ||
        (residual && !lies_within(params, &params->residual, m, n, residual)))
        return "a matrix is empty, too large, or reaches beyond its tensor";
    struct stepping written = stepping_of(params, &params->out, m, n);
    if (!is_nested(&written))
        return "the results overlap";
    if (out == node->in[IN_X] || out == node->in[IN_Y] || out == residual ||
        out == node->in[IN_BIAS])
        return "the result is also an operand";
    if (out->kind != TENSOR_STATE &&
        (gemm_accumulates(node) ||
         m * n * params->batches[0] * params->batches[1] != shape_count(&out->shape)))
        return "the product does not fill its result";
    produce(results, 0, TYPE_F32, out->shape);
    return bias_has(node, n) ? NULL : "the bias does not have a value for each column";
}

/* 0 if the window does not fit. */
static size_t outputs_along(const struct window_params *params, const struct window_axis *axis,
                            uint64_t inputs)
{
    uint64_t span = (uint64_t)(axis->size - 1) * axis->dilation + 1;
    uint64_t padding = (uint64_t)axis->before + axis->after;
    if (axis->size == 0 || axis->stride == 0 || axis->dilation == 0 || span > MAX_REACH ||
        padding > MAX_REACH || inputs > MAX_REACH || axis->stride > MAX_REACH ||
        axis->dilation > MAX_REACH)
        return 0;
    if (params->transposed) {
        uint64_t whole = (inputs - 1) * axis->stride + span + axis->extra;
        return whole > padding && whole <= MAX_REACH ? (size_t)(whole - padding) : 0;
    }
    uint64_t room = inputs + padding + (params->round_up ? axis->stride - 1 : 0);
    if (room < span)
        return 0;
    uint64_t count = (room - span) / axis->stride + 1;
    return (size_t)count -
           (params->round_up && (count - 1) * axis->stride >= inputs + axis->before);
}

static const char *infer_windows(const struct node *node, size_t channels, struct results *results)
{
    const struct window_params *params = &node->params.sliding;
    struct image_sizes in = image_sizes_of(node->in[IN_X]);
    size_t height = outputs_along(params, &params->axes[0], in.height);
    size_t width = outputs_along(params, &params->axes[1], in.width);
    if (height == 0 || width == 0)
        return "the window is empty, or does not fit the padded input";
    bool flat = node->in[IN_X]->shape.rank == 3;
    produce(results, 0, TYPE_F32,
            flat ? SHAPE(in.images, channels, width) : SHAPE(in.images, channels, height, width));
    return NULL;
}

static bool has_images(const struct node *node)
{
    size_t rank = node->in[IN_X]->shape.rank;
    return all_are_f32(node) && (rank == 3 || rank == 4);
}

#define NOT_IMAGES "the input is not fp32 with one or two axes after its channels"

const char *infer_conv(const struct node *node, struct results *results)
{
    const struct window_params *params = &node->params.sliding;
    const struct tensor *x = node->in[IN_X], *weight = node->in[IN_WEIGHT];
    if (!has_images(node))
        return NOT_IMAGES;
    struct image_sizes filter = image_sizes_of(weight);
    size_t grouped = filter.channels * params->groups;
    size_t outputs = params->transposed ? grouped : filter.images;
    if (weight->shape.rank != x->shape.rank || params->groups == 0 ||
        filter.images % params->groups != 0 ||
        x->shape.sizes[1] != (params->transposed ? filter.images : grouped) ||
        filter.height != params->axes[0].size || filter.width != params->axes[1].size)
        return "the weight does not match the input's channels and the groups";
    if (!bias_has(node, outputs))
        return "the bias does not have a value for each output channel";
    const char *problem = infer_windows(node, outputs, results);
    const struct tensor *residual = node->in[IN_RESIDUAL];
    if (!problem && residual && !shape_equal(&residual->shape, &results->shapes[0]))
        return "the residual has another shape";
    return problem;
}

const char *infer_pool(const struct node *node, struct results *results)
{
    return has_images(node) ? infer_windows(node, node->in[IN_X]->shape.sizes[1], results)
                            : NOT_IMAGES;
}
