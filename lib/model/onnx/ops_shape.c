/* Operators that rearrange a tensor. */
#include "model/onnx/lowering.h"

static void lower_identity(struct lowering *at)
{
    give_reshaped(at, *shape_of(at, 0));
}

static void lower_dropout(struct lowering *at)
{
    if (scalar_of(at, 2, 0) != 0 && scalar_of(at, 1, 0.5) != 0)
        lowering_lacks(at, "Dropout in training mode");
    lower_identity(at);
    uint8_t *mask = give_new(at, 1, *shape_of(at, 0));
    if (mask)
        memset(mask, 1, shape_count(shape_of(at, 0)));
}

static size_t count_without_empty_axes(const struct shape *shape)
{
    size_t count = 1;
    for (size_t axis = 0; axis < shape->rank; axis++)
        count *= size_max(shape->sizes[axis], 1);
    return count;
}

static void lower_reshape(struct lowering *at)
{
    const struct shape *old = shape_of(at, 0);
    struct wholes given = wholes_of(at, 1, NULL);
    int64_t sizes[MAX_RANK] = {0};
    size_t open = ABSENT;
    for (size_t axis = 0; axis < size_min(given.count, MAX_RANK); axis++) {
        sizes[axis] = given.items[axis];
        if (sizes[axis] == 0 && axis < old->rank && !whole_attribute(at, "allowzero", 0))
            sizes[axis] = (int64_t)old->sizes[axis];
        if (sizes[axis] == -1 && open == ABSENT)
            sizes[open = axis] = 1;
    }
    struct shape shape = shape_from(at, (struct wholes){sizes, given.count});
    size_t count = shape_count(&shape) ? shape_count(old) : count_without_empty_axes(old);
    if (open != ABSENT)
        shape.sizes[open] = count / size_max(count_without_empty_axes(&shape), 1);
    give_reshaped(at, shape);
}

static void lower_flatten(struct lowering *at)
{
    const struct shape *old = shape_of(at, 0);
    int64_t given = whole_attribute(at, "axis", 1);
    size_t axis = axis_within(at, given, old->rank + (given >= 0));
    give_reshaped(at, SHAPE(shape_span(old, 0, axis), shape_span(old, axis, old->rank)));
}

static void lower_squeeze(struct lowering *at)
{
    const struct shape *old = shape_of(at, 0);
    struct wholes given = wholes_of(at, 1, "axes");
    uint32_t axes = axes_within(at, given, old->rank);
    struct shape shape = {0};
    for (size_t axis = 0; axis < old->rank; axis++) {
        if (given.count ? !(axes >> axis & 1) : old->sizes[axis] != 1)
            shape.sizes[shape.rank++] = old->sizes[axis];
    }
    give_reshaped(at, shape);
}

static void lower_unsqueeze(struct lowering *at)
{
    const struct shape *old = shape_of(at, 0);
    struct wholes given = wholes_of(at, 1, "axes");
    struct shape shape = {.rank = old->rank + given.count};
    if (shape.rank > MAX_RANK) {
        lowering_lacks(at, "tensors of more than 8 axes");
        return;
    }
    uint32_t axes = axes_within(at, given, shape.rank);
    size_t taken = 0;
    for (size_t axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = axes >> axis & 1 ? 1 : old->sizes[taken++];
    if (taken != old->rank)
        lowering_refuse(at, "an axis is named twice");
    give_reshaped(at, shape);
}

static void lower_transpose(struct lowering *at)
{
    size_t rank = shape_of(at, 0)->rank, order[MAX_RANK] = {0};
    struct wholes given = wholes_of(at, ABSENT, "perm");
    if (given.items && given.count != rank)
        lowering_refuse(at, "its order has %zu axes, and its input %zu", given.count, rank);
    for (size_t axis = 0; axis < rank; axis++)
        order[axis] = given.items && axis < given.count ? axis_within(at, given.items[axis], rank)
                                                        : rank - 1 - axis;
    give(at, 0, graph_transpose(at->graph, operand(at, 0), order));
}

static void lower_expand(struct lowering *at)
{
    struct shape shape = shape_from(at, wholes_of(at, 1, NULL));
    give(at, 0, graph_expand(at->graph, operand(at, 0), shape));
}

static void lower_tile(struct lowering *at)
{
    struct shape repeats = shape_from(at, wholes_of(at, 1, NULL));
    if (repeats.rank != shape_of(at, 0)->rank)
        lowering_refuse(at, "it needs a number of repeats for each axis");
    give(at, 0, graph_tile(at->graph, operand(at, 0), repeats.sizes));
}

static void lower_concat(struct lowering *at)
{
    size_t count = at->operation->input_count, axis = axis_attribute(at, 0);
    struct tensor **parts = lowering_allocate(at, count, sizeof(struct tensor *));
    if (!parts)
        return;
    for (size_t index = 0; index < count; index++)
        parts[index] = operand(at, index);
    give(at, 0, graph_concat(at->graph, parts, count, axis));
}

static void lower_split(struct lowering *at)
{
    size_t axis = axis_attribute(at, 0), count = at->operation->output_count;
    size_t length = shape_of(at, 0)->sizes[axis], start = 0;
    struct wholes given = wholes_of(at, 1, "split");
    struct tensor *x = operand(at, 0);
    bool fits = given.count == 0 || given.count == count;
    for (size_t index = 0; index < count && fits; index++) {
        size_t size = given.count ? (size_t)given.items[index]
                                  : size_min(divide_up(length, count), length - start);
        fits = size <= length - start;
        if (fits && output_of(at, index))
            give(at, index, graph_narrow(at->graph, x, axis, start, size));
        start += size;
    }
    if (!fits || start != length)
        lowering_refuse(at, "its parts do not add up to the axis");
}

static int64_t clamped(int64_t position, int64_t size, int64_t low, int64_t high)
{
    position += position < 0 ? size : 0;
    return position < low ? low : position > high ? high : position;
}

static struct range range_of(int64_t start, int64_t end, int64_t step, int64_t size)
{
    step = step > size ? size + 1 : step < -size ? -size - 1 : step;
    start = clamped(start, size, 0, size - (step < 0));
    end = clamped(end, size, -(step < 0), size - (step < 0));
    int64_t distance = step < 0 ? start - end : end - start;
    if (size == 0 || distance <= 0)
        return (struct range){0, 0, 1};
    return (struct range){
        (size_t)start, divide_up((size_t)distance, size_max((size_t)(step < 0 ? -step : step), 1)),
        step};
}

static void lower_slice(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    struct wholes starts = wholes_of(at, 1, "starts"), ends = wholes_of(at, 2, "ends");
    struct wholes axes = wholes_of(at, 3, "axes"), steps = wholes_of(at, 4, NULL);
    if (ends.count != starts.count || (axes.items && axes.count != starts.count) ||
        (steps.items && steps.count != starts.count))
        lowering_refuse(at, "its starts, ends, axes and steps differ in number");
    struct range ranges[MAX_RANK] = {0};
    for (size_t axis = 0; axis < shape->rank; axis++)
        ranges[axis] = (struct range){0, shape->sizes[axis], 1};
    for (size_t index = 0; index < starts.count && !lowering_failed(at); index++) {
        size_t axis = axis_within(at, axes.items ? axes.items[index] : (int64_t)index, shape->rank);
        int64_t step = steps.items ? steps.items[index] : 1;
        if (step == 0)
            lowering_refuse(at, "a step is 0");
        else
            ranges[axis] =
                range_of(starts.items[index], ends.items[index], step, (int64_t)shape->sizes[axis]);
    }
    give(at, 0, graph_slice(at->graph, operand(at, 0), ranges));
}

static void lower_pad(struct lowering *at)
{
    size_t rank = shape_of(at, 0)->rank;
    struct wholes pads = wholes_of(at, 1, "pads"), axes = wholes_of(at, 3, NULL);
    size_t count = axes.items ? axes.count : rank;
    if (pads.count != 2 * count)
        lowering_refuse(at, "it has %zu pads for %zu axes", pads.count, count);
    ptrdiff_t amounts[2][MAX_RANK] = {0};
    for (size_t index = 0; index < pads.count && count && !lowering_failed(at); index++) {
        size_t axis = axes.items ? axis_within(at, axes.items[index % count], rank) : index % count;
        if (pads.items[index] < -(int64_t)ARRAY_LIMIT || pads.items[index] > (int64_t)ARRAY_LIMIT)
            lowering_refuse(at, "a pad is too large");
        amounts[index / count][axis] = pads.items[index];
    }
    enum pad_mode mode = attribute_is(at, "mode", "reflect") ? PAD_REFLECT
                         : attribute_is(at, "mode", "edge")  ? PAD_EDGE
                         : attribute_is(at, "mode", "wrap")  ? PAD_WRAP
                                                             : PAD_CONSTANT;
    /* A constant pad may crop what the other end adds. */
    for (size_t index = 0; index < 2 * rank && mode == PAD_CONSTANT; index++) {
        ptrdiff_t *own = &amounts[index % 2][index / 2],
                  *other = &amounts[1 - index % 2][index / 2];
        ptrdiff_t excess = -*own - (ptrdiff_t)shape_of(at, 0)->sizes[index / 2];
        if (excess > 0 && *other >= excess)
            *own += excess, *other -= excess;
    }
    double value = scalar_of(at, 2, real_attribute(at, "value", 0));
    const struct onnx_value *given = input_of(at, 2);
    struct tensor *x =
        graph_pad(at->graph, operand(at, 0), amounts[0], amounts[1], mode, (float)value);
    /* The graph pads with an f32, which may not hold such a constant. */
    if (x && mode == PAD_CONSTANT && given && plain_type(given->element) != TYPE_F32 &&
        value != 0) {
        struct tensor *inside = graph_fill(at->graph, TYPE_BOOL, *shape_of(at, 0), 1);
        inside = graph_pad(at->graph, inside, amounts[0], amounts[1], mode, 0);
        x = graph_where(
            at->graph, inside, x,
            graph_constant(at->graph, plain_type(given->element), (struct shape){0}, given->data));
    }
    give(at, 0, x);
}

static void lower_centre_crop_pad(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    struct shape sizes = shape_from(at, wholes_of(at, 1, NULL));
    struct wholes axes = wholes_of(at, ABSENT, "axes");
    ptrdiff_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    if (sizes.rank != (axes.items ? axes.count : shape->rank))
        lowering_refuse(at, "it needs a size for each axis");
    for (size_t index = 0; index < sizes.rank && !lowering_failed(at); index++) {
        size_t axis = axes.items ? axis_within(at, axes.items[index], shape->rank) : index;
        ptrdiff_t change = (ptrdiff_t)sizes.sizes[index] - (ptrdiff_t)shape->sizes[axis];
        before[axis] = change / 2;
        after[axis] = change - before[axis];
    }
    give(at, 0, graph_pad(at->graph, operand(at, 0), before, after, PAD_CONSTANT, 0));
}

/* 0 after an error. */
static size_t block_size(struct lowering *at, bool to_space)
{
    const struct shape *shape = shape_of(at, 0);
    size_t block = (size_t)whole_attribute(at, "blocksize", 0);
    if (shape->rank == 4 && block > 0 && block <= UINT16_MAX &&
        (to_space ? shape->sizes[1] % (block * block)
                  : shape->sizes[2] % block + shape->sizes[3] % block) == 0)
        return block;
    lowering_refuse(at, "its input is not images that divide into its blocks");
    return 0;
}

static void lower_depth_to_space(struct lowering *at)
{
    static const size_t orders[2][6] = {{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}};
    const size_t *sizes = shape_of(at, 0)->sizes;
    size_t block = block_size(at, true);
    if (block == 0)
        return;
    size_t depth = sizes[1] / block / block;
    bool depth_first = attribute_is(at, "mode", "CRD");
    struct tensor *x = RESHAPED(operand(at, 0), sizes[0], depth_first ? depth : block, block,
                                depth_first ? block : depth, sizes[2], sizes[3]);
    x = graph_transpose(at->graph, x, orders[depth_first]);
    give(at, 0, RESHAPED(x, sizes[0], depth, sizes[2] * block, sizes[3] * block));
}

static void lower_space_to_depth(struct lowering *at)
{
    const size_t *sizes = shape_of(at, 0)->sizes;
    size_t block = block_size(at, false);
    if (block == 0)
        return;
    size_t height = sizes[2] / block, width = sizes[3] / block;
    struct tensor *x = RESHAPED(operand(at, 0), sizes[0], sizes[1], height, block, width, block);
    x = graph_transpose(at->graph, x,
                        attribute_is(at, "mode", "CRD") ? (size_t[]){0, 1, 3, 5, 2, 4}
                                                        : (size_t[]){0, 3, 5, 1, 2, 4});
    give(at, 0, RESHAPED(x, sizes[0], sizes[1] * block * block, height, width));
}

/* clang-format off */
const struct onnx_op onnx_shape_ops[] = {
    {"Identity", lower_identity, NULL, "0", NULL, 0, 1, 1, .flags = STAYS_PUT},
    {"Dropout", lower_dropout, NULL, "0b", "ratio seed", 0, 1, 3, 0x6, .flags = STAYS_PUT, .since = 7},
    {"Reshape", lower_reshape, NULL, "0", "allowzero", 0, 2, 2, 0x2, .flags = STAYS_PUT, .since = 5},
    {"Flatten", lower_flatten, NULL, "0", "axis", 0, 1, 1, .flags = STAYS_PUT},
    {"Squeeze", lower_squeeze, NULL, "0", "axes", 0, 1, 2, 0x2, .flags = STAYS_PUT},
    {"Unsqueeze", lower_unsqueeze, NULL, "0", "axes", 0, 1, 2, 0x2, .flags = STAYS_PUT},
    {"Transpose", lower_transpose, NULL, "0", "perm", 0, 1, 1, .flags = 0},
    {"Expand", lower_expand, NULL, "0", NULL, 0, 2, 2, .parameters = 0x2},
    {"Tile", lower_tile, NULL, "0", NULL, 0, 2, 2, 0x2, .since = 6},
    {"Concat", lower_concat, NULL, "0", "axis", 0, 1, ANY_NUMBER, .since = 4},
    {"Split", lower_split, NULL, "0*", "axis split num_outputs", 0, 1, 2, .parameters = 0x2},
    {"Slice", lower_slice, NULL, "0", "starts ends axes", 0, 1, 5, .parameters = 0x1e},
    {"Pad", lower_pad, NULL, "0", "mode=constant|reflect|edge|wrap pads value", 0, 1, 4, .parameters = 0xe},
    {"CenterCropPad", lower_centre_crop_pad, NULL, "0", "axes", 0, 2, 2, .parameters = 0x2},
    {"DepthToSpace", lower_depth_to_space, NULL, "0", "blocksize mode=DCR|CRD", 0, 1, 1, .flags = 0},
    {"SpaceToDepth", lower_space_to_depth, NULL, "0", "blocksize mode=DCR|CRD", 0, 1, 1, .flags = 0},
    {0},
};
/* clang-format on */
