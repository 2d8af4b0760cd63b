/* The ops that work along an axis of [outer, length, inner]. */
#include "backend/cpu/ops.h"

#include <math.h>

#define COLUMNS 64

/* Computes `count` positions of the outer axis, from `x` to `out`. */
typedef void slab_fn(const struct call *call, const void *x, size_t count, void *out, float *spare);

struct slab_job {
    const struct call *call;
    slab_fn *compute;
    size_t slabs_per_task;
    float *spare; /* two lines for each thread */
};

static void reference_lines(const struct call *call, const void *x, size_t count, void *out,
                            float *spare) // NOLINT(readability-non-const-parameter): a slab_fn
{
    (void)spare;
    struct node node = *call->node;
    node.params.along.outer = count;
    op_traits(node.op)->reference(&node, &(struct operands){.in = {x}, .out = {out}});
}

static void add_columns(const float *x, const struct along *along, size_t columns, double divisor,
                        float *out)
{
    double sums[COLUMNS] = {0};
    for (size_t row = 0; row < along->length; row++) {
        for (size_t column = 0; column < columns; column++)
            sums[column] += x[row * along->inner + column];
    }
    for (size_t column = 0; column < columns; column++)
        out[column] = (float)(sums[column] / divisor);
}

static void add_lines(const struct call *call, const void *x, size_t count, void *out,
                      float *spare) // NOLINT(readability-non-const-parameter): a slab_fn
{
    (void)spare;
    const struct along *along = &call->node->params.along;
    double divisor = call->node->params.reduction == REDUCE_MEAN ? (double)along->length : 1;
    for (size_t slab = 0; slab < count; slab++) {
        const float *from = (const float *)x + slab * along->length * along->inner;
        float *to = (float *)out + slab * along->inner;
        if (along->inner == 1)
            *to = (float)(call->cpu->kernels.sum(from, along->length) / divisor);
        for (size_t first = 0; along->inner > 1 && first < along->inner; first += COLUMNS)
            add_columns(from + first, along, size_min(COLUMNS, along->inner - first), divisor,
                        to + first);
    }
}

/* The largest or the smallest of each row, or NaN if it has one. */
static void extreme_lines(const struct call *call, const void *x, size_t count, void *out,
                          float *spare) // NOLINT(readability-non-const-parameter): a slab_fn
{
    (void)spare;
    size_t length = call->node->params.along.length;
    float sign = call->node->params.reduction == REDUCE_MAX ? 1 : -1;
    for (size_t row = 0; row < count; row++) {
        const float *line = (const float *)x + row * length;
        quad peaks = sign * *(const quad *)(line + length - 4);
        quad_bits are_numbers = peaks >= -INFINITY;
        for (size_t i = 0; i + 4 <= length; i += 4) {
            quad values = sign * *(const quad *)(line + i);
            are_numbers &= values >= -INFINITY;
            peaks = quad_larger(values, peaks);
        }
        float peak = fmaxf(fmaxf(peaks[0], peaks[1]), fmaxf(peaks[2], peaks[3]));
        bool has_nan = !(are_numbers[0] & are_numbers[1] & are_numbers[2] & are_numbers[3]);
        ((float *)out)[row] = has_nan ? NAN : sign * peak;
    }
}

static void soften_lines(const struct call *call, const void *x, size_t count, void *out,
                         float *spare)
{
    const struct op_params *params = &call->node->params;
    size_t length = params->along.length, inner = params->along.inner;
    for (size_t line = 0; line < count * inner; line++) {
        size_t start = inner == 1 ? line * length : line / inner * length * inner + line % inner;
        const float *from = (const float *)x + start;
        float *to = (float *)out + start;
        if (inner == 1) {
            call->cpu->kernels.softmax(from, length, params->logarithm, to);
            continue;
        }
        for (size_t i = 0; i < length; i++)
            spare[i] = from[i * inner];
        call->cpu->kernels.softmax(spare, length, params->logarithm, spare + length);
        for (size_t i = 0; i < length; i++)
            to[i * inner] = spare[length + i];
    }
}

static void slab_task(void *context, size_t index, size_t thread)
{
    const struct slab_job *job = context;
    const struct call *call = job->call;
    const struct along *along = &call->node->params.along;
    size_t first = index * job->slabs_per_task;
    size_t from = first * (tensor_bytes(call->node->in[0]) / along->outer);
    size_t to = first * (tensor_bytes(call->node->out[0]) / along->outer);
    job->compute(call, (const char *)call->operands.in[0] + from,
                 size_min(job->slabs_per_task, along->outer - first),
                 (char *)call->operands.out[0] + to,
                 job->spare ? job->spare + 2 * thread * along->length : NULL);
}

bool cpu_lines(struct call *call)
{
    const struct op_params *params = &call->node->params;
    const struct along *along = &params->along;
    struct slab_job job = {call, reference_lines,
                           divide_up(TASK_VALUES, along->length * along->inner), NULL};
    if (call->node->op == OP_REDUCE && params->reduction <= REDUCE_MEAN)
        job.compute = add_lines;
    if (call->node->op == OP_REDUCE && along->inner == 1 && along->length >= 4 &&
        (params->reduction == REDUCE_MAX || params->reduction == REDUCE_MIN))
        job.compute = extreme_lines;
    if (call->node->op == OP_SOFTMAX)
        job.compute = soften_lines;
    if (call->node->op == OP_SOFTMAX && along->inner > 1) {
        job.spare = scratch_reserve(&call->cpu->per_thread, threads_count(call->cpu->threads),
                                    2 * along->length * sizeof(float));
        if (!job.spare)
            return false;
    }
    threads_run(call->cpu->threads, divide_up(along->outer, job.slabs_per_task), slab_task, &job);
    return true;
}

static void top_k_task(void *context, size_t row, size_t thread)
{
    (void)thread;
    const struct call *call = context;
    size_t width = tensor_width(call->node->in[IN_X]), count = call->node->params.count;
    top_k_of_row((const float *)call->operands.in[IN_X] + row * width, width, count,
                 (float *)call->operands.out[0] + row * count * 2,
                 (int32_t *)call->operands.out[0] + row * count * 2 + 1, 2);
}

bool cpu_top_k(struct call *call)
{
    threads_run(call->cpu->threads, tensor_rows(call->node->in[IN_X]), top_k_task, call);
    return true;
}
