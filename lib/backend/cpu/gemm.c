/* OP_GEMM. A is read where it lies. B is copied into strips: once if it is a weight, which costs
 * its size again in memory, and otherwise as each tile needs it. */
#include "backend/cpu/strips.h"
#include "graph/dense.h"

struct gemm_job {
    struct strip_job job;
    float *packed; /* all strips of B, or NULL */
};

static const struct gemm_params *params_of(const struct strip_job *job)
{
    return &job->call->node->params.gemm;
}

static size_t place(const struct strip_job *job, const struct matrix_view *view, size_t matrix,
                    size_t row, size_t column)
{
    size_t inner = params_of(job)->batches[1];
    return view->offset + matrix / inner * view->batch[0] + matrix % inner * view->batch[1] +
           row * view->row + column * view->column;
}

static struct strided left(const struct strip_job *job, size_t matrix)
{
    const struct matrix_view *a = &params_of(job)->a;
    const float *data = job->call->operands.in[IN_X];
    return (struct strided){data + place(job, a, matrix, 0, 0), a->row, a->column};
}

/* B may be misaligned in its file. */
static void copy_strip(const struct strip_job *job, const struct strip_tile *tile, size_t first,
                       size_t count, float *out)
{
    const struct matrix_view *b = &params_of(job)->b;
    const uint8_t *data = (const uint8_t *)job->call->operands.in[IN_Y] +
                          place(job, b, tile->matrix, first, tile->column) * sizeof(float);
    size_t row_bytes = b->row * sizeof(float), column_bytes = b->column * sizeof(float);
    if (tile->columns % STRIP_UNIT)
        memset(out, 0, count * STRIP * sizeof *out);
    if (b->column == 1) {
        for (size_t row = 0; row < count; row++)
            memcpy(out + row * STRIP, data + row * row_bytes, tile->columns * sizeof *out);
        return;
    }
    /* A few columns at a time, so that both sides move through whole cache lines. */
    for (size_t start = 0; start < tile->columns; start += 8)
        for (size_t row = 0, end = size_min(start + 8, tile->columns); row < count; row++)
            for (size_t i = start; i < end; i++)
                memcpy(out + row * STRIP + i, data + row * row_bytes + i * column_bytes,
                       sizeof *out);
}

static void right(const struct strip_job *job, const struct strip_tile *tile, size_t first,
                  float *buffer, struct strip_product *product)
{
    const float *packed = ((const struct gemm_job *)job)->packed;
    if (packed) {
        product->b = packed + (tile->strip * job->depth + first) * STRIP;
        product->next_b = (struct strip_ahead){product->b + product->depth * STRIP, STRIP};
    } else {
        copy_strip(job, tile, first, product->depth, buffer);
        product->b = buffer;
    }
}

/* For a result or a residual whose columns are not neighbours. */
static void finish_apart(const struct strip_job *job, struct finish whole, size_t residual_step)
{
    float residual[STRIP], out[STRIP];
    struct finish one = whole;
    one.residual = whole.residual ? residual : NULL;
    one.out = (struct floats){out, 1, 0};
    for (size_t row = 0; row < whole.out.rows; row++, one.sums += STRIP) {
        for (size_t i = 0; whole.residual && i < whole.columns; i++)
            residual[i] = whole.residual[row * whole.residual_stride + i * residual_step];
        job->call->cpu->kernels.finish_strip(&one);
        for (size_t i = 0; i < whole.columns; i++)
            whole.out.data[row * whole.out.stride + i * params_of(job)->out.column] = out[i];
    }
}

static void finish(const struct strip_job *job, const struct strip_tile *tile, const float *sums)
{
    const struct call *call = job->call;
    const struct gemm_params *gemm = params_of(job);
    const float *bias = call->operands.in[IN_BIAS];
    float *out = call->operands.out[0];
    const float *residual = gemm_accumulates(call->node) ? out : call->operands.in[IN_RESIDUAL];
    struct finish finish = {
        .params = &call->node->params,
        .alpha = gemm->alpha,
        .beta = gemm->beta,
        .sums = sums,
        .column_bias = bias ? bias + tile->column : NULL,
        .residual_stride = gemm->residual.row,
        .columns = tile->columns,
        .out = {out + place(job, &gemm->out, tile->matrix, tile->row, tile->column), tile->rows,
                gemm->out.row},
    };
    if (residual && gemm->beta != 0)
        finish.residual =
            residual + place(job, &gemm->residual, tile->matrix, tile->row, tile->column);
    if (gemm->out.column == 1 && (!finish.residual || gemm->residual.column == 1))
        call->cpu->kernels.finish_strip(&finish);
    else
        finish_apart(job, finish, gemm->residual.column);
}

static void pack_task(void *context, size_t strip, size_t thread)
{
    (void)thread;
    const struct gemm_job *gemm = context;
    const struct strip_job *job = &gemm->job;
    struct strip_tile tile = {.column = strip_start(job->columns, strip)};
    tile.columns = strip_start(job->columns, strip + 1) - tile.column;
    for (size_t first = 0; first < job->depth; first += STRIP_DEPTH)
        copy_strip(job, &tile, first, size_min(STRIP_DEPTH, job->depth - first),
                   gemm->packed + (strip * job->depth + first) * STRIP);
}

static bool is_worth_packing(const struct call *call)
{
    const struct gemm_params *gemm = &call->node->params.gemm;
    return call->node->in[IN_Y]->kind == TENSOR_WEIGHT && gemm->n >= STRIP / 2 &&
           (gemm->batches[0] == 1 || gemm->b.batch[0] == 0) &&
           (gemm->batches[1] == 1 || gemm->b.batch[1] == 0);
}

bool cpu_gemm(struct call *call)
{
    const struct gemm_params *params = &call->node->params.gemm;
    struct gemm_job gemm = {.job = {
                                .call = call,
                                .matrices = (size_t)params->batches[0] * params->batches[1],
                                .rows = params->m,
                                .depth = params->k,
                                .columns = params->n,
                                .row_unit = 1,
                                .depth_step = STRIP_DEPTH,
                                .left = left,
                                .right = right,
                                .finish = finish,
                            }};
    if (is_worth_packing(call)) {
        struct packing packing = {
            {OP_GEMM, params->k, params->n, params->b.offset, params->b.row, params->b.column}};
        size_t strips = strip_count(params->n);
        bool is_new;
        gemm.packed = packed_reserve(call->packed, packing, strips * params->k * STRIP, &is_new);
        if (!gemm.packed)
            return false;
        if (is_new)
            threads_run(call->cpu->threads, strips, pack_task, &gemm);
    }
    return strips_run(&gemm.job);
}
