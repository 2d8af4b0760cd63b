/* Operators that choose values by their position. */
#include "model/onnx/lowering.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct tensor *indices_within(struct lowering *at, size_t input, const size_t *sizes, size_t depth)
{
    struct wholes indices = wholes_of(at, input, NULL);
    for (size_t index = 0; index < indices.count; index++) {
        int64_t size = (int64_t)sizes[index % depth];
        if (indices.items[index] < -size || indices.items[index] >= size)
            lowering_refuse(at, "index %" PRId64 " is outside an axis of %" PRId64,
                            indices.items[index], size);
    }
    return operand(at, input);
}

/* Input 1 holds tuples of `depth` indices into input 0's axes from `axis` on. */
static struct tensor *checked_indices(struct lowering *at, size_t axis, size_t depth)
{
    const struct shape *shape = shape_of(at, 0);
    bool fits = depth && axis < shape->rank && depth <= shape->rank - axis;
    return fits ? indices_within(at, 1, shape->sizes + axis, depth) : operand(at, 1);
}

static void lower_gather(struct lowering *at)
{
    size_t axis = axis_attribute(at, 0);
    struct tensor *x = operand(at, 0);
    give(at, 0,
         (at->operation->op->variant ? graph_take_elements : graph_take)(
             at->graph, x, checked_indices(at, axis, 1), axis));
}

static void lower_gather_nd(struct lowering *at)
{
    size_t batch_axes =
        axis_within(at, whole_attribute(at, "batch_dims", 0), shape_of(at, 0)->rank);
    struct tensor *x = operand(at, 0);
    struct tensor *indices = checked_indices(at, batch_axes, shape_width(shape_of(at, 1)));
    give(at, 0, graph_take_nd(at->graph, x, indices, batch_axes));
}

/* Whether two tuples of input 1 point to one place. The last update must win, and on a device any
 * may. Tuples compete if they have the same position before and after `along`. */
static bool has_repeats(const struct lowering *at, size_t axis, size_t depth, struct along along)
{
    const struct onnx_value *x = input_of(at, 0), *indices = input_of(at, 1);
    if (!indices->data || depth == 0 || axis >= x->shape.rank || depth > x->shape.rank - axis)
        return false;
    size_t places = shape_span(&x->shape, axis, axis + depth);
    size_t total = along.outer * places * along.inner;
    if (along.length < 2 || total == 0 || total > value_count(x))
        return false;
    uint8_t *seen = calloc(divide_up(total, 8), 1);
    bool repeats = !seen;
    for (size_t tuple = 0; !repeats && tuple < value_count(indices) / depth; tuple++) {
        size_t place = tuple / along.inner / along.length;
        for (size_t step = 0; step < depth; step++) {
            int64_t size = (int64_t)x->shape.sizes[axis + step];
            int64_t index = value_whole(indices, tuple * depth + step) % size;
            place = place * (size_t)size + (size_t)(index < 0 ? index + size : index);
        }
        place = place * along.inner + tuple % along.inner;
        repeats = seen[place / 8] >> place % 8 & 1;
        seen[place / 8] |= (uint8_t)(1U << place % 8);
    }
    free(seen);
    return repeats;
}

static bool repeats_elements(const struct lowering *at)
{
    const struct shape *shape = shape_of(at, 1);
    int64_t given = whole_attribute(at, "axis", 0);
    size_t axis = (size_t)given + (given < 0 ? shape->rank : 0);
    return axis < shape->rank && has_repeats(at, axis, 1, along_axis(shape, axis));
}

static bool repeats_tuples(const struct lowering *at)
{
    size_t depth = shape_width(shape_of(at, 1)), count = value_count(input_of(at, 1));
    return has_repeats(at, 0, depth, (struct along){1, count / size_max(depth, 1), 1});
}

static void lower_scatter_elements(struct lowering *at)
{
    size_t axis = axis_attribute(at, 0);
    struct tensor *x = operand(at, 0), *indices = checked_indices(at, axis, 1);
    give(at, 0, graph_scatter_elements(at->graph, x, indices, operand(at, 2), axis));
}

static void lower_scatter_nd(struct lowering *at)
{
    struct tensor *x = operand(at, 0);
    struct tensor *indices = checked_indices(at, 0, shape_width(shape_of(at, 1)));
    give(at, 0, graph_scatter_nd(at->graph, x, indices, operand(at, 2)));
}

/* Writes each sequence's update into its cache, from its own position on. */
static void lower_tensor_scatter(struct lowering *at)
{
    struct shape shape = *shape_of(at, 0);
    size_t axis = axis_attribute(at, -2), length = shape.sizes[axis];
    struct wholes starts = wholes_of(at, 2, NULL);
    struct tensor *cache = operand(at, 0), *update = operand(at, 1);
    shape.sizes[axis] = ANY_SIZE;
    if (axis == 0 || (starts.items && starts.count != shape.sizes[0]))
        lowering_refuse(at, "it needs a first axis of sequences, and a position for each");
    if (!lowering_expect(at, update, shape, "update"))
        return;
    size_t count = update->shape.sizes[axis];
    shape = (struct shape){shape.rank, {shape.sizes[0], 1, 1, 1, 1, 1, 1, 1}};
    shape.sizes[axis] = count;
    int64_t *places = lowering_allocate(at, shape_count(&shape), sizeof *places);
    for (size_t index = 0; places && index < shape_count(&shape); index++) {
        size_t start = starts.items ? (size_t)starts.items[index / count] : 0;
        if (count > length ||
            start > (attribute_is(at, "mode", "circular") ? INT64_MAX : length - count))
            lowering_refuse(at, "an update does not fit in the cache");
        else
            places[index] = (int64_t)((start + index % count) % length);
    }
    struct tensor *indices =
        graph_expand(at->graph, graph_constant(at->graph, TYPE_I64, shape, places), update->shape);
    give(at, 0, graph_scatter_elements(at->graph, cache, indices, update, axis));
}

static void lower_reverse_sequence(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    struct wholes lengths = wholes_of(at, 1, NULL);
    size_t time = whole_attribute(at, "time_axis", 0) != 0;
    if (shape->rank < 2 || lengths.count != shape->sizes[!time] ||
        whole_attribute(at, "batch_axis", 1) != !time)
        lowering_refuse(at, "it needs a length for each sequence");
    struct shape front = {shape->rank, {shape->sizes[0], shape->sizes[1], 1, 1, 1, 1, 1, 1}};
    int64_t *places = lowering_allocate(at, shape_count(&front), sizeof *places);
    for (size_t index = 0; places && index < shape_count(&front); index++) {
        size_t position[] = {index / shape->sizes[1], index % shape->sizes[1]};
        size_t length = (size_t)lengths.items[position[!time]], step = position[time];
        if (length > shape->sizes[time])
            lowering_refuse(at, "a length is out of range");
        places[index] = (int64_t)(step < length ? length - 1 - step : step);
    }
    struct tensor *indices =
        graph_expand(at->graph, graph_constant(at->graph, TYPE_I64, front, places), *shape);
    give(at, 0, graph_take_elements(at->graph, operand(at, 0), indices, time));
}

/* The flat positions of a parameter's values that are not 0. */
static struct wholes find_non_zero(struct lowering *at, size_t input)
{
    const struct onnx_value *x = input_of(at, input);
    size_t total = value_count(x), count = 0;
    int64_t *places = lowering_allocate(at, total, sizeof *places);
    for (size_t index = 0; places && index < total; index++) {
        if (value_real(x, index) != 0)
            places[count++] = (int64_t)index;
    }
    return (struct wholes){places, count};
}

static void lower_non_zero(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    struct wholes places = find_non_zero(at, 0);
    int64_t *out = give_new(at, 0, SHAPE(shape->rank, places.count));
    for (size_t index = 0; out && index < places.count; index++) {
        size_t place = (size_t)places.items[index];
        for (size_t axis = shape->rank; axis-- > 0; place /= shape->sizes[axis])
            out[axis * places.count + index] = (int64_t)(place % shape->sizes[axis]);
    }
}

static void lower_compress(struct lowering *at)
{
    bool flat = !node_attribute(at->operation->node, "axis");
    size_t axis = flat ? 0 : axis_attribute(at, 0);
    struct wholes places = find_non_zero(at, 1);
    struct tensor *x =
        flat ? RESHAPED(operand(at, 0), shape_count(shape_of(at, 0))) : operand(at, 0);
    if (x && places.count && (size_t)places.items[places.count - 1] >= x->shape.sizes[axis])
        lowering_refuse(at, "its condition is longer than the axis");
    struct tensor *indices = graph_constant(at->graph, TYPE_I64, SHAPE(places.count), places.items);
    give(at, 0, graph_take(at->graph, x, indices, axis));
}

/* Takes each value from [off, on]. */
static void lower_one_hot(struct lowering *at)
{
    const struct onnx_value *indices = input_of(at, 0);
    size_t rank = indices->shape.rank,
           axis = axis_within(at, whole_attribute(at, "axis", -1), rank + 1);
    int64_t sizes[MAX_RANK + 1], depth = float_to_integer(scalar_of(at, 1, 0));
    for (size_t index = 0; index <= rank; index++)
        sizes[index] =
            index == axis ? depth : (int64_t)indices->shape.sizes[index - (index > axis)];
    struct shape shape = shape_from(at, (struct wholes){sizes, rank + 1});
    if (!shape_equal(shape_of(at, 2), &SHAPE(2)))
        lowering_refuse(at, "it needs two values");
    int64_t *hot = lowering_allocate(at, shape_count(&shape), sizeof *hot);
    if (!hot)
        return;
    size_t inner = shape_span(&indices->shape, axis, rank);
    for (size_t index = 0; index < value_count(indices); index++) {
        int64_t place = value_whole(indices, index);
        place += place < 0 && indices->element != CLINFER_UINT64 ? depth : 0;
        if (place >= 0 && place < depth)
            hot[(index / inner * (size_t)depth + (size_t)place) * inner + index % inner] = 1;
    }
    struct tensor *choices = graph_constant(at->graph, TYPE_I64, shape, hot);
    give(at, 0, graph_take(at->graph, operand(at, 2), choices, 0));
}

static void lower_triangle(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    if (shape->rank < 2)
        lowering_refuse(at, "its input has fewer than two axes");
    size_t rows = shape_from_end(shape, 1), columns = shape_width(shape);
    double diagonal = scalar_of(at, 1, 0);
    bool upper = whole_attribute(at, "upper", 1);
    uint8_t *mask = lowering_allocate(at, rows * columns, 1);
    for (size_t index = 0; mask && index < rows * columns; index++) {
        size_t row = index / columns;
        double offset = (double)(index % columns) - (double)row;
        mask[index] = upper ? offset >= diagonal : offset <= diagonal;
    }
    struct tensor *inside = graph_constant(at->graph, TYPE_BOOL, SHAPE(rows, columns), mask);
    struct tensor *zero = graph_constant(at->graph, plain_type(input_of(at, 0)->element),
                                         (struct shape){0}, &(int64_t){0});
    give(at, 0, graph_where(at->graph, inside, operand(at, 0), zero));
}

struct ranked {
    double real;
    int64_t whole; /* breaks the ties of integers that a double cannot tell apart */
    size_t place;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->real != b->real)
        return a->real < b->real ? -1 : 1;
    if (a->whole != b->whole)
        return a->whole < b->whole ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

/* NaN counts as the largest value. */
static struct ranked ranked_at(const struct onnx_value *x, size_t index, size_t place, bool largest)
{
    double real = value_real(x, index);
    struct ranked ranked = {isnan(real) ? INFINITY : real, value_whole(x, index), place};
    ranked.whole = element_is_real(x->element) ? isnan(real) != 0 : ranked.whole;
    if (x->element == CLINFER_UINT64)
        ranked.whole ^= INT64_MIN;
    return largest ? (struct ranked){-ranked.real, -1 - ranked.whole, place} : ranked;
}

static void lower_top_k(struct lowering *at)
{
    const struct onnx_value *x = input_of(at, 0);
    size_t axis = axis_attribute(at, -1), length = x->shape.sizes[axis];
    size_t count = (size_t)float_to_integer(scalar_of(at, 1, 0));
    if (count > length)
        lowering_refuse(at, "k is not between 0 and the %zu values of the axis", length);
    struct shape shape = x->shape;
    shape.sizes[axis] = size_min(count, length);
    struct ranked *line = lowering_allocate(at, length, sizeof *line);
    char *values = give_new(at, 0, shape);
    int64_t *places = give_new(at, 1, shape);
    size_t inner = shape_span(&shape, axis + 1, shape.rank),
           size = type_bytes(plain_type(x->element), 1);
    bool largest = whole_attribute(at, "largest", 1);
    for (size_t index = 0; line && count && length && index < value_count(x) / length; index++) {
        size_t from = index / inner * length * inner + index % inner;
        for (size_t place = 0; place < length; place++)
            line[place] = ranked_at(x, from + place * inner, place, largest);
        qsort(line, length, sizeof *line, compare_ranked);
        for (size_t rank = 0; rank < count; rank++) {
            size_t to = (index / inner * count + rank) * inner + index % inner;
            if (values)
                memcpy(values + to * size,
                       (const char *)x->data + (from + line[rank].place * inner) * size, size);
            if (places)
                places[to] = (int64_t)line[rank].place;
        }
    }
}

/* clang-format off */
const struct onnx_op onnx_index_ops[] = {
    {"Gather", lower_gather, NULL, "0", "axis", false, 2, 2, .flags = INDEXES},
    {"GatherElements", lower_gather, NULL, "0", "axis", true, 2, 2, .flags = INDEXES},
    {"GatherND", lower_gather_nd, NULL, "0", "batch_dims", 0, 2, 2, .flags = INDEXES},
    {"Scatter", lower_scatter_elements, NULL, "0", "axis", 0, 3, 3, .flags = INDEXES, .needs_host = repeats_elements},
    {"ScatterElements", lower_scatter_elements, NULL, "0", "axis reduction=none", 0, 3, 3, .flags = INDEXES, .needs_host = repeats_elements},
    {"ScatterND", lower_scatter_nd, NULL, "0", "reduction=none", 0, 3, 3, .flags = INDEXES, .needs_host = repeats_tuples},
    {"TensorScatter", lower_tensor_scatter, NULL, "0", "axis mode=linear|circular", 0, 2, 3, .parameters = 0x4},
    {"ReverseSequence", lower_reverse_sequence, NULL, "0", "batch_axis=0|1 time_axis=0|1", 0, 2, 2, .parameters = 0x2},
    {"NonZero", lower_non_zero, NULL, "i", NULL, 0, 1, 1, 0x1, .flags = HOST_ONLY},
    {"Compress", lower_compress, NULL, "0", "axis", 0, 2, 2, .parameters = 0x2},
    {"OneHot", lower_one_hot, NULL, "2", "axis", 0, 3, 3, .parameters = 0x3},
    {"Trilu", lower_triangle, lower_triangle, "0", "upper", 0, 1, 2, .parameters = 0x2},
    {"TopK", lower_top_k, NULL, "0i", "axis largest=0|1 sorted", 0, 2, 2, 0x3, .flags = HOST_ONLY, .since = 10},
    {0},
};
/* clang-format on */
