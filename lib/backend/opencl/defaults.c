#include "backend/opencl/defaults.h"

#include "backend/opencl/tuning.h"
#include "backend/opencl/xgemm.h"
#include "graph/attention.h"

#include <clinfer/speech.h>

#include <string.h>

/* Below this span, one more launch costs more than splitting the context saves. */
#define SPLIT_FROM 512
#define PART_KEYS 64
#define MAX_SHARED_HEADS 4
#define USUAL_BEAMS CLINFER_SPEECH_DEFAULT_BEAMS

/* gfx803 to gfx90c; RDNA's numbers have four digits. */
static bool is_gcn(const struct device *device)
{
    return strlen(device->gfx) == strlen("gfx803");
}

bool conversion_is_slow(const struct device *device)
{
    return is_nvidia(device);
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
    return outputs >= (size_t)64 * target->device->compute_units;
}

static struct matvec_shape single_row_shape(const struct target *target, const struct node *node)
{
    const struct tensor *weight = node->in[IN_WEIGHT];
    struct matvec_shape shape = {.group = 256, .lanes = 32, .pairs = 1, .steps = 1, .tokens = 1};
    if (!type_is_quantised(weight->type))
        return shape;
    shape.steps = 2;
    if (has_many_outputs(target, node)) {
        shape.pairs = 2;
        /* Two steps of two pairs take so many registers that GCN would run one wave at a time. */
        shape.steps = is_gcn(target->device) ? 1 : 2;
        shape.group = target->dot == DOT_NONE && is_nvidia(target->device) ? 128 : 256;
    }
    return shape;
}

static struct matvec_shape several_rows_shape(const struct target *target, const struct node *node,
                                              uint32_t tokens)
{
    struct matvec_shape shape = {
        .group = 256, .lanes = 16, .pairs = 1, .steps = 1, .tokens = tokens};
    if (target->dot == DOT_NONE) {
        /* Sixteen rows of floats do not fit in local memory, so they take two passes. */
        shape.tokens = tokens < MATVEC_MAX_TOKENS ? tokens : MATVEC_MAX_TOKENS / 2;
        if (is_nvidia(target->device))
            shape = (struct matvec_shape){128, 16, 2, 1, shape.tokens};
    } else if (tokens < MATVEC_MAX_TOKENS && has_many_outputs(target, node)) {
        shape.lanes = 8;
        shape.steps = is_nvidia(target->device) ? 4 : 2;
    } else {
        shape.steps = 2;
    }
    return shape;
}

struct recipe default_matvec(const struct target *target, const struct node *node)
{
    size_t rows = node->in[IN_EXPERTS] ? 1 : tensor_rows(node->out[0]);
    uint32_t tokens = rows == 1 ? 1 : rows <= 4 ? 4 : rows <= 8 ? 8 : MATVEC_MAX_TOKENS;
    struct recipe recipe = {.method = METHOD_MATVEC, .dot = target->dot};
    if (target->device->type == DEVICE_CPU)
        /* Few and small variants, because compiling is what takes the time there. */
        recipe.matvec = (struct matvec_shape){64, 8, 1, 1, tokens == 1 ? 1 : 4};
    else
        recipe.matvec =
            rows == 1 ? single_row_shape(target, node) : several_rows_shape(target, node, tokens);
    if (type_is_quantised(node->in[IN_WEIGHT]->type) && (tokens == 1 || tokens == 8))
        tuning_apply(target->tuning, tokens == 1 ? TUNED_ONE_ROW : TUNED_EIGHT_ROWS, &recipe);
    return recipe;
}

struct recipe default_matmul(const struct target *target, const struct node *node)
{
    const struct device *device = target->device;
    uint32_t depth = target->dot != DOT_NONE ? 2 : 1;
    struct recipe recipe = {.method = METHOD_MATMUL, .dot = target->dot};
    recipe.matmul = (struct matmul_shape){4, 4, depth};
    size_t rows = tensor_rows(node->out[0]), outputs = product_outputs(node);
    if (node->in[IN_EXPERTS]) {
        recipe.matmul.tokens = 2;
        return recipe;
    }
    /* Large tiles only where there are enough of them for nearly every compute unit. */
    if (rows <= 64 ||
        divide_up(rows, 128) * divide_up(outputs, 64) * 8 < device->compute_units * 7U)
        return recipe;
    if (device->type == DEVICE_GPU)
        recipe.matmul = (struct matmul_shape){8, 4, depth};
    tuning_apply(target->tuning, TUNED_BATCH, &recipe);
    return recipe;
}

bool fused_matmul_is_faster(const struct target *target)
{
    if (target->tuning && target->tuning->batch_compared)
        return target->tuning->fused_is_faster;
    return is_nvidia(target->device);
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
    return size_max(size_min(2 * device->compute_units / groups, span / PART_KEYS), 1);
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
               all_heads >= 4 * MAX_SHARED_HEADS * size_max(target->device->compute_units, 16)) {
        for (uint32_t heads = 2; heads <= MAX_SHARED_HEADS; heads++)
            shape->heads = per_key % heads == 0 ? heads : shape->heads;
    }
    shape->keys = shape->heads > 2 || target->device->type == DEVICE_CPU ? 2 : 4;
    shape->split = is_long && attention_parts(target->device, node, shape->heads) > 1;
    return recipe;
}
