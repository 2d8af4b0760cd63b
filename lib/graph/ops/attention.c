#include "graph/attention.h"
#include "graph/heads.h"

#include <float.h>

struct tensor *graph_full_attention(struct graph *graph, struct tensor *queries,
                                    const struct full_attention *attention)
{
    return APPEND(.op = OP_ATTENTION,
                  .params = {.head_size = attention->head_size,
                             .span = attention->span,
                             .bidirectional = true,
                             .half_precision = attention->half_precision,
                             .scale = attention->scale},
                  .in = {[IN_X] = queries,
                         [IN_KEYS] = attention->keys,
                         [IN_VALUES] = attention->values,
                         [IN_LENGTHS] = attention->lengths,
                         [IN_MASK] = attention->mask});
}

static bool mask_fits(const struct node *node)
{
    const struct tensor *mask = node->in[IN_MASK];
    struct shape scores =
        SHAPE(attention_sequences(node), tensor_width(node->in[IN_X]) / node->params.head_size,
              attention_queries(node), node->params.span);
    return mask->type == TYPE_F32 && mask->shape.rank == 4 &&
           tensor_width(mask) == node->params.span && shape_broadcasts_to(&mask->shape, &scores);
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
        !is_absent_or_i32(node->in[IN_LENGTHS], attention_length_columns(node) == 2
                                                    ? SHAPE(attention_sequences(node), 2)
                                                    : SHAPE(attention_sequences(node))))
        return "the queries, keys and lengths are not those of the same sequences";
    if (node->in[IN_MASK] && !mask_fits(node))
        return "the mask is not an fp32 tensor that broadcasts to the scores";
    return node->in[IN_PAGES] || params->window ? "only causal attention looks back" : NULL;
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X], *keys = node->in[IN_KEYS];
    size_t key_width = tensor_width(keys);
    produce(results, 0, TYPE_F32, x->shape);
    if (node->in[IN_BIAS] &&
        (node->params.bidirectional || node->params.head_size == 0 ||
         !is_f32(node->in[IN_BIAS], SHAPE(tensor_width(x) / node->params.head_size))))
        return "the sinks are not one for each causal head";
    if (node->params.bidirectional)
        return check_full_attention(node);
    const struct tensor *pages = node->in[IN_PAGES];
    if (!node->in[IN_BATCH] || !pages)
        return "an input is missing";
    if (!is_f32_matrix(x) || !are_caches(keys, node->in[IN_VALUES], key_width) ||
        tensor_width(x) % key_width != 0)
        return "the query heads are not a multiple of the cache's heads";
    if (!is_absent_or_i32(
            pages, SHAPE(node->params.one_sequence ? 1 : tensor_rows(x), tensor_width(pages))))
        return "the page tables do not match the rows";
    if (node->params.looks_ahead && !node->params.one_sequence)
        return "only the rows of one sequence can look ahead";
    if (node->params.span == 0 ||
        node->params.span > tensor_width(pages) * attention_page_size(node))
        return "the span is outside the page tables";
    if (attention_page_size(node) & (attention_page_size(node) - 1))
        return "the size of a page is no power of two";
    const char *problem = check_heads(node, tensor_rows(x), key_width);
    if (!problem && node->in[IN_MASK] &&
        (node->params.one_sequence || node->in[IN_BIAS] || !mask_fits(node)))
        return "a causal mask needs a sequence for each row, the shape of the scores, and no sinks";
    return problem;
}

static void attend(const struct node *node, const struct operands *operands, size_t row,
                   size_t head)
{
    const struct op_params *params = &node->params;
    const struct tensor *keys = node->in[IN_KEYS];
    struct sight sight = attention_sight(node, operands, row);
    size_t size = params->head_size, width = tensor_width(node->in[IN_X]);
    size_t column = head / (width / tensor_width(keys)) * size;
    const float *query = (const float *)operands->in[IN_X] + row * width + head * size;
    float *out = (float *)operands->out[0] + row * width + head * size;

    /* `out` is the weighted mean of the values so far; `total` is the weights' sum over e^peak. */
    double peak = node->in[IN_BIAS] ? float_at(operands->in[IN_BIAS], head) : -INFINITY;
    double total = node->in[IN_BIAS] != NULL;
    memset(out, 0, size * sizeof *out);
    for (size_t position = sight.start; position < sight.end; position++) {
        size_t slot = attention_slot(node, operands, sight.sequence, position);
        struct cursor cursor;
        cursor_open(&cursor, keys, operands->in[IN_KEYS], slot);
        double score = params->scale * cursor_dot(&cursor, column, query, size);
        if (params->soft_cap != 0)
            score = params->soft_cap * tanh(score / params->soft_cap);
        /* In fp32, where a huge mask swallows the score. */
        if (node->in[IN_MASK])
            score = (float)score + attention_mask(node, operands, row, head)[position];
        if (score == -INFINITY)
            continue;
        double higher = fmax(peak, score), weight = exp(score - higher);
        total = total * exp(peak - higher) + weight;
        peak = higher;
        cursor_open(&cursor, node->in[IN_VALUES], operands->in[IN_VALUES], slot);
        for (size_t i = 0; i < size; i++)
            out[i] = (float)(out[i] + (cursor_at(&cursor, column + i) - out[i]) * weight / total);
    }
    for (size_t i = 0; total == 0 && i < size; i++)
        out[i] = NAN;
}

static void reference(const struct node *node, const struct operands *operands)
{
    const struct tensor *x = node->in[IN_X];
    for (size_t row = 0; row < tensor_rows(x); row++) {
        for (size_t head = 0; head < tensor_width(x) / node->params.head_size; head++)
            attend(node, operands, row, head);
    }
}

/* At most: how far a causal row looks is known only when it runs. */
static void add_cost(const struct node *node, struct cost *cost)
{
    const struct op_params *params = &node->params;
    const struct tensor *x = node->in[IN_X], *keys = node->in[IN_KEYS];
    size_t seen = params->window ? size_min(params->window, params->span) : params->span;
    cost->multiplications += 2 * shape_count(&x->shape) * seen;
    if (keys->kind == TENSOR_STATE)
        cost->bytes +=
            2 * attention_sequences(node) * seen * type_bytes(keys->type, tensor_width(keys));
}

static struct form form(const struct node *node)
{
    struct form form = form_of_ports(node);
    form.heads_per_key = (uint32_t)(tensor_width(node->in[IN_X]) / tensor_width(node->in[IN_KEYS]));
    form.variant = node->params.bidirectional ? attention_length_columns(node) == 2
                                              : (uint32_t)attention_page_size(node);
    return form;
}

/* Slots that nothing has written hold anything, so a kernel must not let them count. */
static void spoil_unwritten_slots(const struct example *example, const struct tensor *cache)
{
    const struct node *node = &example->node;
    if (!node->in[IN_LENGTHS] && !node->in[IN_BATCH])
        return;
    const int32_t *lengths = node->in[IN_LENGTHS] ? node->in[IN_LENGTHS]->data : NULL;
    size_t slot_bytes = type_bytes(cache->type, tensor_width(cache));
    for (size_t sequence = 0; sequence < EXAMPLE_SEQUENCES; sequence++) {
        size_t columns = attention_length_columns(node);
        size_t length = lengths ? (size_t)lengths[sequence * columns] : 0;
        size_t page = lengths && columns == 2 ? (size_t)lengths[2 * sequence + 1] : sequence;
        for (size_t row = 0; row < tensor_rows(node->in[IN_X]) && !lengths; row++) {
            const struct batch_row *batch = node->in[IN_BATCH]->data;
            if (example_sequence(example, row) == sequence)
                length = (size_t)batch[row].position + 1;
        }
        for (; length < tensor_rows(cache) / EXAMPLE_SEQUENCES; length++)
            memset((char *)cache->data + example_slot(example, page, length) * slot_bytes, 0xff,
                   slot_bytes);
    }
}

static void list_pages(struct example *example)
{
    size_t size = example_page_size(example), count = divide_up(example->extent.context, size);
    size_t rows = example->form.params.one_sequence ? 1 : example->extent.rows;
    struct tensor *pages = example_tensor(example, TENSOR_INPUT, TYPE_I32, SHAPE(rows, count));
    for (size_t index = 0; pages && index < rows * count; index++) {
        size_t slot =
            example_slot(example, example_sequence(example, index / count), index % count * size);
        ((int32_t *)pages->data)[index] = (int32_t)(slot / size);
    }
    example->node.in[IN_PAGES] = pages;
}

/* The form's variant gives each sequence the page of the next. */
static void list_lengths(struct example *example, size_t span)
{
    size_t sequences = EXAMPLE_SEQUENCES, columns = example->form.variant ? 2 : 1;
    struct tensor *lengths =
        example_port(example, IN_LENGTHS, columns == 2 ? SHAPE(sequences, 2) : SHAPE(sequences));
    for (size_t index = 0; lengths && index < sequences; index++) {
        int32_t *row = (int32_t *)lengths->data + index * columns;
        row[0] = (int32_t)size_max(span * index / 2, 1);
        if (columns == 2)
            row[1] = (int32_t)((index + 1) % sequences);
    }
}

/* A third of the rows hide all keys, as exporters do, and a third hide a run after the first. */
static void hide_keys(size_t span, float *mask, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        size_t kind = index / span % 3, key = index % span;
        if (kind == 1)
            mask[index] = -FLT_MAX;
        else if (kind == 0 && key > 0 && key < span * 3 / 4)
            mask[index] = -INFINITY;
    }
}

static struct tensor *make_example(struct example *example)
{
    struct node *node = &example->node;
    struct head_widths widths = example_heads(example, 0, 0);
    size_t rows = example->extent.rows, span = node->params.span = example->extent.context;
    size_t sequences = EXAMPLE_SEQUENCES, heads = widths.queries / node->params.head_size;
    example_port(example, IN_X,
                 SHAPE(node->params.bidirectional ? sequences * rows : rows, widths.queries));
    if (!node->params.bidirectional)
        list_pages(example);
    struct tensor *sinks = example_port(example, IN_BIAS, SHAPE(heads));
    for (size_t head = 0; sinks && head < heads; head++)
        ((float *)sinks->data)[head] += 4; /* so that they count among many keys */
    list_lengths(example, span);
    /* The low bits of the number of queries say along which axes the mask varies. */
    struct tensor *mask = example_port(
        example, IN_MASK,
        !node->params.bidirectional
            ? SHAPE(rows, heads, 1, span)
            : SHAPE(rows & 1 ? sequences : 1, rows & 2 ? heads : 1, rows & 4 ? rows : 1, span));
    if (mask && node->params.bidirectional)
        hide_keys(span, (float *)mask->data, shape_count(&mask->shape));
    for (size_t port = IN_KEYS; port <= IN_VALUES; port++) {
        node->in[port] = example_cache(example, example->form.in[port], widths.keys);
        if (node->in[port])
            spoil_unwritten_slots(example, node->in[port]);
    }
    return graph_append(&example->graph, &example->node);
}

const struct op_traits attention_op = {
    .name = "attention",
    .required = {[IN_X] = true, [IN_KEYS] = true, [IN_VALUES] = true},
    .infer = infer,
    .reference = reference,
    .cost = add_cost,
    .roles = (const char *const[]){"gemm", "softmax", NULL},
    FORMS({.op = OP_ATTENTION,
           .params = {.scale = 0.125F, .head_size = 128},
           .in = {TYPE_F32, [IN_BATCH] = TYPE_I32, [IN_KEYS] = TYPE_F16, [IN_VALUES] = TYPE_F16},
           .heads_per_key = 4}),
    .form_of = form,
    .example = make_example,
};
