/* Examples of the dense ops. A product's sizes and views are those of its form. */
#include "graph/dense.h"
#include "graph/example.h"

#include <math.h>

struct maker {
    const struct form *form;
    struct example *example;
    uint64_t random;
};

static void add_tensor(struct maker *maker, size_t port, enum tensor_kind kind, struct shape shape,
                       float scale)
{
    struct example *example = maker->example;
    size_t count = shape_count(&shape);
    float *data = graph_allocate(&example->graph, count, sizeof *data);
    if (data)
        type_fill_random(TYPE_F32, count, &maker->random, data);
    for (size_t index = 0; data && index < count; index++)
        data[index] *= scale;
    struct tensor *tensor = &example->tensors[port];
    *tensor = (struct tensor){.kind = kind, .type = TYPE_F32, .shape = shape, .data = data};
    if (port < PORT_COUNT)
        example->node.in[port] = tensor;
    else
        example->node.out[0] = tensor;
}

static void add_optional(struct maker *maker, size_t port, struct shape shape)
{
    if (maker->form->in[port])
        add_tensor(maker, port, port == IN_BIAS ? TENSOR_WEIGHT : TENSOR_INPUT, shape, 1);
}

static struct shape holding(const struct gemm_params *params, const struct matrix_view *view,
                            size_t rows, size_t columns)
{
    size_t last = (size_t)(params->batches[0] - 1) * view->batch[0] +
                  (size_t)(params->batches[1] - 1) * view->batch[1];
    return SHAPE(view->offset + last + (rows - 1) * view->row + (columns - 1) * view->column + 1);
}

static void add_factors(struct maker *maker)
{
    struct example *example = maker->example;
    struct gemm_params *params = &example->node.params.gemm;
    size_t m = params->m, n = params->n, k = params->k;
    for (size_t axis = 0; axis < 2; axis++)
        params->batches[axis] += params->batches[axis] == 0;
    if (!maker->form->in[IN_RESIDUAL])
        params->residual = params->out;
    /* Products of about unit size keep activations off their flat ends and biases visible. */
    add_tensor(maker, IN_X, TENSOR_INPUT, holding(params, &params->a, m, k), 1 / sqrtf((float)k));
    add_tensor(maker, IN_Y, TENSOR_INPUT, holding(params, &params->b, k, n), 1);
    add_optional(maker, IN_BIAS, SHAPE(n));
    add_optional(maker, IN_RESIDUAL, holding(params, &params->residual, m, n));
    struct shape out = holding(params, &params->out, m, n);
    if (gemm_accumulates(&example->node) ||
        shape_count(&out) != m * n * params->batches[0] * params->batches[1])
        add_tensor(maker, PORT_COUNT, TENSOR_STATE, out, 1);
    else
        example->node.out[0] = graph_temporary(&example->graph, TYPE_F32, out);
}

static struct shape image_shape(const struct extent *extent, size_t images, size_t channels,
                                size_t height, size_t width)
{
    return extent->rows ? SHAPE(images, channels, height, width) : SHAPE(images, channels, width);
}

static void add_images(struct maker *maker, const struct extent *extent)
{
    struct node *node = &maker->example->node;
    const struct window_params *params = &node->params.sliding;
    add_tensor(maker, IN_X, TENSOR_INPUT,
               image_shape(extent, extent->images, extent->channels, extent->rows, extent->width),
               1);
    if (node->op == OP_POOL)
        return;
    size_t height = params->axes[0].size, width = params->axes[1].size;
    size_t outer = params->transposed ? extent->channels : extent->outputs;
    size_t inner = (params->transposed ? extent->outputs : extent->channels) / params->groups;
    size_t terms = extent->channels / params->groups * height * width;
    add_tensor(maker, IN_WEIGHT, TENSOR_WEIGHT, image_shape(extent, outer, inner, height, width),
               1 / sqrtf((float)terms));
    add_optional(maker, IN_BIAS, SHAPE(extent->outputs));
    struct results results = {0};
    if (!op_traits(OP_CONV)->infer(node, &results))
        add_optional(maker, IN_RESIDUAL, results.shapes[0]);
}

void dense_example_fill(const struct form *form, const struct extent *extent,
                        struct example *example)
{
    struct maker maker = {form, example, extent->width + form->params.gemm.k * 1000003U};
    example->node = (struct node){.op = form->op, .params = form->params};
    if (form->op == OP_GEMM)
        add_factors(&maker);
    else
        add_images(&maker, extent);
    graph_append(&example->graph, &example->node);
}

static struct matrix_view stack_of(size_t rows, size_t columns, bool transposed)
{
    return transposed ? view_transposed(view_of_rows(columns, rows)) : view_of_rows(rows, columns);
}

struct form gemm_form(size_t m, size_t n, size_t k, unsigned transposes)
{
    return (struct form){.op = OP_GEMM,
                         .params.gemm = {.m = (uint32_t)m,
                                         .n = (uint32_t)n,
                                         .k = (uint32_t)k,
                                         .alpha = 1,
                                         .a = stack_of(m, k, transposes & TRANSPOSE_A),
                                         .b = stack_of(k, n, transposes & TRANSPOSE_B),
                                         .residual = view_of_rows(m, n),
                                         .out = view_of_rows(m, n)}};
}

struct form with_epilogue(struct form form, enum activation activation, bool residual_first)
{
    form.in[IN_BIAS] = form.in[IN_RESIDUAL] = TYPE_F32;
    form.params.activation = activation;
    form.params.slope = 0.25F;
    form.params.residual_first = residual_first;
    form.params.gemm.beta = 0.5F;
    return form;
}

struct form window_form(enum op op, struct window_axis down, struct window_axis across)
{
    return (struct form){.op = op, .params.sliding = {.axes = {down, across}, .groups = 1}};
}
