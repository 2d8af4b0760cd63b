/* Fourier transforms, as products with their basis, and the windows and filters that go with them.
 */
#include "model/onnx/lowering.h"

#include <math.h>

/* The basis grows with the square. */
#define MAX_POINTS 4096

struct transform {
    size_t points;
    size_t inputs, input_parts, outputs, output_parts; /* a complex number has two parts */
    bool inverse;
};

static bool is_within_limit(struct lowering *at, double points)
{
    if (!(points >= 1))
        lowering_refuse(at, "its length is less than 1");
    if (points > MAX_POINTS)
        lowering_lacks(at, "Fourier transforms of more than 4096 points");
    return !lowering_failed(at);
}

/* cos(2 pi quarters / (4 points)), with exact zeros, so that a real bin stays real. */
static double cosine(size_t quarters, size_t points)
{
    return quarters % (2 * points) == points ? 0
                                             : cos(M_PI / 2 * (double)quarters / (double)points);
}

/* [inputs * input_parts, outputs * output_parts] */
static struct tensor *basis_of(struct lowering *at, const struct transform *transform)
{
    size_t points = transform->points, width = transform->outputs * transform->output_parts;
    struct shape shape = SHAPE(transform->inputs * transform->input_parts, width);
    double(*circle)[2] = lowering_allocate(at, points, sizeof *circle);
    float *basis = lowering_allocate(at, shape_count(&shape), sizeof *basis);
    if (!circle || !basis)
        return NULL;
    for (size_t step = 0; step < points; step++) {
        circle[step][0] = cosine(4 * step, points);
        circle[step][1] = cosine(4 * step + (transform->inverse ? 3 : 1) * points, points);
    }
    for (size_t row = 0; row < shape.sizes[0]; row++) {
        size_t input = row / transform->input_parts, part = row % transform->input_parts;
        /* Of a real signal's spectrum, a bin stands for its mirror image too. */
        bool is_doubled = transform->output_parts == 1 && input > 0 && 2 * input != points;
        double factor = 1 + is_doubled;
        for (size_t column = 0; column < width; column++) {
            size_t out_part = column % transform->output_parts;
            const double *turn = circle[input * (column / transform->output_parts) % points];
            basis[row * width + column] =
                (float)(factor * turn[part ^ out_part] * (part > out_part ? -1 : 1));
        }
    }
    return graph_constant(at->graph, TYPE_F32, shape, basis);
}

/* From [..., length, parts] to [..., outputs, parts]. What is missing counts as zeros. */
static struct tensor *transformed(struct lowering *at, struct tensor *x, size_t points,
                                  bool inverse, bool one_sided)
{
    if (x && (x->shape.rank < 2 || tensor_width(x) - 1 > 1))
        lowering_refuse(at, "its last axis is not one or two parts of a number");
    if (!x || lowering_failed(at))
        return NULL;
    struct shape shape = x->shape;
    size_t half = points / 2 + 1, axis = shape.rank - 2;
    struct transform transform = {
        .points = points,
        .inputs = size_min(shape.sizes[axis], one_sided && inverse ? half : points),
        .input_parts = tensor_width(x),
        .outputs = one_sided && !inverse ? half : points,
        .output_parts = one_sided && inverse ? 1 : 2,
        .inverse = inverse,
    };
    x = graph_narrow(at->graph, x, axis, 0, transform.inputs);
    x = RESHAPED(x, shape_span(&shape, 0, axis), transform.inputs * transform.input_parts);
    x = graph_product(at->graph, x, basis_of(at, &transform),
                      &(struct product_options){.alpha = 1});
    x = inverse ? BINARY(DIVIDE, x, SCALAR((double)points)) : x;
    shape.sizes[axis] = transform.outputs;
    shape.sizes[axis + 1] = transform.output_parts;
    return graph_reshape(at->graph, x, shape);
}

static void lower_dft(struct lowering *at)
{
    const struct shape *shape = shape_of(at, 0);
    bool inverse = whole_attribute(at, "inverse", 0),
         one_sided = whole_attribute(at, "onesided", 0);
    double given =
        scalar_of(at, 2, at->model->file.opset < 20 ? (double)whole_attribute(at, "axis", 1) : -2);
    size_t axis = axis_within(at, float_to_integer(given), shape->rank);
    double length = (double)shape->sizes[axis];
    double points = scalar_of(at, 1, inverse && one_sided ? 2 * (length - 1) : length);
    if (axis + 1 >= shape->rank)
        lowering_refuse(at, "its axis is the last, which holds the parts of a number");
    if (!is_within_limit(at, points))
        return;
    struct tensor *x = axis_moved(at, operand(at, 0), axis, shape->rank - 2);
    x = transformed(at, x, (size_t)points, inverse, one_sided);
    give(at, 0, axis_moved(at, x, shape->rank - 2, axis));
}

/* Exporters spell a phase as atan(y / x), plus pi if y > 0 or else minus pi where x < 0. Exact
 * zeros would give -pi or NaN where PyTorch has pi and 0, so they are moved by far less than any
 * rounding. */
static struct tensor *off_the_axes(struct lowering *at, struct tensor *x)
{
    struct tensor *turn = graph_constant(at->graph, TYPE_F32, SHAPE(2), (float[]){0, -0x1p-60F});
    struct tensor *shift = graph_constant(at->graph, TYPE_F32, SHAPE(2), (float[]){0x1p-100F, 0});
    turn = BINARY(MULTIPLY, graph_narrow(at->graph, x, 3, 0, 1), turn);
    return BINARY(ADD, BINARY(ADD, x, turn), shift);
}

static void lower_stft(struct lowering *at)
{
    struct tensor *x = operand(at, 0), *window = operand(at, 2);
    if (x && x->shape.rank == 2)
        x = RESHAPED(x, x->shape.sizes[0], x->shape.sizes[1], 1);
    if (!x || !lowering_expect(at, x, SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE), "signal"))
        return;
    size_t length = x->shape.sizes[1];
    double step = scalar_of(at, 1, 0);
    double given = scalar_of(at, 3, (double)(window ? shape_count(&window->shape) : length));
    if (!(step >= 1) || given > (double)length)
        lowering_refuse(at, "its step is less than 1, or its signal is shorter than a frame");
    if (!is_within_limit(at, given))
        return;
    size_t points = (size_t)given, hop = (size_t)fmin(step, (double)length),
           frames = (length - points) / hop + 1;
    struct tensor *starts = graph_convert(at->graph, lowering_count_up(at, frames, 2), TYPE_I64);
    starts =
        BINARY(MULTIPLY, starts,
               graph_constant(at->graph, TYPE_I64, (struct shape){0}, &(int64_t){(int64_t)hop}));
    x = graph_take(
        at->graph, x,
        BINARY(ADD, starts, graph_convert(at->graph, lowering_count_up(at, points, 1), TYPE_I64)),
        1);
    if (window)
        x = BINARY(MULTIPLY, x, RESHAPED(window, points, 1));
    x = transformed(at, x, points, false, whole_attribute(at, "onesided", 1));
    give(at, 0, off_the_axes(at, x));
}

static void give_reals(struct lowering *at, struct shape shape, const double *reals)
{
    void *out = reals ? give_new(at, 0, shape) : NULL;
    if (out)
        elements_hold(CLINFER_FLOAT64, reals, shape_count(&shape), output_of(at, 0)->element, out);
}

static size_t size_from(struct lowering *at, size_t input)
{
    int64_t size = float_to_integer(scalar_of(at, input, 0));
    return shape_from(at, (struct wholes){&size, 1}).sizes[0];
}

enum {
    HANN,
    HAMMING,
    BLACKMAN,
};

static void lower_window(struct lowering *at)
{
    int kind = at->operation->op->variant;
    size_t size = size_from(at, 0);
    /* Hamming's coefficient was 25/46 until it became an attribute. */
    double first = kind == HANN                 ? 0.5
                   : kind == BLACKMAN           ? 0.42
                   : at->model->file.opset < 29 ? 25.0 / 46
                                                : real_attribute(at, "alpha", 0.54F);
    double second = kind != HAMMING              ? 0.5
                    : at->model->file.opset < 29 ? 1 - first
                                                 : real_attribute(at, "beta", 0.46F);
    double period = (double)size - !whole_attribute(at, "periodic", 1);
    double *reals = lowering_allocate(at, size, sizeof *reals);
    for (size_t index = 0; reals && index < size; index++) {
        double angle = 2 * M_PI * (double)index / period;
        reals[index] = first - second * cos(angle) + (kind == BLACKMAN ? 0.08 * cos(2 * angle) : 0);
    }
    give_reals(at, SHAPE(size), reals);
}

/* Triangles between whole bins, which are evenly spaced in mels. */
static void lower_mel_weights(struct lowering *at)
{
    size_t mels = size_from(at, 0), points = size_from(at, 1), bins = points / 2 + 1;
    double rate = scalar_of(at, 2, 0), low = log1p(scalar_of(at, 3, 0) / 700);
    double step = (log1p(scalar_of(at, 4, 0) / 700) - low) / (double)(mels + 2);
    double *reals = lowering_allocate(at, bins * mels, sizeof *reals);
    for (size_t mel = 0; reals && mel < mels; mel++) {
        double edges[3];
        for (size_t edge = 0; edge < 3; edge++)
            edges[edge] =
                floor((double)(points + 1) * 700 * expm1(low + step * (double)(mel + edge)) / rate);
        for (size_t bin = 0; bin < bins; bin++) {
            double offset = (double)bin - edges[1], side = edges[offset < 0 ? 0 : 2] - edges[1];
            reals[bin * mels + mel] = offset == 0 ? 1 : side == 0 ? 0 : fmax(1 - offset / side, 0);
        }
    }
    give_reals(at, SHAPE(bins, mels), reals);
}

/* clang-format off */
#define COSINE_WINDOW(name, attributes, kind) \
    {name, lower_window, NULL, "a", "output_datatype periodic" attributes, kind, 1, 1, 0x1, .flags = HOST_ONLY}

const struct onnx_op onnx_signal_ops[] = {
    {"DFT", lower_dft, NULL, "0", "axis inverse onesided", 0, 1, 3, 0x6, .flags = REAL_ONLY | NEVER_FOLDS | NO_FLOAT64},
    {"STFT", lower_stft, NULL, "0", "onesided", 0, 2, 4, 0xa, .flags = REAL_ONLY | NEVER_FOLDS | NO_FLOAT64},
    COSINE_WINDOW("HannWindow", "", HANN),
    COSINE_WINDOW("HammingWindow", " alpha beta", HAMMING),
    COSINE_WINDOW("BlackmanWindow", "", BLACKMAN),
    {"MelWeightMatrix", lower_mel_weights, NULL, "a", "output_datatype", 0, 5, 5, 0x1f, .flags = HOST_ONLY},
    {0},
};
/* clang-format on */
