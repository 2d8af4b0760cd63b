#include "backend/opencl/ops/lower.h"

/* A work-group lists up to k times what one of its work-items reads. */
#define MOST_VALUES ((size_t)TOP_K_LISTED / TOP_K_MAX_COUNT * TOP_K_GROUP)
#define USUAL_VALUES 2048

_Static_assert(MOST_VALUES / TOP_K_MAX_COUNT * MOST_VALUES >= TOP_K_MAX_WIDTH,
               "one work-group merges the parts of the widest row");

enum fit choose_top_k(struct choice *choice)
{
    const struct node *node = choice->node;
    if (node->params.count > TOP_K_MAX_COUNT || tensor_width(node->in[IN_X]) > TOP_K_MAX_WIDTH)
        return refuse(choice, "the kernel takes up to 128 of up to 294,912 values");
    return FIT_WELL;
}

void lower_top_k(struct lowering *lowering)
{
    static const struct build build = {.file = "top_k.cl"};
    const struct tensor *input = lowering->node->in[IN_X];
    size_t rows = tensor_rows(input), width = tensor_width(input), k = lowering->node->params.count;
    struct top_k_args args = {.width = u32(width), .k = u32(k)};
    cl_mem x = IN(IN_X);
    if (width > MOST_VALUES) {
        size_t parts = size_min(divide_up(width, USUAL_VALUES), MOST_VALUES / k);
        cl_mem best =
            add_workspace(lowering, WORKSPACE_ACTIVATIONS, rows * k * parts * sizeof(cl_uint2));
        add_launch(lowering, &build, "top_k", (struct grid){TOP_K_GROUP, {parts, rows}},
                   ARGUMENTS(args, x, best));
        args = (struct top_k_args){.width = u32(k * parts), .k = u32(k), .paired = true};
        x = best;
    }
    add_launch(lowering, &build, "top_k", (struct grid){TOP_K_GROUP, {1, rows}},
               ARGUMENTS(args, x, OUT(0)));
}
