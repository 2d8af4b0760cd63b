/* Norms, elementwise ops and the routing of experts. */
#include "backend/opencl/ops/lower.h"

/* As in kernels/array/elementwise.cl. */
#define VALUES_PER_GROUP 1024

static const struct build elementwise = {.file = "elementwise.cl"};
static const struct build experts = {.file = "experts.cl"};

static size_t count_of(const struct lowering *lowering)
{
    return shape_count(&lowering->node->out[0]->shape);
}

static struct grid elementwise_grid(const struct lowering *lowering)
{
    return (struct grid){256, {divide_up(count_of(lowering), VALUES_PER_GROUP)}};
}

void lower_norm(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    struct norm_args args = {.width = u32(tensor_width(node->in[IN_NORM_WEIGHT])),
                             .centre = node->params.norm == NORM_LAYER,
                             .flags = (node->in[IN_NORM_BIAS] ? HAS_NORM_BIAS : 0) |
                                      (node->in[IN_RESIDUAL] ? HAS_RESIDUAL : 0),
                             .epsilon = node->params.epsilon};
    struct grid grid = {256, {count_of(lowering) / args.width}};
    struct build build = {.file = "norm.cl"};
    build_define(&build, "GROUP", grid.group);
    add_launch(
        lowering, &build, "norm", grid,
        ARGUMENTS(args, IN(IN_X), IN(IN_NORM_WEIGHT), IN(IN_NORM_BIAS), IN(IN_RESIDUAL), OUT(0)));
}

void lower_binary(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct shape *whole = &node->out[0]->shape;
    size_t x_strides[MAX_RANK], y_strides[MAX_RANK], rank = 0;
    shape_strides(&node->in[IN_X]->shape, whole, x_strides);
    shape_strides(&node->in[IN_Y]->shape, whole, y_strides);
    struct elementwise_args args = {.count = u32(count_of(lowering)),
                                    .kind = node->op == OP_MULTIPLY};
    /* Axes that both operands walk through evenly become one, which spares the divisions. */
    for (size_t axis = whole->rank; axis-- > 0;) {
        cl_uint size = (cl_uint)whole->sizes[axis];
        if (rank > 0 &&
            (size == 1 ||
             (x_strides[axis] == (size_t)args.x_steps[rank - 1] * args.sizes[rank - 1] &&
              y_strides[axis] == (size_t)args.y_steps[rank - 1] * args.sizes[rank - 1]))) {
            args.sizes[rank - 1] *= size;
            continue;
        }
        args.sizes[rank] = size;
        args.x_steps[rank] = (cl_uint)x_strides[axis];
        args.y_steps[rank++] = (cl_uint)y_strides[axis];
    }
    args.rank = u32(rank);
    add_launch(lowering, &elementwise, "binary", elementwise_grid(lowering),
               ARGUMENTS(args, IN(IN_X), IN(IN_Y), OUT(0)));
}

void lower_activate(struct lowering *lowering)
{
    const struct op_params *params = &lowering->node->params;
    struct elementwise_args args = {.count = u32(count_of(lowering)),
                                    .kind = params->activation,
                                    .factor = activation_constant(params)};
    add_launch(lowering, &elementwise, "activation", elementwise_grid(lowering),
               ARGUMENTS(args, IN(IN_X), OUT(0)));
}

void lower_cast(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    struct elementwise_args args = {.count = u32(count_of(lowering)),
                                    .from = plain_code(node->in[IN_X]),
                                    .to = plain_code(node->out[0])};
    add_launch(lowering, &elementwise, "cast", elementwise_grid(lowering),
               ARGUMENTS(args, IN(IN_X), OUT(0)));
}

enum fit choose_route(struct choice *choice)
{
    if (tensor_width(choice->node->in[IN_X]) > MAX_EXPERTS)
        return refuse(choice, "the kernels choose among up to 1024 experts");
    return FIT_WELL;
}

void lower_route(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    struct experts_args args = {.width = u32(tensor_width(node->in[IN_X])),
                                .used = node->params.count,
                                .renormalise = node->params.renormalise};
    add_launch(lowering, &experts, "route", (struct grid){128, {tensor_rows(node->in[IN_X])}},
               ARGUMENTS(args, IN(IN_X), OUT(0), OUT(1)));
}

void lower_mix(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    struct experts_args args = {.width = u32(tensor_width(node->out[0])),
                                .used = u32(tensor_width(node->in[IN_Y])),
                                .has_residual = node->in[IN_RESIDUAL] != NULL};
    struct grid grid = {64, {divide_up(args.width, 64), tensor_rows(node->out[0])}};
    add_launch(lowering, &experts, "mix_experts", grid,
               ARGUMENTS(args, IN(IN_X), IN(IN_Y), IN(IN_RESIDUAL), OUT(0)));
}
