/* Products in CLBlast. A batch is a call for each matrix: the batched routine takes no temporary
 * buffer from its caller, and is another long build. */
#include "platform/clblast.h"
#include "backend/opencl/ops/products.h"
#include "backend/opencl/ops/tile.h"
#include "backend/opencl/tune/xgemm.h"
#include "platform/clblast_session.h"

/* CLBlast uses its tiled kernel from this size cubed. Its own threshold can be so high that the
 * probe would never reach that kernel. */
#define TILED_FROM 192
/* Blocks stay large enough for the tiled kernel. */
#define SMALLEST_SIDE 512

struct recipe default_clblast(const struct target *target)
{
    struct recipe recipe = {.method = METHOD_CLBLAST};
    xgemm_default(target->device, recipe.numbers);
    tuning_apply(target->tuning, TUNED_CLBLAST, &recipe);
    return recipe;
}

static clinfer_status set_parameters(struct opencl *opencl, const struct clblast *clblast,
                                     const struct recipe *recipe, clinfer_error *error)
{
    static const char *xgemm_names[XGEMM_PARAMETERS] = {
        "GEMMK", "KREG", "KWG", "KWI", "MDIMA", "MDIMC", "MWG", "NDIMB",
        "NDIMC", "NWG",  "SA",  "SB",  "STRM",  "STRN",  "VWM", "VWN"};
    static const char *threshold_name = "XGEMM_MIN_INDIRECT_SIZE";
    cl_device_id device = opencl->context->device_id;
    size_t values[XGEMM_PARAMETERS], any = 0;
    for (size_t index = 0; index < XGEMM_PARAMETERS; index++)
        any |= values[index] = recipe->numbers[index];
    int code = clblast->override_parameters(device, "GemmRoutine", CLBLAST_SINGLE, 1,
                                            &threshold_name, &(size_t){TILED_FROM});
    if (code == 0 && any)
        code = clblast->override_parameters(device, "Xgemm", CLBLAST_SINGLE, XGEMM_PARAMETERS,
                                            xgemm_names, values);
    return opencl_check(opencl, "CLBlastOverrideParameters", code, error);
}

static int transpose_code(const struct blas_matrix *matrix)
{
    return matrix->transposed ? CLBLAST_TRANSPOSE : CLBLAST_NO_TRANSPOSE;
}

static clinfer_status enter(const struct opencl *opencl, const struct clblast **clblast,
                            cl_command_queue *queue, clinfer_error *error)
{
    clinfer_status status = clblast_load(clblast, error);
    if (status == CLINFER_OK && !(*queue = clblast_enter(opencl->context, opencl->queue)))
        status = FAIL_MEMORY(error, "CLBlast");
    return status;
}

void conclude_clblast(struct lowering *lowering)
{
    struct opencl *opencl = lowering->opencl;
    struct launches *launches = lowering->launches;
    const struct clblast *clblast = NULL;
    cl_command_queue queue = NULL;
    if (lowering->recipe->method != METHOD_CLBLAST)
        return;
    if (lowering->status == CLINFER_OK)
        lowering->status = enter(opencl, &clblast, &queue, lowering->error);
    if (lowering->status != CLINFER_OK)
        return;
    lowering->status = set_parameters(opencl, clblast, lowering->recipe, lowering->error);
    size_t largest = sizeof(float);
    for (size_t index = 0; index < launches->count && lowering->status == CLINFER_OK; index++) {
        const struct sgemm *call = &launches->items[index].sgemm;
        size_t size = 0;
        if (launches->items[index].kernel)
            continue;
        int code = clblast->sgemm_temporary_size(
            CLBLAST_ROW_MAJOR, transpose_code(&call->a), transpose_code(&call->b), call->m, call->n,
            call->k, call->a.offset, call->a.stride, call->b.offset, call->b.stride, call->c.offset,
            call->c.stride, &queue, &size);
        lowering->status =
            opencl_check(opencl, "CLBlastSGemmTempBufferSize", code, lowering->error);
        largest = size_max(largest, size);
    }
    clblast_leave();
    cl_mem temporary = add_workspace(lowering, WORKSPACE_CLBLAST, largest);
    for (size_t index = 0; index < launches->count; index++)
        launches->items[index].sgemm.temporary = temporary;
}

/* The largest blocks that make a short launch, and whose padded copies take little memory. */
static struct sgemm block_for(const struct opencl *opencl, const struct products *products)
{
    const struct device *device = opencl->target.device;
    size_t room = size_min(3 * slab_bytes(opencl->base.memory), device->max_allocation);
    struct sgemm block = {.m = products->m, .n = products->n, .k = products->k};
    for (;;) {
        size_t *side = block.m >= block.n ? &block.m : &block.n;
        side = block.k > *side ? &block.k : side;
        size_t values = block.m * block.k + block.k * block.n + block.m * block.n;
        if (*side <= SMALLEST_SIDE ||
            (values * sizeof(float) <= room && block.m * block.n <= launch_work(device) / block.k))
            return block;
        *side = round_up(divide_up(*side, 2), SMALLEST_SIDE / 4);
    }
}

static struct blas_matrix block_of(const struct matrices *matrices, const size_t batch[2],
                                   size_t row, size_t column, size_t rows, size_t columns)
{
    const struct matrix_view *view = &matrices->view;
    bool transposed = view_is_transposed(view);
    /* The step of a lone row is arbitrary, but CLBlast checks it. */
    return (struct blas_matrix){
        .memory = matrices->memory,
        .offset = view->offset + batch[0] * view->batch[0] + batch[1] * view->batch[1] +
                  row * view->row + column * view->column,
        .stride = transposed ? size_max(view->column, rows) : size_max(view->row, columns),
        .transposed = transposed};
}

/* out = alpha A B + beta out, for one matrix of the batch. */
static void add_blocks(struct lowering *lowering, const struct products *plain,
                       const size_t batch[2])
{
    struct sgemm block = block_for(lowering->opencl, plain);
    size_t across = divide_up(plain->n, block.n), tiles = divide_up(plain->m, block.m) * across;
    for (size_t tile = 0; tile < tiles; tile++) {
        size_t row = tile / across * block.m, column = tile % across * block.n;
        for (size_t depth = 0; depth < plain->k; depth += block.k) {
            struct sgemm call = {.m = size_min(block.m, plain->m - row),
                                 .n = size_min(block.n, plain->n - column),
                                 .k = size_min(block.k, plain->k - depth),
                                 .alpha = plain->alpha,
                                 .beta = depth ? 1 : plain->beta};
            call.a = block_of(&plain->a, batch, row, depth, call.m, call.k);
            call.b = block_of(&plain->b, batch, depth, column, call.k, call.n);
            call.c = block_of(&plain->out, batch, row, column, call.m, call.n);
            add_sgemm(lowering, &call);
        }
    }
}

void add_clblast_products(struct lowering *lowering, const struct products *products)
{
    bool accumulates = products->residual.memory == products->out.memory;
    bool finishes = products->bias.memory || products->activation ||
                    (products->residual.memory && !accumulates);
    struct products plain = *products;
    if (finishes)
        plain.alpha = 1;
    if (finishes || !accumulates)
        plain.beta = 0;
    if (finishes && accumulates)
        plain.out = add_sums(lowering, products, 1);
    for (size_t matrix = 0; matrix < products->batches[0] * products->batches[1]; matrix++)
        add_blocks(lowering, &plain,
                   (size_t[]){matrix / products->batches[1], matrix % products->batches[1]});
    if (finishes)
        add_finish(lowering, products, &plain.out, 1);
}

clinfer_status enqueue_sgemm(struct opencl *opencl, const struct sgemm *call, clinfer_error *error)
{
    const struct clblast *clblast;
    cl_command_queue queue = NULL;
    clinfer_status status = enter(opencl, &clblast, &queue, error);
    if (status != CLINFER_OK)
        return status;
    opencl->base.clblast_calls++;
    int code = clblast->sgemm(CLBLAST_ROW_MAJOR, transpose_code(&call->a), transpose_code(&call->b),
                              call->m, call->n, call->k, call->alpha, call->a.memory,
                              call->a.offset, call->a.stride, call->b.memory, call->b.offset,
                              call->b.stride, call->beta, call->c.memory, call->c.offset,
                              call->c.stride, &queue, NULL, call->temporary);
    clblast_leave();
    return opencl_check(opencl, "CLBlast SGEMM", code, error);
}
