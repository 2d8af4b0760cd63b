/* A recipe here depends on a layer's weights and options but not on the length of its input, so a
 * new length builds nothing. What does depend on it is chosen while lowering. */
#include "backend/opencl/ops/dense_recipes.h"

#include "backend/opencl/tune/defaults.h"
#include "backend/opencl/tune/tuning.h"
#include "graph/dense.h"
#include "graph/example.h"

/* Below these, CLBlast does not repay its build: values in a weight, or else multiplications. */
#define CLBLAST_WEIGHT ((size_t)512 * 512)
#define CLBLAST_WORK ((size_t)512 * 512 * 512)
/* With fewer outputs in a group, nearly all of a tile would be padding. */
#define TILED_OUTPUTS 8

struct recipe default_gemm(const struct target *target)
{
    struct recipe recipe = {.method = METHOD_GEMM};
    recipe.gemm = device_profile_of(target->device)->gemm;
    tuning_apply(target->tuning, TUNED_GEMM, &recipe);
    return recipe;
}

bool gemm_kernel_is_faster(const struct target *target)
{
    if (target->tuning && target->tuning->gemm_compared)
        return target->tuning->gemm_is_faster;
    return device_profile_of(target->device)->beats_clblast;
}

struct recipe default_slabs(const struct target *target)
{
    return gemm_kernel_is_faster(target) ? default_gemm(target) : default_clblast(target);
}

bool gemm_is_column_major(const struct gemm_params *params)
{
    return params->out.row == 1 && params->out.column > 1;
}

struct gemm_params gemm_by_rows(const struct gemm_params *params)
{
    struct gemm_params turned = *params;
    turned.m = params->n;
    turned.n = params->m;
    turned.a = view_transposed(params->b);
    turned.b = view_transposed(params->a);
    turned.residual = view_transposed(params->residual);
    turned.out = view_transposed(params->out);
    return gemm_is_column_major(params) ? turned : *params;
}

static bool suits_blas(struct matrix_view view, size_t rows, size_t columns)
{
    bool transposed = view_is_transposed(&view);
    size_t lines = transposed ? columns : rows, length = transposed ? rows : columns;
    view = transposed ? view_transposed(view) : view;
    return (view.column == 1 || length == 1) && (view.row >= length || lines == 1);
}

static bool repays_clblast(const struct node *node)
{
    const struct gemm_params *params = &node->params.gemm;
    size_t a_values = (size_t)params->m * params->k, b_values = (size_t)params->k * params->n;
    if (params->batches[0] * params->batches[1] == 1 && node->in[IN_Y]->kind == TENSOR_WEIGHT)
        return b_values >= CLBLAST_WEIGHT;
    return a_values >= divide_up(CLBLAST_WORK, params->n);
}

static size_t gemm_recipes(const struct target *target, const struct node *node,
                           struct recipe *recipes)
{
    struct gemm_params params = gemm_by_rows(&node->params.gemm);
    recipes[0] = default_gemm(target);
    if (!suits_blas(params.a, params.m, params.k) || !suits_blas(params.b, params.k, params.n) ||
        !suits_blas(params.out, params.m, params.n) || view_is_transposed(&params.out))
        return 1;
    bool ours_first = gemm_kernel_is_faster(target) || !repays_clblast(node);
    recipes[!ours_first] = recipes[0];
    recipes[ours_first] = default_clblast(target);
    recipes[ours_first].transposes = (view_is_transposed(&params.a) ? TRANSPOSE_A : 0U) |
                                     (view_is_transposed(&params.b) ? TRANSPOSE_B : 0U);
    return 2;
}

static size_t conv_recipes(const struct target *target, const struct node *node,
                           struct recipe *recipes)
{
    const struct window_params *params = &node->params.sliding;
    size_t rows = node->out[0]->shape.sizes[1] / params->groups, count = 0;
    for (size_t index = 0; index < 2 && params->transposed; index++) {
        const struct window_axis *axis = &params->axes[index];
        rows *= axis->dilation == 1 && axis->stride <= axis->size ? axis->stride : 0;
    }
    if (rows >= TILED_OUTPUTS) {
        const struct device_profile *profile = device_profile_of(target->device);
        recipes[count] = (struct recipe){.method = METHOD_CONV};
        recipes[count++].conv =
            rows <= 32 && !params->transposed ? profile->flat_conv : profile->conv;
    }
    recipes[count++] = (struct recipe){.method = METHOD_SIMPLE};
    return count;
}

size_t dense_recipes(const struct target *target, const struct node *node, struct recipe *recipes)
{
    if (node->op == OP_GEMM)
        return gemm_recipes(target, node, recipes);
    if (node->op == OP_CONV)
        return conv_recipes(target, node, recipes);
    recipes[0] = (struct recipe){.method = METHOD_SIMPLE};
    return 1;
}
