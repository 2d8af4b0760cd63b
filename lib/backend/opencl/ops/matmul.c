/* Products of many rows in our own kernel: kernels/product/matmul.cl. */
#include "backend/opencl/ops/lower.h"

#define QUANTISED_GROUP_BYTES 48

/* This repeats the kernel's declarations of local memory. */
static size_t local_bytes(const struct recipe *recipe)
{
    size_t rows = 16 * (recipe->matmul.tokens + recipe->matmul.outputs);
    return recipe->matmul.depth * (recipe->dot ? 3 * (rows + 2) : 8 * rows) * VECTOR_BYTES;
}

bool matmul_is_valid(const struct recipe *recipe)
{
    const struct matmul_shape *shape = &recipe->matmul;
    return is_power_of_two_up_to(shape->tokens, 8) && is_power_of_two_up_to(shape->outputs, 8) &&
           is_power_of_two_up_to(shape->depth, 4) && local_bytes(recipe) <= LOCAL_MEMORY;
}

struct recipe default_matmul(const struct target *target, const struct node *node)
{
    const struct tier_shapes *shapes = shapes_of(target);
    struct recipe recipe = {.method = METHOD_MATMUL, .dot = target->dot};
    recipe.matmul = node->in[IN_EXPERTS] ? shapes->experts : shapes->small_batch;
    size_t rows = tensor_rows(node->out[0]), outputs = product_outputs(node);
    /* Large tiles only where there are enough of them for nearly every compute unit. */
    if (node->in[IN_EXPERTS] || rows <= 64 ||
        divide_up(rows, 128) * divide_up(outputs, 64) * 8 < device_units(target->device) * 7)
        return recipe;
    recipe = large_matmul(target);
    if (type_traits(node->in[IN_WEIGHT]->type)->codebook &&
        local_bytes(&recipe) + CODEBOOK_LEVELS * sizeof(float) > LOCAL_MEMORY)
        recipe.matmul = shapes->large_batch;
    return recipe;
}

struct recipe large_matmul(const struct target *target)
{
    struct recipe recipe = {.method = METHOD_MATMUL, .dot = target->dot};
    recipe.matmul = shapes_of(target)->large_batch;
    tuning_apply(target->tuning, TUNED_BATCH, &recipe);
    return recipe;
}

bool fused_matmul_is_faster(const struct target *target)
{
    if (target->tuning && target->tuning->batch_compared)
        return target->tuning->fused_is_faster;
    return device_profile_of(target->device)->beats_clblast;
}

enum fit choose_matmul(struct choice *choice)
{
    const struct node *node = choice->node;
    const struct target *target = choice->target;
    bool small = has_small_batch(node), quantised = type_is_quantised(node->in[IN_WEIGHT]->type);
    if (node_is_fused(node) || (target->dot && (small || !quantised)))
        return FIT_NOT;
    choice->recipe = default_matmul(target, node);
    choice->recipe.ragged = tensor_width(node->in[IN_X]) % GROUP_VALUES != 0;
    bool is_best =
        target->dot || node->in[IN_EXPERTS] || (quantised && fused_matmul_is_faster(target));
    return is_best && !small ? FIT_WELL : FIT_AS_SPARE;
}

static cl_mem add_quantise(struct lowering *lowering)
{
    const struct tensor *x = lowering->node->in[IN_X];
    struct norm_args args = {.width = u32(tensor_width(x)), .rows = u32(tensor_rows(x))};
    size_t groups = args.width / GROUP_VALUES;
    cl_mem out =
        add_workspace(lowering, WORKSPACE_ACTIVATIONS, args.rows * groups * QUANTISED_GROUP_BYTES);
    struct build build = {.file = "quantise.cl"};
    define_arithmetic(&build, lowering);
    struct grid grid = {64, {divide_up(args.rows, 16), divide_up(groups, 4)}};
    add_launch(lowering, &build, "quantise", grid, ARGUMENTS(args, IN(IN_X), out));
    return out;
}

static cl_mem add_sort(struct lowering *lowering, size_t experts)
{
    struct experts_args args = {.rows = u32(tensor_rows(lowering->node->out[0]))};
    cl_mem order =
        add_workspace(lowering, WORKSPACE_ORDER, (experts + 1 + args.rows) * sizeof(cl_uint));
    add_launch(lowering, &(struct build){.file = "experts.cl"}, "sort_rows",
               (struct grid){64, {experts}}, ARGUMENTS(args, IN(IN_EXPERTS), order));
    return order;
}

void lower_matmul(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct recipe *recipe = lowering->recipe;
    const struct tensor *x = node->in[IN_X], *weight = node->in[IN_WEIGHT];
    bool has_experts = node->in[IN_EXPERTS] != NULL;
    size_t experts = has_experts ? weight->shape.sizes[0] : 1;
    struct build build = product_build(lowering, (struct build){.file = "matmul.cl"});
    build_define(&build, "EXPERTS", has_experts);
    build_define(&build, "TOKENS", recipe->matmul.tokens);
    build_define(&build, "OUTPUTS", recipe->matmul.outputs);
    build_define(&build, "DEPTH", recipe->matmul.depth);

    cl_mem input = recipe->dot ? add_quantise(lowering) : IN(IN_X);
    cl_mem order = has_experts ? add_sort(lowering, experts) : NULL;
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
        struct product_args args = product_args_of(node, &chunk);
        add_long_launch(lowering, &build, "matmul", grid, group_work,
                        ARGUMENTS(args, input, chunk.memory, order, OUT(0)));
    }
}
