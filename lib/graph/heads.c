#include "graph/heads.h"

const char *check_heads(const struct node *node, size_t rows, size_t width)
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

bool is_cache(const struct tensor *cache, size_t width)
{
    return cache && cache->kind == TENSOR_STATE && cache->shape.rank == 3 &&
           tensor_width(cache) == width && width % type_traits(cache->type)->block_values == 0 &&
           is_cache_type(cache->type);
}

bool are_caches(const struct tensor *keys, const struct tensor *values, size_t width)
{
    return is_cache(keys, width) && is_cache(values, width) &&
           shape_equal(&keys->shape, &values->shape);
}

const char *infer_stored_heads(const struct node *node, struct results *results)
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

struct tensor *example_cache(struct example *example, enum type type, size_t width)
{
    size_t size = example_page_size(example), pages = divide_up(example->extent.context, size);
    return example_tensor(example, TENSOR_STATE, type,
                          SHAPE(EXAMPLE_SEQUENCES * pages, size, width));
}

struct head_widths example_heads(struct example *example, size_t first_cache, size_t caches)
{
    const struct form *form = &example->form;
    size_t head_size = form->params.head_size ? form->params.head_size : 32;
    size_t width = size_max(example->extent.key_heads, 1) * head_size;
    /* A row of a quantised cache is a whole number of 32-value blocks. */
    while (width % 32 != 0)
        width += head_size;
    example_batch(example);
    example_port(example, IN_ROPE, SHAPE(example->extent.context, form->rotated / 2, 2));
    example_port(example, IN_QUERY_NORM, SHAPE(head_size));
    example_port(example, IN_KEY_NORM, SHAPE(head_size));
    for (size_t index = first_cache; index < first_cache + caches; index++)
        example->node.out[index] = example_cache(example, form->out[index], width);
    return (struct head_widths){width * size_max(form->heads_per_key, 1), width};
}
