/* Products of a few rows, as in decoding, with their fused neighbours: kernels/product/matvec.cl.
 */
#include "backend/opencl/ops/lower.h"

#define FEW_OUTPUTS 512
#define LONG_ROW 2048
/* What the kernel's arithmetic reaches when it mixes experts. */
#define MOST_INPUTS (1U << 24)
#define MOST_IN_AN_EXPERT (1U << 29)
#define EXTRA_BUFFERS 3

/* This repeats the kernel's declarations of local memory. */
static size_t local_bytes(const struct recipe *recipe)
{
    const struct matvec_shape *shape = &recipe->matvec;
    bool dot = recipe->dot != DOT_NONE;
    size_t tile = shape->lanes * shape->steps,
           rows = shape->group / shape->lanes * shape->pairs * 2;
    bool lone_floats = !dot && shape->tokens == 1;
    size_t staged = shape->tokens * (dot ? 3 * (tile + 4) : (lone_floats ? 10 : 8) * (tile + 1));
    size_t partial = size_min(shape->tokens, 2) * (rows + 1) * (shape->lanes / 4 + 1);
    size_t squares =
        shape->tokens > 1 ? shape->tokens * tile * 2 : size_min(tile * (dot ? 2 : 8), shape->group);
    size_t words = squares + 2 * shape->tokens + CODEBOOK_LEVELS; /* with the moments */
    return size_max(staged, partial) * VECTOR_BYTES + words * sizeof(float);
}

bool matvec_is_valid(const struct recipe *recipe)
{
    const struct matvec_shape *shape = &recipe->matvec;
    return is_power_of_two_up_to(shape->group, MAX_GROUP) &&
           is_power_of_two_up_to(shape->lanes, shape->group) && shape->lanes >= 4 &&
           is_power_of_two_up_to(shape->pairs, 8) && shape->steps > 0 && shape->steps <= 8 &&
           is_power_of_two_up_to(shape->tokens, MATVEC_MAX_TOKENS) &&
           shape->pairs * shape->tokens <= shape->lanes && local_bytes(recipe) <= LOCAL_MEMORY;
}

/* Scattered reads are faster from local memory, but three work-groups must still fit in GCN's. */
static bool stages_grid(const struct lowering *lowering)
{
    const struct quant_grid *grid = &type_traits(grid_type(lowering->node))->grid;
    size_t bytes = local_bytes(lowering->recipe) + (sizeof *grid->entries << grid->index_bits);
    return grid->entries && bytes <= 21 * KIB;
}

/* Whether work-groups of twice as many rows still keep every compute unit busy. */
static bool has_many_outputs(const struct target *target, const struct node *node)
{
    size_t outputs = product_outputs(node) * (node->in[IN_EXPERTS] ? tensor_rows(node->out[0]) : 1);
    return outputs >= 64 * device_units(target->device);
}

static bool tile_is_half_empty(const struct matvec_shape *shape, const struct node *node)
{
    size_t inputs =
        tensor_width(node->in[IN_X]) * (node->op == OP_MATVEC ? tensor_rows(node->in[IN_X]) : 1);
    return 2 * inputs <= (size_t)shape->lanes * shape->steps * GROUP_VALUES;
}

/* Or any weight of few, long rows, which the usual shape would leave to a few work-groups. */
static bool is_router(const struct node *node)
{
    return !node->in[IN_EXPERTS] && product_outputs(node) <= FEW_OUTPUTS &&
           tensor_width(node->in[IN_X]) >= LONG_ROW;
}

struct recipe default_matvec(const struct target *target, const struct node *node)
{
    const struct device_profile *profile = device_profile_of(target->device);
    const struct tier_shapes *shapes = shapes_of(target);
    bool quantised = type_is_quantised(node->in[IN_WEIGHT]->type);
    size_t rows = node->in[IN_EXPERTS] ? 1 : tensor_rows(node->out[0]);
    uint32_t tokens = rows == 1 ? 1 : rows <= 4 ? 4 : rows <= 8 ? 8 : MATVEC_MAX_TOKENS;
    const struct matvec_choice *choice = tokens == 1                  ? &shapes->one_row
                                         : tokens < MATVEC_MAX_TOKENS ? &shapes->several_rows
                                                                      : &shapes->sixteen_rows;
    struct recipe recipe = {.method = METHOD_MATVEC, .dot = target->dot};
    bool is_narrow = tokens == 1 && tile_is_half_empty(&choice->few, node);
    recipe.matvec = has_many_outputs(target, node) || is_narrow ? choice->many : choice->few;
    if (tokens == 1 && !quantised)
        recipe.matvec = is_router(node) ? profile->router : profile->unquantised_row;
    recipe.matvec.tokens = (uint32_t)size_min(tokens, shapes->most_tokens);
    if (quantised && (tokens == 1 || tokens == 8))
        tuning_apply(target->tuning, tokens == 1 ? TUNED_ONE_ROW : TUNED_EIGHT_ROWS, &recipe);
    return recipe;
}

static bool turns_and_stores(const struct node *node)
{
    return !node->in[IN_QUERY_NORM] && !node->in[IN_KEY_NORM] && node->params.head_size % 2 == 0 &&
           node->out[1]->type == node->out[2]->type && !type_is_quantised(node->out[1]->type);
}

/* Only a launch that is dear is worth some work: every work-group reads what is added twice, and
 * 2-bit weights leave no instructions to spare for finding their experts. */
static bool takes_extras(const struct target *target, const struct node *node)
{
    const struct tensor *x = node->in[IN_X], *weight = node->in[IN_WEIGHT];
    bool mixes = node->in[IN_EXPERTS] != NULL;
    if (tensor_width(x) % GROUP_VALUES != 0 || shape_count(&x->shape) > MOST_INPUTS ||
        (mixes && product_outputs(node) * tensor_width(x) > MOST_IN_AN_EXPERT))
        return false;
    bool costs_more =
        mixes ? weight->type == TYPE_Q2_K : node->in[IN_Y] && product_outputs(node) > FEW_OUTPUTS;
    return !costs_more || device_profile_of(target->device)->dear_launches;
}

enum fit choose_matvec(struct choice *choice)
{
    const struct node *node = choice->node;
    struct target target = *choice->target;
    target.dot = choice->recipe.dot;
    if (!has_small_batch(node) || !product_is_one_launch(node) ||
        (target.dot && !type_is_quantised(node->in[IN_WEIGHT]->type)) ||
        (node->in[IN_NORM_BIAS] && node->params.norm != NORM_LAYER) ||
        (node->op == OP_MATVEC && !takes_extras(&target, node)) ||
        (node->op == OP_QKV && (!turns_and_stores(node) || suits_matrix(&target, node))))
        return FIT_NOT;
    choice->recipe = default_matvec(&target, node);
    return FIT_WELL;
}

void lower_matvec(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct matvec_shape *shape = &lowering->recipe->matvec;
    struct build build = product_build(lowering, (struct build){.file = "matvec.cl"});
    if (stages_grid(lowering))
        build_define(&build, "STAGES_GRID", 1);
    bool has_extras = node->op == OP_MATVEC, mixes = has_extras && node->in[IN_EXPERTS];
    build_define(&build, "EXTRAS", has_extras);
    build_define(&build, "ADDS", node->in[IN_Y] != NULL);
    build_define(&build, "ENDING",
                 node->params.gated   ? ENDING_GATED
                 : node->op == OP_QKV ? ENDING_HEADS
                 : mixes              ? ENDING_MIXED
                                      : ENDING_PLAIN);
    build_define(&build, "LAYER_NORM", node->in[IN_NORM_WEIGHT] && node->params.norm == NORM_LAYER);
    build_define(&build, "GROUP", shape->group);
    build_define(&build, "LANES", shape->lanes);
    build_define(&build, "PAIRS", shape->pairs);
    build_define(&build, "STEPS", shape->steps);
    build_define(&build, "TOKENS", shape->tokens);
    cl_mem entries = add_grid(lowering);
    size_t rows = shape->group / shape->lanes * shape->pairs * 2;
    struct chunk chunk;
    for (size_t index = 0; weight_chunk(lowering, index, &chunk); index++) {
        struct product_args args = product_args_of(node, &chunk);
        struct grid grid = {
            shape->group,
            {product_tiles(node, &args, rows), divide_up(args.tokens, shape->tokens)}};
        size_t row_work = chunk.stride * WORK_PER_BYTE + (size_t)args.width * shape->tokens;
        struct arguments arguments = ARGUMENTS(
            args, IN(IN_X), IN(IN_NORM_WEIGHT), IN(IN_NORM_BIAS), chunk.memory, IN(IN_WEIGHT + 1),
            IN(IN_WEIGHT + 2), IN(IN_BIAS), IN(IN_BIAS + 1), IN(IN_BIAS + 2), IN(IN_RESIDUAL),
            IN(node->in[IN_EXPERTS] ? IN_EXPERTS : IN_BATCH), IN(IN_ROPE), OUT(0), OUT(1), OUT(2),
            entries, IN(IN_Y), IN(IN_Y_NORM), IN(IN_FACTORS));
        /* Even an absent buffer makes a launch dearer. */
        arguments.count -= has_extras ? 0 : EXTRA_BUFFERS;
        add_long_launch(lowering, &build, "matvec", grid, rows * row_work * (mixes ? args.used : 1),
                        arguments);
    }
}
