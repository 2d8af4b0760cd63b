/* Products of many rows in our own kernel: kernels/product/matmul.cl. */
#include "backend/opencl/ops/lower.h"

#include "backend/opencl/layout.h"

#define QUANTISED_GROUP_BYTES 48

static cl_mem add_quantise(struct lowering *lowering)
{
    const struct tensor *x = lowering->node->in[IN_X];
    size_t rows = tensor_rows(x), groups = tensor_width(x) / GROUP_VALUES;
    cl_mem out =
        add_workspace(lowering, WORKSPACE_ACTIVATIONS, rows * groups * QUANTISED_GROUP_BYTES);
    struct variant variant = {.family = FAMILY_QUANTISE};
    define_arithmetic(&variant, lowering);
    struct grid grid = {64, {divide_up(rows, 16), divide_up(groups, 4)}};
    LAUNCH(lowering, &variant, "quantise", grid, pass_input(lowering, IN_X),
           pass_number(tensor_width(x)), pass_number(rows), pass_memory(out));
    return out;
}

static cl_mem add_sort(struct lowering *lowering, size_t experts)
{
    size_t rows = tensor_rows(lowering->node->out[0]);
    cl_mem order = add_workspace(lowering, WORKSPACE_ORDER, (experts + 1 + rows) * sizeof(cl_uint));
    struct grid grid = {64, {experts}};
    LAUNCH(lowering, &(struct variant){.family = FAMILY_EXPERTS}, "sort_rows", grid,
           pass_input(lowering, IN_EXPERTS), pass_number(rows), pass_memory(order));
    return order;
}

void lower_matmul(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct recipe *recipe = lowering->recipe;
    const struct tensor *x = node->in[IN_X], *weight = node->in[IN_WEIGHT];
    bool has_experts = node->in[IN_EXPERTS] != NULL;
    size_t experts = has_experts ? weight->shape.sizes[0] : 1;
    struct variant variant = {.family = FAMILY_MATMUL};
    define_format(&variant, "FORMAT", weight->type);
    define_arithmetic(&variant, lowering);
    variant_define(&variant, "EXPERTS", has_experts);
    variant_define(&variant, "RAGGED", recipe->ragged);
    variant_define(&variant, "TOKENS", recipe->matmul.tokens);
    variant_define(&variant, "OUTPUTS", recipe->matmul.outputs);
    variant_define(&variant, "DEPTH", recipe->matmul.depth);

    cl_mem input = recipe->dot ? add_quantise(lowering) : pass_input(lowering, IN_X).memory;
    cl_mem order = has_experts ? add_sort(lowering, experts) : input;
    /* A work-group goes on to further tiles if its expert has more than its share of rows. */
    size_t token_tiles = divide_up(tensor_rows(node->out[0]), experts * 16 * recipe->matmul.tokens);
    size_t group_work =
        (size_t)256 * recipe->matmul.tokens * recipe->matmul.outputs * tensor_width(x);
    /* A few experts may have all the rows, but each row has only so many of them. */
    if (has_experts)
        group_work *= divide_up(experts, tensor_width(node->in[IN_EXPERTS]));
    struct chunk chunk;
    for (size_t index = 0; weight_chunk(lowering, index, &chunk); index++) {
        struct grid grid = {
            256, {token_tiles, divide_up(chunk.rows, 16 * recipe->matmul.outputs), experts}};
        struct arguments arguments = {0};
        ADD_ARGUMENTS(&arguments, pass_memory(input), pass_memory(chunk.memory),
                      pass_number(chunk.stride), pass_number(tensor_width(x)),
                      pass_number(tensor_rows(x)), pass_number(chunk.rows),
                      pass_result(lowering, 0), pass_number(chunk.first_row),
                      pass_number(tensor_width(node->out[0])), pass_memory(order),
                      pass_number(rows_per_input(node)));
        add_long_launch(lowering, &variant, "matmul", grid, group_work, &arguments);
    }
}
