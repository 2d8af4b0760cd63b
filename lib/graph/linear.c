/* Products whose weights have an order, an adapter or limits. No node has ports for those, so they
 * are spelled out with the other ops, and a model without them pays nothing. */
#include "graph/define.h"

static size_t count_weights(const struct matmul *matmul)
{
    size_t count = 0;
    while (count < MAX_RESULTS && matmul->linear[count].weight)
        count++;
    return count;
}

static bool has_adapter(const struct matmul *matmul)
{
    for (size_t index = 0; index < MAX_RESULTS; index++) {
        if (matmul->linear[index].lora_a)
            return true;
    }
    return false;
}

/* GPTQ sorts by the inputs that it saw, so weights that share an input usually share an order. */
static bool has_one_order(const struct matmul *matmul)
{
    const struct tensor *first = matmul->linear[0].order;
    for (size_t index = 1; index < count_weights(matmul); index++) {
        const struct tensor *other = matmul->linear[index].order;
        if (other != first && (!first || !other || !shape_equal(&first->shape, &other->shape) ||
                               memcmp(first->data, other->data, tensor_bytes(first)) != 0))
            return false;
    }
    return true;
}

static struct tensor *reorder(struct graph *graph, struct tensor *x, struct tensor *order,
                              struct tensor *experts)
{
    if (!x || !experts)
        return graph_take(graph, x, order, x ? x->shape.rank - 1 : 0);
    size_t rows = tensor_rows(experts), used = tensor_width(experts), width = tensor_width(x);
    size_t inputs = tensor_rows(x); /* one for each row, or for each of its experts */
    struct tensor *indices = graph_reshape(graph, graph_take(graph, order, experts, 0),
                                           SHAPE(inputs, rows * used / inputs * width));
    x = graph_take_elements(graph, graph_reshape(graph, x, SHAPE(inputs, width)), indices, 1);
    return graph_reshape(graph, x, SHAPE(rows, used, width));
}

bool matmul_make_plain(struct graph *graph, struct tensor **x, struct matmul *matmul)
{
    if (has_adapter(matmul) || matmul->linear[0].limits || !has_one_order(matmul))
        return false;
    if (matmul->linear[0].order) {
        *x = reorder(graph, graph_norm(graph, *x, &matmul->norm, NULL), matmul->linear[0].order,
                     matmul->experts);
        matmul->norm = (struct norm){.epsilon = matmul->norm.epsilon};
    }
    return true;
}

/* results[i] = x (weight + b a)^T + bias, plus the residual if there is one weight. */
static void adapt(struct graph *graph, struct tensor *x, const struct matmul *matmul,
                  struct tensor *residual, struct tensor **results)
{
    struct tensor *experts = matmul->experts, *narrow[MAX_RESULTS];
    struct matmul own = {.experts = experts, .residual = residual, .results = results};
    struct matmul down = {.experts = experts, .results = narrow};
    size_t count = count_weights(matmul);
    for (size_t index = 0, adapted = 0; index < count; index++) {
        const struct linear *linear = &matmul->linear[index];
        own.linear[index] =
            (struct linear){.weight = linear->weight, .bias = linear->bias, .order = linear->order};
        if (linear->lora_a)
            down.linear[adapted++].weight = linear->lora_a;
    }
    graph_matmul(graph, x, &own);
    graph_matmul(graph, x, &down);
    for (size_t index = 0, adapted = 0; index < count; index++) {
        const struct matmul up = {.linear = {{.weight = matmul->linear[index].lora_b}},
                                  .experts = experts,
                                  .residual = results[index]};
        if (matmul->linear[index].lora_a)
            results[index] = graph_matmul(graph, narrow[adapted++], &up);
    }
}

static struct tensor *clip(struct graph *graph, struct tensor *x, const float *limits)
{
    return graph_clip(graph, x, graph_scalar(graph, limits[0]), graph_scalar(graph, limits[1]));
}

static struct tensor *multiply_alone(struct graph *graph, struct tensor *x, struct linear linear,
                                     struct tensor *experts)
{
    const float *limits = linear.limits;
    linear.limits = NULL;
    x = graph_matmul(graph, limits ? clip(graph, x, limits) : x,
                     &(struct matmul){.linear = {linear}, .experts = experts});
    return limits ? clip(graph, x, limits + 2) : x;
}

struct tensor *graph_matmul_apart(struct graph *graph, struct tensor *x,
                                  const struct matmul *matmul)
{
    struct tensor *results[MAX_RESULTS] = {0};
    bool adds_last = matmul->gated || matmul->activation || !has_adapter(matmul);
    x = graph_norm(graph, x, &matmul->norm, NULL);
    if (has_adapter(matmul))
        adapt(graph, x, matmul, adds_last ? NULL : matmul->residual, results);
    else
        for (size_t index = 0; index < count_weights(matmul); index++)
            results[index] = multiply_alone(graph, x, matmul->linear[index], matmul->experts);
    const struct node whole = matmul_node(x, matmul);
    if (matmul->activation)
        results[0] = graph_activate(graph, results[0], matmul->activation,
                                    activation_constant(&whole.params));
    if (matmul->gated) {
        results[0] = graph_multiply(graph, results[0], results[1]);
        results[1] = NULL;
    }
    if (adds_last && matmul->residual)
        results[0] = graph_add(graph, results[0], matmul->residual);
    for (size_t index = 0; matmul->results && index < MAX_RESULTS; index++)
        matmul->results[index] = results[index];
    return results[0];
}
