/* Forms, and random tensors for examples. */
#include "graph/example.h"

#include "base/random.h"

#include <math.h>
#include <string.h>

static enum type type_of(const struct tensor *tensor)
{
    return tensor ? tensor->type : TYPE_NONE;
}

struct form form_of(const struct node *node)
{
    const struct op_traits *traits = op_traits(node->op);
    return traits->form_of ? traits->form_of(node) : traits->forms[0];
}

struct form form_of_ports(const struct node *node)
{
    struct form form = {.op = node->op, .heads_per_key = 1};
    for (size_t port = 0; port < PORT_COUNT; port++)
        form.in[port] = type_of(node->in[port]);
    for (size_t index = 0; index < MAX_RESULTS; index++)
        form.out[index] = type_of(node->out[index]);
    struct op_params *params =
        memcpy(&form.params, &node->params, offsetof(struct op_params, roles));
    params->epsilon = 1e-5F;
    params->scale = params->slope = 0.125F;
    params->soft_cap = params->soft_cap != 0 ? 2 : 0;
    params->window = params->window ? 21 : 0;
    params->span = params->count = 0;
    form.input_per_expert = node->in[IN_EXPERTS] && node->in[IN_X]->shape.rank == 3;
    form.rotated = node->in[IN_ROPE] ? 2 * (uint32_t)node->in[IN_ROPE]->shape.sizes[1] : 0;
    return form;
}

struct form with_epilogue(struct form form, enum activation activation, bool residual_first)
{
    form.in[IN_BIAS] = form.in[IN_RESIDUAL] = TYPE_F32;
    form.params.activation = activation;
    form.params.slope = 0.25F;
    form.params.residual_first = residual_first;
    if (form.op == OP_GEMM)
        form.params.gemm.beta = 0.5F;
    return form;
}

struct tensor *example_tensor(struct example *example, enum tensor_kind kind, enum type type,
                              struct shape shape)
{
    struct tensor *tensor = type ? graph_temporary(&example->graph, type, shape) : NULL;
    void *data = tensor ? graph_allocate(&example->graph, tensor_bytes(tensor), 1) : NULL;
    if (!data)
        return NULL;
    type_fill_random(type, shape_count(&shape), &example->random, data);
    tensor->kind = kind;
    tensor->data = data;
    return tensor;
}

struct tensor *example_any_type(struct example *example, struct shape shape)
{
    static const enum type types[PLAIN_TYPES] = {TYPE_F32, TYPE_I32, TYPE_I64, TYPE_BOOL};
    return example_tensor(example, TENSOR_INPUT, types[example->extent.variety % PLAIN_TYPES],
                          shape);
}

struct tensor *example_reals(struct example *example, struct shape shape, double low, double high)
{
    static const float extremes[] = {NAN, INFINITY, -INFINITY, 0};
    struct tensor *input = example_tensor(example, TENSOR_INPUT, TYPE_F32, shape);
    for (size_t index = 0; input && index < shape_count(&shape); index++) {
        double value = low + (high - low) * random_unit(&example->random);
        double half = nearbyint(2 * value) / 2;
        uint64_t choice = random_next(&example->random) % 48;
        value = choice % 3 == 0 && half >= low && half <= high ? half : value;
        ((float *)input->data)[index] = example->extent.extremes && choice < COUNT_OF(extremes)
                                            ? extremes[choice]
                                            : (float)value;
    }
    return input;
}

struct tensor *example_port(struct example *example, size_t port, struct shape shape)
{
    bool constant = (port >= IN_NORM_WEIGHT && port < IN_RESIDUAL) || port == IN_ROPE ||
                    port == IN_QUERY_NORM || port == IN_KEY_NORM;
    return example->node.in[port] = example_tensor(example, constant ? TENSOR_WEIGHT : TENSOR_INPUT,
                                                   example->form.in[port], shape);
}

void example_choices(struct example *example, size_t port, struct shape shape, size_t limit)
{
    struct tensor *choices = example_port(example, port, shape);
    for (size_t index = 0; choices && index < shape_count(&shape); index++)
        ((int32_t *)choices->data)[index] = (int32_t)(random_next(&example->random) % limit);
}

size_t example_sequence(const struct example *example, size_t row)
{
    return example->form.params.one_sequence ? 1 : (row + 1) % EXAMPLE_SEQUENCES;
}

size_t example_page_size(const struct example *example)
{
    const struct form *form = &example->form;
    if (form->params.bidirectional)
        return example->extent.context;
    return form->op == OP_ATTENTION && form->variant ? form->variant : PAGE_TOKENS;
}

/* The sequences' pages alternate, and run backwards. */
size_t example_slot(const struct example *example, size_t sequence, size_t position)
{
    size_t size = example_page_size(example), last = (example->extent.context - 1) / size;
    return ((last - position / size) * EXAMPLE_SEQUENCES + sequence) * size + position % size;
}

/* The first sequence starts from position 0. */
void example_batch(struct example *example)
{
    const struct extent *extent = &example->extent;
    struct tensor *batch = example_port(example, IN_BATCH, SHAPE(extent->rows, BATCH_COLUMNS));
    for (uint32_t row = 0; batch && row < extent->rows; row++) {
        size_t sequence = example_sequence(example, row);
        uint32_t position =
            sequence == 0 ? row / EXAMPLE_SEQUENCES : extent->context - 1 - extent->rows + row;
        int32_t token = (int32_t)(random_next(&example->random) % size_max(extent->outputs, 1));
        ((struct batch_row *)batch->data)[row] = (struct batch_row){
            token, (int32_t)example_slot(example, sequence, position), (int32_t)position, token};
    }
}

struct tensor *example_scale(struct tensor *factor, size_t terms)
{
    for (size_t index = 0; factor && index < shape_count(&factor->shape); index++)
        ((float *)factor->data)[index] /= sqrtf((float)terms);
    return factor;
}

clinfer_status example_create(const struct form *form, const struct extent *extent,
                              struct example *example, clinfer_error *error)
{
    example->form = *form;
    example->extent = *extent;
    example->extent.context = (uint32_t)size_max(extent->context, extent->rows + 1);
    example->random = (extent->rows + 1009U * extent->variety) * 1000003U + extent->width;
    example->node = (struct node){.op = form->op, .params = form->params};
    if (op_traits(form->op)->example(example) && example->graph.node_count == 1)
        example->node = example->graph.nodes[0];
    else
        graph_refuse(&example->graph, "example", "it is not a single op");
    return latch_report(&example->graph.error, error);
}
