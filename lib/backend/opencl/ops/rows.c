/* Norms and the routing of experts. */
#include "backend/opencl/ops/lower.h"

static const struct build experts = {.file = "experts.cl"};

void lower_norm(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    struct norm_args args = {.width = u32(tensor_width(node->in[IN_NORM_WEIGHT])),
                             .centre = node->params.norm == NORM_LAYER,
                             .flags = (node->in[IN_NORM_BIAS] ? HAS_NORM_BIAS : 0) |
                                      (node->in[IN_RESIDUAL] ? HAS_RESIDUAL : 0),
                             .epsilon = node->params.epsilon};
    struct grid grid = {256, {shape_count(&node->out[0]->shape) / args.width}};
    struct build build = {.file = "norm.cl"};
    build_define(&build, "GROUP", grid.group);
    add_launch(
        lowering, &build, "norm", grid,
        ARGUMENTS(args, IN(IN_X), IN(IN_NORM_WEIGHT), IN(IN_NORM_BIAS), IN(IN_RESIDUAL), OUT(0)));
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
