/* Operators that make a tensor from a shape or a few numbers. */
#include "model/onnx/segment.h"

#include <math.h>

static size_t position_within(int64_t position, size_t rank)
{
    position += position < 0 ? (int64_t)rank : 0;
    return position < 0 ? 0 : size_min((size_t)position, rank);
}

static void lower_shape(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    size_t start = position_within(whole_attribute(at, "start", 0), shape->rank);
    size_t end =
        size_max(position_within(whole_attribute(at, "end", MAX_RANK), shape->rank), start);
    int64_t *sizes = give_new(at, 0, SHAPE(end - start));
    for (size_t axis = start; sizes && axis < end; axis++)
        sizes[axis - start] = (int64_t)shape->sizes[axis];
}

static void lower_size(struct lowering *at)
{
    int64_t *count = give_new(at, 0, (struct shape){0});
    if (count)
        *count = (int64_t)shape_count(shape_of(at, 0));
}

static void lower_constant_of_shape(struct lowering *at)
{
    struct shape shape = shape_from(at, wholes_of(at, 0, NULL));
    const struct onnx_attribute *given = node_attribute(at->operation->node, "value");
    const struct array *array = given ? given->tensor : NULL;
    clinfer_element element = array ? array->element : CLINFER_FLOAT32;
    int64_t plain = 0;
    if (given && (!array || shape_count(&array->shape) != 1))
        lowering_refuse(at, "its attribute is not a tensor of one value");
    else if (array)
        elements_convert(element, array->data, 1, plain_element(element), &plain);
    if (plain_type(element) == TYPE_F32) {
        give(at, 0, graph_fill(at->graph, TYPE_F32, shape, float_from_bits((uint32_t)plain)));
        return;
    }
    struct tensor *one = graph_constant(at->graph, plain_type(element), (struct shape){0}, &plain);
    give(at, 0, graph_expand(at->graph, one, shape));
}

static size_t range_length(struct lowering *at, double count)
{
    if (scalar_of(at, 2, 1) == 0 || !(count <= (double)ARRAY_LIMIT))
        lowering_refuse(at, "its step is 0, or it would have more than %zu values", ARRAY_LIMIT);
    return count > 0 && !lowering_failed(at) ? (size_t)count : 0;
}

static void lower_range(struct lowering *at)
{
    double start = scalar_of(at, 0, 0), step = scalar_of(at, 2, 1);
    size_t count = range_length(at, ceil((scalar_of(at, 1, 0) - start) / step));
    enum type type = input_of(at, 0)->element == CLINFER_FLOAT64 ? TYPE_F64 : TYPE_F32;
    void *distances = lowering_allocate(at, type_bytes(type, count), 1);
    if (!distances)
        return;
    for (size_t index = 0; index < count; index++)
        wide_store(type, distances, index, (double)index * step);
    give(at, 0,
         BINARY(ADD, graph_constant(at->graph, type, SHAPE(count), distances), SCALAR(start)));
}

static int64_t whole_scalar_of(struct lowering *at, size_t input)
{
    return scalar_of(at, input, 0) != 0 ? value_whole(input_of(at, input), 0) : 0;
}

static void exact_range(struct lowering *at)
{
    int64_t start = whole_scalar_of(at, 0), end = whole_scalar_of(at, 1),
            step = whole_scalar_of(at, 2);
    uint64_t distance =
        step < 0 ? (uint64_t)start - (uint64_t)end : (uint64_t)end - (uint64_t)start;
    uint64_t stride = step < 0 ? -(uint64_t)step : (uint64_t)step;
    bool moves = step < 0 ? end < start : step > 0 && end > start;
    uint64_t steps = moves ? (distance - 1) / stride + 1 : 0;
    size_t count = range_length(at, (double)steps);
    int64_t *out = give_new(at, 0, SHAPE(count));
    for (size_t index = 0; out && index < count; index++)
        out[index] = (int64_t)((uint64_t)start + index * (uint64_t)step);
}

static void lower_eye(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    if (shape->rank != 2)
        lowering_refuse(at, "its input is not a matrix");
    uint8_t *ones = lowering_allocate(at, shape_count(shape), 1);
    int64_t diagonal = whole_attribute(at, "k", 0);
    for (size_t index = 0; ones && index < shape_count(shape); index++)
        ones[index] =
            (int64_t)(index % shape->sizes[1]) - (int64_t)(index / shape->sizes[1]) == diagonal;
    void *out = give_new(at, 0, *shape);
    if (out)
        elements_convert(CLINFER_BOOL, ones, shape_count(shape),
                         plain_element(output_of(at, 0)->element), out);
}

static struct tensor *drawn(struct lowering *at, enum distribution distribution)
{
    struct shape shape =
        input_of(at, 0) ? *shape_of(at, 0) : shape_from(at, wholes_of(at, ABSENT, "shape"));
    uint32_t stream = (uint32_t)(at->operation - at->model->operations);
    return graph_random(at->graph, distribution, shape, draft_seed(at), stream);
}

static void lower_random_normal(struct lowering *at)
{
    struct tensor *x =
        BINARY(MULTIPLY, drawn(at, RANDOM_NORMAL), SCALAR(real_attribute(at, "scale", 1)));
    give(at, 0, BINARY(ADD, x, SCALAR(real_attribute(at, "mean", 0))));
}

static void lower_random_uniform(struct lowering *at)
{
    double low = real_attribute(at, "low", 0), high = real_attribute(at, "high", 1);
    give(at, 0,
         BINARY(ADD, BINARY(MULTIPLY, drawn(at, RANDOM_UNIFORM), SCALAR(high - low)), SCALAR(low)));
}

/* clang-format off */
const struct onnx_op onnx_source_ops[] = {
    /* The linker makes it a value. */
    {"Constant", NULL, NULL, "a", "value value_int value_ints value_float value_floats", .flags = 0},
    {"Shape", lower_shape, NULL, "i", "start end", 0, 1, 1, .flags = HOST_ONLY | READS_SHAPE},
    {"Size", lower_size, NULL, "i", NULL, 0, 1, 1, .flags = HOST_ONLY | READS_SHAPE},
    {"EyeLike", lower_eye, NULL, "l", "dtype k", 0, 1, 1, .flags = HOST_ONLY | READS_SHAPE},
    {"ConstantOfShape", lower_constant_of_shape, NULL, "a", "value", 0, 1, 1, .parameters = 0x1},
    {"Range", lower_range, exact_range, "0", "stash_type=1", 0, 3, 3, .parameters = 0x7},
    {"RandomNormal", lower_random_normal, NULL, "a", "dtype mean scale seed shape", 0, 0, 0, .flags = NEVER_FOLDS | DRAWS | NO_FLOAT64},
    {"RandomNormalLike", lower_random_normal, NULL, "l", "dtype mean scale seed", 0, 1, 1, .flags = NEVER_FOLDS | DRAWS | NO_FLOAT64 | READS_SHAPE},
    {"RandomUniform", lower_random_uniform, NULL, "a", "dtype high low seed shape", 0, 0, 0, .flags = NEVER_FOLDS | DRAWS | NO_FLOAT64},
    {"RandomUniformLike", lower_random_uniform, NULL, "l", "dtype high low seed", 0, 1, 1, .flags = NEVER_FOLDS | DRAWS | NO_FLOAT64 | READS_SHAPE},
    {0},
};
/* clang-format on */
