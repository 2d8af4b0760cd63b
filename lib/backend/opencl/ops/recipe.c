#include "backend/opencl/ops/recipe.h"

#include "backend/opencl/layout.h"
#include "backend/opencl/ops/dense_recipes.h"
#include "backend/opencl/ops/tile.h"
#include "backend/opencl/storage.h"
#include "backend/opencl/tune/defaults.h"
#include "backend/opencl/tune/device_profile.h"
#include "graph/attention.h"

#include <stdlib.h>
#include <string.h>

#define VECTOR_BYTES 16
#define CODEBOOK_WORDS 16

/* As in the kernels. */
#define MAX_ATTENTION_HEAD 256
#define MAX_ROPE_HEAD 512
#define MAX_EXPERTS 1024

/* Up to this many rows for each expert, reading an expert once per row is the cheaper way. */
#define SPARSE_ROWS_PER_EXPERT 2

/* These two repeat the kernels' declarations of local memory. */
static bool matvec_is_valid(const struct matvec_shape *shape, bool dot)
{
    if (!is_power_of_two_up_to(shape->group, MAX_GROUP) ||
        !is_power_of_two_up_to(shape->lanes, shape->group) || shape->lanes < 4 ||
        !is_power_of_two_up_to(shape->pairs, 8) || shape->steps == 0 || shape->steps > 8 ||
        !is_power_of_two_up_to(shape->tokens, MATVEC_MAX_TOKENS) ||
        shape->pairs * shape->tokens > shape->lanes)
        return false;
    size_t tile = shape->lanes * shape->steps,
           rows = shape->group / shape->lanes * shape->pairs * 2;
    bool lone_floats = !dot && shape->tokens == 1;
    size_t staged = shape->tokens * (dot ? 3 * (tile + 4) : (lone_floats ? 10 : 8) * (tile + 1));
    size_t partial = size_min(shape->tokens, 2) * (rows + 1) * (shape->lanes / 4 + 1);
    size_t squares =
        shape->tokens > 1 ? shape->tokens * tile * 2 : size_min(tile * (dot ? 2 : 8), shape->group);
    size_t words = squares + 2 * shape->tokens + CODEBOOK_WORDS; /* with the moments */
    return size_max(staged, partial) * VECTOR_BYTES + words * sizeof(float) <= LOCAL_MEMORY;
}

static size_t matmul_bytes(const struct matmul_shape *shape, bool dot)
{
    size_t rows = 16 * (shape->tokens + shape->outputs);
    return shape->depth * (dot ? 3 * (rows + 2) : 8 * rows) * VECTOR_BYTES;
}

static bool matmul_is_valid(const struct matmul_shape *shape, bool dot)
{
    return is_power_of_two_up_to(shape->tokens, 8) && is_power_of_two_up_to(shape->outputs, 8) &&
           is_power_of_two_up_to(shape->depth, 4) && matmul_bytes(shape, dot) <= LOCAL_MEMORY;
}

bool matmul_fits_codebook(const struct recipe *recipe)
{
    return matmul_bytes(&recipe->matmul, recipe->dot != DOT_NONE) +
               CODEBOOK_WORDS * sizeof(float) <=
           LOCAL_MEMORY;
}

bool recipe_is_valid(const struct recipe *recipe)
{
    if (recipe->method == METHOD_MATVEC)
        return matvec_is_valid(&recipe->matvec, recipe->dot != DOT_NONE);
    if (recipe->method == METHOD_MATMUL)
        return matmul_is_valid(&recipe->matmul, recipe->dot != DOT_NONE);
    if (recipe->method == METHOD_GEMM)
        return tile_is_valid(&recipe->gemm.large) && tile_is_valid(&recipe->gemm.small);
    return recipe->method < METHOD_COUNT;
}

static bool fits_one_allocation(const struct target *target, const struct tensor *tensor)
{
    return !tensor || storage_bytes(tensor) <= target->device->max_allocation;
}

/* Kernels count the values of all tensors but weights in 32 bits. */
static bool fits_buffers(const struct target *target, const struct node *node)
{
    for (size_t index = 0; index < NODE_TENSORS; index++) {
        const struct tensor *tensor = node_tensor(node, index);
        bool is_matrix = index >= IN_WEIGHT && index < IN_BIAS && node->op != OP_CONV;
        if (!tensor || (is_matrix && tensor->kind == TENSOR_WEIGHT && !node->in[IN_EXPERTS] &&
                        !node_is_fused(node)))
            continue;
        if (!fits_one_allocation(target, tensor) ||
            (!is_matrix && shape_count(&tensor->shape) > INT32_MAX))
            return false;
    }
    return true;
}

static bool has_small_batch(const struct node *node)
{
    size_t rows = tensor_rows(node->out[0]);
    if (!node->in[IN_EXPERTS])
        return rows <= MATVEC_MAX_TOKENS;
    return tensor_rows(node->in[IN_EXPERTS]) == 1 ||
           rows <= SPARSE_ROWS_PER_EXPERT * node->in[IN_WEIGHT]->shape.sizes[0];
}

/* One program reads two formats and one codebook, and a gate's format is its up's. */
static bool formats_share_program(const struct node *node)
{
    enum type first = node->in[IN_WEIGHT]->type, other = first;
    for (size_t port = IN_WEIGHT + 1; port < IN_BIAS && node->in[port]; port++) {
        enum type type = node->in[port]->type;
        if (type == first || type == other)
            continue;
        if (other != first || node->params.gated ||
            type_is_quantised(type) != type_is_quantised(first) ||
            (type_traits(type)->codebook && type_traits(first)->codebook))
            return false;
        other = type;
    }
    return true;
}

static bool fuses_into_matvec(const struct node *node)
{
    if (!has_small_batch(node) || !formats_share_program(node) ||
        (node->in[IN_NORM_BIAS] && node->params.norm != NORM_LAYER))
        return false;
    if ((node->params.gated || node->in[IN_EXPERTS]) &&
        (node->in[IN_BIAS] || node->in[IN_BIAS + 1] || node->in[IN_RESIDUAL] || node->out[1]))
        return false;
    return node->op != OP_QKV ||
           (!node->in[IN_QUERY_NORM] && !node->in[IN_KEY_NORM] && node->params.head_size % 2 == 0 &&
            node->out[1]->type == node->out[2]->type && node->out[1]->type != TYPE_Q8_0);
}

static size_t product_recipes(const struct target *target, const struct node *node,
                              struct recipe *recipes)
{
    const struct tensor *weight = node->in[IN_WEIGHT];
    bool small = has_small_batch(node), quantised = type_is_quantised(weight->type);
    struct target portable = *target;
    portable.dot = DOT_NONE;
    size_t count = 0;
    if (quantised && target->dot != DOT_NONE)
        recipes[count++] = small ? default_matvec(target, node) : default_matmul(target, node);
    if (small) {
        recipes[count++] = default_matvec(&portable, node);
        if (!node_is_fused(node))
            recipes[count++] = default_matmul(&portable, node);
    } else if (node->in[IN_EXPERTS]) {
        recipes[count++] = default_matmul(&portable, node);
    } else {
        bool fused_first = quantised && fused_matmul_is_faster(&portable);
        recipes[count + !fused_first] = default_matmul(&portable, node);
        recipes[count + fused_first] = default_slabs(target);
        count += 2;
    }
    for (size_t index = 0; index < count; index++)
        recipes[index].ragged = tensor_width(weight) % GROUP_VALUES != 0;
    return count;
}

static size_t attention_recipes(const struct target *target, const struct node *node,
                                struct recipe *recipes)
{
    size_t count = 0;
    size_t together = node->params.one_sequence ? tensor_rows(node->in[IN_X]) : 1;
    if (node->params.bidirectional)
        together = attention_queries(node);
    if (together > MATVEC_MAX_TOKENS && !node->in[IN_ANCESTRY])
        recipes[count++] = default_attention_tiles(target, node);
    recipes[count++] = default_attention(target, node);
    return count;
}

static const char *obstacle_to(const struct target *target, const struct node *node)
{
    size_t head_size = node->params.head_size;
    if (!fits_buffers(target, node))
        return "a tensor is larger than the device's largest allocation";
    if (node->op == OP_ATTENTION && (head_size % 8 != 0 || head_size > MAX_ATTENTION_HEAD))
        return "the kernels take heads of up to 256 values, in steps of 8";
    if ((node->op == OP_ROPE || node->op == OP_ROPE_STORE) &&
        (head_size % 2 != 0 || head_size > MAX_ROPE_HEAD))
        return "the kernels turn heads of up to 512 values, in steps of 2";
    if (node->op == OP_ROUTE && tensor_width(node->in[IN_X]) > MAX_EXPERTS)
        return "the kernels choose among up to 1024 experts";
    return NULL;
}

size_t recipes_for(const struct target *target, const struct node *node,
                   struct recipe recipes[static MAX_RECIPES], const char **obstacle)
{
    *obstacle = obstacle_to(target, node);
    if (*obstacle) {
        *obstacle = node_is_fused(node) ? NULL : *obstacle;
        return 0;
    }
    switch (node->op) {
    case OP_MATMUL:
    case OP_QKV:
        return !node_is_fused(node) || fuses_into_matvec(node)
                   ? product_recipes(target, node, recipes)
                   : 0;
    case OP_GEMM:
    case OP_CONV:
    case OP_POOL:
        return dense_recipes(target, node, recipes);
    case OP_ATTENTION:
        return attention_recipes(target, node, recipes);
    case OP_ROPE_STORE:
        /* A block of a quantised cache must lie within one head. */
        if (node->params.head_size % GROUP_VALUES != 0 &&
            (node->out[1]->type == TYPE_Q8_0 || node->out[2]->type == TYPE_Q8_0))
            return 0;
        break;
    default:
        break;
    }
    recipes[0] = (struct recipe){.method = METHOD_SIMPLE};
    return 1;
}
