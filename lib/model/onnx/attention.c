#include "model/onnx/attention.h"

#include <math.h>

#define MAX_HEADS 65536

size_t head_count(struct lowering *at, const char *name)
{
    int64_t count = whole_attribute(at, name, 0);
    if (count >= 1 && count <= MAX_HEADS)
        return (size_t)count;
    lowering_refuse(at, "its %s is not from 1 to %d", name, MAX_HEADS);
    return 1;
}

static bool has_heads(struct lowering *at, const struct tensor *x)
{
    return lowering_expect(at, x, SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE, ANY_SIZE), "heads");
}

struct tensor *split_heads(struct lowering *at, struct tensor *x, size_t heads)
{
    if (!x || x->shape.rank == 4)
        return x;
    if (!lowering_expect(at, x, SHAPE(ANY_SIZE, ANY_SIZE, ANY_SIZE), "inputs"))
        return NULL;
    return axis_moved(
        at, RESHAPED(x, x->shape.sizes[0], x->shape.sizes[1], heads, tensor_width(x) / heads), 2,
        1);
}

struct tensor *join_heads(struct lowering *at, struct tensor *x)
{
    x = x ? axis_moved(at, x, 1, 2) : NULL;
    return x ? RESHAPED(x, x->shape.sizes[0], x->shape.sizes[1], shape_span(&x->shape, 2, 4))
             : NULL;
}

struct tensor *after_past(struct lowering *at, struct tensor *past, struct tensor *x)
{
    return past ? graph_concat(at->graph, (struct tensor *[]){past, x}, 2, 2) : x;
}

struct tensor *per_sequence(struct lowering *at, size_t input)
{
    return RESHAPED(real_operand(at, input), shape_of(at, 0)->sizes[0], 1, 1, 1);
}

void attend_biased(struct lowering *at, struct attending *parts, struct tensor *bias)
{
    if (bias)
        parts->bias = parts->bias ? BINARY(ADD, parts->bias, bias) : bias;
}

void attend_only(struct lowering *at, struct attending *parts, struct tensor *sees, double hidden)
{
    attend_biased(at, parts, WHERE(sees, SCALAR(0), SCALAR(hidden)));
}

void attend_within(struct lowering *at, struct attending *parts, struct tensor *offsets,
                   int64_t before, int64_t after)
{
    if ((before < 0 && after < 0) || !has_heads(at, parts->queries) || !has_heads(at, parts->keys))
        return;
    struct tensor *own =
        BINARY(ADD, lowering_count_up(at, parts->queries->shape.sizes[2], 2), offsets);
    struct tensor *ahead =
        BINARY(SUBTRACT, lowering_count_up(at, parts->keys->shape.sizes[2], 1), own);
    struct tensor *sees = BINARY(LESS_EQUAL, ahead, SCALAR(after < 0 ? INFINITY : (double)after));
    if (before >= 0)
        sees = BINARY(AND, sees, BINARY(GREATER_EQUAL, ahead, SCALAR(-(double)before)));
    attend_only(at, parts, sees, -INFINITY);
}

/* Once for each query head that shares it. */
static struct tensor *repeated(struct lowering *at, struct tensor *x, size_t heads)
{
    const size_t *sizes = x->shape.sizes;
    if (sizes[1] == 0 || heads % sizes[1]) {
        lowering_refuse(at, "its key heads do not divide its query heads");
        return NULL;
    }
    x = graph_expand(at->graph, RESHAPED(x, sizes[0], sizes[1], 1, sizes[2] * sizes[3]),
                     SHAPE(heads / sizes[1], 1));
    return RESHAPED(x, sizes[0], heads, sizes[2], sizes[3]);
}

static struct tensor *probabilities(struct lowering *at, struct tensor *scores,
                                    struct tensor *sinks)
{
    if (!scores || !sinks)
        return graph_softmax(at->graph, scores, 3);
    struct shape column = scores->shape;
    column.sizes[3] = 1;
    sinks = graph_expand(at->graph, RESHAPED(sinks, shape_count(&sinks->shape), 1, 1), column);
    struct tensor *all = graph_concat(at->graph, (struct tensor *[]){scores, sinks}, 2, 3);
    return graph_narrow(at->graph, graph_softmax(at->graph, all, 3), 3, 0, tensor_width(scores));
}

struct tensor *attend(struct lowering *at, struct attending *parts)
{
    static const struct product_options plain = {.alpha = 1};
    if (!has_heads(at, parts->queries) || !has_heads(at, parts->keys) ||
        !has_heads(at, parts->values))
        return NULL;
    size_t heads = parts->queries->shape.sizes[1];
    double scale =
        parts->scale != 0 ? parts->scale : 1 / sqrt((double)tensor_width(parts->queries));
    struct tensor **stages = parts->stages,
                  *keys = axis_moved(at, repeated(at, parts->keys, heads), 3, 2);
    struct tensor *x = stages[0] =
        BINARY(MULTIPLY, graph_product(at->graph, parts->queries, keys, &plain), SCALAR(scale));
    if (parts->soft_cap > 0)
        x = graph_activate(at->graph, x, ACTIVATION_SOFT_CAP, (float)parts->soft_cap);
    stages[1] = x;
    if (x && parts->bias &&
        (parts->bias->shape.rank == 0 || !shape_broadcasts_to(&parts->bias->shape, &x->shape)))
        lowering_refuse(at, "its mask does not broadcast to the scores, %s",
                        shape_text(&x->shape).text);
    stages[2] = parts->bias ? BINARY(ADD, x, parts->bias) : x;
    stages[3] = probabilities(at, stages[2], parts->sinks);
    x = graph_product(at->graph, stages[3], repeated(at, parts->values, heads), &plain);
    if (!x || !parts->bias)
        return x;
    struct tensor *most =
        graph_reduce(at->graph, REDUCE_MAX, parts->bias, 1U << (parts->bias->shape.rank - 1), true);
    struct tensor *is_blind = BINARY(EQUAL, most, SCALAR(-INFINITY));
    /* A second reader would keep the probabilities from being fused away. */
    stages[3] = parts->wants_stages ? WHERE(is_blind, SCALAR(0), stages[3]) : NULL;
    return WHERE(is_blind, SCALAR(0), x);
}

static struct tensor *every(struct lowering *at, struct tensor *x, struct range range)
{
    const size_t *sizes = x->shape.sizes;
    return graph_slice(
        at->graph, x,
        (struct range[]){{0, sizes[0], 1}, {0, sizes[1], 1}, {0, sizes[2], 1}, range});
}

struct tensor *rotated(struct lowering *at, struct tensor *x, struct tensor *cosines,
                       struct tensor *sines, bool interleaved)
{
    if (!x || !cosines || !has_heads(at, x) ||
        !lowering_expect(at, cosines, SHAPE(ANY_SIZE, x->shape.sizes[2], ANY_SIZE), "cosines"))
        return NULL;
    const size_t *sizes = x->shape.sizes;
    size_t half = tensor_width(cosines);
    int64_t declared = whole_attribute(at, "rotary_embedding_dim", 0);
    if (2 * half > sizes[3] || (declared && (size_t)declared != 2 * half))
        lowering_refuse(at, "its cosines do not match the part of a head that turns");
    struct shape table = SHAPE(cosines->shape.sizes[0], 1, sizes[2], half);
    cosines = graph_reshape(at->graph, cosines, table);
    sines = graph_reshape(at->graph, sines, table);
    struct tensor *first = every(at, x, (struct range){0, half, 1 + interleaved});
    struct tensor *second =
        every(at, x, (struct range){interleaved ? 1 : half, half, 1 + interleaved});
    struct tensor *parts[2];
    for (size_t side = 0; side < 2; side++) {
        struct tensor *kept = BINARY(MULTIPLY, side ? second : first, cosines);
        struct tensor *taken = BINARY(MULTIPLY, side ? first : second, sines);
        parts[side] = graph_binary(at->graph, side ? FUNCTION_ADD : FUNCTION_SUBTRACT, kept, taken);
        parts[side] = RESHAPED(parts[side], sizes[0], sizes[1], sizes[2], interleaved ? half : 1,
                               interleaved ? 1 : half);
    }
    parts[0] =
        RESHAPED(graph_concat(at->graph, parts, 2, 4), sizes[0], sizes[1], sizes[2], 2 * half);
    parts[1] = graph_narrow(at->graph, x, 3, 2 * half, sizes[3] - 2 * half);
    return graph_concat(at->graph, parts, 2, 3);
}

struct tensor *rotated_at(struct lowering *at, struct tensor *x, size_t cosines,
                          struct tensor *positions, bool interleaved)
{
    struct tensor *rows = graph_take(at->graph, operand(at, cosines), positions, 0);
    return rotated(at, x, rows, graph_take(at->graph, operand(at, cosines + 1), positions, 0),
                   interleaved);
}
