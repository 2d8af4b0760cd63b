/* Resize, one axis at a time: each output is a weighted sum of up to four inputs along it. */
#include "model/onnx/lowering.h"

#include <math.h>

#define MODE "coordinate_transformation_mode"
/* Before this opset there was one way to map and round coordinates, and the scales were input 1. */
#define FIRST_WITH_MODES 11

struct stretch {
    size_t from, to;
    double scale;
};

/* In fp32, as in onnxruntime and PyTorch. In double, 3 / 0.6F falls short of 5, and the nearest
 * input would be another one. */
static double unscaled(double position, const struct stretch *stretch)
{
    return (float)position / (float)stretch->scale;
}

static double source_of(const struct lowering *at, const struct stretch *stretch, size_t index)
{
    double position = (double)index, from = (double)stretch->from;
    if (at->model->file.opset < FIRST_WITH_MODES || attribute_is(at, MODE, "asymmetric"))
        return unscaled(position, stretch);
    if (attribute_is(at, MODE, "align_corners"))
        return stretch->to > 1 ? position * (from - 1) / (double)(stretch->to - 1) : 0;
    if (attribute_is(at, MODE, "tf_half_pixel_for_nn"))
        return unscaled(position + 0.5, stretch);
    if (attribute_is(at, MODE, "pytorch_half_pixel") && stretch->to == 1)
        return 0;
    return unscaled(position + 0.5, stretch) - 0.5;
}

static double nearest_to(const struct lowering *at, const struct stretch *stretch, double source)
{
    /* The specification of that time is silent, and onnxruntime rounds up when it shrinks. */
    if (at->model->file.opset < FIRST_WITH_MODES)
        return stretch->scale < 1 ? ceil(source) : floor(source);
    if (attribute_is(at, "nearest_mode", "floor"))
        return floor(source);
    if (attribute_is(at, "nearest_mode", "ceil"))
        return ceil(source);
    return attribute_is(at, "nearest_mode", "round_prefer_ceil") ? floor(source + 0.5)
                                                                 : ceil(source - 0.5);
}

static double cubic_weight(double distance, double a)
{
    return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                         : a * (((distance - 5) * distance + 8) * distance - 4);
}

/* Fills entry `index` of each tap's table. */
static void find_taps(const struct lowering *at, const struct stretch *stretch, size_t taps,
                      size_t index, int64_t *places, float *weights)
{
    double source = source_of(at, stretch, index), last = (double)stretch->from - 1, total = 0;
    double first = taps == 1 ? nearest_to(at, stretch, source) : floor(source) - (taps == 4);
    for (size_t tap = 0; tap < taps; tap++) {
        double place = first + (double)tap, distance = fabs(place - source);
        double weight = taps == 4
                            ? cubic_weight(distance, real_attribute(at, "cubic_coeff_a", -0.75F))
                            : 1 - distance;
        if ((place < 0 || place > last) && whole_attribute(at, "exclude_outside", 0))
            weight = 0;
        places[tap * stretch->to + index] = (int64_t)fmin(fmax(place, 0), last);
        weights[tap * stretch->to + index] = (float)weight;
        total += weight;
    }
    for (size_t tap = 0; tap < taps && total != 0; tap++)
        weights[tap * stretch->to + index] /= (float)total;
}

static struct tensor *stretch_axis(struct lowering *at, struct tensor *x, size_t axis,
                                   const struct stretch *stretch)
{
    size_t taps = attribute_is(at, "mode", "cubic")    ? 4
                  : attribute_is(at, "mode", "linear") ? 2
                                                       : 1;
    int64_t *places = lowering_allocate(at, taps * stretch->to, sizeof *places);
    float *weights = lowering_allocate(at, taps * stretch->to, sizeof *weights);
    if (!x || !places || !weights)
        return NULL;
    for (size_t index = 0; index < stretch->to; index++)
        find_taps(at, stretch, taps, index, places, weights);
    struct shape along = {.rank = x->shape.rank - axis,
                          .sizes = {stretch->to, 1, 1, 1, 1, 1, 1, 1}};
    struct tensor *sum = NULL;
    for (size_t tap = 0; tap < taps; tap++) {
        struct tensor *indices =
            graph_constant(at->graph, TYPE_I64, SHAPE(stretch->to), places + tap * stretch->to);
        struct tensor *term = graph_take(at->graph, x, indices, axis);
        if (taps > 1)
            term = BINARY(MULTIPLY, term,
                          graph_constant(at->graph, TYPE_F32, along, weights + tap * stretch->to));
        sum = tap ? BINARY(ADD, sum, term) : term;
    }
    return sum;
}

static void lower_resize(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    const struct onnx_value *scales =
        input_of(at, at->model->file.opset < FIRST_WITH_MODES ? 1 : 2);
    struct wholes sizes = wholes_of(at, 3, NULL), axes = wholes_of(at, ABSENT, "axes");
    size_t count = axes.count ? axes.count : shape->rank;
    if (!sizes.count && !scales) {
        lowering_refuse(at, "it has neither scales nor sizes");
        return;
    }
    if ((sizes.count ? sizes.count : value_count(scales)) != count)
        lowering_refuse(at, "it needs a scale or a size for each axis");
    struct tensor *x = operand(at, 0);
    for (size_t index = 0; index < count && !lowering_failed(at); index++) {
        size_t axis = axes.count ? axis_within(at, axes.items[index], shape->rank) : index;
        double from = (double)shape->sizes[axis];
        double scale = sizes.count ? (double)sizes.items[index] / from : value_real(scales, index);
        double size = sizes.count ? (double)sizes.items[index] : (double)(float)(from * scale);
        if (from == 0 || !(scale > 0 && size <= (double)ARRAY_LIMIT))
            lowering_refuse(at, "an axis is empty, or its new size is out of range");
        else if (size != floor(size) && attribute_is(at, MODE, "align_corners"))
            lowering_lacks(at, "Resize with align_corners to a fractional size");
        else if (scale != 1)
            x = stretch_axis(at, x, axis,
                             &(struct stretch){shape->sizes[axis], (size_t)size, scale});
    }
    give(at, 0, x);
}

/* clang-format off */
const struct onnx_op onnx_resize_ops[] = {
    {"Resize", lower_resize, NULL, "0",
     "mode=nearest|linear|cubic nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
     MODE "=half_pixel|pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn "
     "cubic_coeff_a exclude_outside extrapolation_value axes antialias=0 keep_aspect_ratio_policy=stretch",
     0, 1, 4, 0xe, .flags = REAL_ONLY | NO_FLOAT64},
    {"Upsample", lower_resize, NULL, "0", "mode=nearest|linear", 0, 2, 2, 0x2, .flags = REAL_ONLY | NO_FLOAT64, .since = 9},
    {0},
};
/* clang-format on */
