/* OP_MATMUL: sorts and quantises the inputs, and deals the tiles to the threads. */
#include "backend/cpu/matmul.h"

#include <limits.h>
#include <stdatomic.h>

/* With fewer inputs, decoding the weights for OpenBLAS costs more than it saves. */
#define BLAS_THRESHOLD 64
#define TASKS_PER_THREAD 8
#define INPUTS_PER_TASK 8

/* Up to TILE_INPUTS neighbours in the sorted order that have the same expert. */
struct share {
    size_t expert, first, count;
};

struct product {
    const struct call *call;
    struct matrix weights; /* of expert 0 */
    size_t *order;         /* the result's rows, sorted by expert */
    size_t count;
    struct share *shares;
    size_t share_count, largest_share;

    /* The input of each row in `order`, as one or the other. */
    struct floats floats;
    struct input_group *groups;
    size_t group_stride;

    bool use_blas;
    size_t tile_rows, tiles_per_share;
    struct tile_scratch *scratch;
    atomic_size_t next_tile;
};

static size_t expert_of(const struct product *product, size_t row)
{
    const int32_t *experts = product->call->operands.in[IN_EXPERTS];
    return experts ? (size_t)experts[row] : 0;
}

/* A counting sort, which also lists the shares. */
static bool sort_by_expert(struct product *product)
{
    size_t experts = tensor_rows(product->call->node->in[IN_WEIGHT]) / product->weights.rows;
    size_t most_shares = experts + product->count / TILE_INPUTS;
    product->shares = scratch_reserve(&product->call->cpu->indices, 1,
                                      most_shares * sizeof(struct share) +
                                          (experts + product->count) * sizeof(size_t));
    if (!product->shares)
        return false;
    size_t *places = memset(product->shares + most_shares, 0, experts * sizeof *places);
    product->order = places + experts;
    for (size_t row = 0; row < product->count; row++)
        places[expert_of(product, row)]++;
    for (size_t expert = 0, first = 0; expert < experts; expert++) {
        size_t end = first + places[expert];
        places[expert] = first;
        while (first < end) {
            size_t count = size_min(TILE_INPUTS, end - first);
            product->shares[product->share_count++] = (struct share){expert, first, count};
            product->largest_share = size_max(product->largest_share, count);
            first += count;
        }
    }
    for (size_t row = 0; row < product->count; row++)
        product->order[places[expert_of(product, row)]++] = row;
    return true;
}

static void input_task(void *context, size_t index, size_t thread)
{
    (void)thread;
    const struct product *product = context;
    const struct call *call = product->call;
    size_t width = product->weights.width;
    size_t rows_per_input = product->count / tensor_rows(call->node->in[IN_X]);
    size_t end = size_min(product->count, (index + 1) * INPUTS_PER_TASK);
    for (size_t i = index * INPUTS_PER_TASK; i < end; i++) {
        const float *x =
            (const float *)call->operands.in[IN_X] + product->order[i] / rows_per_input * width;
        if (!product->groups) {
            memcpy(product->floats.data + i * width, x, width * sizeof *x);
            continue;
        }
        for (size_t column = 0; column < width; column += GROUP_VALUES)
            call->cpu->kernels.quantise(
                x + column, size_min(GROUP_VALUES, width - column),
                &product->groups[column / GROUP_VALUES * product->group_stride + i]);
    }
}

static bool reserve_groups(struct product *product)
{
    /* The last panel may read a few inputs too many. An odd stride spreads one input's groups over
     * the cache's sets. */
    const struct call *call = product->call;
    size_t spare = product->count < call->cpu->kernels.panel_threshold ? 0 : PANEL_INPUTS - 1;
    size_t groups = divide_up(product->weights.width, GROUP_VALUES);
    product->group_stride = (product->count + spare) | 1;
    product->groups = scratch_reserve(&call->cpu->shared, groups * product->group_stride,
                                      sizeof *product->groups);
    for (size_t group = 0; product->groups && group < groups; group++)
        memset(product->groups + group * product->group_stride + product->count, 0,
               spare * sizeof *product->groups);
    return product->groups != NULL;
}

static bool arrange_inputs(struct product *product)
{
    const struct call *call = product->call;
    struct cpu *cpu = call->cpu;
    size_t width = product->weights.width;
    product->floats = (struct floats){(float *)call->operands.in[IN_X], product->count, width};
    if (type_is_quantised(product->weights.type) && cpu->kernels.quantise &&
        !cpu->float_arithmetic) {
        if (!reserve_groups(product))
            return false;
    } else if (call->node->in[IN_EXPERTS]) {
        product->floats.data = scratch_reserve(&cpu->shared, product->count, width * sizeof(float));
        if (!product->floats.data)
            return false;
    } else {
        return true;
    }
    threads_run(cpu->threads, divide_up(product->count, INPUTS_PER_TASK), input_task, product);
    return true;
}

static void multiply_tile(const struct product *product, const struct share *share, size_t first,
                          size_t rows, struct tile_scratch *scratch)
{
    struct matrix expert = product->weights;
    expert.data += share->expert * expert.rows * expert.stride;
    struct tile tile = {
        .kernels = &product->call->cpu->kernels,
        .weights = matrix_part(&expert, first, rows, 0, SIZE_MAX),
        .scratch = scratch,
        .out = {scratch->sums, share->count, round_up(rows, PANEL_ROWS)},
    };
    struct floats x = product->floats;
    if (!product->groups)
        x = (struct floats){x.data + share->first * x.stride, share->count, x.stride};

    if (product->groups)
        tile_multiply_integers(&tile, product->groups + share->first, product->group_stride);
    else if (product->use_blas && share->count >= BLAS_THRESHOLD)
        tile_multiply_blas(&tile, x);
    else
        tile_multiply_floats(&tile, x);

    float *result = product->call->operands.out[0];
    for (size_t i = 0; i < share->count; i++)
        memcpy(result + product->order[share->first + i] * expert.rows + first,
               tile.out.data + i * tile.out.stride, tile.weights.rows * sizeof(float));
}

static void tile_task(void *context, size_t index, size_t thread)
{
    const struct product *product = context;
    const struct share *share = &product->shares[index / product->tiles_per_share];
    multiply_tile(product, share, index % product->tiles_per_share * product->tile_rows,
                  product->tile_rows, &product->scratch[thread]);
}

static void blas_caller_task(void *context, size_t index, size_t thread)
{
    struct product *product = context;
    while ((index = atomic_fetch_add(&product->next_tile, 1)) <
           product->share_count * product->tiles_per_share)
        tile_task(product, index, thread);
}

static size_t choose_tile_rows(const struct product *product, size_t threads)
{
    /* OpenBLAS rounds differently for different sizes, so they must not follow the threads. */
    if (product->use_blas)
        return TILE_ROWS;
    size_t rows = product->weights.rows * product->share_count / (threads * TASKS_PER_THREAD);
    size_t most = product->largest_share > FEW_INPUTS ? PANELS_PER_PASS * PANEL_ROWS : TILE_ROWS;
    return size_min(round_up(size_max(rows, 1), PANEL_ROWS), most);
}

bool cpu_matmul(struct call *call)
{
    struct cpu *cpu = call->cpu;
    const struct tensor *weight = call->node->in[IN_WEIGHT], *result = call->node->out[0];
    size_t width = tensor_width(weight), threads = threads_count(cpu->threads);
    struct product product = {
        .call = call,
        .weights = {weight->type, call->operands.in[IN_WEIGHT], tensor_width(result), width,
                    type_bytes(weight->type, width)},
        .count = tensor_rows(result),
        .scratch = scratch_reserve(&cpu->per_thread, threads, sizeof(struct tile_scratch)),
    };
    if (!product.scratch || !sort_by_expert(&product) || !arrange_inputs(&product))
        return false;
    product.use_blas = !product.groups && product.largest_share >= BLAS_THRESHOLD &&
                       width <= INT_MAX && blas_enter(&cpu->blas);
    product.tile_rows = choose_tile_rows(&product, threads);
    product.tiles_per_share = divide_up(product.weights.rows, product.tile_rows);
    size_t tiles = product.share_count * product.tiles_per_share;
    if (product.use_blas) {
        threads_run(cpu->threads, size_min(tiles, BLAS_MAX_CALLERS), blas_caller_task, &product);
        blas_leave();
    } else {
        threads_run(cpu->threads, tiles, tile_task, &product);
    }
    return true;
}
