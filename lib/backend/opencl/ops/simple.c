/* Norms, elementwise ops and the routing of experts. */
#include "backend/opencl/ops/lower.h"

/* As in kernels/array/elementwise.cl. */
#define VALUES_PER_GROUP 1024

static const struct variant elementwise = {.family = FAMILY_ELEMENTWISE};
static const struct variant experts = {.family = FAMILY_EXPERTS};

static size_t count_of(const struct lowering *lowering)
{
    return shape_count(&lowering->node->out[0]->shape);
}

static struct grid elementwise_grid(const struct lowering *lowering)
{
    return (struct grid){256, {divide_up(count_of(lowering), VALUES_PER_GROUP)}};
}

static struct argument pass_presence(const struct lowering *lowering, enum port port)
{
    return pass_number(lowering->node->in[port] != NULL);
}

void lower_norm(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    size_t span = tensor_width(node->in[IN_NORM_WEIGHT]);
    struct grid grid = {256, {count_of(lowering) / span}};
    struct variant variant = {.family = FAMILY_NORM};
    variant_define(&variant, "GROUP", grid.group);
    LAUNCH(lowering, &variant, "norm", grid, pass_input(lowering, IN_X),
           pass_input(lowering, IN_NORM_WEIGHT), pass_input(lowering, IN_NORM_BIAS),
           pass_input(lowering, IN_RESIDUAL), pass_result(lowering, 0), pass_number(span),
           pass_real(node->params.epsilon), pass_number(node->params.norm == NORM_LAYER),
           pass_presence(lowering, IN_NORM_BIAS), pass_presence(lowering, IN_RESIDUAL));
}

void lower_binary(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct shape *whole = &node->out[0]->shape;
    size_t x_strides[MAX_RANK], y_strides[MAX_RANK], rank = 0;
    shape_strides(&node->in[IN_X]->shape, whole, x_strides);
    shape_strides(&node->in[IN_Y]->shape, whole, y_strides);
    struct argument sizes = pass_zeros(MAX_RANK), x = sizes, y = sizes;
    /* Axes that both operands walk through evenly become one, which spares the divisions. */
    for (size_t axis = whole->rank; axis-- > 0;) {
        cl_uint size = (cl_uint)whole->sizes[axis];
        if (rank > 0 &&
            (size == 1 ||
             (x_strides[axis] == (size_t)x.numbers[rank - 1] * sizes.numbers[rank - 1] &&
              y_strides[axis] == (size_t)y.numbers[rank - 1] * sizes.numbers[rank - 1]))) {
            sizes.numbers[rank - 1] *= size;
            continue;
        }
        sizes.numbers[rank] = size;
        x.numbers[rank] = (cl_uint)x_strides[axis];
        y.numbers[rank++] = (cl_uint)y_strides[axis];
    }
    LAUNCH(lowering, &elementwise, "binary", elementwise_grid(lowering), pass_input(lowering, IN_X),
           pass_input(lowering, IN_Y), pass_result(lowering, 0), pass_number(count_of(lowering)),
           pass_number(node->op == OP_MULTIPLY), pass_number(rank), sizes, x, y);
}

void lower_activate(struct lowering *lowering)
{
    const struct op_params *params = &lowering->node->params;
    LAUNCH(lowering, &elementwise, "activation", elementwise_grid(lowering),
           pass_input(lowering, IN_X), pass_result(lowering, 0), pass_number(count_of(lowering)),
           pass_number(params->activation), pass_real(activation_constant(params)));
}

void lower_cast(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    LAUNCH(lowering, &elementwise, "cast", elementwise_grid(lowering), pass_input(lowering, IN_X),
           pass_result(lowering, 0), pass_number(count_of(lowering)),
           pass_number(plain_code(node->in[IN_X])), pass_number(plain_code(node->out[0])));
}

void lower_route(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    struct grid grid = {128, {tensor_rows(node->in[IN_X])}};
    LAUNCH(lowering, &experts, "route", grid, pass_input(lowering, IN_X), pass_result(lowering, 0),
           pass_result(lowering, 1), pass_number(tensor_width(node->in[IN_X])),
           pass_number(node->params.count), pass_number(node->params.renormalise));
}

void lower_mix(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    size_t width = tensor_width(node->out[0]);
    struct grid grid = {64, {divide_up(width, 64), tensor_rows(node->out[0])}};
    LAUNCH(lowering, &experts, "mix_experts", grid, pass_input(lowering, IN_X),
           pass_input(lowering, IN_Y), pass_input(lowering, IN_RESIDUAL), pass_result(lowering, 0),
           pass_number(width), pass_number(tensor_width(node->in[IN_Y])),
           pass_presence(lowering, IN_RESIDUAL));
}
