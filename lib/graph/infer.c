/* What the ops of graph.h accept and produce. Backends rely on these checks. */
#include "graph/attention.h"
#include "graph/definitions.h"

static bool is_f32(const struct tensor *tensor, struct shape shape)
{
    return tensor->type == TYPE_F32 && shape_equal(&tensor->shape, &shape);
}

static bool is_absent_or_f32(const struct tensor *tensor, struct shape shape)
{
    return !tensor || is_f32(tensor, shape);
}

static bool is_f32_matrix(const struct tensor *tensor)
{
    return tensor->type == TYPE_F32 && tensor->shape.rank == 2;
}

static bool is_batch_of(const struct tensor *batch, size_t rows)
{
    return batch->type == TYPE_I32 && shape_equal(&batch->shape, &SHAPE(rows, BATCH_COLUMNS));
}

/* Only weights are converted to a backend's own layout, so nothing else may be packed. */
static bool holds_numbers(const struct tensor *table)
{
    return table->type == TYPE_F32 || (table->kind == TENSOR_WEIGHT && !type_is_plain(table->type));
}

const char *infer_gather(const struct node *node, struct results *results)
{
    const struct tensor *table = node->in[IN_WEIGHT], *batch = node->in[IN_BATCH];
    if (table->shape.rank != 2 || !holds_numbers(table))
        return "the table is not a matrix of numbers";
    if (!is_batch_of(batch, tensor_rows(batch)) || node->params.count > tensor_rows(batch))
        return "the batch has fewer rows than are gathered";
    produce(results, 0, TYPE_F32, SHAPE(node->params.count, tensor_width(table)));
    return NULL;
}

static const char *check_norm(const struct node *node, size_t span)
{
    if (!is_absent_or_f32(node->in[IN_NORM_WEIGHT], SHAPE(span)) ||
        !is_absent_or_f32(node->in[IN_NORM_BIAS], SHAPE(span)))
        return "the norm's weight or bias does not match its input";
    return NULL;
}

const char *infer_norm(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    size_t span = tensor_width(node->in[IN_NORM_WEIGHT]);
    if (x->type != TYPE_F32 || tensor_width(x) % span != 0)
        return "rows are not a multiple of the norm's weight";
    if (!is_absent_or_f32(node->in[IN_RESIDUAL], x->shape))
        return "the residual has another shape";
    produce(results, 0, TYPE_F32, x->shape);
    return check_norm(node, span);
}

static const char *infer_product(const struct node *node, const struct tensor *weight,
                                 struct shape *shape)
{
    const struct tensor *x = node->in[IN_X], *experts = node->in[IN_EXPERTS];
    if (x->type != TYPE_F32 || !holds_numbers(weight) || tensor_width(x) != tensor_width(weight))
        return "the weight's rows and the input's differ in length or type";
    if (!experts) {
        if (x->shape.rank == 0 || weight->shape.rank != 2)
            return "a factor is not a matrix";
        *shape = x->shape;
        shape->sizes[shape->rank - 1] = tensor_rows(weight);
        return NULL;
    }
    size_t rows = tensor_rows(experts), used = tensor_width(experts), width = tensor_width(x);
    if (experts->type != TYPE_I32 || weight->shape.rank != 3 ||
        !(is_f32(x, SHAPE(rows, width)) || is_f32(x, SHAPE(rows, used, width))))
        return "the experts do not match the input";
    *shape = SHAPE(rows, used, weight->shape.sizes[1]);
    return NULL;
}

const char *infer_binary(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X], *y = node->in[IN_Y];
    results->types[0] = TYPE_F32;
    if (x->type != TYPE_F32 || y->type != TYPE_F32 ||
        !shape_broadcast(&x->shape, &y->shape, &results->shapes[0]))
        return "the operands are not fp32 tensors that broadcast";
    return NULL;
}

const char *infer_activate(const struct node *node, struct results *results)
{
    produce(results, 0, TYPE_F32, node->in[IN_X]->shape);
    return node->in[IN_X]->type == TYPE_F32 ? NULL : "the input is not fp32";
}

const char *infer_cast(const struct node *node, struct results *results)
{
    if (!node->out[0] || !type_is_plain(node->out[0]->type) || !type_is_plain(node->in[IN_X]->type))
        return "only f32, i32, i64 and bool can be cast";
    produce(results, 0, node->out[0]->type, node->in[IN_X]->shape);
    return NULL;
}

static const char *check_heads(const struct node *node, size_t rows, size_t width)
{
    const struct tensor *rope = node->in[IN_ROPE];
    size_t head_size = node->params.head_size;
    if (head_size == 0 || width % head_size != 0)
        return "rows are not a whole number of heads";
    if (!is_batch_of(node->in[IN_BATCH], rows))
        return "the batch has another number of rows";
    if (rope && (!is_f32(rope, SHAPE(rope->shape.sizes[0], rope->shape.sizes[1], 2)) ||
                 2 * rope->shape.sizes[1] > head_size))
        return "the rotation table does not fit a head";
    if (!is_absent_or_f32(node->in[IN_QUERY_NORM], SHAPE(head_size)) ||
        !is_absent_or_f32(node->in[IN_KEY_NORM], SHAPE(head_size)))
        return "a head's norm has another size than the head";
    return NULL;
}

const char *infer_rope(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    if (!is_f32_matrix(x))
        return "the input is not an fp32 matrix";
    produce(results, 0, TYPE_F32, x->shape);
    return check_heads(node, tensor_rows(x), tensor_width(x));
}

static bool is_cache(const struct tensor *cache, size_t width)
{
    return cache && cache->kind == TENSOR_STATE && cache->shape.rank == 3 &&
           tensor_width(cache) == width && width % type_traits(cache->type)->block_values == 0 &&
           (cache->type == TYPE_F32 || cache->type == TYPE_F16 || cache->type == TYPE_Q8_0);
}

const char *infer_store(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    if (!is_f32_matrix(x) || !is_cache(node->out[0], tensor_width(x)) ||
        !is_batch_of(node->in[IN_BATCH], tensor_rows(x)))
        return "the cache or the batch does not match the input";
    produce(results, 0, node->out[0]->type, node->out[0]->shape);
    return NULL;
}

static bool are_caches(const struct tensor *keys, const struct tensor *values, size_t width)
{
    return is_cache(keys, width) && is_cache(values, width) &&
           shape_equal(&keys->shape, &values->shape);
}

static bool is_absent_or_i32(const struct tensor *tensor, struct shape shape)
{
    return !tensor || (tensor->type == TYPE_I32 && shape_equal(&tensor->shape, &shape));
}

static bool mask_fits(const struct node *node)
{
    const struct tensor *mask = node->in[IN_MASK];
    struct shape joint, scores = SHAPE(attention_sequences(node),
                                       tensor_width(node->in[IN_X]) / node->params.head_size,
                                       attention_queries(node), node->params.span);
    return mask->type == TYPE_F32 && mask->shape.rank == 4 &&
           tensor_width(mask) == node->params.span &&
           shape_broadcast(&mask->shape, &scores, &joint) && shape_equal(&joint, &scores);
}

static const char *check_full_attention(const struct node *node)
{
    const struct tensor *x = node->in[IN_X], *keys = node->in[IN_KEYS],
                        *values = node->in[IN_VALUES];
    const struct op_params *params = &node->params;
    size_t key_width = tensor_width(keys);
    if ((keys->type != TYPE_F32 && !is_cache(keys, key_width)) ||
        (values->type != TYPE_F32 && !is_cache(values, key_width)) ||
        !shape_equal(&keys->shape, &values->shape))
        return "the keys and values are not fp32 tensors or caches of one shape";
    if (x->type != TYPE_F32 || params->head_size == 0 || key_width % params->head_size != 0 ||
        tensor_width(x) % key_width != 0)
        return "the query heads are not a multiple of the key heads";
    if (params->span == 0 || tensor_rows(keys) % params->span != 0 ||
        tensor_rows(x) % attention_sequences(node) != 0 ||
        !is_absent_or_i32(node->in[IN_LENGTHS], SHAPE(attention_sequences(node))))
        return "the queries, keys and lengths are not those of the same sequences";
    if (node->in[IN_MASK] && !mask_fits(node))
        return "the mask is not an fp32 tensor that broadcasts to the scores";
    return node->in[IN_ANCESTRY] || params->window ? "only causal attention looks back" : NULL;
}

const char *infer_attention(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X], *keys = node->in[IN_KEYS];
    size_t key_width = tensor_width(keys);
    produce(results, 0, TYPE_F32, x->shape);
    if (node->params.bidirectional)
        return check_full_attention(node);
    if (!node->in[IN_BATCH])
        return "an input is missing";
    if (node->in[IN_MASK])
        return "only bidirectional attention takes a mask";
    if (!is_f32_matrix(x) || !are_caches(keys, node->in[IN_VALUES], key_width) ||
        tensor_width(x) % key_width != 0)
        return "the query heads are not a multiple of the cache's heads";
    if (node->params.span == 0 || node->params.span > keys->shape.sizes[1])
        return "the span is outside the cache";
    if (!is_absent_or_i32(node->in[IN_ANCESTRY], SHAPE(keys->shape.sizes[0], keys->shape.sizes[1])))
        return "the ancestry does not match the cache";
    return check_heads(node, tensor_rows(x), key_width);
}

const char *infer_route(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    if (!is_f32_matrix(x) || node->params.count > tensor_width(x))
        return "more experts are used than exist";
    produce(results, 0, TYPE_I32, SHAPE(tensor_rows(x), node->params.count));
    produce(results, 1, TYPE_F32, results->shapes[0]);
    return NULL;
}

const char *infer_mix(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X], *y = node->in[IN_Y];
    size_t rows = tensor_rows(y), width = tensor_width(x);
    if (!is_f32_matrix(y) || !is_f32(x, SHAPE(rows, tensor_width(y), width)) ||
        !is_absent_or_f32(node->in[IN_RESIDUAL], SHAPE(rows, width)))
        return "the weights or the residual do not match the input";
    produce(results, 0, TYPE_F32, SHAPE(rows, width));
    return NULL;
}

const char *infer_matmul(const struct node *node, struct results *results)
{
    for (size_t index = 0; index < MAX_RESULTS && node->in[IN_WEIGHT + index]; index++) {
        struct shape *shape = &results->shapes[index];
        const char *problem = infer_product(node, node->in[IN_WEIGHT + index], shape);
        if (problem)
            return problem;
        if (!is_absent_or_f32(node->in[IN_BIAS + index], SHAPE(shape_width(shape))))
            return "a bias does not match its weight";
        if (node->in[IN_BIAS + index] && node->in[IN_EXPERTS])
            return "experts take no bias";
        results->types[index] = TYPE_F32;
    }
    if (node->params.gated) {
        if (!results->types[1] || results->types[2] ||
            !shape_equal(&node->in[IN_WEIGHT]->shape, &node->in[IN_WEIGHT + 1]->shape))
            return "the gate and up weights differ in shape";
        results->types[1] = TYPE_NONE;
    }
    if (results->types[1] && (node->in[IN_RESIDUAL] || node->params.activation))
        return "only a single projection takes an activation or a residual";
    if (!is_absent_or_f32(node->in[IN_RESIDUAL], results->shapes[0]))
        return "the residual has another shape";
    return check_norm(node, tensor_width(node->in[IN_X]));
}

/* `results` holds the shapes of the queries, keys and values; the caches replace the last two. */
static const char *infer_stored_heads(const struct node *node, struct results *results)
{
    size_t rows = shape_rows(&results->shapes[0]), key_width = shape_width(&results->shapes[1]);
    if (!shape_equal(&results->shapes[1], &SHAPE(rows, key_width)) ||
        !shape_equal(&results->shapes[1], &results->shapes[2]) ||
        !are_caches(node->out[1], node->out[2], key_width) ||
        shape_width(&results->shapes[0]) % key_width != 0)
        return "queries, keys, values and caches do not match";
    for (size_t index = 1; index < MAX_RESULTS; index++)
        produce(results, index, node->out[index]->type, node->out[index]->shape);
    return check_heads(node, rows, key_width);
}

const char *infer_rope_store(const struct node *node, struct results *results)
{
    const struct tensor *parts[] = {node->in[IN_X], node->in[IN_KEYS], node->in[IN_VALUES]};
    for (size_t index = 0; index < COUNT_OF(parts); index++) {
        if (!is_f32_matrix(parts[index]))
            return "an input is not an fp32 matrix";
        produce(results, index, TYPE_F32, parts[index]->shape);
    }
    return infer_stored_heads(node, results);
}

const char *infer_qkv(const struct node *node, struct results *results)
{
    const char *problem = infer_matmul(node, results);
    return problem ? problem : infer_stored_heads(node, results);
}
