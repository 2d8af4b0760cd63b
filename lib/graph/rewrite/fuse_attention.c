/* Recognises softmax(scale Q K + mask) V, however an exporter has spelled it. The transposes that
 * are put around the attention meet the exporter's own, and fuse_maps cancels them. */
#include "graph/rewrite/fuse.h"

/* The heads that every backend has kernels for. */
#define HEAD_UNIT 8
#define MAX_HEAD 256
/* Scales and masks between the first product and the softmax. */
#define MAX_STEPS 4
/* Adding this to any score below 10^22 gives the same as putting it in the score's place. */
#define HIDDEN (-1e30F)

struct scores {
    struct fusion *fusion;
    const struct node *last; /* the product with the values */
    struct shape shape;      /* [sequences, heads, queries, span] */
    const struct node *product;
    struct tensor *mask;
    float scale;
};

/* The node that computes `tensor` for this attention alone. */
static const struct node *step_before(const struct scores *scores, const struct tensor *tensor)
{
    const struct node *step = fusion_producer(scores->fusion, scores->last, tensor);
    return step && fusion_usage(scores->fusion, tensor)->readers == 1 &&
                   shape_count(&tensor->shape) == shape_count(&scores->shape)
               ? step
               : NULL;
}

static bool is_stack(const struct matrix_view *view, size_t matrices, size_t rows, size_t columns)
{
    const struct view strides = {0, {view->batch[1], view->row, view->column}};
    return view->offset == 0 && view_is_dense(&strides, &SHAPE(matrices, rows, columns));
}

/* Whether it multiplies matrices that lie one after another, and does nothing else. */
static bool is_bare_product(const struct node *node)
{
    const struct gemm_params *gemm = &node->params.gemm;
    size_t count = gemm->batches[1], m = gemm->m, n = gemm->n, k = gemm->k;
    return node->op == OP_GEMM && gemm->batches[0] == 1 && gemm->beta == 0 && !node->in[IN_BIAS] &&
           !node->params.activation && is_stack(&gemm->a, count, m, k) &&
           is_stack(&gemm->b, count, k, n) && is_stack(&gemm->out, count, m, n) &&
           shape_count(&node->in[IN_X]->shape) == count * m * k &&
           shape_count(&node->in[IN_Y]->shape) == count * k * n &&
           shape_count(&node->out[0]->shape) == count * m * n;
}

/* An input of a map over the scores, with their four axes. NULL if those cannot say how it
 * broadcasts, as when the map has sequences and heads in one axis and repeats only one of them. */
static struct tensor *as_mask(const struct scores *scores, const struct node *map, size_t port)
{
    struct walk walk = {scores->shape, {view_broadcast(&scores->shape, &scores->shape)}};
    const struct walk source = {map->params.map.walk.shape, {map->params.map.walk.views[port]}};
    const struct walk merged = walk_merged(&source, 1);
    struct view seen[ARRAY_INPUTS];
    if (!walk_through(&walk, 0, &merged, 1, seen) || walk.shape.rank != 4 || seen->offset != 0)
        return NULL;
    struct shape shape = scores->shape;
    for (size_t axis = 0; axis < 3; axis++)
        shape.sizes[axis] = seen->strides[axis] ? shape.sizes[axis] : 1;
    return view_is_dense(seen, &shape) && shape_count(&shape) == shape_count(&map->in[port]->shape)
               ? graph_reshape(scores->fusion->graph, map->in[port], shape)
               : NULL;
}

static bool match_scores(struct scores *scores, const struct tensor *tensor, size_t steps);

/* Whether an operand of a map is the scores, in their own order. */
static bool match_operand(struct scores *scores, const struct node *map, size_t port, size_t steps)
{
    return port < ARRAY_INPUTS &&
           view_is_dense(&map->params.map.walk.views[port], &map->params.map.walk.shape) &&
           match_scores(scores, map->in[port], steps);
}

/* An addition of a mask, or a Where that hides scores. */
static bool match_mask(struct scores *scores, const struct node *map, size_t steps)
{
    struct graph *graph = scores->fusion->graph;
    const struct instruction *step = map->params.map.program.instructions;
    const uint8_t *ports = step->operands;
    for (size_t side = 0; side < 2; side++) {
        struct scores inner = *scores;
        struct tensor *other;
        if (step->function == FUNCTION_ADD && ports[1 - side] < ARRAY_INPUTS &&
            match_operand(&inner, map, ports[side], steps) &&
            (other = as_mask(scores, map, ports[1 - side])) != NULL && other->type == TYPE_F32) {
            inner.mask = inner.mask ? graph_binary(graph, FUNCTION_ADD, inner.mask, other) : other;
        } else if (step->function == FUNCTION_WHERE && ports[0] < ARRAY_INPUTS &&
                   ports[2 - side] == OPERAND_CONSTANT && step->constant <= HIDDEN &&
                   match_operand(&inner, map, ports[1 + side], steps) &&
                   (other = as_mask(scores, map, ports[0])) != NULL) {
            struct tensor *choices[2];
            choices[side] = inner.mask ? inner.mask : graph_scalar(graph, 0);
            choices[1 - side] = graph_scalar(graph, step->constant);
            inner.mask = graph_where(graph, other, choices[0], choices[1]);
        } else {
            continue;
        }
        *scores = inner;
        return true;
    }
    return false;
}

/* Follows the scores back to the product of the queries and keys. */
static bool match_scores(struct scores *scores, const struct tensor *tensor, size_t steps)
{
    const struct node *step = step_before(scores, tensor);
    float factor;
    if (step && is_bare_product(step)) {
        const struct gemm_params *first = &step->params.gemm, *last = &scores->last->params.gemm;
        scores->product = step;
        scores->scale = first->alpha;
        return first->m == last->m && first->n == last->k && first->k == last->n;
    }
    if (!step || steps == 0 || step->op != OP_MAP || step->params.map.program.count != 1 ||
        step->out[0]->type != TYPE_F32)
        return false;
    if (!map_scales(step, &factor))
        return match_mask(scores, step, steps - 1);
    if (!match_scores(scores, step->in[0], steps - 1) || scores->mask)
        return false;
    scores->scale *= factor;
    return true;
}

/* Whether it is a map of one `function` of inputs that are as large as the scores. */
static bool is_step(const struct scores *scores, const struct node *map, enum function function)
{
    bool matches = map && map->op == OP_MAP && map->params.map.program.count == 1 &&
                   map->params.map.program.instructions->function == function;
    for (size_t port = 0; matches && port < node_input_count(map); port++)
        matches = shape_count(&map->in[port]->shape) == shape_count(&scores->shape);
    return matches;
}

/* The node before Where(IsNaN(p), 0, p), with which PyTorch clears rows that see no key. */
static const struct node *behind_guard(const struct scores *scores, const struct node *guard)
{
    const struct instruction *step = guard->params.map.program.instructions;
    const struct node *test = step_before(scores, guard->in[0]);
    const struct usage *usage = fusion_usage(scores->fusion, guard->in[1]);
    bool matches = step->operands[1] == OPERAND_CONSTANT && step->constant == 0 && usage &&
                   usage->readers == 2 && is_step(scores, test, FUNCTION_IS_NAN) &&
                   is_same_tensor(test->in[0], guard->in[1]);
    return matches ? fusion_producer(scores->fusion, scores->last, guard->in[1]) : NULL;
}

/* Such a row is NaN in `x`, and must be 0 times the values: still NaN where one is not finite. */
static struct tensor *guarded(struct graph *graph, struct tensor *x, struct tensor *values,
                              struct shape by_key)
{
    values = graph_reduce(graph, REDUCE_SUM, graph_reshape(graph, values, by_key), 1U << 1, true);
    return graph_where(graph, graph_unary(graph, FUNCTION_IS_NAN, x),
                       graph_multiply(graph, values, graph_scalar(graph, 0)), x);
}

/* Any division of the batch into sequences and heads is right, but only the exporter's own needs no
 * copies. Where its products have both in one axis, the transpose of the values tells. */
static struct shape shape_of_scores(const struct fusion *fusion, const struct node *last)
{
    const struct gemm_params *gemm = &last->params.gemm;
    const struct node *maker = fusion_producer(fusion, last, last->in[IN_Y]);
    const struct shape *values = &last->in[IN_Y]->shape;
    if (values->rank < 4)
        values = maker && maker->op == OP_MAP ? &maker->out[0]->shape : NULL;
    size_t heads = values ? shape_from_end(values, 2) : 1;
    heads = gemm->batches[1] % heads ? 1 : heads;
    return SHAPE(gemm->batches[1] / heads, heads, gemm->m, gemm->k);
}

/* From [sequences, heads, rows, columns] to [sequences, tokens, heads * head size]. */
static struct tensor *by_token(const struct scores *scores, struct tensor *x, size_t tokens,
                               bool transposed)
{
    struct graph *graph = scores->fusion->graph;
    size_t sequences = scores->shape.sizes[0], heads = scores->shape.sizes[1];
    size_t size = scores->last->params.gemm.n;
    x = graph_reshape(
        graph, x, SHAPE(sequences, heads, transposed ? size : tokens, transposed ? tokens : size));
    x = graph_transpose(graph, x, transposed ? (size_t[]){0, 3, 1, 2} : (size_t[]){0, 2, 1, 3});
    return graph_reshape(graph, x, SHAPE(sequences * tokens, heads * size));
}

bool append_attention(struct fusion *fusion, const struct node *node)
{
    const struct gemm_params *gemm = &node->params.gemm;
    if (!is_bare_product(node) || gemm->alpha != 1 || gemm->n % HEAD_UNIT || gemm->n > MAX_HEAD)
        return false;
    struct scores scores = {.fusion = fusion, .last = node, .shape = shape_of_scores(fusion, node)};
    const struct node *softmax = step_before(&scores, node->in[IN_X]);
    bool has_guard = is_step(&scores, softmax, FUNCTION_WHERE);
    softmax = has_guard ? behind_guard(&scores, softmax) : softmax;
    if (!softmax || softmax->op != OP_SOFTMAX || softmax->params.logarithm ||
        softmax->params.along.length != gemm->k || softmax->params.along.inner != 1 ||
        !match_scores(&scores, softmax->in[IN_X], MAX_STEPS))
        return false;
    struct graph *graph = fusion->graph;
    struct tensor *x = by_token(&scores, scores.product->in[IN_X], gemm->m, false);
    struct full_attention attention = {
        .mask = scores.mask, .head_size = gemm->n, .span = gemm->k, .scale = scores.scale};
    attention.keys = by_token(&scores, scores.product->in[IN_Y], gemm->k, true);
    attention.values = by_token(&scores, node->in[IN_Y], gemm->k, false);
    x = graph_reshape(graph, graph_full_attention(graph, x, &attention),
                      SHAPE(scores.shape.sizes[0], gemm->m, scores.shape.sizes[1], gemm->n));
    if (has_guard)
        x = guarded(graph, x, attention.values,
                    SHAPE(scores.shape.sizes[0], gemm->k, scores.shape.sizes[1], gemm->n));
    if (graph_transpose(graph, x, (size_t[]){0, 2, 1, 3})) {
        struct tensor **result = graph->nodes[graph->node_count - 1].out;
        *result = graph_reshape(graph, node->out[0], (*result)->shape);
    }
    return true;
}

bool fuse_attention_scales(struct fusion *fusion, struct node *node)
{
    static const enum port ports[] = {IN_X, IN_KEYS, IN_VALUES};
    for (size_t index = 0; node->op == OP_ATTENTION && index < COUNT_OF(ports); index++) {
        const struct tensor *input = node->in[ports[index]];
        const struct node *source = fusion_producer(fusion, node, input);
        float factor;
        if (!map_scales(source, &factor) || (ports[index] == IN_VALUES && factor != 1))
            continue;
        struct node attention = *node;
        attention.in[ports[index]] = graph_reshape(fusion->graph, source->in[0], input->shape);
        attention.params.scale *= factor;
        return fusion_replace(fusion, node, &attention);
    }
    return false;
}
