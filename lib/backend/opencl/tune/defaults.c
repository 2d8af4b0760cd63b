#include "backend/opencl/tune/defaults.h"

#include "backend/opencl/tune/tuning.h"
#include "backend/opencl/tune/xgemm.h"
#include "graph/attention.h"

#include <clinfer/speech.h>

/* Below this span, one more launch costs more than splitting the context saves. */
#define SPLIT_FROM 512
#define PART_KEYS 64
#define USUAL_BEAMS CLINFER_SPEECH_DEFAULT_BEAMS

_Static_assert(USUAL_BEAMS <= MAX_SHARED_HEADS + 1, "a profile has keys for so many heads");

static const struct tier_shapes *shapes_of(const struct target *target)
{
    const struct device_profile *profile = device_profile_of(target->device);
    return target->dot == DOT_NONE ? &profile->portable : &profile->dot;
}

static size_t product_outputs(const struct node *node)
{
    size_t outputs = 0;
    for (size_t port = IN_WEIGHT; port < IN_BIAS && node->in[port]; port++)
        outputs += node->in[port]->shape.sizes[node->in[port]->shape.rank - 2];
    return outputs;
}

/* Whether work-groups of twice as many rows still keep every compute unit busy. */
static bool has_many_outputs(const struct target *target, const struct node *node)
{
    size_t outputs = product_outputs(node) * (node->in[IN_EXPERTS] ? tensor_rows(node->out[0]) : 1);
    return outputs >= 64 * device_units(target->device);
}

struct recipe default_matvec(const struct target *target, const struct node *node)
{
    const struct tier_shapes *shapes = shapes_of(target);
    bool quantised = type_is_quantised(node->in[IN_WEIGHT]->type);
    size_t rows = node->in[IN_EXPERTS] ? 1 : tensor_rows(node->out[0]);
    uint32_t tokens = rows == 1 ? 1 : rows <= 4 ? 4 : rows <= 8 ? 8 : MATVEC_MAX_TOKENS;
    const struct matvec_choice *choice = tokens == 1                  ? &shapes->one_row
                                         : tokens < MATVEC_MAX_TOKENS ? &shapes->several_rows
                                                                      : &shapes->sixteen_rows;
    struct recipe recipe = {.method = METHOD_MATVEC, .dot = target->dot};
    recipe.matvec = has_many_outputs(target, node) ? choice->many : choice->few;
    if (tokens == 1 && !quantised)
        recipe.matvec = device_profile_of(target->device)->unquantised_row;
    recipe.matvec.tokens = (uint32_t)size_min(tokens, shapes->most_tokens);
    if (quantised && (tokens == 1 || tokens == 8))
        tuning_apply(target->tuning, tokens == 1 ? TUNED_ONE_ROW : TUNED_EIGHT_ROWS, &recipe);
    return recipe;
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
    if (type_traits(node->in[IN_WEIGHT]->type)->codebook && !matmul_fits_codebook(&recipe))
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

struct recipe default_clblast(const struct target *target)
{
    struct recipe recipe = {.method = METHOD_CLBLAST};
    xgemm_default(target->device, recipe.numbers);
    tuning_apply(target->tuning, TUNED_CLBLAST, &recipe);
    return recipe;
}

size_t attention_parts(const struct device *device, const struct node *node, size_t heads)
{
    const struct op_params *params = &node->params;
    size_t span = params->window ? size_min(params->window, params->span) : params->span;
    size_t groups = divide_up(shape_count(&node->out[0]->shape) / params->head_size, heads);
    return size_max(size_min(2 * device_units(device) / groups, span / PART_KEYS), 1);
}

struct recipe default_attention(const struct target *target, const struct node *node)
{
    const struct op_params *params = &node->params;
    size_t per_key = tensor_width(node->in[IN_X]) / tensor_width(node->in[IN_KEYS]);
    size_t all_heads = shape_count(&node->out[0]->shape) / params->head_size;
    bool is_long = params->span >= SPLIT_FROM && (!params->window || params->window >= SPLIT_FROM);
    struct recipe recipe = {.method = METHOD_ATTENTION};
    struct attention_shape *shape = &recipe.attention;
    /* Heads share their reads once there is enough work without giving each its own group. */
    shape->heads = 1;
    if (params->bidirectional) {
        size_t rows = attention_queries(node);
        shape->heads = rows == 1 ? 1 : rows % USUAL_BEAMS == 0 ? USUAL_BEAMS : MAX_SHARED_HEADS;
    } else if (is_long ||
               all_heads >= 4 * MAX_SHARED_HEADS * size_max(device_units(target->device), 16)) {
        for (uint32_t heads = 2; heads <= MAX_SHARED_HEADS; heads++)
            shape->heads = per_key % heads == 0 ? heads : shape->heads;
    }
    shape->keys = device_profile_of(target->device)->attention.keys[shape->heads];
    shape->split = is_long && attention_parts(target->device, node, shape->heads) > 1;
    return recipe;
}

struct recipe default_attention_tiles(const struct target *target, const struct node *node)
{
    const struct attention_limits *limits = &device_profile_of(target->device)->attention;
    uint32_t head_size = node->params.head_size, value_keys = 32;
    while (value_keys * head_size > limits->staged_values)
        value_keys /= 2;
    return (struct recipe){.method = METHOD_ATTENTION_TILES,
                           .attention_tiles = {limits->queries[(head_size - 1) / 64], value_keys}};
}
