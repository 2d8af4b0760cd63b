#include "backend/opencl/ops/products.h"

#include "backend/opencl/ops/tile.h"
#include "graph/dense.h"

/* As in kernels/common/epilogue.cl. */
enum {
    VIEW_PRESENT = 1,
    VIEW_BY_ROWS = 2,
    VIEW_ALIGNED = 4,
};

#define FINISH_GROUP 256

struct products products_with_epilogue(const struct lowering *lowering)
{
    const struct op_params *params = &lowering->node->params;
    return (struct products){.alpha = 1,
                             .beta = 1,
                             .bias.memory = pass_input(lowering, IN_BIAS).memory,
                             .residual.memory = pass_input(lowering, IN_RESIDUAL).memory,
                             .out.memory = pass_result(lowering, 0).memory,
                             .activation = params->activation,
                             .factor = activation_constant(params),
                             .residual_first = params->residual_first};
}

static size_t results_of(const struct products *products)
{
    return products->batches[0] * products->batches[1] * products->m * products->n;
}

/* Kernels move runs of four values: along rows of `length`, or else down columns of that length. */
static void add_matrices(struct arguments *arguments, const struct matrices *matrices, bool by_rows,
                         size_t length, size_t part_step)
{
    const struct matrix_view *view = &matrices->view;
    size_t starts = view->offset | view->batch[0] | view->batch[1] | part_step | length |
                    (by_rows ? view->row : view->column);
    bool aligned = (by_rows ? view->column : view->row) == 1 && starts % 4 == 0;
    size_t flags = VIEW_PRESENT | (by_rows ? VIEW_BY_ROWS : 0U) | (aligned ? VIEW_ALIGNED : 0U);
    ADD_ARGUMENTS(arguments, pass_memory(matrices->memory),
                  PASS_VECTOR(view->offset, view->row, view->column, view->batch[0], view->batch[1],
                              part_step, matrices->memory ? flags : 0, 0));
}

static void add_factor(struct arguments *arguments, struct matrices factor, size_t side,
                       size_t depth)
{
    bool by_rows = factor.view.row != 1 || factor.view.column == 1;
    add_matrices(arguments, &factor, by_rows, by_rows ? depth : side, 0);
}

static void add_epilogue(struct arguments *arguments, const struct products *products)
{
    /* Parts of a split sum lie a whole result apart, and an aligned row makes that aligned too. */
    add_matrices(arguments, &products->out, true, products->n, results_of(products));
    add_matrices(arguments, &products->bias, true, products->n, 0);
    add_matrices(arguments, &products->residual, true, products->n, 0);
    ADD_ARGUMENTS(arguments, pass_real(products->alpha), pass_real(products->beta),
                  pass_number(products->activation), pass_real(products->factor),
                  pass_number(products->residual_first));
}

void add_operands(struct arguments *arguments, const struct products *products)
{
    add_factor(arguments, products->a, products->m, products->k);
    add_factor(arguments, (struct matrices){products->b.memory, view_transposed(products->b.view)},
               products->n, products->k);
    add_epilogue(arguments, products);
}

struct matrices add_sums(struct lowering *lowering, const struct products *products, size_t parts)
{
    size_t size = parts * results_of(products) * sizeof(float);
    struct matrices sums = {add_workspace(lowering, WORKSPACE_SUMS, size),
                            view_of_rows(products->m, products->n)};
    sums.view.batch[0] = sums.view.batch[1] * (uint32_t)products->batches[1];
    return sums;
}

void add_finish(struct lowering *lowering, const struct products *products,
                const struct matrices *sums, size_t parts)
{
    size_t count = results_of(products);
    struct arguments arguments = {0};
    add_matrices(&arguments, sums, true, products->n, count);
    ADD_ARGUMENTS(&arguments, pass_number(parts), pass_number(products->m),
                  pass_number(products->n), pass_number(products->batches[1]), pass_number(count));
    add_epilogue(&arguments, products);
    add_launch(lowering, &(struct variant){.family = FAMILY_FINISH}, "finish",
               (struct grid){FINISH_GROUP, {divide_up(count, FINISH_GROUP)}}, arguments.items,
               arguments.count);
}

static struct variant variant_of(const struct tiled_kernel *kernel)
{
    struct variant variant = kernel->variant;
    variant_define(&variant, "DOWN", kernel->tile.down);
    variant_define(&variant, "ACROSS", kernel->tile.across);
    variant_define(&variant, "ROWS", kernel->tile.rows);
    variant_define(&variant, "COLUMNS", kernel->tile.columns);
    variant_define(&variant, "DEPTH", kernel->tile.depth);
    variant_define(&variant, "BUFFERS", tile_buffers(&kernel->tile));
    return variant;
}

void add_tiled(struct lowering *lowering, const struct tiled_kernel *kernel,
               const struct products *products)
{
    const struct device *device = lowering->opencl->target.device;
    const struct tile_shape *tile = &kernel->tile;
    size_t tiles =
        tile_count(tile, kernel->m, kernel->n) * products->batches[0] * products->batches[1];
    size_t parts = sum_parts(device, tile, tiles, kernel->k);
    const struct allocation *held = lowering->launches->workspaces[WORKSPACE_SUMS];
    if (held)
        parts = size_max(size_min(parts, held->size / sizeof(float) / results_of(products)), 1);
    size_t depth = round_up(divide_up(kernel->k, parts), tile->depth);
    parts = divide_up(kernel->k, depth);
    struct products launched = *products;
    if (parts > 1) {
        launched.out = add_sums(lowering, products, parts);
        launched.bias.memory = launched.residual.memory = NULL;
        launched.activation = ACTIVATION_NONE;
        launched.alpha = 1;
    }
    struct variant variant = variant_of(kernel);
    struct arguments arguments = {0};
    ADD_ARGUMENTS(&arguments, PASS_VECTOR(kernel->m, kernel->n, kernel->k, products->batches[1],
                                          parts, depth, 0, 0));
    add_operands(&arguments, &launched);
    arguments_add(&arguments, kernel->extra.items, kernel->extra.count);
    add_long_launch(lowering, &variant, kernel->name,
                    (struct grid){(size_t)tile->down * tile->across, {tiles * parts}},
                    tile_area(tile) * depth, &arguments);
    if (parts > 1)
        add_finish(lowering, products, &launched.out, parts);
}

void add_products(struct lowering *lowering, const struct products *products)
{
    if (lowering->recipe->method == METHOD_CLBLAST) {
        add_clblast_products(lowering, products);
        return;
    }
    struct tiled_kernel kernel = {
        .name = "gemm",
        .variant.family = FAMILY_GEMM,
        .tile = quicker_tile(lowering->opencl->target.device, &lowering->recipe->gemm, products->m,
                             products->n, products->batches[0] * products->batches[1]),
        .m = products->m,
        .n = products->n,
        .k = products->k};
    add_tiled(lowering, &kernel, products);
}
