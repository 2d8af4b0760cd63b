/* Products of a few rows, with their fused neighbours: kernels/product/matvec.cl. */
#include "backend/opencl/ops/lower.h"

#include "backend/opencl/layout.h"

/* As in the kernel. */
enum {
    ENDING_PLAIN,
    ENDING_GATED,
    ENDING_HEADS,
};

enum {
    HAS_BIAS = 1,
    HAS_NORM = 8,
    HAS_RESIDUAL = 16,
    HAS_EXPERTS = 32,
    TURNS_HALVES = 64,
    CACHE_IS_F32 = 128,
    HAS_NORM_BIAS = 256,
};

static bool has_layer_norm(const struct node *node)
{
    return node->in[IN_NORM_WEIGHT] && node->params.norm == NORM_LAYER;
}

static size_t flags_of(const struct node *node)
{
    size_t flags = 0;
    for (size_t index = 0; index < MAX_RESULTS; index++)
        flags |= node->in[IN_BIAS + index] ? (size_t)HAS_BIAS << index : 0;
    flags |= node->in[IN_NORM_WEIGHT] && !has_layer_norm(node) ? HAS_NORM : 0;
    flags |= node->in[IN_NORM_BIAS] ? HAS_NORM_BIAS : 0;
    flags |= node->in[IN_RESIDUAL] ? HAS_RESIDUAL : 0;
    flags |= node->in[IN_EXPERTS] ? HAS_EXPERTS : 0;
    flags |= node->params.rope_style == ROPE_HALVES ? TURNS_HALVES : 0;
    flags |= node->op == OP_QKV && node->out[1]->type == TYPE_F32 ? CACHE_IS_F32 : 0;
    return flags;
}

static struct variant variant_of(const struct lowering *lowering, enum type other)
{
    const struct node *node = lowering->node;
    const struct matvec_shape *shape = &lowering->recipe->matvec;
    struct variant variant = {.family = FAMILY_MATVEC};
    define_format(&variant, "FORMAT", node->in[IN_WEIGHT]->type);
    define_format(&variant, "OTHER_FORMAT", other);
    define_arithmetic(&variant, lowering);
    variant_define(&variant, "ENDING",
                   node->params.gated   ? ENDING_GATED
                   : node->op == OP_QKV ? ENDING_HEADS
                                        : ENDING_PLAIN);
    variant_define(&variant, "LAYER_NORM", has_layer_norm(node));
    variant_define(&variant, "RAGGED", lowering->recipe->ragged);
    variant_define(&variant, "GROUP", shape->group);
    variant_define(&variant, "LANES", shape->lanes);
    variant_define(&variant, "PAIRS", shape->pairs);
    variant_define(&variant, "STEPS", shape->steps);
    variant_define(&variant, "TOKENS", shape->tokens);
    return variant;
}

void lower_matvec(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct op_params *params = &node->params;
    const struct matvec_shape *shape = &lowering->recipe->matvec;
    size_t width = tensor_width(node->in[IN_X]), tokens = tensor_rows(node->out[0]);
    size_t rows_per_group = shape->group / shape->lanes * shape->pairs * 2;

    enum type other = node->in[IN_WEIGHT]->type;
    size_t outputs[MAX_RESULTS] = {0}, other_formats = 0, later_groups = 0;
    for (size_t index = 1; index < MAX_RESULTS && node->out[index]; index++) {
        const struct tensor *weight = node->in[IN_WEIGHT + index];
        outputs[index] = tensor_rows(weight);
        later_groups += divide_up(outputs[index], rows_per_group);
        if (weight->type != node->in[IN_WEIGHT]->type) {
            other = weight->type;
            other_formats |= 1U << index;
        }
    }
    struct variant variant = variant_of(lowering, other);

    struct chunk chunk;
    for (size_t index = 0; weight_chunk(lowering, index, &chunk); index++) {
        size_t rows = node->params.gated ? 2 * chunk.rows : chunk.rows;
        struct grid grid = {
            shape->group,
            {divide_up(rows, rows_per_group) + later_groups, divide_up(tokens, shape->tokens)}};
        struct arguments arguments = {0};
        ADD_ARGUMENTS(&arguments, pass_input(lowering, IN_X), pass_input(lowering, IN_NORM_WEIGHT),
                      pass_input(lowering, IN_NORM_BIAS), pass_memory(chunk.memory),
                      pass_input(lowering, IN_WEIGHT + 1), pass_input(lowering, IN_WEIGHT + 2),
                      pass_input(lowering, IN_BIAS), pass_input(lowering, IN_BIAS + 1),
                      pass_input(lowering, IN_BIAS + 2), pass_input(lowering, IN_RESIDUAL),
                      pass_input(lowering, node->in[IN_EXPERTS] ? IN_EXPERTS : IN_BATCH),
                      pass_input(lowering, IN_ROPE), pass_result(lowering, 0),
                      pass_result(lowering, 1), pass_result(lowering, 2), pass_number(chunk.rows),
                      pass_number(outputs[1]), pass_number(outputs[2]), pass_number(chunk.stride),
                      pass_number(layout_row_bytes(other, width)), pass_number(other_formats),
                      pass_number(width), pass_number(tokens), pass_number(flags_of(node)),
                      pass_real(params->epsilon), pass_number(params->activation),
                      pass_real(activation_constant(params)), pass_number(params->head_size),
                      pass_number(rotated_pairs(node)), pass_number(context_of(node->out[1])),
                      pass_number(rows_per_input(node)), pass_number(chunk.first_row),
                      pass_number(tensor_width(node->out[0])));
        size_t row_work = chunk.stride * WORK_PER_BYTE + width * shape->tokens;
        add_long_launch(lowering, &variant, "matvec", grid, rows_per_group * row_work, &arguments);
    }
}
