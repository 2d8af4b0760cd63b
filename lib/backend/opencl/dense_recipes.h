/* Which kernels run the dense ops, and how their work is cut up. */
#pragma once

#include "backend/opencl/recipe.h"

/* For OP_GEMM, OP_CONV and OP_POOL, as recipes_for. */
size_t dense_recipes(const struct target *target, const struct node *node, struct recipe *recipes);

struct recipe default_gemm(const struct target *target);
/* For the decoded slabs of an OP_MATMUL: that, or CLBlast. */
struct recipe default_slabs(const struct target *target);
/* Whether kernels/gemm.cl beats CLBlast. */
bool gemm_kernel_is_faster(const struct target *target);

bool tile_is_valid(const struct tile_shape *tile);
/* Two where local memory allows. */
size_t tile_buffers(const struct tile_shape *tile);
size_t tile_area(const struct tile_shape *tile);
size_t tile_count(const struct tile_shape *tile, size_t m, size_t n);
struct tile_shape quicker_tile(const struct device *device, const struct gemm_shape *shape,
                               size_t m, size_t n, size_t matrices);
/* Into how many parts sums of `depth` terms are cut, so that few tiles still fill the device. */
size_t sum_parts(const struct device *device, const struct tile_shape *tile, size_t tiles,
                 size_t depth);
/* The multiplications that one launch may hold. */
size_t launch_work(const struct device *device);

/* A column-major result is computed as its transpose, B^T A^T, which these parameters describe. */
bool gemm_is_column_major(const struct gemm_params *params);
struct gemm_params gemm_by_rows(const struct gemm_params *params);

/* In BLAS's sense, for row-major calls. */
static inline bool view_is_transposed(const struct matrix_view *view)
{
    return view->column > 1;
}
