/* The scalar definitions of the dense ops, with sums in double precision. */
#include "graph/definitions.h"
#include "graph/dense.h"

#include <math.h>

static float finished(const struct op_params *params, double value, double residual)
{
    return (float)(params->residual_first ? reference_activation(params, value + residual)
                                          : reference_activation(params, value) + residual);
}

static size_t place_in(const struct matrix_view *view, const size_t batch[2], size_t row,
                       size_t column)
{
    return view->offset + batch[0] * view->batch[0] + batch[1] * view->batch[1] + row * view->row +
           column * view->column;
}

void reference_gemm(const struct node *node, const struct operands *operands)
{
    const struct gemm_params *gemm = &node->params.gemm;
    const void *old = gemm_accumulates(node) ? operands->out[0] : operands->in[IN_RESIDUAL];
    size_t rows = (size_t)gemm->batches[0] * gemm->batches[1] * gemm->m;
    for (size_t index = 0; index < rows; index++) {
        size_t row = index % gemm->m, matrix = index / gemm->m;
        size_t batch[2] = {matrix / gemm->batches[1], matrix % gemm->batches[1]};
        for (size_t column = 0; column < gemm->n; column++) {
            size_t a = place_in(&gemm->a, batch, row, 0), b = place_in(&gemm->b, batch, 0, column);
            double sum = 0;
            for (size_t i = 0; i < gemm->k; i++)
                sum += (double)float_at(operands->in[IN_X], a + i * gemm->a.column) *
                       float_at(operands->in[IN_Y], b + i * gemm->b.row);
            ((float *)operands->out[0])[place_in(&gemm->out, batch, row, column)] = finished(
                &node->params, gemm->alpha * sum + optional_at(operands->in[IN_BIAS], column),
                gemm->beta * optional_at(old, place_in(&gemm->residual, batch, row, column)));
        }
    }
}

/* Which input a tap of an output reads; negative if it falls between those of a transposed one. */
static int64_t source_of(const struct window_params *params, size_t index, size_t output,
                         size_t tap)
{
    const struct window_axis *axis = &params->axes[index];
    if (!params->transposed)
        return (int64_t)(output * axis->stride + tap * axis->dilation) - axis->before;
    int64_t spread = (int64_t)(output + axis->before) - (int64_t)(tap * axis->dilation);
    return spread % axis->stride == 0 ? spread / axis->stride : -1;
}

static bool is_inside(const struct image_sizes *sizes, int64_t y, int64_t x)
{
    return y >= 0 && y < (int64_t)sizes->height && x >= 0 && x < (int64_t)sizes->width;
}

struct pixel {
    size_t image, channel, y, x;
};

static struct pixel pixel_at(const struct image_sizes *sizes, size_t index)
{
    size_t row = index / sizes->width, plane = row / sizes->height;
    return (struct pixel){plane / sizes->channels, plane % sizes->channels, row % sizes->height,
                          index % sizes->width};
}

static double convolve(const struct node *node, const struct operands *operands, struct pixel at)
{
    const struct window_params *params = &node->params.sliding;
    struct image_sizes in = image_sizes_of(node->in[IN_X]);
    size_t inputs = in.channels / params->groups, plane = in.height * in.width;
    size_t outputs = node->out[0]->shape.sizes[1] / params->groups, group = at.channel / outputs;
    size_t across = params->axes[1].size, taps = params->axes[0].size * across;
    double sum = 0;
    for (size_t tap = 0; tap < taps; tap++) {
        int64_t y = source_of(params, 0, at.y, tap / across);
        int64_t x = source_of(params, 1, at.x, tap % across);
        for (size_t input = 0; input < inputs && is_inside(&in, y, x); input++) {
            size_t channel = group * inputs + input;
            size_t filter = params->transposed ? channel * outputs + at.channel % outputs
                                               : at.channel * inputs + input;
            double value = float_at(operands->in[IN_X], (at.image * in.channels + channel) * plane +
                                                            (size_t)y * in.width + (size_t)x);
            if (params->rectify_input && value < 0)
                value *= params->input_slope;
            sum += value * float_at(operands->in[IN_WEIGHT], filter * taps + tap);
        }
    }
    return sum;
}

void reference_conv(const struct node *node, const struct operands *operands)
{
    struct image_sizes out = image_sizes_of(node->out[0]);
    for (size_t index = 0; index < shape_count(&node->out[0]->shape); index++) {
        struct pixel at = pixel_at(&out, index);
        double sum = convolve(node, operands, at) + optional_at(operands->in[IN_BIAS], at.channel);
        ((float *)operands->out[0])[index] =
            finished(&node->params, sum, optional_at(operands->in[IN_RESIDUAL], index));
    }
}

/* A window over nothing but padding has the maximum -infinity and the average 0. */
static double pool(const struct node *node, const void *data, struct pixel at)
{
    const struct window_params *params = &node->params.sliding;
    struct image_sizes in = image_sizes_of(node->in[IN_X]);
    size_t across = params->axes[1].size, count = 0;
    size_t start = (at.image * in.channels + at.channel) * in.height * in.width;
    double peak = -INFINITY, sum = 0;
    for (size_t tap = 0; tap < params->axes[0].size * across; tap++) {
        int64_t y = source_of(params, 0, at.y, tap / across);
        int64_t x = source_of(params, 1, at.x, tap % across);
        if (is_inside(&in, y, x)) {
            double value = float_at(data, start + (size_t)y * in.width + (size_t)x);
            peak = fmax(peak, value);
            sum += value;
            count++;
        } else if (params->pool == POOL_AVERAGE_PADDED) {
            count += y < (int64_t)(in.height + params->axes[0].after) &&
                     x < (int64_t)(in.width + params->axes[1].after);
        }
    }
    return params->pool == POOL_MAX ? peak : sum / (double)size_max(count, 1);
}

void reference_pool(const struct node *node, const struct operands *operands)
{
    struct image_sizes out = image_sizes_of(node->out[0]);
    for (size_t index = 0; index < shape_count(&node->out[0]->shape); index++)
        ((float *)operands->out[0])[index] =
            (float)pool(node, operands->in[IN_X], pixel_at(&out, index));
}
