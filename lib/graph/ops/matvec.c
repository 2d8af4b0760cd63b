#include "graph/define.h"

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X], *factors = node->in[IN_FACTORS],
                        *experts = node->in[IN_EXPERTS], *bias = node->in[IN_BIAS];
    struct node product = *node;
    if (experts)
        product.in[IN_BIAS] = product.in[IN_RESIDUAL] = NULL;
    const char *problem = op_traits(OP_MATMUL)->infer(&product, results);
    if (problem)
        return problem;
    size_t outputs = shape_width(&results->shapes[0]);
    if (results->types[1] || tensor_rows(experts ? experts : x) != 1 ||
        node->params.norm != NORM_RMS || (!experts && node->in[IN_RESIDUAL]))
        return "it is not a single product of one token";
    if (experts) {
        results->shapes[0] = SHAPE(1, outputs);
        bool fits = factors && is_f32(factors, experts->shape) && x->shape.rank == 3 &&
                    is_absent_or_f32(bias, SHAPE(node->in[IN_WEIGHT]->shape.sizes[0], outputs)) &&
                    is_absent_or_f32(node->in[IN_RESIDUAL], results->shapes[0]);
        bool is_plain = !node->in[IN_Y] && !node->in[IN_NORM_WEIGHT] && !node->params.gated &&
                        !node->params.activation;
        return fits && is_plain ? NULL : "the experts' results cannot be mixed";
    }
    if (factors && (!is_f32(factors, SHAPE(1, tensor_width(factors))) ||
                    node->params.first_factor + outputs > tensor_width(factors)))
        return "the factors do not cover the result";
    if (!node->in[IN_Y])
        return NULL;
    produce(results, 1, TYPE_F32, x->shape);
    bool fits = is_f32(node->in[IN_Y], x->shape) && node->in[IN_Y_NORM] &&
                is_f32(node->in[IN_Y_NORM], SHAPE(tensor_width(x)));
    return fits ? NULL : "what is added does not match the input";
}

static void decompose(struct graph *graph, const struct node *node)
{
    struct tensor *factors = node->in[IN_FACTORS], *experts = node->in[IN_EXPERTS];
    struct node product = {.op = OP_MATMUL, .params = node->params};
    memcpy(product.in, node->in, IN_RESIDUAL * sizeof *node->in); // NOLINT(*-sizeof-expression)
    product.in[IN_Y] = NULL;
    product.params.roles = node->params.gated ? MATMUL_GATED : experts ? 0 : MATMUL_PROJECT;
    if (node->in[IN_Y]) {
        const struct norm norm = {NORM_RMS, node->params.epsilon, node->in[IN_Y_NORM], NULL};
        graph_norm(graph, node->in[IN_Y], &norm, node->in[IN_X]);
        deliver(graph, product.in[IN_X] = node->out[1]);
    }
    product.in[IN_EXPERTS] = experts;
    product.in[IN_BIAS] = experts ? NULL : node->in[IN_BIAS];
    struct tensor *y = graph_append(graph, &product);
    if (experts)
        graph_mix(graph, y, (struct route){experts, factors}, node->in[IN_BIAS],
                  node->in[IN_RESIDUAL]);
    else if (factors)
        graph_multiply(
            graph, y,
            graph_narrow(graph, factors, 1, node->params.first_factor, tensor_width(node->out[0])));
    deliver(graph, node->out[0]);
}

static void add_cost(const struct node *node, struct cost *cost)
{
    for (size_t used = node->in[IN_EXPERTS] ? tensor_width(node->in[IN_EXPERTS]) : 1; used; used--)
        op_traits(OP_MATMUL)->cost(node, cost);
}

static struct tensor *make_example(struct example *example)
{
    struct extent *extent = &example->extent;
    size_t outputs = extent->outputs;
    extent->rows = 1;
    example_products(example, (size_t[]){outputs, outputs, outputs});
    example_port(example, IN_Y, SHAPE(1, extent->width));
    example_scale(example_port(example, IN_Y_NORM, SHAPE(extent->width)),
                  example->form.in[IN_NORM_WEIGHT] ? 1 : extent->width);
    if (example->form.in[IN_EXPERTS]) {
        example_port(example, IN_BIAS, SHAPE(extent->experts, outputs));
        example_port(example, IN_RESIDUAL, SHAPE(1, outputs));
        example_port(example, IN_FACTORS, SHAPE(1, extent->used));
    } else {
        example->node.params.first_factor = 7;
        example_port(example, IN_FACTORS, SHAPE(1, outputs + 9));
    }
    return graph_append(&example->graph, &example->node);
}

const struct op_traits matvec_op = {
    .name = "matvec",
    .required = {[IN_X] = true, [IN_WEIGHT] = true},
    .infer = infer,
    .decompose = decompose,
    .cost = add_cost,
    FORMS(
        {.op = OP_MATVEC,
         .params = {.epsilon = 1e-5F, .activation = ACTIVATION_GELU_TANH},
         .in =
             {TYPE_F32,
              TYPE_F32, [IN_WEIGHT] = TYPE_Q4_K, [IN_FACTORS] = TYPE_F32, [IN_Y_NORM] = TYPE_F32}},
        {.op = OP_MATVEC,
         .in = {TYPE_F32, [IN_WEIGHT] = TYPE_Q6_K, [IN_BIAS] = TYPE_F32, [IN_RESIDUAL] = TYPE_F32,
                [IN_FACTORS] = TYPE_F32, [IN_EXPERTS] = TYPE_I32},
         .input_per_expert = 1}),
    .form_of = form_of_ports,
    .example = make_example,
};
