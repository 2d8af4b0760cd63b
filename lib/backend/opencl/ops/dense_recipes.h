/* Which kernels run the dense ops. */
#pragma once

#include "backend/opencl/ops/recipe.h"

/* For OP_GEMM, OP_CONV and OP_POOL, as recipes_for. */
size_t dense_recipes(const struct target *target, const struct node *node, struct recipe *recipes);

struct recipe default_gemm(const struct target *target);
/* For the decoded slabs of an OP_MATMUL: that, or CLBlast. */
struct recipe default_slabs(const struct target *target);
/* Whether kernels/product/gemm.cl beats CLBlast. */
bool gemm_kernel_is_faster(const struct target *target);

/* A column-major result is computed as its transpose, B^T A^T, which these parameters describe. */
bool gemm_is_column_major(const struct gemm_params *params);
struct gemm_params gemm_by_rows(const struct gemm_params *params);

/* In BLAS's sense, for row-major calls. */
static inline bool view_is_transposed(const struct matrix_view *view)
{
    return view->column > 1;
}
