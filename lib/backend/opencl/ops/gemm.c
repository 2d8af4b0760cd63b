/* OP_GEMM, and OP_MATMUL on many rows, as fp32 products for CLBlast or kernels/product/gemm.cl.
 * Weights other than f32 are decoded a slab at a time. A recipe here does not depend on the length
 * of the input, so a new length builds nothing. */
#include "backend/opencl/ops/products.h"
#include "graph/example.h"

/* Slabs of whole tiles spare some padding. */
#define SLAB_ROW_STEP 128
/* Each row is a work-group along the second axis, which some devices limit to 65,535. */
#define MAX_SLAB_ROWS 32768
/* Below these, CLBlast does not repay its build: values in a weight, or else multiplications. */
#define CLBLAST_WEIGHT ((size_t)512 * 512)
#define CLBLAST_WORK ((size_t)512 * 512 * 512)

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

/* A column-major result is computed as its transpose, B^T A^T. */
static bool gemm_is_column_major(const struct gemm_params *params)
{
    return params->out.row == 1 && params->out.column > 1;
}

static struct gemm_params gemm_by_rows(const struct gemm_params *params)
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

enum fit choose_gemm(struct choice *choice)
{
    choice->recipe = default_gemm(choice->target);
    return gemm_kernel_is_faster(choice->target) || !repays_clblast(choice->node) ? FIT_WELL
                                                                                  : FIT_AS_SPARE;
}

enum fit choose_clblast(struct choice *choice)
{
    struct gemm_params params = gemm_by_rows(&choice->node->params.gemm);
    if (!suits_blas(params.a, params.m, params.k) || !suits_blas(params.b, params.k, params.n) ||
        !suits_blas(params.out, params.m, params.n) || view_is_transposed(&params.out))
        return FIT_NOT;
    choice->recipe = default_clblast(choice->target);
    choice->recipe.transposes = (view_is_transposed(&params.a) ? TRANSPOSE_A : 0U) |
                                (view_is_transposed(&params.b) ? TRANSPOSE_B : 0U);
    return FIT_WELL;
}

enum fit choose_slabs(struct choice *choice)
{
    const struct node *node = choice->node;
    bool ours = choice->recipe.method == METHOD_GEMM;
    if (has_small_batch(node) || node->in[IN_EXPERTS] || node->in[IN_WEIGHT + 1] ||
        node->in[IN_NORM_WEIGHT] || ours != gemm_kernel_is_faster(choice->target))
        return FIT_NOT;
    choice->recipe = (ours ? default_gemm : default_clblast)(choice->target);
    return FIT_WELL;
}

size_t slab_bytes(size_t device_memory)
{
    return size_min(size_max(device_memory / 128, 16 * MIB), 256 * MIB);
}

static size_t slab_rows_of(const struct lowering *lowering)
{
    const struct opencl *opencl = lowering->opencl;
    const struct node *node = lowering->node;
    size_t bytes =
        size_min(slab_bytes(opencl->base.memory), opencl->target.device->max_allocation / 4);
    /* CLBlast's temporary holds a slab of the results too. */
    size_t longest = size_max(tensor_width(node->in[IN_X]), tensor_rows(node->in[IN_X]));
    size_t fitting = size_min(bytes / sizeof(float) / longest, MAX_SLAB_ROWS);
    if (fitting < SLAB_ROW_STEP)
        return size_max(fitting, 1);
    size_t most = fitting / SLAB_ROW_STEP * SLAB_ROW_STEP;
    size_t outputs = tensor_width(node->out[0]);
    return size_min(round_up(divide_up(outputs, divide_up(outputs, most)), SLAB_ROW_STEP), outputs);
}

void lower_slabs(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    size_t m = tensor_rows(node->in[IN_X]), k = tensor_width(node->in[IN_X]);
    struct products products = products_with_epilogue(lowering);
    products.m = m;
    products.k = k;
    products.batches[0] = products.batches[1] = 1;
    products.a = (struct matrices){IN(IN_X), view_of_rows(0, k)};
    products.b.view = view_transposed(view_of_rows(0, k));
    products.bias.view.column = 1;
    products.out.view = products.residual.view = view_of_rows(0, tensor_width(node->out[0]));
    bool decoded = node->in[IN_WEIGHT]->type != TYPE_F32;
    size_t slab_rows = slab_rows_of(lowering);
    cl_mem slab =
        decoded ? add_workspace(lowering, WORKSPACE_SLAB, slab_rows * k * sizeof(float)) : NULL;
    struct chunk chunk;
    for (size_t index = 0; weight_chunk(lowering, index, &chunk); index++) {
        for (size_t first = 0; first < chunk.rows; first += slab_rows) {
            products.n = size_min(slab_rows, chunk.rows - first);
            products.b.memory = decoded ? slab : chunk.memory;
            products.b.view.offset = (uint32_t)(decoded ? 0 : first * k);
            products.out.view.offset = products.bias.view.offset = products.residual.view.offset =
                (uint32_t)(chunk.first_row + first);
            if (decoded)
                add_dequantise(lowering, &chunk, first, products.n, slab);
            add_products(lowering, &products);
        }
    }
    conclude_clblast(lowering);
}

void lower_gemm(struct lowering *lowering)
{
    bool swapped = gemm_is_column_major(&lowering->node->params.gemm);
    struct gemm_params params = gemm_by_rows(&lowering->node->params.gemm);
    struct products products = products_with_epilogue(lowering);
    products.m = params.m;
    products.n = params.n;
    products.k = params.k;
    products.batches[0] = params.batches[0];
    products.batches[1] = params.batches[1];
    products.alpha = params.alpha;
    products.beta = params.beta;
    products.a = (struct matrices){IN(swapped ? IN_Y : IN_X), params.a};
    products.b = (struct matrices){IN(swapped ? IN_X : IN_Y), params.b};
    products.bias.view = (struct matrix_view){.row = swapped, .column = !swapped};
    products.residual.view = params.residual;
    products.out.view = params.out;
    if (gemm_accumulates(lowering->node))
        products.residual = products.out;
    add_products(lowering, &products);
    conclude_clblast(lowering);
}
