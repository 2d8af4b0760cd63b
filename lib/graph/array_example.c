/* Examples of the array ops. A kernel takes its options as arguments, so each op has one form, and
 * its examples come in numbered varieties that use every option between them. */
#include "graph/array_op.h"
#include "graph/example.h"

#include "base/random.h"

#include <math.h>

#define PLAIN_TYPES 4
#define CHAIN_VARIETIES 3

static const enum type plain_types[PLAIN_TYPES] = {TYPE_F32, TYPE_I32, TYPE_I64, TYPE_BOOL};

struct maker {
    struct graph *graph;
    size_t rows, width, variety;
    bool extremes;
    uint64_t random;
};

static struct tensor *new_input(struct maker *maker, enum type type, struct shape shape)
{
    struct tensor *input = graph_input(maker->graph, type, shape, NULL);
    void *data = input ? graph_allocate(maker->graph, tensor_bytes(input), 1) : NULL;
    if (!data)
        return NULL;
    type_fill_random(type, shape_count(&shape), &maker->random, data);
    input->data = data;
    return input;
}

/* Between `low` and `high`. A third are whole or halves, so that some are equal or zero. */
static struct tensor *reals(struct maker *maker, struct shape shape, double low, double high)
{
    static const float extremes[] = {NAN, INFINITY, -INFINITY, 0};
    struct tensor *input = new_input(maker, TYPE_F32, shape);
    for (size_t index = 0; input && index < shape_count(&shape); index++) {
        double value = low + (high - low) * random_unit(&maker->random);
        double half = nearbyint(2 * value) / 2;
        uint64_t choice = random_next(&maker->random) % 48;
        value = choice % 3 == 0 && half >= low && half <= high ? half : value;
        ((float *)input->data)[index] =
            maker->extremes && choice < COUNT_OF(extremes) ? extremes[choice] : (float)value;
    }
    return input;
}

static struct tensor *any_type(struct maker *maker, struct shape shape)
{
    return new_input(maker, plain_types[maker->variety % PLAIN_TYPES], shape);
}

static struct tensor *operand_of(struct maker *maker, enum function function, struct shape shape)
{
    switch (function) {
    case FUNCTION_RECIPROCAL:
    case FUNCTION_SQRT:
    case FUNCTION_LOG:
    case FUNCTION_ACOSH:
    case FUNCTION_DIVIDE:
    case FUNCTION_POWER:
    case FUNCTION_REMAINDER:
        return reals(maker, shape, function == FUNCTION_ACOSH ? 1 : 0.25, 4);
    case FUNCTION_TAN:
    case FUNCTION_ASIN:
    case FUNCTION_ACOS:
    case FUNCTION_ATANH:
        return reals(maker, shape, -0.9, 0.9);
    default:
        return reals(maker, shape, -4, 4);
    }
}

static struct tensor *make_function(struct maker *maker, enum function function)
{
    struct tensor *x = operand_of(maker, function, SHAPE(maker->rows, maker->width));
    if (function_arity(function) == 1)
        return graph_unary(maker->graph, function, x);
    struct tensor *y = operand_of(maker, function, SHAPE(maker->width));
    if (function_arity(function) == 2)
        return graph_binary(maker->graph, function, x, y);
    return graph_where(maker->graph, new_input(maker, TYPE_BOOL, SHAPE(maker->rows, 1)), x, y);
}

/* Four inputs of two types in four views, and constants. */
static struct tensor *make_chain(struct maker *maker, bool rare)
{
    struct graph *graph = maker->graph;
    /* Small enough for the broadcast terms to be worth computing again. */
    size_t rows = size_min(maker->rows, 5), width = size_min(maker->width, 1500) + maker->variety;
    struct tensor *a = reals(maker, SHAPE(2, rows, width), -2, 2);
    struct tensor *b =
        graph_transpose(graph, reals(maker, SHAPE(width, rows), -2, 2), (size_t[]){1, 0});
    struct tensor *c = graph_slice(graph, reals(maker, SHAPE(2 * width), -2, 2),
                                   &(struct range){2 * width - 1, width, -2});
    struct tensor *mask = new_input(maker, TYPE_BOOL, SHAPE(2, 1, width));
    struct tensor *inputs[] = {a, b, c, mask}, *terms[4];
    for (size_t index = 0; index < 4; index++)
        terms[index] = graph_binary(graph, FUNCTION_SUBTRACT, inputs[index],
                                    graph_scalar(graph, (float)index + 0.5F));
    struct tensor *y = graph_binary(graph, FUNCTION_MULTIPLY, terms[0], terms[1]);
    y = graph_binary(graph, FUNCTION_ADD, y, graph_where(graph, mask, terms[2], terms[3]));
    y = graph_binary(graph, FUNCTION_SUBTRACT, y, graph_binary(graph, FUNCTION_MAX, b, c));
    return graph_binary(graph, FUNCTION_ADD, y,
                        graph_unary(graph, rare ? FUNCTION_SIN : FUNCTION_TANH, a));
}

static struct tensor *make_copy(struct maker *maker, size_t kind)
{
    struct graph *graph = maker->graph;
    if (kind == 0)
        return graph_transpose(graph, any_type(maker, SHAPE(2, maker->rows, maker->width)),
                               (size_t[]){0, 2, 1});
    if (kind == 1)
        return graph_transpose(graph, any_type(maker, SHAPE(2, 3, 2, 3, 2, 3, 2, 5)),
                               (size_t[]){7, 5, 3, 1, 6, 4, 2, 0});
    if (kind == 2)
        return graph_narrow(graph, any_type(maker, SHAPE(maker->rows, maker->width + 4)), 1, 1,
                            maker->width);
    enum type type = plain_types[maker->variety % PLAIN_TYPES];
    struct shape shape = SHAPE(maker->rows, maker->width);
    if (type == TYPE_F32)
        return graph_fill(graph, type, shape, 1.5F);
    return kind == 3 ? graph_convert(graph, reals(maker, shape, -9, 9), type)
                     : graph_convert(graph, any_type(maker, shape), TYPE_F32);
}

#define COPY_VARIETIES (5U * PLAIN_TYPES)

/* The `index`-th function that is rare, or common; FUNCTION_COUNT after the last. */
static enum function nth_function(size_t index, bool rare)
{
    enum function function = 0;
    while (function < FUNCTION_COUNT && (function_is_rare(function) != rare || index-- > 0))
        function++;
    return function;
}

static struct tensor *make_map(struct maker *maker, bool rare)
{
    if (maker->variety < CHAIN_VARIETIES)
        return make_chain(maker, rare);
    size_t index = maker->variety - CHAIN_VARIETIES, copies = rare ? 0 : COPY_VARIETIES;
    return index < copies ? make_copy(maker, index / PLAIN_TYPES)
                          : make_function(maker, nth_function(index - copies, rare));
}

static struct tensor *make_concat(struct maker *maker)
{
    size_t axis = maker->variety % 3, count = 2 + (maker->variety + 1) % 3;
    struct tensor *parts[ARRAY_INPUTS];
    for (size_t index = 0; index < count; index++) {
        struct shape shape = SHAPE(2, maker->rows, maker->width);
        shape.sizes[axis] = 1 + 2 * index;
        parts[index] = any_type(maker, shape);
    }
    return graph_concat(maker->graph, parts, count, axis);
}

static struct tensor *make_pad(struct maker *maker)
{
    ptrdiff_t before[3] = {0}, after[3] = {0};
    size_t axis = maker->variety % 3;
    before[axis] = 7;
    after[axis] = 4;
    return graph_pad(maker->graph, any_type(maker, SHAPE(3, maker->rows, maker->width)), before,
                     after, (enum pad_mode)(maker->variety / PLAIN_TYPES), 3);
}

/* All different even when wrapped, as long as there are at most `limit`; some negative, and some
 * out of range. */
static struct tensor *indices_below(struct maker *maker, struct shape shape, size_t limit)
{
    enum type type = maker->variety % 2 ? TYPE_I32 : TYPE_I64;
    struct tensor *indices = new_input(maker, type, shape);
    for (size_t index = 0; indices && index < shape_count(&shape); index++) {
        float place = (float)(limit - 1 - index % limit);
        const float spellings[] = {place, place - (float)limit, place, place, 1e9F, place, -1e9F};
        plain_store(type, (void *)indices->data, index,
                    spellings[random_next(&maker->random) % COUNT_OF(spellings)]);
    }
    return indices;
}

static struct tensor *make_take(struct maker *maker)
{
    size_t rows = maker->rows, width = maker->width, axis = maker->variety % 3;
    struct tensor *x = any_type(maker, SHAPE(3, rows, width));
    size_t limit = SHAPE(3, rows, width).sizes[axis];
    if (maker->variety < 4)
        return graph_take(maker->graph, x, indices_below(maker, SHAPE(2, 5), limit), axis);
    if (maker->variety < 7)
        return graph_take_elements(maker->graph, x,
                                   indices_below(maker, SHAPE(2, rows, width - 1), limit), axis);
    return graph_take_nd(maker->graph, x, indices_below(maker, SHAPE(3, 9, 2), rows),
                         maker->variety % 2);
}

static struct tensor *make_scatter(struct maker *maker)
{
    size_t rows = maker->rows, width = maker->width;
    struct tensor *x = any_type(maker, SHAPE(rows, width));
    if (maker->variety < 3)
        return graph_scatter_elements(maker->graph, x,
                                      indices_below(maker, SHAPE(rows, width - 2), width),
                                      any_type(maker, SHAPE(rows, width - 2)), 1);
    return graph_scatter_nd(maker->graph, x, indices_below(maker, SHAPE(rows - 1, 1), rows),
                            any_type(maker, SHAPE(rows - 1, width)));
}

/* Lines that are long or short, and rows or columns, by turns. */
#define LINE_VARIETIES 4

static struct tensor *make_lines(struct maker *maker, enum op op)
{
    size_t option = maker->variety / LINE_VARIETIES, axis = 1 + maker->variety % 2;
    bool turned = maker->variety / 2 % 2;
    struct shape shape =
        SHAPE(2, turned ? maker->width : maker->rows, turned ? maker->rows : maker->width);
    bool multiplies = op == OP_REDUCE && option == REDUCE_PRODUCT;
    struct tensor *x = multiplies ? reals(maker, shape, 0.9, 1.1) : reals(maker, shape, -3, 5);
    if (op == OP_REDUCE)
        return graph_reduce(maker->graph, (enum reduction)option, x, 1U << axis, true);
    if (op == OP_SCAN)
        return graph_cumulative_sum(maker->graph, x, axis, option % 2, option / 2);
    return (option ? graph_log_softmax : graph_softmax)(maker->graph, x, axis);
}

uint32_t array_varieties(const struct form *form)
{
    static const uint32_t counts[OP_COUNT] = {
        [OP_CONCAT] = PLAIN_TYPES,
        [OP_PAD] = PLAIN_TYPES * (PAD_WRAP + 1),
        [OP_TAKE] = 9,
        [OP_SCATTER] = 5,
        [OP_REDUCE] = LINE_VARIETIES * (REDUCE_LAST_ARG_MIN + 1),
        [OP_SOFTMAX] = LINE_VARIETIES * 2,
        [OP_SCAN] = LINE_VARIETIES * 4,
        [OP_RANDOM] = 2,
    };
    if (form->op != OP_MAP)
        return counts[form->op];
    uint32_t functions = 0;
    while (nth_function(functions, form->rare) < FUNCTION_COUNT)
        functions++;
    return CHAIN_VARIETIES + (form->rare ? 0 : COPY_VARIETIES) + functions;
}

static struct tensor *make(struct maker *maker, const struct form *form)
{
    switch (form->op) {
    case OP_MAP:
        return make_map(maker, form->rare);
    case OP_CONCAT:
        return make_concat(maker);
    case OP_PAD:
        return make_pad(maker);
    case OP_TAKE:
        return make_take(maker);
    case OP_SCATTER:
        return make_scatter(maker);
    case OP_RANDOM:
        return graph_random(maker->graph, (enum distribution)maker->variety,
                            SHAPE(maker->rows, maker->width), new_input(maker, TYPE_I32, SHAPE(2)),
                            7);
    default:
        return make_lines(maker, form->op);
    }
}

void array_example_fill(const struct form *form, const struct extent *extent,
                        struct example *example)
{
    struct graph *graph = &example->graph;
    struct maker maker = {graph,           extent->rows,          extent->width,
                          extent->variety, extent->extremes != 0, extent->variety};
    /* Any address marks the result as needed; no plan runs this graph. */
    graph_output(graph, make(&maker, form), example);
    graph_fuse(graph);
    if (graph->node_count == 1)
        example->node = graph->nodes[0];
    else
        graph_refuse(graph, "example", "it is not a single op");
}
