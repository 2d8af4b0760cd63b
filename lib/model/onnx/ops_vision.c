/* What detectors and warping models need: sampling at computed places, and choosing boxes. */
#include "model/onnx/lowering.h"

#include <math.h>
#include <stdlib.h>

#define MAX_GRID_AXES 3
#define MAX_TAPS 4

/* The pixels that are read along one axis, and their weights. */
struct taps {
    struct tensor *places[MAX_TAPS], *weights[MAX_TAPS];
};

static struct tensor *line(struct lowering *at, struct tensor *x, double slope, double offset)
{
    return BINARY(ADD, BINARY(MULTIPLY, x, SCALAR(slope)), SCALAR(offset));
}

static struct tensor *brought_inside(struct lowering *at, struct tensor *x, double size)
{
    double low = whole_attribute(at, "align_corners", 0) ? 0 : -0.5, range = size - 1 - 2 * low;
    if (attribute_is(at, "padding_mode", "reflection") && range > 0) {
        x = BINARY(REMAINDER, UNARY(ABS, BINARY(SUBTRACT, x, SCALAR(low))), SCALAR(2 * range));
        x = line(at, UNARY(ABS, BINARY(SUBTRACT, x, SCALAR(range))), -1, low + range);
    }
    return graph_clip(at->graph, x, SCALAR(0), SCALAR(size - 1));
}

/* Keys's kernel with a = -0.75, at a distance of up to 1 or from there to 2. */
static struct tensor *cubic(struct lowering *at, struct tensor *x, bool is_near)
{
    static const double terms[2][4] = {{-0.75, 3.75, -6, 3}, {1.25, -2.25, 0, 1}};
    struct tensor *sum = line(at, x, terms[is_near][0], terms[is_near][1]);
    for (size_t term = 2; term < 4; term++)
        sum = BINARY(ADD, BINARY(MULTIPLY, sum, x), SCALAR(terms[is_near][term]));
    return sum;
}

static struct taps find_taps(struct lowering *at, struct tensor *x, double size, size_t count)
{
    bool has_zeros = !attribute_is(at, "padding_mode", "border") &&
                     !attribute_is(at, "padding_mode", "reflection");
    x = BINARY(ADD, x, SCALAR(1));
    x = whole_attribute(at, "align_corners", 0) ? line(at, x, (size - 1) / 2, 0)
                                                : line(at, x, size / 2, -0.5);
    x = has_zeros || count == MAX_TAPS ? x : brought_inside(at, x, size);
    struct tensor *first = count == 1 ? UNARY(ROUND, x) : UNARY(FLOOR, x);
    struct taps taps = {0};
    for (size_t tap = 0; tap < count; tap++) {
        struct tensor *place = BINARY(ADD, first, SCALAR((double)tap - (count == MAX_TAPS)));
        struct tensor *distance = UNARY(ABS, BINARY(SUBTRACT, x, place)),
                      *inside = brought_inside(at, place, size);
        struct tensor *weight = count == 1   ? SCALAR(1)
                                : count == 2 ? line(at, distance, -1, 1)
                                             : cubic(at, distance, tap % 3);
        taps.weights[tap] =
            has_zeros ? WHERE(BINARY(EQUAL, place, inside), weight, SCALAR(0)) : weight;
        taps.places[tap] = inside;
    }
    return taps;
}

static void lower_grid_sample(struct lowering *at)
{
    struct shape shape = *shape_of(at, 0), out = *shape_of(at, 1);
    size_t axes = shape.rank - 2, pixels = shape_span(&shape, 2, shape.rank);
    if (shape.rank < 3 || out.rank != shape.rank || shape_width(&out) != axes ||
        out.sizes[0] != shape.sizes[0])
        lowering_refuse(at, "its grid does not match its input");
    if (axes > MAX_GRID_AXES || pixels > 1 << 24)
        lowering_lacks(at, "GridSample in more than 3 dimensions or 2^24 pixels");
    if (lowering_failed(at))
        return;
    size_t count = attribute_is(at, "mode", "nearest") ? 1
                   : attribute_is(at, "mode", "cubic") || attribute_is(at, "mode", "bicubic")
                       ? MAX_TAPS
                       : 2;
    size_t points = shape_span(&out, 1, 1 + axes), corners = 1;
    struct tensor *x = RESHAPED(operand(at, 0), shape.sizes[0], shape.sizes[1], pixels),
                  *sum = NULL;
    struct tensor *grid = RESHAPED(operand(at, 1), shape.sizes[0], 1, points, axes);
    struct taps taps[MAX_GRID_AXES];
    for (size_t axis = 0; axis < axes; axis++, corners *= count)
        taps[axis] = find_taps(at, entry_along(at, grid, 3, axes - 1 - axis),
                               (double)shape.sizes[2 + axis], count);
    for (size_t corner = 0; corner < corners; corner++) {
        struct tensor *place = SCALAR(0), *weight = SCALAR(1);
        for (size_t axis = 0, rest = corner; axis < axes; axis++, rest /= count) {
            place = BINARY(ADD, BINARY(MULTIPLY, place, SCALAR((double)shape.sizes[2 + axis])),
                           taps[axis].places[rest % count]);
            weight = BINARY(MULTIPLY, weight, taps[axis].weights[rest % count]);
        }
        place = graph_expand(at->graph, graph_convert(at->graph, place, TYPE_I64),
                             SHAPE(shape.sizes[1], 1));
        struct tensor *term = BINARY(MULTIPLY, graph_take_elements(at->graph, x, place, 2), weight);
        sum = sum ? BINARY(ADD, sum, term) : term;
    }
    memcpy(shape.sizes + 2, out.sizes + 1, axes * sizeof *shape.sizes);
    give(at, 0, graph_reshape(at->graph, sum, shape));
}

struct box {
    float low[2], high[2], score;
    size_t number;
};

static int compare_boxes(const void *left, const void *right)
{
    const struct box *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static struct box box_at(const struct lowering *at, size_t index)
{
    struct box box = {0};
    bool is_centred = whole_attribute(at, "center_point_box", 0);
    for (size_t axis = 0; axis < 2; axis++) {
        float a = (float)value_real(input_of(at, 0), 4 * index + axis);
        float b = (float)value_real(input_of(at, 0), 4 * index + 2 + axis);
        box.low[axis] = is_centred ? a - b / 2 : fminf(a, b);
        box.high[axis] = is_centred ? a + b / 2 : fmaxf(a, b);
    }
    return box;
}

static float intersection(const struct box *a, const struct box *b)
{
    float area = 1;
    for (size_t axis = 0; axis < 2; axis++)
        area *= fmaxf(fminf(a->high[axis], b->high[axis]) - fmaxf(a->low[axis], b->low[axis]), 0);
    return area;
}

/* Moves the best that overlap little to the front, and returns how many. */
static size_t suppress(struct box *boxes, size_t count, double most, float most_overlap)
{
    qsort(boxes, count, sizeof *boxes, compare_boxes);
    size_t kept = 0;
    for (const struct box *box = boxes; box < boxes + count && (double)kept < most; box++) {
        const struct box *other = boxes;
        for (; other < boxes + kept; other++) {
            float shared = intersection(box, other);
            if (shared / (intersection(box, box) + intersection(other, other) - shared) >
                most_overlap)
                break;
        }
        if (other == boxes + kept)
            boxes[kept++] = *box;
    }
    return kept;
}

static double setting(struct lowering *at, size_t input, double otherwise)
{
    return input_of(at, input) && value_count(input_of(at, input)) ? scalar_of(at, input, 0)
                                                                   : otherwise;
}

static void lower_suppression(struct lowering *at)
{
    const struct shape *scores = shape_of(at, 1);
    size_t count = shape_width(scores), classes = scores->sizes[1], total = 0;
    if (scores->rank != 3 || !shape_equal(shape_of(at, 0), &SHAPE(scores->sizes[0], count, 4)))
        lowering_refuse(at, "its boxes do not match its scores");
    double most = setting(at, 2, 0), most_overlap = setting(at, 3, 0),
           least = setting(at, 4, -INFINITY);
    struct box *boxes = lowering_allocate(at, count, sizeof *boxes);
    int64_t(*chosen)[3] = lowering_allocate(at, shape_count(scores), sizeof *chosen);
    for (size_t row = 0; boxes && chosen && row < shape_rows(scores); row++) {
        size_t candidates = 0;
        for (size_t number = 0; number < count; number++) {
            double score = value_real(input_of(at, 1), row * count + number);
            if (!(score > least))
                continue;
            boxes[candidates] = box_at(at, row / classes * count + number);
            boxes[candidates].score = (float)score;
            boxes[candidates++].number = number;
        }
        size_t kept = suppress(boxes, candidates, most, (float)most_overlap);
        for (size_t index = 0; index < kept; index++, total++) {
            chosen[total][0] = (int64_t)(row / classes);
            chosen[total][1] = (int64_t)(row % classes);
            chosen[total][2] = (int64_t)boxes[index].number;
        }
    }
    void *out = give_new(at, 0, SHAPE(total, 3));
    if (out && chosen)
        memcpy(out, chosen, total * sizeof *chosen);
}

/* clang-format off */
const struct onnx_op onnx_vision_ops[] = {
    {"GridSample", lower_grid_sample, NULL, "0", "align_corners mode=nearest|linear|bilinear|cubic|bicubic padding_mode=zeros|border|reflection", 0, 2, 2, .flags = REAL_ONLY},
    {"NonMaxSuppression", lower_suppression, NULL, "i", "center_point_box=0|1", 0, 2, 5, 0x1f, .flags = HOST_ONLY},
    {0},
};
/* clang-format on */
