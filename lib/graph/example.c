/* The form of every op, and shapes and random contents for those of graph.h. */
#include "graph/example.h"

#include "base/random.h"
#include "graph/array_op.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define SEQUENCES 3

static enum type type_of(const struct tensor *tensor)
{
    return tensor ? tensor->type : TYPE_NONE;
}

struct form form_of(const struct node *node)
{
    if (op_is_dense(node->op))
        return (struct form){.op = node->op,
                             .params.sliding.transposed = node->params.sliding.transposed};
    if (op_is_array(node->op))
        return (struct form){.op = node->op,
                             .rare = node->op == OP_MAP && map_is_rare(&node->array->program)};
    struct form form = {.op = node->op, .params = node->params};
    for (size_t port = 0; port < PORT_COUNT; port++)
        form.in[port] = type_of(node->in[port]);
    for (size_t index = 0; index < MAX_RESULTS; index++)
        form.out[index] = type_of(node->out[index]);
    struct op_params *params = &form.params;
    params->epsilon = 1e-5F;
    params->scale = params->slope = 0.125F;
    params->soft_cap = params->soft_cap != 0 ? 2 : 0;
    params->window = params->window ? 21 : 0;
    params->span = params->count = 0;
    form.heads_per_key = 1;
    if (node->op == OP_ATTENTION)
        form.heads_per_key =
            (uint32_t)(tensor_width(node->in[IN_X]) / tensor_width(node->in[IN_KEYS]));
    form.input_per_expert = node->in[IN_EXPERTS] && node->in[IN_X]->shape.rank == 3;
    form.rotated = node->in[IN_ROPE] ? 2 * (uint32_t)node->in[IN_ROPE]->shape.sizes[1] : 0;
    return form;
}

struct sizes {
    const struct form *form;
    size_t rows, width, outputs, context, experts, used;
    size_t query_width, key_width;
};

static struct shape shape_of_x(const struct sizes *sizes)
{
    switch (sizes->form->op) {
    case OP_ROPE:
    case OP_ROPE_STORE:
    case OP_ATTENTION:
        return SHAPE(sizes->rows, sizes->query_width);
    case OP_STORE:
        return SHAPE(sizes->rows, sizes->key_width);
    case OP_ROUTE:
        return SHAPE(sizes->rows, sizes->experts);
    default:
        if (sizes->form->op == OP_MIX || sizes->form->input_per_expert)
            return SHAPE(sizes->rows, sizes->used, sizes->width);
        return SHAPE(sizes->rows, sizes->width);
    }
}

static size_t outputs_of(const struct sizes *sizes, size_t index)
{
    if (sizes->form->op == OP_GATHER && sizes->form->params.column == BATCH_POSITION)
        return sizes->context;
    if (sizes->form->op == OP_QKV)
        return index == 0 ? sizes->query_width : sizes->key_width;
    return sizes->form->params.gated ? sizes->outputs : divide_up(sizes->outputs, 1 + index);
}

static struct shape shape_of_cache(const struct sizes *sizes)
{
    return SHAPE(SEQUENCES, sizes->context, sizes->key_width);
}

/* The low bits of the number of queries say along which axes it varies. */
static struct shape shape_of_mask(const struct sizes *sizes)
{
    size_t queries = sizes->rows / SEQUENCES;
    size_t heads = sizes->query_width / sizes->form->params.head_size;
    return SHAPE(queries & 1 ? SEQUENCES : 1, queries & 2 ? heads : 1, queries & 4 ? queries : 1,
                 sizes->context);
}

static struct shape shape_of_port(const struct sizes *sizes, size_t port)
{
    enum op op = sizes->form->op;
    if (port >= IN_WEIGHT && port < IN_BIAS) {
        size_t outputs = outputs_of(sizes, port - IN_WEIGHT);
        return sizes->form->in[IN_EXPERTS] ? SHAPE(sizes->experts, outputs, sizes->width)
                                           : SHAPE(outputs, sizes->width);
    }
    if (port >= IN_BIAS && port < IN_RESIDUAL)
        return SHAPE(outputs_of(sizes, port - IN_BIAS));
    switch (port) {
    case IN_X:
        return shape_of_x(sizes);
    case IN_Y:
        /* Elementwise ops are tried with Y both whole and broadcast. */
        if (op == OP_MIX)
            return SHAPE(sizes->rows, sizes->used);
        return sizes->rows % 2 ? SHAPE(sizes->width) : SHAPE(sizes->rows, sizes->width);
    case IN_RESIDUAL:
        if (sizes->form->in[IN_EXPERTS])
            return SHAPE(sizes->rows, sizes->used, sizes->outputs);
        return SHAPE(sizes->rows, op == OP_MATMUL ? sizes->outputs : sizes->width);
    case IN_BATCH:
        return SHAPE(sizes->rows, BATCH_COLUMNS);
    case IN_ROPE:
        return SHAPE(sizes->context, sizes->form->rotated / 2, 2);
    case IN_KEYS:
    case IN_VALUES:
        return op == OP_ATTENTION ? shape_of_cache(sizes) : SHAPE(sizes->rows, sizes->key_width);
    case IN_QUERY_NORM:
    case IN_KEY_NORM:
        return SHAPE(sizes->form->params.head_size);
    case IN_ANCESTRY:
        return SHAPE(SEQUENCES, sizes->context);
    case IN_LENGTHS:
        return SHAPE(SEQUENCES);
    case IN_MASK:
        return shape_of_mask(sizes);
    case IN_EXPERTS:
        return SHAPE(sizes->rows, sizes->used);
    default:
        return SHAPE(sizes->width);
    }
}

/* Rows of several sequences take turns, and the first sequence starts from position 0. */
static void fill_batch(const struct sizes *sizes, struct batch_row *batch, uint64_t *random)
{
    bool one = sizes->form->params.one_sequence;
    for (size_t row = 0; row < sizes->rows; row++) {
        size_t sequence = one ? 1 : (row + 1) % SEQUENCES;
        size_t position = sequence == 0 ? row / SEQUENCES : sizes->context - 1 - sizes->rows + row;
        int32_t table_row = (int32_t)(random_next(random) % size_max(sizes->outputs, 1));
        batch[row] = (struct batch_row){table_row, (int32_t)sequence, (int32_t)position, table_row};
    }
}

/* Slots that nothing has written hold anything, so a kernel must not let them count. */
static void spoil_unwritten_slots(const struct sizes *sizes, const struct tensor *cache,
                                  const struct node *node)
{
    if (!node->in[IN_LENGTHS] && (!node->in[IN_BATCH] || node->in[IN_ANCESTRY]))
        return;
    const int32_t *lengths = node->in[IN_LENGTHS] ? node->in[IN_LENGTHS]->data : NULL;
    size_t slot_bytes = type_bytes(cache->type, sizes->key_width);
    for (size_t sequence = 0; sequence < SEQUENCES; sequence++) {
        size_t length = lengths ? (size_t)lengths[sequence] : 0;
        for (size_t row = 0; row < sizes->rows && !lengths; row++) {
            const struct batch_row *batch = node->in[IN_BATCH]->data;
            if ((size_t)batch[row].sequence == sequence)
                length = (size_t)batch[row].position + 1;
        }
        memset((char *)cache->data + (sequence * sizes->context + length) * slot_bytes, 0xff,
               (sizes->context - length) * slot_bytes);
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

static void fill(const struct sizes *sizes, size_t port, const struct tensor *tensor, void *data,
                 uint64_t *random)
{
    size_t count = shape_count(&tensor->shape);
    if (port == IN_BATCH) {
        fill_batch(sizes, data, random);
    } else if (port == IN_EXPERTS || port == IN_ANCESTRY) {
        size_t choices = port == IN_EXPERTS ? sizes->experts : SEQUENCES;
        for (size_t index = 0; index < count; index++)
            ((int32_t *)data)[index] = (int32_t)(random_next(random) % choices);
    } else if (port == IN_LENGTHS) {
        for (size_t index = 0; index < count; index++)
            ((int32_t *)data)[index] = (int32_t)size_max(sizes->context * index / 2, 1);
    } else {
        type_fill_random(tensor->type, count, random, data);
    }
    if (port == IN_MASK)
        hide_keys(sizes->context, data, count);
    /* Products of about unit size keep activations off their flat ends and biases visible. */
    bool scales_product = sizes->form->in[IN_WEIGHT] &&
                          port == (sizes->form->in[IN_NORM_WEIGHT] ? IN_NORM_WEIGHT : IN_X);
    for (size_t index = 0; scales_product && index < count; index++)
        ((float *)data)[index] /= sqrtf((float)sizes->width);
}

static struct tensor *add_tensor(struct example *example, const struct sizes *sizes, size_t port,
                                 struct tensor tensor, uint64_t *random)
{
    void *data = graph_allocate(&example->graph, tensor_bytes(&tensor), 1);
    if (data)
        fill(sizes, port, &tensor, data, random);
    example->tensors[port] = tensor;
    example->tensors[port].data = data;
    return &example->tensors[port];
}

static enum tensor_kind kind_of_port(enum op op, size_t port)
{
    if (op == OP_ATTENTION && (port == IN_KEYS || port == IN_VALUES))
        return TENSOR_STATE;
    bool constant = (port >= IN_NORM_WEIGHT && port < IN_RESIDUAL) || port == IN_ROPE ||
                    port == IN_QUERY_NORM || port == IN_KEY_NORM;
    return constant ? TENSOR_WEIGHT : TENSOR_INPUT;
}

static void add_results(struct example *example, const struct sizes *sizes, uint64_t *random)
{
    const struct form *form = sizes->form;
    if (form->op == OP_CAST) {
        example->tensors[PORT_COUNT] =
            (struct tensor){.type = form->out[0], .shape = shape_of_x(sizes)};
        example->node.out[0] = &example->tensors[PORT_COUNT];
    }
    for (size_t index = 0; index < MAX_RESULTS; index++) {
        if (index == 0 ? form->op == OP_STORE : form->op == OP_ROPE_STORE || form->op == OP_QKV)
            example->node.out[index] =
                add_tensor(example, sizes, PORT_COUNT + index,
                           tensor_state(form->out[index], shape_of_cache(sizes)), random);
    }
}

static void fill_example(const struct form *form, const struct extent *extent,
                         struct example *example)
{
    /* A row of a quantised cache is a whole number of 32-value blocks. */
    size_t head_size = form->params.head_size ? form->params.head_size : 32;
    size_t key_heads = size_max(extent->key_heads, 1);
    while (key_heads * head_size % 32 != 0)
        key_heads++;
    struct sizes sizes = {.form = form,
                          .rows =
                              (size_t)extent->rows * (form->params.bidirectional ? SEQUENCES : 1),
                          .width = extent->width,
                          .outputs = extent->outputs,
                          .context = size_max(extent->context, extent->rows + 1),
                          .experts = extent->experts,
                          .used = extent->used,
                          .query_width = key_heads * head_size * size_max(form->heads_per_key, 1),
                          .key_width = key_heads * head_size};
    uint64_t random = extent->rows * 1000003U + extent->width;
    struct node *node = &example->node;
    *node = (struct node){.op = form->op, .params = form->params};
    node->params.span = (uint32_t)sizes.context;
    node->params.count = form->op == OP_ROUTE ? extent->used : extent->rows;
    for (size_t port = 0; port < PORT_COUNT; port++) {
        struct tensor tensor = {.kind = kind_of_port(form->op, port), .type = form->in[port]};
        if (tensor.type == TYPE_NONE)
            continue;
        tensor.shape = shape_of_port(&sizes, port);
        node->in[port] = add_tensor(example, &sizes, port, tensor, &random);
    }
    add_results(example, &sizes, &random);
    if (!graph_append(&example->graph, node))
        return;
    for (size_t port = IN_KEYS; port <= IN_VALUES && form->op == OP_ATTENTION; port++)
        spoil_unwritten_slots(&sizes, &example->tensors[port], node);
}

clinfer_status example_create(const struct form *form, const struct extent *extent,
                              struct example *example, clinfer_error *error)
{
    if (op_is_array(form->op))
        array_example_fill(form, extent, example);
    else if (op_is_dense(form->op))
        dense_example_fill(form, extent, example);
    else
        fill_example(form, extent, example);
    return latch_report(&example->graph.error, error);
}
