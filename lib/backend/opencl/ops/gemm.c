/* OP_GEMM, and OP_MATMUL on many rows, as fp32 products for CLBlast or kernels/product/gemm.cl.
 * Weights other than f32 are decoded a slab at a time. */
#include "backend/opencl/ops/dense_recipes.h"
#include "backend/opencl/ops/products.h"
#include "graph/dense.h"

/* Slabs of whole tiles spare some padding. */
#define SLAB_ROW_STEP 128
/* Each row is a work-group along the second axis, which some devices limit to 65,535. */
#define MAX_SLAB_ROWS 32768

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

static void add_slabs(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    size_t m = tensor_rows(node->in[IN_X]), k = tensor_width(node->in[IN_X]);
    struct products products = {
        .m = m,
        .k = k,
        .batches = {1, 1},
        .alpha = 1,
        .a = {pass_input(lowering, IN_X).memory, view_of_rows(0, k)},
        .b.view = view_transposed(view_of_rows(0, k)),
        .out = {pass_result(lowering, 0).memory, view_of_rows(0, tensor_width(node->out[0]))}};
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
            products.out.view.offset = (uint32_t)(chunk.first_row + first);
            if (decoded)
                add_dequantise(lowering, &chunk, first, products.n, slab);
            add_products(lowering, &products);
        }
    }
}

static void add_gemm(struct lowering *lowering)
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
    products.a = (struct matrices){pass_input(lowering, swapped ? IN_Y : IN_X).memory, params.a};
    products.b = (struct matrices){pass_input(lowering, swapped ? IN_X : IN_Y).memory, params.b};
    products.bias.view = (struct matrix_view){.row = swapped, .column = !swapped};
    products.residual.view = params.residual;
    products.out.view = params.out;
    if (gemm_accumulates(lowering->node))
        products.residual = products.out;
    add_products(lowering, &products);
}

void lower_gemm(struct lowering *lowering)
{
    if (lowering->node->op == OP_GEMM)
        add_gemm(lowering);
    else
        add_slabs(lowering);
    if (lowering->recipe->method == METHOD_CLBLAST)
        conclude_clblast(lowering);
}
